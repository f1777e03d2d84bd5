package api

import (
	"fmt"
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/requests"
)

// currentCard returns a request's card as it stands now, and a Click by the approver on that version of it.
func (c Config) currentCard(in incoming) (requests.Click, *approval.Card, error) {
	click := requests.Click{Request: in.PathValue("id"), Person: *in.holder.Approver, Via: approval.ViaAPI}
	card, err := c.Requests.Read(in.Context(), click)
	if err == nil {
		click.Version = card.Version
	}
	return click, card, err
}

// showCard describes a request for an approver. Its Digest is that of the whole card, since a verdict covers every
// step. With reveal, the arguments are unmasked.
func (c Config) showCard(in incoming, reveal bool) (any, error) {
	click, card, err := c.currentCard(in)
	revealed := requests.Revealed{Card: card}
	if err == nil && reveal {
		// A modal in Slack may show one page of the arguments, but this reply always holds them all.
		isSeenWhole := func(requests.Revealed) bool { return true }
		revealed, err = c.Requests.Reveal(in.Context(), click, isSeenWhole)
	}
	if err != nil {
		return nil, err
	}
	show := func(step *approval.View) wire.Request {
		shown := wire.Show(step)
		if reveal {
			shown.Args = revealed.Args[step.ID]
			shown.Revealed = true
		}
		return shown
	}
	card = revealed.Card
	shown := show(card.Step(click.Request))
	shown.Digest = card.Digest()
	for _, step := range card.EarlierEdits {
		shown.Warnings = append(shown.Warnings, fmt.Sprintf("Request %s, which runs before this, was edited by %s.", step.ID, step.Editor))
	}
	if card.Shared() { // by several steps
		for _, step := range card.Steps {
			shown.Steps = append(shown.Steps, show(step))
		}
	}
	return shown, nil
}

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
	if err := in.decode(&v, `"verdict" and "digest", and optionally "args" and "note"`); err != nil {
		return nil, err
	} else if err := checkVerdict(v); err != nil {
		return nil, err
	}
	ctx := in.Context()
	click, _, err := c.currentCard(in)
	click.Digest = v.Digest
	switch {
	case err != nil:
	case v.Verdict == approval.Approve:
		err = c.Requests.Approve(ctx, click, v.Note)
	case v.Verdict == approval.Reject:
		err = c.Requests.Reject(ctx, click, v.Note)
	default:
		var review *requests.Review
		review, err = c.Requests.Draft(ctx, click, v.Args)
		if err == nil {
			err = c.Requests.Edit(ctx, click, review.Draft, v.Note)
		}
	}
	if err != nil {
		return nil, err
	}
	return c.showCard(in, false) // masked
}
