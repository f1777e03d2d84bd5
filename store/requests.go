package store

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// Requests reads requests and the store's clock, past the barrier: what it
// returns survives a failover. A request that does not exist is ErrNotFound.
func (s *Store) Requests(ctx context.Context, ids ...string) ([]*approval.Request, time.Time, error) {
	requests, now, err := s.readRequests(ctx, true, ids)
	if i := slices.Index(requests, nil); i >= 0 {
		return nil, now, fmt.Errorf("request %s: %w", ids[i], ErrNotFound)
	}
	return requests, now, err
}

func (s *Store) readRequests(ctx context.Context, barrier bool, ids []string) ([]*approval.Request, time.Time, error) {
	replies := make([]*redis.SliceCmd, len(ids))
	var clock *redis.TimeCmd
	err := s.trip(ctx, barrier, func(p redis.Pipeliner) {
		for i, id := range ids {
			replies[i] = p.HMGet(ctx, requestKey(id), "v", "b")
		}
		clock = p.Time(ctx)
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	requests := make([]*approval.Request, len(ids))
	for i, reply := range replies {
		if requests[i], err = unpackRequest(reply); err != nil {
			return nil, time.Time{}, err
		}
	}
	return requests, clock.Val().UTC(), nil
}

func unpackRequest(reply *redis.SliceCmd) (r *approval.Request, err error) {
	r = new(approval.Request)
	if r.Version, err = unpackRecord(reply, r); r.Version == "" || err != nil {
		return nil, err
	}
	return r, nil
}

// OpenRequests yields the requests that have not ended, oldest first.
func (s *Store) OpenRequests(ctx context.Context) iter.Seq2[*approval.Request, error] {
	return s.listed(ctx, []string{openKey})
}

// Awaiting yields the pending requests that could use a vote from one of roles, oldest first.
func (s *Store) Awaiting(ctx context.Context, roles []string) iter.Seq2[*approval.Request, error] {
	var keys []string
	for _, role := range roles {
		keys = append(keys, awaitingKey(role))
	}
	return s.listed(ctx, keys)
}

const pageSize = 25

// listed merges indexes a page at a time, so that its cost does not depend on their size.
func (s *Store) listed(ctx context.Context, keys []string) iter.Seq2[*approval.Request, error] {
	return func(yield func(*approval.Request, error) bool) {
		var last redis.Z
		for seen := map[string]bool{}; ; {
			page, err := s.page(ctx, keys, last.Score, pageSize+len(seen))
			var ids []string
			for _, entry := range page {
				if id := fmt.Sprint(entry.Member); !seen[id] {
					if entry.Score != last.Score {
						clear(seen) // only entries that tie with the last can come again
					}
					ids, last, seen[id] = append(ids, id), entry, true
				}
			}
			var requests []*approval.Request
			if err == nil && len(ids) > 0 {
				requests, _, err = s.readRequests(ctx, false, ids)
			}
			if err != nil {
				yield(nil, err)
			}
			if len(requests) == 0 {
				return
			}
			for _, r := range requests {
				if r != nil && !yield(r, nil) {
					return
				}
			}
		}
	}
}

// page returns the first limit entries, from a score on, of the indexes taken together.
func (s *Store) page(ctx context.Context, keys []string, from float64, limit int) ([]redis.Z, error) {
	replies := make([]*redis.ZSliceCmd, len(keys))
	err := s.trip(ctx, false, func(p redis.Pipeliner) {
		for i, key := range keys {
			replies[i] = p.ZRangeByScoreWithScores(ctx, key, &redis.ZRangeBy{
				Min: strconv.FormatFloat(from, 'f', 0, 64), Max: "+inf", Count: int64(limit),
			})
		}
	})
	if err != nil {
		return nil, err
	}
	var page []redis.Z
	for _, reply := range replies {
		page = append(page, reply.Val()...)
	}
	slices.SortFunc(page, func(a, b redis.Z) int {
		return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(fmt.Sprint(a.Member), fmt.Sprint(b.Member)))
	})
	page = slices.Compact(page)
	return page[:min(len(page), limit)], nil
}

// Mark reads a mark, past the barrier. Its Version is "" if there is none.
func (s *Store) Mark(ctx context.Context, name string) (*work.Mark, error) {
	var reply *redis.SliceCmd
	if err := s.trip(ctx, true, func(p redis.Pipeliner) { reply = p.HMGet(ctx, markKey(name), "v", "b") }); err != nil {
		return nil, err
	}
	version, _ := reply.Val()[0].(string)
	value, _ := reply.Val()[1].(string)
	return &work.Mark{Name: name, Version: version, Value: []byte(value)}, nil
}
