package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/requests"
)

// This file holds the operations of /v1 that take an approver's token: reading a card, and giving a verdict on it.
// They let a person decide without Slack, under the same rules as a click on the card. in.holder.Approver is never nil here.

// currentCard returns the card of the request that the URL names, as it stands now. It also returns a Click, which
// tells c.Requests who is acting, and on which version of that card.
func (c Config) currentCard(in incoming) (requests.Click, *approval.Card, error) {
	click := requests.Click{Request: in.PathValue("id"), Person: *in.holder.Approver, Via: approval.ViaAPI}
	card, err := c.Requests.Read(in.Context(), click)
	if err != nil {
		return click, nil, err
	}
	click.Version = card.Version
	return click, card, nil
}

// showCard describes a request for an approver. Its Digest is that of the whole card, since a verdict covers every
// step. With reveal, the arguments are unmasked.
func (c Config) showCard(in incoming, reveal bool) (any, error) {
	click, card, err := c.currentCard(in)
	if err != nil {
		return nil, err
	}
	var revealed requests.Revealed
	if reveal {
		// Only someone who has seen the arguments to their end may vote on a call with a doubtful mask. A modal in Slack
		// shows them a page at a time, but this reply always holds them all.
		isSeenWhole := func(requests.Revealed) bool { return true }
		revealed, err = c.Requests.Reveal(in.Context(), click, isSeenWhole)
		if err != nil {
			return nil, err
		}
		card = revealed.Card
	}
	show := func(step *approval.View) wire.Request {
		shown := wire.Show(step)
		if reveal {
			shown.Args = revealed.Args[step.ID]
			shown.Revealed = true
		}
		return shown
	}
	shown := show(card.Step(click.Request))
	shown.Digest = card.Digest()
	for _, step := range card.EarlierEdits {
		shown.Warnings = append(shown.Warnings, fmt.Sprintf("Request %s, which runs before this, was edited by %s.", step.ID, step.Editor))
	}
	if card.Shared() {
		for _, step := range card.Steps {
			shown.Steps = append(shown.Steps, show(step))
		}
	}
	return shown, nil
}

// checkVerdict refuses a body that is not well formed. It does not check who may decide.
func checkVerdict(v wire.VerdictBody) error {
	switch {
	case !slices.Contains([]approval.Act{approval.Approve, approval.Reject, approval.Edit}, v.Verdict):
		return badRequest(`"verdict" must be approve, reject or edit`)
	case v.Digest == "":
		return badRequest(`"digest" is required: that of the request as you read it`)
	case v.Scope != "" && v.Scope != "once": // a client may ask for "always", and must not be led to think that it has that
		return badRequest("an approval covers one call, so the only scope is once")
	case (v.Verdict == approval.Edit) != (v.Args != nil):
		return badRequest(`"args" go with an edit, which needs them all`)
	}
	return nil
}

// decide stores an approver's verdict, and returns the request as it then stands.
func (c Config) decide(in incoming) (any, error) {
	var v wire.VerdictBody
	const fieldsForError = `"verdict" and "digest", and optionally "args" and "note"`
	if err := in.decode(&v, fieldsForError); err != nil {
		return nil, err
	}
	if err := checkVerdict(v); err != nil {
		return nil, err
	}
	click, _, err := c.currentCard(in)
	if err != nil {
		return nil, err
	}
	// The verdict is refused unless the card still has the digest that the approver read.
	click.Digest = v.Digest
	if err := c.storeVerdict(in.Context(), click, v); err != nil {
		return nil, err
	}
	const reveal = false
	return c.showCard(in, reveal)
}

// storeVerdict approves, rejects or edits. v must have passed checkVerdict.
func (c Config) storeVerdict(ctx context.Context, click requests.Click, v wire.VerdictBody) error {
	switch v.Verdict {
	case approval.Approve:
		return c.Requests.Approve(ctx, click, v.Note)
	case approval.Reject:
		return c.Requests.Reject(ctx, click, v.Note)
	}
	// An edit is drafted and then confirmed. In Slack its author reviews the draft in between.
	review, err := c.Requests.Draft(ctx, click, v.Args)
	if err != nil {
		return err
	}
	return c.Requests.Edit(ctx, click, review.Draft, v.Note)
}
