package slackui

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/lane"
	"github.com/mastbot/mastbot/internal/people"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/schema"
)

type interaction struct {
	Type        string `json:"type"`
	TriggerID   string `json:"trigger_id"`
	ResponseURL string `json:"response_url"`
	User        struct {
		ID string `json:"id"`
	} `json:"user"`
	Channel struct {
		ID string `json:"id"`
	} `json:"channel"`
	Container struct {
		MessageTS string `json:"message_ts"`
		ThreadTS  string `json:"thread_ts"`
	} `json:"container"`
	Actions []struct {
		ID    string `json:"action_id"`
		Value string `json:"value"`
	} `json:"actions"`
	View struct {
		ID       string `json:"id"`
		Callback string `json:"callback_id"`
		Metadata string `json:"private_metadata"`
		State    struct {
			Values formState `json:"values"`
		} `json:"state"`
	} `json:"view"`
}

func (ui *UI) onInteraction(ctx context.Context, in interaction) receipt {
	switch {
	case in.Type == "block_actions" && len(in.Actions) > 0:
		return ui.onClick(ctx, in)
	case in.Type == "view_submission":
		if response := ui.onSubmit(ctx, in); response != nil {
			return receipt{body: response}
		}
	}
	return receipt{}
}

// onClick stores a verdict before the click is acknowledged. A form is opened after.
func (ui *UI) onClick(ctx context.Context, in interaction) receipt {
	action, about := in.Actions[0].ID, parseRef(in.Actions[0].Value)
	click := about.by(in.User.ID)
	if action != actionWithdraw && in.Container.MessageTS != "" {
		click.Post = &lane.Place{Channel: in.Channel.ID, TS: in.Container.MessageTS}
	}
	var err error
	var open func(context.Context) error
	opens := func(fetch func(context.Context, requests.Click) (*approval.Card, error), draw func(*approval.Card) slack.ModalViewRequest) {
		open = func(ctx context.Context) error {
			card, err := fetch(ctx, click)
			if err != nil {
				return err
			}
			return ui.show(ctx, in, draw(card))
		}
	}
	page, turnsPage := strings.CutPrefix(action, actionPage)
	switch {
	case action == actionApprove:
		err = ui.requests.Approve(ctx, click, "")
	case action == actionWithdraw:
		err = ui.requests.Withdraw(ctx, click)
	case action == actionEdit:
		open = func(ctx context.Context) error {
			r, err := ui.requests.Editable(ctx, click)
			if err != nil {
				return err
			}
			return ui.show(ctx, in, newForm(r).view(about))
		}
	case action == actionReject:
		opens(ui.requests.Pending, rejectView)
	case action == actionFinding:
		opens(ui.requests.Read, findingView)
	case action == actionView, turnsPage:
		number, _ := strconv.Atoi(page)
		opens(ui.requests.Read, func(card *approval.Card) slack.ModalViewRequest { return pageView(card, number) })
	default:
		return receipt{}
	}
	return receipt{after: func(ctx context.Context) {
		if open != nil {
			err = open(ctx)
		}
		ui.answerClick(ctx, in, click, err)
	}}
}

var errNoForm = errors.New("the form did not open")

// show opens a modal, or replaces the one that was clicked in.
func (ui *UI) show(ctx context.Context, in interaction, view slack.ModalViewRequest) (err error) {
	if in.View.ID != "" {
		_, err = ui.client.api.UpdateViewContext(ctx, view, "", "", in.View.ID)
	} else {
		_, err = ui.client.api.OpenViewContext(ctx, in.TriggerID, view)
	}
	if err != nil {
		return errors.Join(errNoForm, err)
	}
	return nil
}

func (ui *UI) answerClick(ctx context.Context, in interaction, click requests.Click, err error) {
	if err == nil {
		return
	}
	words := refusalWords(ui.logged(click, err))
	if errors.Is(err, errNoForm) {
		words = "Slack did not open the form, and nothing changed. Please click again."
	}
	ui.whisper(ctx, audience{in.User.ID, in.Channel.ID, in.Container.ThreadTS, in.ResponseURL}, words)
}

// logged logs an error that is the bot's trouble rather than the person's, and returns it.
func (ui *UI) logged(click requests.Click, err error) error {
	if !errors.As(err, new(*people.Refusal)) && !errors.As(err, new(schema.FieldErrors)) {
		ui.log.Warn("a click was not confirmed", "request", click.Request, "user", click.Person.SlackID, "error", err)
	}
	return err
}

func (ui *UI) onSubmit(ctx context.Context, in interaction) *slack.ViewSubmissionResponse {
	about := parseRef(in.View.Metadata)
	click, note := about.by(in.User.ID), in.View.State.Values[noteBlock][inputAction].Value
	var err error
	switch in.View.Callback {
	case formEdit:
		return ui.onEdit(ctx, about, click, in.View.State.Values)
	case formReview:
		err = ui.requests.Edit(ctx, click, about.draft, note)
	case formReject:
		err = ui.requests.Reject(ctx, click, note)
	case formFinding:
		err = ui.requests.RecordFinding(ctx, click, note)
	default:
		return nil
	}
	if err == nil {
		return slack.NewClearViewSubmissionResponse()
	}
	return refuse(ui.logged(click, err), map[string]string{noteBlock: excerpt(explain(err), 500)})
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
	return slack.NewPushViewSubmissionResponse(new(reviewView(about, review)))
}

// refuse keeps a form open with complaints on its inputs, unless trying again cannot help.
func refuse(err error, complaints map[string]string) *slack.ViewSubmissionResponse {
	final := len(complaints) == 0
	if refusal, ok := errors.AsType[*people.Refusal](err); ok {
		final = final || refusal.Ground != people.CannotCheck && refusal.Ground != people.EditDenied && refusal.Ground != people.EditBeyond
	}
	if final {
		return slack.NewUpdateViewSubmissionResponse(new(noticeView(refusalWords(err))))
	}
	return slack.NewErrorsViewSubmissionResponse(complaints)
}
