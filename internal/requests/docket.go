package requests

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/calls"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	// MaxOpen is how many requests of one caller may be open at once.
	MaxOpen = 50
	// settledFor is how long a call that was rejected, edited away or ended unknown is refused to its caller.
	settledFor = 10 * time.Minute
	// warnFor is how long a repeat of a call whose outcome its caller does not know is marked as one.
	warnFor     = 24 * time.Hour
	docketSize  = 300
	othersShown = 5
)

// docket is a caller's requests that bear on its next one, oldest first. It is kept in one mark.
type docket struct {
	Entries []*entry `json:"entries"`
	mark    *work.Mark
}

type entry struct {
	approval.Sibling
	Tool    string `json:"tool"`
	Server  string `json:"server,omitempty"`
	Channel string `json:"channel,omitempty"`
	// Digests are those of the call as it was asked for and, if that differs, as it stands.
	Digests []string  `json:"digests"`
	Ended   time.Time `json:"ended,omitzero"`
	// Settled maps the digest of a call that is now refused to why.
	Settled map[string]string `json:"settled,omitempty"`
	// Owed is set until the outcome of a call that the gateway runs has been handed over.
	Owed bool `json:"owed,omitempty"`
	// HeldBy is the connection that waits for that outcome, if one does.
	HeldBy holder `json:"held_by,omitzero"`
}

func newEntry(r *approval.Request, digest string) *entry {
	return &entry{
		Sibling: approval.Sibling{ID: r.ID, Title: shortTitle(r), State: approval.Pending},
		Tool:    r.Call.Tool, Server: r.Call.Server, Channel: r.Terms.Channel, Digests: []string{digest},
	}
}

func shortTitle(r *approval.Request) string {
	const titleLength = 80
	return plaintext.Clip(approval.Call{Tool: r.Call.Tool, Args: r.Mask.Args(r.Call.Args)}.ShortKey(), titleLength)
}

func (s *Service) readDocket(ctx context.Context, caller string) (*docket, error) {
	mark, err := s.cfg.Store.Mark(ctx, "caller:"+caller)
	if err != nil {
		return nil, err
	}
	d := &docket{mark: mark}
	_ = json.Unmarshal(mark.Value, d) // there may be none yet
	return d, nil
}

func (d *docket) save(commit *work.Commit) {
	d.mark.Value, d.mark.Life = []byte(jsonval.Compact(d)), work.KeyLife
	commit.Marks = append(commit.Marks, d.mark)
}

// refresh brings the open entries up to date, drops those that no longer matter, and returns the store's clock.
func (s *Service) refresh(ctx context.Context, d *docket) (time.Time, error) {
	open := d.open()
	var ids []string
	for _, e := range open {
		ids = append(ids, e.ID)
	}
	found, now, err := s.cfg.Store.Requests(ctx, ids...)
	if errors.Is(err, work.ErrNotFound) || errors.Is(err, work.ErrUnreadable) { // one is past its retention, or damaged
		return s.refreshEach(ctx, d)
	}
	for i, r := range found {
		open[i].update(r)
	}
	d.prune(now)
	return now, err
}

func (s *Service) refreshEach(ctx context.Context, d *docket) (time.Time, error) {
	for _, e := range d.open() {
		if _, _, err := s.cfg.Store.Requests(ctx, e.ID); errors.Is(err, work.ErrNotFound) || errors.Is(err, work.ErrUnreadable) {
			e.State = approval.Expired
		} else if err != nil {
			return time.Time{}, err
		}
	}
	return s.refresh(ctx, d)
}

func (e *entry) update(r *approval.Request) {
	e.State, e.Ended = r.State, r.Ended
	if r.Proposed != nil {
		e.Digests = append(e.Digests[:1], r.Call.Digest(r.Call.Caller))
		e.Title, e.Channel = shortTitle(r), r.Terms.Channel
	}
	if r.State.Ended() && r.State != approval.Expired {
		e.Settled = calls.Repeats(r, r.Call.Caller)
	}
}

func (d *docket) open() []*entry {
	return slices.DeleteFunc(slices.Clone(d.Entries), func(e *entry) bool { return e.State.Ended() })
}

// inDoubt reports whether the call may have run without its caller knowing so.
func (e *entry) inDoubt() bool { return e.State == approval.Unknown || e.Owed && e.State.Started() }

func (d *docket) prune(now time.Time) {
	if len(d.Entries) == 0 {
		return
	}
	latest, excess := d.Entries[len(d.Entries)-1], len(d.Entries)-docketSize
	d.Entries = slices.DeleteFunc(d.Entries, func(e *entry) bool {
		age := now.Sub(e.Ended)
		if e == latest || !e.State.Ended() || len(e.Settled) > 0 && age < settledFor {
			return false
		}
		excess--
		return !e.inDoubt() || age > warnFor || excess >= 0
	})
}

// settled says what became of the same call, if that keeps it from being asked for again yet.
func (d *docket) settled(digest string, now time.Time) string {
	for _, e := range d.Entries {
		if words := e.Settled[digest]; words != "" && now.Sub(e.Ended) < settledFor {
			return calls.Settled(words, "less than ten minutes ago (request "+e.ID+")")
		}
	}
	return ""
}

// outside is what a new card in a channel says of the caller's other requests. It gives arguments only from that channel's cards.
func (d *docket) outside(digest, channel string, now time.Time) *approval.Outside {
	o := &approval.Outside{Waited: now}
	for _, e := range slices.Backward(d.Entries) {
		sibling := e.Sibling
		if e.Channel != channel {
			sibling.Title = e.Tool
		}
		if o.Repeats == nil && e.State.Ended() && e.inDoubt() && slices.Contains(e.Digests, digest) {
			o.Repeats = &sibling
		}
		if len(o.Others) < othersShown && (!e.State.Ended() || e.State == approval.Rejected && now.Sub(e.Ended) < settledFor) {
			o.Others = append(o.Others, sibling)
		}
	}
	return o
}

// HasOpen reports whether a caller has an open request for a server. If that cannot be read, it says yes.
func (s *Service) HasOpen(ctx context.Context, caller, server string) bool {
	d, err := s.readDocket(ctx, caller)
	if err == nil {
		_, err = s.refresh(ctx, d)
	}
	return err != nil || slices.ContainsFunc(d.open(), func(e *entry) bool { return e.Server == server })
}

func (s *Service) atDesk(caller string) (leave func()) {
	stored, _ := s.desks.LoadOrStore(caller, new(sync.Mutex))
	desk, _ := stored.(*sync.Mutex)
	desk.Lock()
	return desk.Unlock
}
