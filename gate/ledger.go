package gate

import (
	"encoding/json"
	"errors"
	"maps"
	"sync"
	"time"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file defines the Ledger, through which the gate makes sure that an approved call runs at most once. The bot
// supplies a Ledger that is backed by Redis. stateLedger is the weaker one for a gate that is given none.
//
// An answer is the ADK tool confirmation that brings the verdict on a parked call. The same one may arrive more than once.

// Decision is what the gate does with a proposed call.
type Decision = calls.Decision

// What the gate can do with a proposed call. Only DecisionRead and DecisionApply run at once.
const (
	DecisionRead    = calls.Read
	DecisionPark    = calls.Park
	DecisionApply   = calls.Apply
	DecisionDryRun  = calls.DryRun
	DecisionDenied  = calls.Denied
	DecisionInvalid = calls.Invalid
	DecisionNotRun  = calls.NotRun // refused because of the other calls in the model's reply, or by Ledger.Propose
)

// Proposal is a call that the model made, and what the gate has decided to do with it.
type Proposal struct {
	Call     approval.Call
	Schema   json.RawMessage // the tool's input schema, or nil if it declares none
	Mutating bool            // also set for a denied call
	Decision Decision
	Reason   string // why the call is refused, if it is
}

// Ledger remembers calls outside the session, where a crash or a second process cannot lose track of them. Each method
// is about the call ctx.FunctionCallID(). An error from any but Propose stops the run with nothing stored, so that the
// same answer can be sent again.
type Ledger interface {
	// Propose is told of every new call, except ADK's own for passing control between agents. An error refuses the
	// call, and the agent reads it.
	Propose(ctx agent.Context, p Proposal) error
	// Ending returns how the call ended, or nil if it has not.
	Ending(ctx agent.Context) (*approval.Ending, error)
	// Begin durably records that call is about to run, and returns nil. If the call must not run, because it is not
	// what was approved or has begun before, Begin returns the Ending to give the agent instead. If it has begun and
	// has no Ending yet, Begin may return an error.
	Begin(ctx agent.Context, call approval.Call) (*approval.Ending, error)
	// Finish records how the call ended, whether or not it began, and returns what the agent is to be told.
	Finish(ctx agent.Context, e approval.Ending) (*approval.Ending, error)
}

const (
	// These begin keys of session state, and a call's ID follows.
	parkedKeyPrefix = "mast_approval_parked_" // holds the digest of the call as it was parked
	endedKeyPrefix  = "mast_approval_ended_"  // holds the marker, which is the call's ending as JSON
	// noSalt is the salt of that digest, which is only compared and never shown.
	noSalt = ""
	// claimLife is how long stateLedger.claims keeps an entry. By then, every run is assumed to have loaded the session
	// anew, and so to see the marker of the call's ending.
	claimLife = time.Hour
)

// stateLedger is the Ledger of a gate that was given none. It records each ending as a marker in session
// state. Runs that overlap cannot see each other's markers, so it also keeps claims in memory. Those cover
// only this process.
type stateLedger struct {
	mu     sync.Mutex
	claims map[string]time.Time // when each call was last answered, by its session ID and call ID
}

func (*stateLedger) Propose(ctx agent.Context, p Proposal) error {
	if p.Decision != DecisionPark {
		return nil
	}
	return ctx.State().Set(parkedKeyPrefix+ctx.FunctionCallID(), p.Call.Digest(noSalt))
}

func (*stateLedger) Ending(ctx agent.Context) (*approval.Ending, error) {
	marker, err := ctx.State().Get(endedKeyPrefix + ctx.FunctionCallID())
	if errors.Is(err, session.ErrStateKeyNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	e, err := decode[approval.Ending](marker)
	return &e, err
}

func (l *stateLedger) Begin(ctx agent.Context, _ approval.Call) (*approval.Ending, error) {
	if !l.claim(ctx) {
		return nil, errAnswered
	}
	return nil, nil
}

var errAnswered = errors.New("another answer to this call is being handled")

// claim records that an answer to the call is being handled. It reports whether that is the first answer to the call
// which this process has handled within claimLife.
func (l *stateLedger) claim(ctx agent.Context) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claims == nil {
		l.claims = map[string]time.Time{}
	}
	maps.DeleteFunc(l.claims, func(_ string, at time.Time) bool { return time.Since(at) > claimLife })
	key := ctx.SessionID() + " " + ctx.FunctionCallID()
	_, taken := l.claims[key]
	l.claims[key] = time.Now()
	return !taken
}

func (l *stateLedger) Finish(ctx agent.Context, e approval.Ending) (*approval.Ending, error) {
	switch {
	case e.State == approval.Lapsed:
		// The call did not run, so it leaves no marker. If it lapsed before Begin there is no claim either, and a corrected
		// answer may follow.
		return &e, nil
	case e.State == approval.Rejected && !l.claim(ctx): // a rejection skips Begin, so it claims the call here
		return nil, errAnswered
	}
	return &e, ctx.State().Set(endedKeyPrefix+ctx.FunctionCallID(), jsonval.Compact(e))
}

// isTheParkedCall reports whether call is the one that was parked under its ID. ADK itself would hand the answer to
// any agent's tool of the same name. Only stateLedger stores the digest that this compares. With any other Ledger
// there is none, so this reports true, and that Ledger's Begin must make the check.
func isTheParkedCall(ctx agent.Context, call approval.Call) bool {
	digest, err := ctx.State().Get(parkedKeyPrefix + ctx.FunctionCallID())
	return errors.Is(err, session.ErrStateKeyNotExist) || digest == call.Digest(noSalt)
}
