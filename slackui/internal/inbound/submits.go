package inbound

import (
	"context"
	"errors"
	"slices"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/slackui/internal/form"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// onSubmit acts on a submitted form, and returns what Slack should show next. It returns nil for a form that it
// does not know.
func (rcv *Receiver) onSubmit(ctx context.Context, in interaction) *slack.ViewSubmissionResponse {
	about := render.ParseRef(in.View.Metadata)
	click := about.By(in.User.ID)
	note := in.View.State.Values[render.NoteBlock][render.InputAction].Value
	var err error
	switch in.View.Callback {
	case render.FormEdit:
		return rcv.onEdit(ctx, about, click, in.View.State.Values)
	case render.FormReview:
		err = rcv.Requests.Edit(ctx, click, about.Draft, note)
	case render.FormApprove:
		// This modal has no inputs, so there is no note and nowhere to put a complaint.
		err = rcv.Requests.Approve(ctx, click, "")
		return closeOr(rcv.logged(click, err), nil)
	case render.FormChoose:
		ticked := in.View.State.Values.Ticked(render.ChoiceBlock)
		// A form that replaced another view starts with no box ticked. Submitting it untouched must not reject every step.
		if about.Updated && len(ticked) == 0 {
			return slack.NewErrorsViewSubmissionResponse(map[string]string{render.FirstChoiceBlock: "Tick the steps to run. To reject them all, close this and use the card's button."})
		}
		err = rcv.Requests.Choose(ctx, click, ticked, note)
	case render.FormReject:
		err = rcv.Requests.Reject(ctx, click, note)
	case render.FormFinding:
		err = rcv.Requests.RecordFinding(ctx, click, note)
	default:
		return nil
	}
	return closeOr(rcv.logged(click, err), map[string]string{render.NoteBlock: render.Excerpt(render.Explain(err), 500)})
}

// closeOr closes a form whose submit worked, and otherwise refuses it.
func closeOr(err error, complaints map[string]string) *slack.ViewSubmissionResponse {
	if err == nil {
		return slack.NewClearViewSubmissionResponse()
	}
	return refuse(err, complaints)
}

// onEdit turns the Edit form into a draft, and shows that for review. The call itself does not change until the
// review is submitted.
func (rcv *Receiver) onEdit(ctx context.Context, about render.Ref, click requests.Click, inputs form.State) *slack.ViewSubmissionResponse {
	r, err := rcv.Requests.Editable(ctx, click)
	if err != nil {
		var complaints map[string]string
		for block := range inputs { // which input is first is not known without the request
			complaints = map[string]string{block: "This could not be checked just now, and nothing changed. Submit it again in a moment."}
		}
		return refuse(rcv.logged(click, err), complaints)
	}
	// Slack may submit the untouched inputs of a form that replaced another view as empty.
	if about.Updated {
		inputs.DropEmpty()
	}
	f := form.New(r)
	args, err := f.Read(inputs)
	var review *requests.Review
	if err == nil {
		review, err = rcv.Requests.Draft(ctx, click, args)
	}
	if err != nil {
		return refuse(rcv.logged(click, err), f.Complain(err, args))
	}
	return slack.NewPushViewSubmissionResponse(new(form.ReviewView(about, review, f.Overruled())))
}

// refuse keeps a form open with complaints on its inputs, unless trying again cannot help.
func refuse(err error, complaints map[string]string) *slack.ViewSubmissionResponse {
	final := len(complaints) == 0
	if refusal, ok := errors.AsType[*people.Refusal](err); ok {
		final = final || !slices.Contains([]people.Ground{people.CannotCheck, people.EditDenied, people.EditBeyond, people.EditElsewhere}, refusal.Ground)
	}
	if people.Deferred.Is(err) { // The verdict is stored, and will be judged when Slack answers.
		return slack.NewUpdateViewSubmissionResponse(new(render.Modal("Stored", "", "", render.Ref{}, render.Section(render.RefusalWords(err)))))
	}
	if final {
		return slack.NewUpdateViewSubmissionResponse(new(render.NoticeView(render.RefusalWords(err))))
	}
	return slack.NewErrorsViewSubmissionResponse(complaints)
}
