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

// timeToAnswer is allowed beyond a hold's length, for a preview before it and the reply after it.
const timeToAnswer = 20 * time.Second

// Hold is one connection to the gateway, waiting for the outcome of one request or one plan.
// While it lasts, the same call on another connection is a new request.
type Hold struct {
	service *Service
	caller  string
	length  time.Duration
	token   string
	request string        // "" until it holds one
	ended   chan struct{} // closed once End has made its first try at storing the end
	// others records, by token, whether each other hold that this one has probed still has its connection.
	others map[string]bool
}

// holder is a Hold as it is stored.
type holder struct {
	Replica string    `json:"replica"`
	Token   string    `json:"token"`
	Until   time.Time `json:"until"`
}

// heldError says that the same call has a hold, which must be probed before the question can be answered.
type heldError struct{ by holder }

func (heldError) Error() string { return "the same call is held by another connection" }

// NewHold begins a hold that lasts no longer than length. Give it to Ask or call Resume, and then call End.
func (s *Service) NewHold(caller string, length time.Duration) *Hold {
	return &Hold{service: s, caller: caller, length: length}
}

// take points the hold at a request, and returns it in the form to store.
func (h *Hold) take(request string, now time.Time) holder {
	if h.token == "" {
		h.token = work.NewToken()
		h.ended = make(chan struct{})
		h.service.holds.Store(h.token, h.ended)
	}
	h.request = request
	return holder{Replica: h.service.cfg.Store.Replica(), Token: h.token, Until: now.Add(h.length + timeToAnswer)}
}

// probe records in h.others whether another hold's connection is still there. A hold on this replica is given
// a moment to end. A hold on another counts as connected while that replica is alive.
func (h *Hold) probe(ctx context.Context, other holder) (err error) {
	const timeToEnd = 200 * time.Millisecond
	s := h.service
	waiting := false
	if other.Replica != s.cfg.Store.Replica() {
		waiting, err = s.cfg.Store.Alive(ctx, other.Replica)
	} else if ended, found := s.holds.Load(other.Token); found {
		select {
		case <-ended.(chan struct{}):
		case <-time.After(timeToEnd):
			waiting = true
		}
	}
	if h.others == nil {
		h.others = map[string]bool{}
	}
	h.others[other.Token] = waiting
	return err
}

// Resume has the hold wait for a request or a plan that was made earlier. It does nothing if that is another
// caller's, or if its outcome has been handed over.
func (h *Hold) Resume(ctx context.Context, request string) error {
	return h.change(ctx, request, func(owed []*entry, _ *work.Commit) error {
		for _, e := range owed {
			e.HeldBy = h.take(request, time.Now())
		}
		return nil
	})
}

// End ends the hold. collected holds the requests if their outcomes were handed over, and is otherwise nil.
// If that cannot be stored now, it goes on trying for as long as the hold could have lasted. Further calls do nothing.
func (h *Hold) End(ctx context.Context, collected approval.Plan) error {
	if h.request == "" {
		return nil
	}
	request := h.request
	h.request = ""
	defer h.service.holds.Delete(h.token)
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

func (h *Hold) storeEnd(ctx context.Context, request string, collected approval.Plan) error {
	return h.change(ctx, request, func(owed []*entry, commit *work.Commit) error {
		for _, e := range owed {
			if e.HeldBy.Token == h.token {
				e.HeldBy = holder{}
			}
			e.Owed = collected == nil
		}
		// Each call that ran is remembered for a while, so that the same call is known as a repeat.
		ran := map[string]*approval.Request{}
		for _, r := range collected {
			if r.State.Started() {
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

// change commits an edit to the entries of a request, or of the plan that it begins, in its caller's recent requests.
// edit is given only those whose outcome the caller is still owed. If there are none, nothing is done.
func (h *Hold) change(ctx context.Context, request string, edit func([]*entry, *work.Commit) error) error {
	s := h.service
	defer s.lockCaller(h.caller)()
	for {
		recent, err := s.readRecent(ctx, h.caller)
		if err != nil {
			return err
		}
		owed := slices.DeleteFunc(slices.Clone(recent.Entries), func(e *entry) bool { return e.first() != request || !e.Owed })
		if len(owed) == 0 {
			return nil
		}
		commit := &work.Commit{Label: work.LabelDelivery}
		if err := edit(owed, commit); err != nil {
			return err
		}
		recent.save(commit)
		if err := s.cfg.Store.Commit(ctx, commit); !errors.Is(err, work.ErrStale) {
			return err
		}
	}
}
