package requests

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

// Each caller has one stored list of its recent requests. Service.Ask reads the list, refreshes it from the requests
// themselves, and saves it in the same commit as the new requests. So of two questions that one caller asks at the same
// time, the second commit is stale, and is tried again knowing of the first. A hook's call that runs with no card, under
// on_mutation: apply, is not listed.

const (
	// MaxOpen is how many requests of one caller may be open at once.
	MaxOpen = 50
	// warnOfRepeatFor is how long a card warns that the same call may already have run.
	warnOfRepeatFor = 24 * time.Hour
	// recentSize is how many of a caller's requests are remembered, and othersShown how many of them a card names.
	recentSize  = 300
	othersShown = 5
)

// recentRequests is one caller's stored history. It is used to limit open requests, to block calls and to spot
// repeats.
type recentRequests struct {
	// Entries are its open requests and some that have ended, oldest first.
	Entries []*recentEntry `json:"entries"`
	Blocked calls.Blocked  `json:"blocked,omitempty"`

	// stored is the value whose Data this struct is. It has the version that a save must match.
	stored *work.Value[recentRequests]
}

var recentByCaller = work.Kind[recentRequests]{Prefix: "caller:", Life: work.IdempotencyKeyLife}

// recentEntry is one request in a caller's history. Its state may lag behind the request's until refreshRecent runs.
type recentEntry struct {
	approval.Sibling        // the request's ID, title and state
	Tool             string `json:"tool"`
	Server           string `json:"server,omitempty"`
	Channel          string `json:"channel,omitempty"` // of its card
	// Digests holds the digest of the call as it was asked for. After an edit, it also holds that of the edited call.
	// Each is salted with the caller's name.
	Digests []string  `json:"digests"`
	Ended   time.Time `json:"ended,omitzero"`
	// Format2Blocks is where the store's older format 2 kept what is now in Blocked. It is read, and never written.
	Format2Blocks map[string]string `json:"settled,omitempty"`
	// FirstStepID is the ID of the first step of its plan, and PlanDigest identifies that plan. A lone call has neither.
	FirstStepID string `json:"plan,omitempty"`
	PlanDigest  string `json:"plan_digest,omitempty"`
	// Version is the request's version in the store when the entry was last brought up to date.
	Version string `json:"version,omitempty"`
	// Owed is set until the outcome of a call that the gateway runs has been handed to the client.
	Owed bool `json:"owed,omitempty"`
	// HeldBy is the connection that waits for that outcome, if one does.
	HeldBy storedHold `json:"held_by,omitzero"`
}

// firstStepID is the ID of the first request of the entry's plan, which is its own for a lone call.
func (e *recentEntry) firstStepID() string { return cmp.Or(e.FirstStepID, e.ID) }

// add appends an entry for each request that a question has made, and adds the list to commit.
func (recent *recentRequests) add(commit *work.Commit, q Question, plan approval.Plan, now time.Time) {
	commit.Token = work.NewToken() // chosen here, since it becomes the requests' version and the entries need that
	var firstStepID, planDigest string
	if len(plan) > 1 {
		firstStepID, planDigest = plan[0].ID, q.digest()
	}
	for _, r := range plan {
		e := &recentEntry{
			Sibling:     approval.Sibling{ID: r.ID, Title: shortTitle(r), State: approval.Pending},
			Tool:        r.Call.Tool,
			Server:      r.Call.Server,
			Channel:     r.Terms.Channel,
			Digests:     []string{r.Call.Digest(q.caller())},
			FirstStepID: firstStepID,
			PlanDigest:  planDigest,
		}
		if !r.State.Ended() { // one that lapsed at once gets no version, so the next refresh reads its ending
			e.Version = commit.Token
		}
		if q.Hold != nil { // a connection to the gateway waits for the outcome
			e.Owed = true
			e.HeldBy = q.Hold.attach(plan[0].ID, now)
		}
		recent.Entries = append(recent.Entries, e)
	}
	recent.save(commit)
}

// shortTitle is a request's tool and masked arguments on one short line, for other cards to name it by.
func shortTitle(r *approval.Request) string {
	const titleLength = 80
	masked := approval.Call{Tool: r.Call.Tool, Args: r.Mask.Args(r.Call.Args)}
	return plaintext.Clip(masked.ShortKey(), titleLength)
}

// readRecent reads a caller's list, which is empty if none is stored. It does not refresh the entries.
func (s *Service) readRecent(ctx context.Context, caller string) (*recentRequests, error) {
	stored, err := recentByCaller.Read(ctx, s.cfg.Store, caller)
	if err != nil {
		return nil, err
	}
	recent := &stored.Data
	recent.stored = stored
	if recent.Blocked == nil {
		recent.Blocked = calls.Blocked{}
	}
	for _, e := range recent.Entries {
		for digest, words := range e.Format2Blocks {
			recent.Blocked[digest] = calls.Block{Words: words, Request: e.ID, Until: e.Ended.Add(calls.BlockFor)}
		}
		e.Format2Blocks = nil
	}
	return recent, nil
}

// save adds the list to commit, which then fails as stale if the list has changed since it was read.
func (recent *recentRequests) save(commit *work.Commit) { recent.stored.Save(commit) }

