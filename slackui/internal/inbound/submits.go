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

// This file answers the forms that people submit in Slack's modals. The answer tells Slack to close the form, to show
// another modal, or to keep the form open with complaints. A complaint is an error message beside one input, and a
// map of them is keyed by each input's block ID.

// onSubmit acts on a submitted form, and returns what Slack should show next. It returns nil for a form that it
// does not know.
func (rcv *Receiver) onSubmit(ctx context.Context, in interaction) *slack.ViewSubmissionResponse {
	about := render.ParseRef(in.View.Metadata) // which request, and which version of its card, the form is for
	click := about.ClickBy(in.User.ID)
	note := in.View.State.Values[render.NoteBlock][render.InputAction].Value
	var err error
	switch in.View.Callback {
	case render.FormEdit:
		return rcv.onEdit(ctx, about, click, in.View.State.Values)
	case render.FormReview: // The person confirms the draft that onEdit showed them.
		err = rcv.Requests.Edit(ctx, click, about.Draft, note)
	case render.FormApprove:
		// This modal has no inputs, so there is no note and nowhere to put a complaint.
		err = rcv.Requests.Approve(ctx, click, "")
		rcv.logUnexpected(click, err)
		return closeOrRefuse(err, nil)
	case render.FormChoose:
		ticked := in.View.State.Values.Ticked(render.ChoiceBlock)
		// A form that replaced another view starts with no box ticked. Submitting it untouched must not reject every step.
		if about.Updated && len(ticked) == 0 {
			const complaint = "Tick the steps to run. To reject them all, close this and use the card's button."
			return slack.NewErrorsViewSubmissionResponse(map[string]string{render.FirstChoiceBlock: complaint})
		}
		err = rcv.Requests.Choose(ctx, click, ticked, note)
	case render.FormReject:
		err = rcv.Requests.Reject(ctx, click, note)
	case render.FormWhatHappened: // An approver gives their own account of a call that ended unknown.
		err = rcv.Requests.RecordWhatHappened(ctx, click, note)
	default:
		return nil
	}
	rcv.logUnexpected(click, err)
	const complaintChars = 500
	return closeOrRefuse(err, map[string]string{render.NoteBlock: render.VisibleExcerpt(render.Explain(err), complaintChars)})
}

// closeOrRefuse closes a form whose submit worked, and otherwise refuses it.
func closeOrRefuse(err error, complaints map[string]string) *slack.ViewSubmissionResponse {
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
		// Without the request, the order of the inputs is not known. So the complaint goes on any one of them.
		var complaints map[string]string
		for block := range inputs {
			complaints = map[string]string{block: "This could not be checked just now, and nothing changed. Submit it again in a moment."}
		}
		rcv.logUnexpected(click, err)
		return refuse(err, complaints)
	}
	// Slack may submit the untouched inputs of a form that replaced another view as empty.
	if about.Updated {
		inputs.DropEmpty()
	}
	editForm := form.New(r)
	args, err := editForm.Read(inputs)
	if err != nil {
		rcv.logUnexpected(click, err)
		return refuse(err, editForm.ErrorsByBlock(err, args))
	}
	review, err := rcv.Requests.Draft(ctx, click, args)
	if err != nil {
		rcv.logUnexpected(click, err)
		return refuse(err, editForm.ErrorsByBlock(err, args))
	}
	view := form.ReviewView(about, review, editForm.IgnoredChanges())
	return slack.NewPushViewSubmissionResponse(&view)
}

// refuse keeps a form open with complaints on its inputs. If there are none, or trying again cannot help, it replaces
// the form with a notice.
func refuse(err error, complaints map[string]string) *slack.ViewSubmissionResponse {
	if people.Deferred.Is(err) { // The verdict is stored, and will be judged once Slack says who the person is.
		return slack.NewUpdateViewSubmissionResponse(new(textModal("Stored", render.RefusalWords(err))))
	}
	// A failed look-up may work next time, and a different edit may be allowed. Any other refusal is final.
	worthRetrying := []people.Ground{people.CannotCheck, people.EditDenied, people.EditNeedsOtherApprover, people.EditLeavesSharedCard}
	refusal, isRefusal := errors.AsType[*people.Refusal](err)
	isFinal := isRefusal && !slices.Contains(worthRetrying, refusal.Ground)
	if isFinal || len(complaints) == 0 {
		return slack.NewUpdateViewSubmissionResponse(new(render.NoticeView(render.RefusalWords(err))))
	}
	return slack.NewErrorsViewSubmissionResponse(complaints)
}
