package approval

import (
	"slices"
	"time"
)

// Act is what a person does to a card.
type Act string

// The acts.
const (
	Approve  Act = "approve"
	Edit     Act = "edit"
	Choose   Act = "choose" // approve some steps of a card, and reject the rest
	Reject   Act = "reject"
	Withdraw Act = "withdraw"
)

// IsObjection reports whether the act can keep a call from running as it stands.
func (a Act) IsObjection() bool { return a != Approve }

// Action is an act, with what goes with it.
type Action struct {
	Act   Act      `json:"act"`
	Note  string   `json:"note,omitempty"`
	Keep  []string `json:"keep,omitempty"`  // the steps that Choose keeps
	Draft string   `json:"draft,omitempty"` // the ID of the stored edit that Edit confirms
}

// DeferredVerdict is a verdict that is stored, and will be judged once its giver can be looked up.
type DeferredVerdict struct {
	Action
	ID      string    `json:"id"`
	Request string    `json:"request"` // the one that was clicked
	By      Person    `json:"by"`
	Version int       `json:"version"` // of the card
	At      time.Time `json:"at,omitzero"`
	// Overdue is set once an objection has waited too long for its author's roles to be known. It then no longer
	// holds the call back, but is still judged later.
	Overdue bool `json:"overdue,omitempty"`
}

// Objected reports whether a deferred objection holds the plan back. Overdue objections do not. own is the ID
// of the deferred verdict that is being judged, or "". If that is itself the plan's first objection, the answer is false.
func (p Plan) Objected(own string) bool {
	for _, r := range p {
		if i := slices.IndexFunc(r.Deferred, func(u DeferredVerdict) bool { return u.Act.IsObjection() && !u.Overdue }); i >= 0 {
			return r.Deferred[i].ID != own
		}
	}
	return false
}
