package approval

import (
	"fmt"
	"reflect"
	"slices"
	"time"
)

// Plan is the requests that were proposed together, in the order in which they are to run. Each is a step. A step has
// a card of its own or shares one with others, and a card's ID is that of its first step.
type Plan []*Request

// Find returns the step with an ID. It panics if the plan has none.
func (p Plan) Find(id string) *Request {
	return p[slices.IndexFunc(p, func(r *Request) bool { return r.ID == id })]
}

// Next returns the first step that has not ended, or nil.
func (p Plan) Next() *Request {
	if i := slices.IndexFunc(p, func(r *Request) bool { return !r.State.Ended() }); i >= 0 {
		return p[i]
	}
	return nil
}

// Unsettled returns the first step that has not ended, or whose postcheck has not. It is nil if there is none.
func (p Plan) Unsettled() *Request {
	if i := slices.IndexFunc(p, func(r *Request) bool { return !r.Settled() }); i >= 0 {
		return p[i]
	}
	return nil
}

// OnCard lists the steps that are on the card with an ID.
func (p Plan) OnCard(card string) (steps Plan) {
	for _, r := range p {
		if r.Card() == card {
			steps = append(steps, r)
		}
	}
	return steps
}

// In lists the steps that are in a state.
func (p Plan) In(state State) Plan {
	return slices.DeleteFunc(slices.Clone(p), func(r *Request) bool { return r.State != state })
}

// Version returns the version of a card. A vote carries the version that its voter saw, so that it cannot approve
// something that has changed since. The version begins at 1. It grows with each rejection of one of the card's steps,
// and with each edit of one of its steps or of an earlier step. p must be a whole plan, and must have that card.
func (p Plan) Version(card string) int {
	steps := p.OnCard(card)
	version := 1 + len(steps.In(Rejected))
	last := steps[len(steps)-1]
	for _, r := range p[:last.IndexInPlan()+1] {
		version += r.Revision - 1 // an unedited step has Revision 1
	}
	return version
}

// Card is a masked view of the steps that are decided together.
type Card struct {
	ID      string // that of its first step
	Version int
	Steps   []*View
	// EarlierEdits are the steps on earlier cards that have been edited.
	EarlierEdits []*View
	// Repeats has the ID of each step that makes the same call as an earlier step which was not rejected. The value
	// is that earlier step's position in the plan.
	Repeats map[string]int
	// Stamp changes whenever the card's Version changes or one of its Steps is saved, and so shows when to draw it again.
	Stamp string
}

// Card returns the masked view of one card. p must be a whole plan, and must have that card.
func (p Plan) Card(id string) *Card {
	card := &Card{ID: id, Version: p.Version(id), Repeats: map[string]int{}}
	var storeVersions []string // the store's token for each step, which changes at each save
	for _, r := range p.OnCard(id) {
		card.Steps = append(card.Steps, r.View())
		storeVersions = append(storeVersions, r.Version)
		isRepeated := func(earlier *Request) bool { return earlier.State != Rejected && isSameCall(earlier.Call, r.Call) }
		if i := slices.IndexFunc(p[:r.IndexInPlan()], isRepeated); i >= 0 {
			card.Repeats[r.ID] = i
		}
	}
	for _, r := range p[:card.Steps[0].IndexInPlan()] {
		if r.Proposed != nil { // only an edited step keeps the arguments as proposed
			card.EarlierEdits = append(card.EarlierEdits, r.View())
		}
	}
	card.Stamp = fmt.Sprint(card.Version, storeVersions)
	return card
}

// isSameCall reports whether two calls are equal, apart from who asked for them and when.
func isSameCall(a, b Call) bool {
	withoutAsker := func(c Call) Call { return c.AskedBy(nil, time.Time{}) }
	return reflect.DeepEqual(withoutAsker(a), withoutAsker(b))
}

// Digest identifies what a vote on the card would approve: its steps as they stand. It also changes with each edit to
// a step on an earlier card of the plan.
func (c *Card) Digest() string {
	if !c.Shared() && len(c.EarlierEdits) == 0 {
		return c.Steps[0].Digest
	}
	var digests []string
	for _, step := range c.Steps {
		digests = append(digests, step.Digest)
	}
	salt := fmt.Sprint(c.Version) // an edit to an earlier step shows only in the card's version
	return Digest(salt, digests)
}

// Shared reports whether the card holds more than one step.
func (c *Card) Shared() bool { return len(c.Steps) > 1 }

// Ended reports whether every step on the card has ended.
func (c *Card) Ended() bool { return c.Lead().State.Ended() }

// Step returns the step with an ID, or the Lead if that is not on the card.
func (c *Card) Step(id string) *View {
	if i := slices.IndexFunc(c.Steps, func(v *View) bool { return v.ID == id }); i >= 0 {
		return c.Steps[i]
	}
	return c.Lead()
}

// Lead is the step whose state stands for the card's. It is the first open step, or else the first that was
// not rejected, or else the first.
func (c *Card) Lead() *View {
	open := slices.IndexFunc(c.Steps, func(v *View) bool { return !v.State.Ended() })
	if open >= 0 {
		return c.Steps[open]
	}
	notRejected := slices.IndexFunc(c.Steps, func(v *View) bool { return v.State != Rejected })
	if notRejected >= 0 {
		return c.Steps[notRejected]
	}
	return c.Steps[0]
}
