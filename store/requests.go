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
)

// Requests reads requests, in the order of ids, and the store's clock. It waits until the Redis replicas hold
// what it read, so that survives a failover. If any request does not exist, it returns none, and the error
// wraps [ErrNotFound].
func (s *Store) Requests(ctx context.Context, ids ...string) ([]*approval.Request, time.Time, error) {
	var records []record
	var clock *redis.TimeCmd
	err := s.trip(ctx, true, func(p redis.Pipeliner) {
		records = s.readRequests(ctx, p, ids)
		clock = p.Time(ctx)
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	requests, err := unpackRequests(records, ids)
	return requests, clock.Val().UTC(), err
}

// Plan is Requests for every step of the plan that one request belongs to.
func (s *Store) Plan(ctx context.Context, id string) (approval.Plan, time.Time, error) {
	own, now, err := s.Requests(ctx, id)
	if err != nil || len(own[0].Steps) == 1 {
		return own, now, err
	}
	return s.Requests(ctx, own[0].PlanIDs()...)
}

// Card returns the masked view of the card that a request is on.
func (s *Store) Card(ctx context.Context, request string) (*approval.Card, error) {
	plan, _, err := s.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	return plan.Card(plan.Find(request).Card()), nil
}

func (s *Store) readRequests(ctx context.Context, p redis.Pipeliner, ids []string) []record {
	records := make([]record, len(ids))
	for i, id := range ids {
		records[i] = s.readRecord(ctx, p, requestKey(id))
	}
	return records
}

func unpackRequests(records []record, ids []string) (requests []*approval.Request, _ error) {
	for i, stored := range records {
		r, err := unpackRequest(stored, ids[i])
		if err != nil {
			return nil, err
		}
		requests = append(requests, r)
	}
	return requests, nil
}

func unpackRequest(stored record, id string) (*approval.Request, error) {
	r := &approval.Request{Version: stored.version()}
	if r.Version == "" {
		return nil, fmt.Errorf("request %s: %w", id, ErrNotFound)
	}
	format, err := stored.unpack(r)
	if err == nil && format <= format2 {
		err = upgradeRequestFrom2(stored, r)
	}
	if err != nil {
		return nil, fmt.Errorf("request %s: %w", id, err)
	}
	if format == format1 {
		upgradeRequestFrom1(r)
	}
	r.Call = r.Call.AskedBy(r.Requester, r.Created)
	r.Call.Origin = r.Origin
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

// Previewing yields the pending requests whose preview has one of these subjects, oldest first.
func (s *Store) Previewing(ctx context.Context, subjects []string) iter.Seq2[*approval.Request, error] {
	var lists []string
	for _, subject := range subjects {
		lists = append(lists, subjectList(subject))
	}
	return s.Awaiting(ctx, lists)
}

// subjectList names the index of the pending requests whose preview has a subject, which is a digest of the
// preview's longest string argument. The name stands in place of a role, so that Awaiting can read that index.
func subjectList(subject string) string { return "preview of " + subject }

const pageSize = 25

// Versions is Requests for their versions alone. That of a request which does not exist is "".
func (s *Store) Versions(ctx context.Context, ids ...string) ([]string, time.Time, error) {
	reads := make([]*redis.StringCmd, len(ids))
	var clock *redis.TimeCmd
	err := s.trip(ctx, true, func(p redis.Pipeliner) {
		for i, id := range ids {
			reads[i] = p.HGet(ctx, requestKey(id), "v")
		}
		clock = p.Time(ctx)
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	versions := make([]string, len(ids))
	for i, read := range reads {
		versions[i] = read.Val()
	}
	return versions, clock.Val().UTC(), nil
}

// listed yields the requests in any of some indexes, oldest first, reading a page at a time. It goes on after
// yielding the error for a request that cannot be decoded, and stops after an error from Redis.
func (s *Store) listed(ctx context.Context, keys []string) iter.Seq2[*approval.Request, error] {
	return func(yield func(*approval.Request, error) bool) {
		var last redis.Z
		for seen := map[string]bool{}; ; {
			// A page begins at the last score, so it is made longer by the entries that were seen with that score.
			page, err := s.page(ctx, keys, last.Score, pageSize+len(seen))
			var ids []string
			for _, entry := range page {
				if id := fmt.Sprint(entry.Member); !seen[id] {
					if entry.Score != last.Score {
						clear(seen) // only entries that tie with the last can come again
					}
					ids = append(ids, id)
					last = entry
					seen[id] = true
				}
			}
			var records []record
			if err == nil && len(ids) > 0 {
				// With false, the trip does not wait for the Redis replicas.
				err = s.trip(ctx, false, func(p redis.Pipeliner) { records = s.readRequests(ctx, p, ids) })
			}
			if err != nil {
				yield(nil, err)
			}
			if err != nil || len(ids) == 0 {
				return
			}
			for i, stored := range records {
				if stored.version() != "" && !yield(unpackRequest(stored, ids[i])) {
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