// refreshRecent brings the open entries up to date, drops those that no longer matter, and returns the store's clock.
// It changes the list only in memory.
func (s *Service) refreshRecent(ctx context.Context, recent *recentRequests) (time.Time, error) {
	open := recent.open()
	versions, now, err := s.cfg.Store.Versions(ctx, idsOf(open)...)
	if err != nil {
		return now, err
	}
	var changed []*recentEntry // only these are read, since a request may be large
	for i, e := range open {
		if e.Version == "" || e.Version != versions[i] {
			changed = append(changed, e)
		}
	}
	var found []*approval.Request
	if changed != nil {
		found, now, err = s.cfg.Store.Requests(ctx, idsOf(changed)...)
	}
	if errors.Is(err, work.ErrNotFound) || errors.Is(err, work.ErrUnreadable) { // one is past its retention, or damaged
		return s.refreshEach(ctx, recent)
	}
	for i, r := range found {
		recent.update(changed[i], r)
	}
	recent.prune(now)
	return now, err
}

func idsOf(entries []*recentEntry) (ids []string) {
	for _, e := range entries {
		ids = append(ids, e.ID)
	}
	return ids
}

// refreshEach is refreshRecent for when some request is gone or damaged. It marks the entry of each such request
// as expired, so that the entry is no longer open, and then calls refreshRecent for the rest.
func (s *Service) refreshEach(ctx context.Context, recent *recentRequests) (time.Time, error) {
	for _, e := range recent.open() {
		_, _, err := s.cfg.Store.Requests(ctx, e.ID)
		if errors.Is(err, work.ErrNotFound) || errors.Is(err, work.ErrUnreadable) {
			e.State = approval.Expired
		} else if err != nil {
			return time.Time{}, err
		}
	}
	return s.refreshRecent(ctx, recent)
}

// update copies a request's state into its entry. If the request has ended in a way that bars a repeat, such as a
// rejection, its call is blocked.
func (recent *recentRequests) update(e *recentEntry, r *approval.Request) {
	e.State = r.State
	e.Ended = r.Ended
	e.Version = r.Version
	if r.Proposed != nil { // it has been edited
		e.Digests = append(e.Digests[:1], r.Call.Digest(r.Call.Caller))
		e.Title = shortTitle(r)
		e.Channel = r.Terms.Channel
	}
	if r.State.Ended() {
		const messagesWaiting = 0 // only the hosted agent has an inbox
		asAsked, asEnded := e.Digests[0], r.Call.Digest(r.Call.Caller)
		recent.Blocked.Add(r, asAsked, asEnded, messagesWaiting)
	}
}

func (recent *recentRequests) open() []*recentEntry {
	return slices.DeleteFunc(slices.Clone(recent.Entries), func(e *recentEntry) bool { return e.State.Ended() })
}

// inDoubt reports whether the call may have run without its caller knowing so.
func (e *recentEntry) inDoubt() bool {
	return e.State == approval.Unknown || (e.Owed && e.State.MayHaveRun())
}

// justRejected reports whether the request was rejected so lately that its call is still blocked.
func (e *recentEntry) justRejected(now time.Time) bool {
	return e.State == approval.Rejected && now.Sub(e.Ended) < calls.BlockFor
}

// prune drops expired blocks, and ended entries that no longer matter. It always keeps open entries, recent
// rejections and the latest entry. An entry in doubt is kept for warnOfRepeatFor, unless the list is over recentSize.
func (recent *recentRequests) prune(now time.Time) {
	recent.Blocked.Expire(now)
	if len(recent.Entries) == 0 {
		return
	}
	latest := recent.Entries[len(recent.Entries)-1]
	excess := len(recent.Entries) - recentSize // how many must still go, oldest first, for the list to fit
	recent.Entries = slices.DeleteFunc(recent.Entries, func(e *recentEntry) bool {
		if e == latest || !e.State.Ended() || e.justRejected(now) {
			return false
		}
		tooMany := excess > 0
		excess--
		stillWarns := e.inDoubt() && now.Sub(e.Ended) <= warnOfRepeatFor
		return tooMany || !stillWarns
	})
}

// summaryForCard returns what a new card says of the caller's other requests: which are open or just rejected, and
// whether the same call may have run before. digest and channel are those of the new call.
// A request from another channel is named by its tool alone, so that its arguments stay in that channel.
func (recent *recentRequests) summaryForCard(digest, channel string, now time.Time) *approval.CallerActivity {
	activity := &approval.CallerActivity{Waited: now} // the caller is waiting for it from the start
	for _, e := range slices.Backward(recent.Entries) {
		sibling := e.Sibling
		if e.Channel != channel {
			sibling.Title = e.Tool
		}
		if activity.Repeats == nil && e.State.Ended() && e.inDoubt() && slices.Contains(e.Digests, digest) {
			activity.Repeats = &sibling
		}
		if len(activity.Others) < othersShown && (!e.State.Ended() || e.justRejected(now)) {
			activity.Others = append(activity.Others, sibling)
		}
	}
	return activity
}

// HasOpen reports whether a caller has an open request for a server. If that cannot be read, it says yes.
func (s *Service) HasOpen(ctx context.Context, caller, server string) bool {
	recent, err := s.readRecent(ctx, caller)
	if err == nil {
		_, err = s.refreshRecent(ctx, recent)
	}
	return err != nil || slices.ContainsFunc(recent.open(), func(e *recentEntry) bool { return e.Server == server })
}

// lockCaller takes this replica's lock for one caller. The lock only saves retries: commits detect conflicts
// without it. Use it as: defer s.lockCaller(name)()
func (s *Service) lockCaller(caller string) (unlock func()) {
	stored, _ := s.callerLocks.LoadOrStore(caller, new(sync.Mutex))
	lock, _ := stored.(*sync.Mutex)
	lock.Lock()
	return lock.Unlock
}
