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

// This file reads requests: by ID, by plan, and from the indexes. An index is a sorted set of request IDs, whose scores
// are the times when the requests were created. Only a commit writes requests and indexes.

// Requests reads requests, in the order of ids, and the store's clock. It waits until the Redis replicas hold
// what it read, so a failover cannot undo what it returns. If any request does not exist, it returns none, and the
// error wraps [ErrNotFound].
func (s *Store) Requests(ctx context.Context, ids ...string) ([]*approval.Request, time.Time, error) {
	var records []record
	var clock *redis.TimeCmd
	err := s.roundTrip(ctx, waitForRedisReplicas, func(p redis.Pipeliner) {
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
	found, now, err := s.Requests(ctx, id)
	if err != nil {
		return found, now, err
	}
	request := found[0]
	if len(request.Steps) == 1 { // it is the whole plan
		return found, now, nil
	}
	return s.Requests(ctx, request.PlanIDs()...)
}

// Card returns the masked view of the card that a request is on.
func (s *Store) Card(ctx context.Context, request string) (*approval.Card, error) {
	plan, _, err := s.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	cardID := plan.Find(request).Card()
	return plan.Card(cardID), nil
}

// readRequests adds reads to p. The records can be used only after p has been sent without an error.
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

// unpackRequest decodes a request, and fills in what an older format lacks.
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
	// Who asked, when and by which way in are not stored with the call, so they are copied from the request.
	r.Call = r.Call.AskedBy(r.Requester, r.Created)
	r.Call.Origin = r.Origin
	return r, nil
}

// OpenRequests yields the requests that have not ended, oldest first.
func (s *Store) OpenRequests(ctx context.Context) iter.Seq2[*approval.Request, error] {
	return s.requestsInIndexes(ctx, []string{openKey})
}

// Awaiting yields the pending requests that could use a vote from one of roles, oldest first.
func (s *Store) Awaiting(ctx context.Context, roles []string) iter.Seq2[*approval.Request, error] {
	var keys []string
	for _, role := range roles {
		keys = append(keys, awaitingKey(role))
	}
	return s.requestsInIndexes(ctx, keys)
}

// Previewing yields the pending requests whose preview has one of these subjects, oldest first.
func (s *Store) Previewing(ctx context.Context, subjects []string) iter.Seq2[*approval.Request, error] {
	var indexes []string
	for _, subject := range subjects {
		indexes = append(indexes, subjectIndex(subject))
	}
	return s.Awaiting(ctx, indexes)
}

// subjectIndex names the index of the pending requests whose preview has this Subject. The name stands in place of a
// role, so that Awaiting can read that index.
func subjectIndex(subject string) string { return "preview of " + subject }

// Versions is like Requests, but reads only each request's version. That is "" if the request does not exist.
func (s *Store) Versions(ctx context.Context, ids ...string) ([]string, time.Time, error) {
	reads := make([]*redis.StringCmd, len(ids))
	var clock *redis.TimeCmd
	err := s.roundTrip(ctx, waitForRedisReplicas, func(p redis.Pipeliner) {
		for i, id := range ids {
			reads[i] = p.HGet(ctx, requestKey(id), versionField)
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

const pageSize = 25

// requestsInIndexes yields the requests in any of some indexes, oldest first, reading a page at a time. It goes on
// after yielding the error for a request that cannot be decoded, and stops after an error from Redis.
func (s *Store) requestsInIndexes(ctx context.Context, keys []string) iter.Seq2[*approval.Request, error] {
	return func(yield func(*approval.Request, error) bool) {
		// Several requests can have the same score. So each page begins at the last score, and not after it. seen holds
		// the requests with that score that were on earlier pages. They come again, and the page is longer by that many.
		var lastScore float64
		seen := map[string]bool{}
		for {
			limit := pageSize + len(seen)
			page, err := s.indexPage(ctx, keys, lastScore, limit)
			if err != nil {
				yield(nil, err)
				return
			}
			var ids []string
			for _, entry := range page {
				id := fmt.Sprint(entry.Member)
				if seen[id] {
					continue
				}
				if entry.Score != lastScore {
					clear(seen)
				}
				ids = append(ids, id)
				lastScore = entry.Score
				seen[id] = true
			}
			if len(ids) == 0 {
				return
			}
			var records []record
			err = s.roundTrip(ctx, noWait, func(p redis.Pipeliner) { records = s.readRequests(ctx, p, ids) })
			if err != nil {
				yield(nil, err)
				return
			}
			for i, stored := range records {
				if stored.version() == "" { // it was deleted after the page was read
					continue
				}
				if !yield(unpackRequest(stored, ids[i])) {
					return
				}
			}
			if len(page) < limit { // That was the end. Looking again would never finish while new requests keep coming.
				return
			}
		}
	}
}

// indexPage returns the first limit entries, from a score on, of the indexes taken together.
func (s *Store) indexPage(ctx context.Context, keys []string, from float64, limit int) ([]redis.Z, error) {
	replies := make([]*redis.ZSliceCmd, len(keys))
	err := s.roundTrip(ctx, noWait, func(p redis.Pipeliner) {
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
	page = slices.Compact(page) // a request may be in several of the indexes
	return page[:min(len(page), limit)], nil
}
