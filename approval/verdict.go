package approval

import "time"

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
	Keep  []string `json:"keep,omitempty"`  // the IDs of the steps that Choose approves
	Draft string   `json:"draft,omitempty"` // for Edit, the ID under which the new arguments were stored for review
}

// DeferredVerdict is a verdict that could not be judged when it was given, since Slack could not yet say who its
// author is or which roles they hold. It is stored with a request, and judged once Slack answers.
type DeferredVerdict struct {
	Action
	ID      string    `json:"id"`
	Request string    `json:"request"` // the ID of the request that was clicked
	By      Person    `json:"by"`
	Version int       `json:"version"` // of the card, as its author saw it
	At      time.Time `json:"at,omitzero"`
	// Overdue is set once an objection has waited too long for its author's roles to be known. It then no longer
	// holds the call back, but is still judged later.
	Overdue bool `json:"overdue,omitempty"`
}

// Objected reports whether a deferred objection must be judged before the plan can get a vote or run. Overdue
// objections do not count.
//
// judging is the ID of the deferred verdict that is being judged now, or "" for none. If that is itself the plan's
// first objection, nothing has to be judged before it, and the answer is false.
func (p Plan) Objected(judging string) bool {
	for _, step := range p {
		for _, verdict := range step.Deferred {
			if verdict.Act.IsObjection() && !verdict.Overdue {
				return verdict.ID != judging
			}
		}
	}
	return false
}
