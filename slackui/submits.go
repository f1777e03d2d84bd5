package slackui

import (
	"context"
	"errors"
	"slices"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
)

func (ui *UI) onSubmit(ctx context.Context, in interaction) *slack.ViewSubmissionResponse {
	about := parseRef(in.View.Metadata)
	click, note := about.by(in.User.ID), in.View.State.Values[noteBlock][inputAction].Value
	var err error
	switch in.View.Callback {
	case formEdit:
		return ui.onEdit(ctx, about, click, in.View.State.Values)
	case formReview:
		err = ui.requests.Edit(ctx, click, about.draft, note)
	case formApprove:
		err = ui.requests.Approve(ctx, click, "")
		return closeOr(ui.logged(click, err), nil)
	case formChoose:
		err = ui.requests.Choose(ctx, click, in.View.State.Values.ticked(choiceBlock), note)
	case formReject:
		err = ui.requests.Reject(ctx, click, note)
	case formFinding:
		err = ui.requests.RecordFinding(ctx, click, note)
	default:
		return nil
	}
	return closeOr(ui.logged(click, err), map[string]string{noteBlock: excerpt(explain(err), 500)})
}

// closeOr closes a form whose submit worked, and otherwise refuses it.
func closeOr(err error, complaints map[string]string) *slack.ViewSubmissionResponse {
	if err == nil {
		return slack.NewClearViewSubmissionResponse()
	}
	return refuse(err, complaints)
}

func (ui *UI) onEdit(ctx context.Context, about ref, click requests.Click, inputs formState) *slack.ViewSubmissionResponse {
	r, err := ui.requests.Editable(ctx, click)
	if err != nil {
		var complaints map[string]string
		for block := range inputs { // which input is first is not known without the request
			complaints = map[string]string{block: "This could not be checked just now, and nothing changed. Submit it again in a moment."}
		}
		return refuse(ui.logged(click, err), complaints)
	}
	f := newForm(r)
	args, err := f.read(inputs)
	var review *requests.Review
	if err == nil {
		review, err = ui.requests.Draft(ctx, click, args)
	}
	if err != nil {
		return refuse(ui.logged(click, err), f.complain(err, args))
	}
	return slack.NewPushViewSubmissionResponse(new(reviewView(about, review, f.overruled())))
}

// refuse keeps a form open with complaints on its inputs, unless trying again cannot help.
func refuse(err error, complaints map[string]string) *slack.ViewSubmissionResponse {
	final := len(complaints) == 0
	if refusal, ok := errors.AsType[*people.Refusal](err); ok {
		final = final || !slices.Contains([]people.Ground{people.CannotCheck, people.EditDenied, people.EditBeyond, people.EditElsewhere}, refusal.Ground)
	}
	if people.Deferred.Is(err) {
		return slack.NewUpdateViewSubmissionResponse(new(modal("Stored", "", "", ref{}, section(refusalWords(err)))))
	}
	if final {
		return slack.NewUpdateViewSubmissionResponse(new(noticeView(refusalWords(err))))
	}
	return slack.NewErrorsViewSubmissionResponse(complaints)
}
