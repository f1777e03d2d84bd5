package slackui

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/work/outgoing"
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
		TS    string `json:"action_ts"`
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

// onClick stores a verdict before the click is acknowledged. A modal is opened after.
func (ui *UI) onClick(ctx context.Context, in interaction) receipt {
	action, about := in.Actions[0].ID, parseRef(in.Actions[0].Value)
	click := about.by(in.User.ID)
	if action == actionStop && ui.intake != nil {
		return ui.stop(ctx, rand.Text(), about.request, timeOf(in.Actions[0].TS), audience{in.User.ID, in.Channel.ID, in.Container.ThreadTS, in.ResponseURL})
	}
	if action != actionWithdraw && action != actionBackup && in.Container.MessageTS != "" {
		click.Post = &outgoing.Place{Channel: in.Channel.ID, TS: in.Container.MessageTS}
	}
	var err error
	opens := false
	switch {
	case action == actionApprove && !about.unread:
		err = ui.requests.Approve(ctx, click, "")
		opens = people.Unread.Is(err)
	case action == actionWithdraw:
		err = ui.requests.Withdraw(ctx, click)
	case action == actionBackup:
		err = ui.requests.Page(ctx, click)
		if err == nil {
			const paged = "The backup is paged, in the card's thread. They can decide it once it escalates."
			return ui.tell(audience{in.User.ID, in.Channel.ID, in.Container.ThreadTS, in.ResponseURL}, paged)
		}
	default:
		opens = true
	}
	return receipt{after: func(ctx context.Context) {
		if opens {
			err = ui.open(ctx, &in, action, about, click)
		}
		ui.answerClick(ctx, in, click, err)
	}}
}

// A click's trigger is good for three seconds. A modal that is not ready after fillGrace is opened empty, and filled later.
const (
	fillGrace    = 100 * time.Millisecond
	loadingTitle = "One moment"
)

// open shows the modal that a button stands for. If it opens one ahead of its content, it notes that in the interaction.
func (ui *UI) open(ctx context.Context, in *interaction, action string, about ref, click requests.Click) error {
	var view slack.ModalViewRequest
	ready := make(chan error, 1)
	go func() {
		var err error
		view, err = ui.modalFor(ctx, action, about, click)
		ready <- err
	}()
	var err error
	select {
	case err = <-ready:
	case <-time.After(fillGrace):
		if in.View.ID == "" {
			opened, err := ui.client.api.OpenViewContext(ctx, in.TriggerID, modal(loadingTitle, "", "", ref{}, section("Loading…")))
			if err != nil {
				return errors.Join(errNoForm, err)
			}
			in.View.ID = opened.ID
		}
		err = <-ready
	}
	if err != nil || view.Type == "" {
		return err
	}
	return ui.show(ctx, *in, view)
}

// modalFor returns the zero view for a button that it does not know.
func (ui *UI) modalFor(ctx context.Context, action string, about ref, click requests.Click) (view slack.ModalViewRequest, _ error) {
	if page, turns := strings.CutPrefix(action, actionPage); turns {
		number, _ := strconv.Atoi(page)
		return ui.page(ctx, about, click, number)
	}
	switch action {
	case actionView:
		return ui.page(ctx, about, click, 0)
	case actionReveal:
		about.unmasked, about.votes = true, true
		return ui.page(ctx, about, click, 0)
	case actionEdit:
		r, err := ui.requests.Editable(ctx, click)
		if err != nil {
			return view, err
		}
		return newForm(r).view(about), nil
	case actionFinding:
		card, err := ui.requests.Read(ctx, click)
		if err != nil {
			return view, err
		}
		return findingView(card, about), nil
	case actionReject, actionApprove, actionChoose:
		card, err := ui.requests.Pending(ctx, click)
		if err != nil {
			return view, err
		}
		about.votes, about.chooses, about.unmasked = true, action == actionChoose, doubtfulArguments(card) != ""
		switch {
		case action == actionReject:
			return rejectView(card), nil
		case about.chooses && !about.unread && !about.unmasked:
			return chooseView(card), nil
		}
		return ui.page(ctx, about, click, 0)
	}
	return view, nil
}

// page returns one page of a whole card.
func (ui *UI) page(ctx context.Context, about ref, click requests.Click, number int) (view slack.ModalViewRequest, err error) {
	var all pages
	if about.unmasked {
		_, err = ui.requests.Reveal(ctx, click, func(r requests.Revealed) bool {
			all = newPages(r.Card, about, r.Args)
			return all.isLast(number)
		})
	} else {
		read := ui.requests.Read
		if about.votes {
			read = ui.requests.Pending // every page must be of the version that is voted on
		}
		var card *approval.Card
		card, err = read(ctx, click)
		if err == nil {
			all = newPages(card, about, nil)
		}
	}
	if err != nil {
		return view, err
	}
	return all.view(number), nil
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
	if in.View.ID != "" && ui.show(ctx, in, noticeView(words)) == nil && in.ResponseURL == "" {
		return
	}
	ui.whisper(ctx, audience{in.User.ID, in.Channel.ID, in.Container.ThreadTS, in.ResponseURL}, words)
}

// logged logs an error that is the bot's trouble rather than the person's, and returns it.
func (ui *UI) logged(click requests.Click, err error) error {
	if err != nil && !errors.As(err, new(*people.Refusal)) && !errors.As(err, new(schema.FieldErrors)) {
		ui.log.Warn("a click was not confirmed", "request", click.Request, "user", click.Person.SlackID, "error", withReasons(err))
	}
	return err
}
