package requests

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

// An MCP client keeps its connection to the gateway open while its call waits for a verdict. If that connection drops,
// the client may send the same call again, and must then get the same request. But two agents that share a token must
// each get their own. Holds tell these cases apart: the caller's list of recent requests stores which connection
// waits for each request, and whether the caller is still owed its outcome.

// timeToAnswer is allowed beyond a hold's length, for a preview before it and the reply after it.
const timeToAnswer = 20 * time.Second

// Hold is one connection to the gateway, waiting for the outcome of one request or one plan.
// While it lasts, the same call on another connection is a new request.
type Hold struct {
	service *Service
	caller  string
	length  time.Duration // the longest that the connection waits
	id      string        // random; "" until the hold is first attached to a request
	request string        // the ID of the request, or of the plan's first step; "" before it is attached, and after End
	ended   chan struct{} // closed once End has made its first try at storing the end
	// others records, by ID, whether each other hold that this one has probed still has its connection.
	others map[string]bool
}

// storedHold is a Hold as it is stored. After Until it no longer counts, even if its end was never stored.
type storedHold struct {
	Replica string    `json:"replica"`
	ID      string    `json:"token"`
	Until   time.Time `json:"until"`
}

// otherHoldError says that another connection may be waiting for the same call. Ask probes that hold, and tries again.
type otherHoldError struct{ by storedHold }

func (otherHoldError) Error() string { return "the same call is held by another connection" }

// NewHold begins a hold that lasts no longer than length. Give it to Ask or call Resume, and then call End.
func (s *Service) NewHold(caller string, length time.Duration) *Hold {
	return &Hold{service: s, caller: caller, length: length}
}

// attach points the hold at a request, and makes it known on this replica. It returns the form to store, and stores nothing.
func (h *Hold) attach(request string, now time.Time) storedHold {
	if h.id == "" {
		h.id = work.NewToken()
		h.ended = make(chan struct{})
		h.service.holds.Store(h.id, h.ended)
	}
	h.request = request
	return storedHold{Replica: h.service.cfg.Store.Replica(), ID: h.id, Until: now.Add(h.length + timeToAnswer)}
}

// probe records in h.others whether another hold's connection is still there. A hold on this replica is given
// a moment to end. A hold on another counts as connected while that replica is alive.
func (h *Hold) probe(ctx context.Context, other storedHold) (err error) {
	const timeToEnd = 200 * time.Millisecond
	s := h.service
	waiting := false
	if other.Replica != s.cfg.Store.Replica() {
		waiting, err = s.cfg.Store.Alive(ctx, other.Replica)
	} else if ended, found := s.holds.Load(other.ID); found {
		select {
		case <-ended.(chan struct{}):
		case <-time.After(timeToEnd):
			waiting = true
		}
	}
	if h.others == nil {
		h.others = map[string]bool{}
	}
	h.others[other.ID] = waiting
	return err
}

// Resume attaches the hold to a request or a plan that was made earlier, and stores that. It does nothing if the request
// is another caller's, or if its outcome has been handed over.
func (h *Hold) Resume(ctx context.Context, request string) error {
	return h.commitToOwed(ctx, request, func(owed []*recentEntry, _ *work.Commit) error {
		for _, e := range owed {
			e.HeldBy = h.attach(request, time.Now())
		}
		return nil
	})
}

// End ends the hold. collected holds the requests if their outcomes were handed to the client, and is otherwise nil.
// If the end cannot be stored now, End returns the error, and goes on trying in the background for as long as the
// hold could have lasted. Those tries stop with ctx, so it should outlive the connection. Further calls do nothing.
func (h *Hold) End(ctx context.Context, collected approval.Plan) error {
	if h.request == "" {
		return nil
	}
	request := h.request
	h.request = ""
	defer h.service.holds.Delete(h.id)
	defer close(h.ended)
	err := h.storeEnd(ctx, request, collected)
	if err != nil {
		go func() {
			ctx, cancel := context.WithTimeout(ctx, h.length+timeToAnswer)
			defer cancel()
			for queue.Sleep(ctx, resendDelay) {
				if h.storeEnd(ctx, request, collected) == nil {
					return
				}
			}
		}()
	}
	return err
}

// storeEnd stores that this hold no longer waits for a request, and whether the caller is still owed the outcome.
func (h *Hold) storeEnd(ctx context.Context, request string, collected approval.Plan) error {
	return h.commitToOwed(ctx, request, func(owed []*recentEntry, commit *work.Commit) error {
		for _, e := range owed {
			if e.HeldBy.ID == h.id { // another connection may have taken over
				e.HeldBy = storedHold{}
			}
			e.Owed = collected == nil
		}
		// Each call that ran is remembered for a while, so that the same call is known as a repeat.
		ran := map[string]*approval.Request{} // by the call's digest, salted with the caller's name
		for _, r := range collected {
			if r.State.MayHaveRun() {
				ran[r.Call.Digest(h.caller)] = r
			}
		}
		for digest, r := range ran {
			latest, err := collectedCalls.Read(ctx, h.service.cfg.Store, digest)
			if err != nil {
				return err
			}
			latest.Data = approval.Sibling{ID: r.ID, State: r.State, Collected: time.Now()}
			latest.Save(commit)
		}
		return nil
	})
}

// commitToOwed edits the caller's list of recent requests, and commits it. edit is given the entries of one request, or
// of the plan that it begins, whose outcome the caller is still owed. If there are none, nothing is done. If the list
// changes meanwhile, it is read again and edit is called again.
func (h *Hold) commitToOwed(ctx context.Context, request string, edit func([]*recentEntry, *work.Commit) error) error {
	s := h.service
	defer s.lockCaller(h.caller)()
	for {
		recent, err := s.readRecent(ctx, h.caller)
		if err != nil {
			return err
		}
		owed := slices.DeleteFunc(slices.Clone(recent.Entries), func(e *recentEntry) bool { return e.firstStepID() != request || !e.Owed })
		if len(owed) == 0 {
			return nil
		}
		commit := &work.Commit{Label: work.LabelDelivery} // the label also covers what is shown to a caller
		if err := edit(owed, commit); err != nil {
			return err
		}
		recent.save(commit)
		err = s.cfg.Store.Commit(ctx, commit)
		if !errors.Is(err, work.ErrStale) {
			return err
		}
	}
}
