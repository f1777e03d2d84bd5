package inbound

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/form"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file answers clicks on the bot's buttons. A button either acts at once, as Approve usually does, or opens a
// modal, which is a dialog in Slack. Slack's API calls a modal a view.
//
// Each button's value is a render.Ref, named about below. It says which request and which version of its card the
// button is for, and has flags that say what a modal should show. rcv.Requests checks that the person may act.

// interaction is a click or a submitted form.
type interaction struct {
	received time.Time // when onClick began

	Type        string `json:"type"`
	TriggerID   string `json:"trigger_id"`   // lets the bot open a modal, for three seconds
	ResponseURL string `json:"response_url"` // where a private reply can be sent
	User        struct {
		ID string `json:"id"`
	} `json:"user"`
	Channel struct {
		ID string `json:"id"`
	} `json:"channel"`
	Container struct { // the message that was clicked, if any
		MessageTS string `json:"message_ts"`
		ThreadTS  string `json:"thread_ts"`
	} `json:"container"`
	Actions []struct {
		ID    string `json:"action_id"`
		Value string `json:"value"`
		TS    string `json:"action_ts"`
	} `json:"actions"`
	View struct { // the modal that was clicked in or submitted, if any
		ID       string `json:"id"`
		Callback string `json:"callback_id"`
		Metadata string `json:"private_metadata"`
		State    struct {
			Values form.State `json:"values"`
		} `json:"state"`
	} `json:"view"`
}

// audience addresses a private reply to the person who acted, in the place where they did.
func (in interaction) audience() client.Audience {
	return client.Audience{User: in.User.ID, Channel: in.Channel.ID, Thread: in.Container.ThreadTS, ResponseURL: in.ResponseURL}
}

func (rcv *Receiver) onInteraction(ctx context.Context, in interaction) receipt {
	switch {
	case in.Type == "block_actions" && len(in.Actions) > 0:
		return rcv.onClick(ctx, in)
	case in.Type == "view_submission":
		if response := rcv.onSubmit(ctx, in); response != nil {
			return receipt{body: response}
		}
	}
	return receipt{}
}

// onClick stores a vote, a withdrawal, a call for the backup or a stop before the click is acknowledged. A modal is
// opened afterwards.
func (rcv *Receiver) onClick(ctx context.Context, in interaction) receipt {
	in.received = time.Now()
	action := in.Actions[0].ID
	about := render.ParseRef(in.Actions[0].Value)
	click := about.ClickBy(in.User.ID)
	if action == render.ActionStop && rcv.Intake != nil { // A bot with no hosted agent has no Intake.
		key := rand.Text()            // Slack never sends a click again, so there is no repeat to recognise.
		conversation := about.Request // A Stop button names a conversation, in place of a request.
		return rcv.stop(ctx, key, []string{conversation}, client.TimeOf(in.Actions[0].TS), in.audience())
	}
	// click.Post is only for a message that shows the card. Withdraw and Page backup are buttons of other messages.
	isCardButton := action != render.ActionWithdraw && action != render.ActionBackup
	if isCardButton && in.Container.MessageTS != "" {
		click.Post = &outgoing.Location{Channel: in.Channel.ID, TS: in.Container.MessageTS}
	}
	var err error
	opensModal := false
	switch {
	case action == render.ActionApprove && !about.MustReadFirst: // MustReadFirst is set if the card leaves text out.
		err = rcv.Requests.Approve(ctx, click, "") // A click carries no note.
		// Unrevealed refuses a vote on a call with a doubtful mask. The modal then shows the call unmasked.
		opensModal = people.Unrevealed.Is(err)
	case action == render.ActionWithdraw:
		err = rcv.Requests.Withdraw(ctx, click)
	case action == render.ActionUndo: // Its previews may take longer than Slack waits for the acknowledgement.
		return receipt{after: func(ctx context.Context) { rcv.undo(ctx, in, click) }}
	case action == render.ActionBackup:
		err = rcv.Requests.PageBackup(ctx, click)
		if err == nil {
			const paged = "The backup is paged, in the card's thread. They can decide it once it escalates."
			return rcv.privateReply(in.audience(), paged)
		}
	default:
		opensModal = true
	}
	return receipt{after: func(ctx context.Context) {
		if opensModal {
			err = rcv.openModal(ctx, &in, action, about, click)
		}
		rcv.explainFailure(ctx, in, click, err)
	}}
}

// undo proposes the Undo of a call, which gets a card of its own. It tells the person if that fails.
func (rcv *Receiver) undo(ctx context.Context, in interaction, click requests.Click) {
	err := rcv.Requests.Undo(ctx, click)
	// A click has a View.ID only if it was made inside a modal.
	if err == nil && in.View.ID != "" {
		_ = rcv.showModal(ctx, in, render.UndoProposedView()) // If this fails, the card still says that the Undo is proposed.
	}
	rcv.explainFailure(ctx, in, click, err)
}

// A click's trigger is good for three seconds. A modal that is not ready after fillGrace is opened empty, and filled later.
const (
	fillGrace    = 1500 * time.Millisecond
	loadingTitle = "One moment"
)

// openModal shows the modal that a button stands for. If the content is slow, it first opens a placeholder and sets
// in.View.ID, so that the content or an error replaces the placeholder.
func (rcv *Receiver) openModal(ctx context.Context, in *interaction, action string, about render.Ref, click requests.Click) error {
	var view slack.ModalViewRequest
	ready := make(chan error, 1)
	go func() {
		var err error
		view, err = rcv.modalFor(ctx, action, about, click)
		ready <- err
	}()
	var err error
	select {
	case err = <-ready:
	case <-time.After(fillGrace - time.Since(in.received)):
		if in.View.ID == "" {
			opened, err := rcv.Client.API.OpenViewContext(ctx, in.TriggerID, textModal(loadingTitle, "Loading…"))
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
	return rcv.showModal(ctx, *in, view)
}

// textModal returns a modal that shows some words, and can only be closed.
func textModal(title, words string) slack.ModalViewRequest {
	const noCallback, noSubmitButton = "", ""
	return render.Modal(title, noCallback, noSubmitButton, render.Ref{}, render.Section(words))
}

// modalFor draws the modal that a button opens, if the person may see it. It returns the zero view for a button that
// it does not know.
func (rcv *Receiver) modalFor(
	ctx context.Context, action string, about render.Ref, click requests.Click,
) (view slack.ModalViewRequest, _ error) {
	const firstPage = 0
	// The action of a button that turns the page ends in the new page's number.
	if page, turnsPage := strings.CutPrefix(action, render.ActionPage); turnsPage {
		number, _ := strconv.Atoi(page)
		return rcv.drawPage(ctx, about, click, number)
	}
	switch action {
	case render.ActionViewAll:
		return rcv.drawPage(ctx, about, click, firstPage)
	case render.ActionFiles:
		about.Files = true
		return rcv.drawPage(ctx, about, click, firstPage)
	case render.ActionReveal:
		about.Unmasked = true
		about.OffersVote = true
		return rcv.drawPage(ctx, about, click, firstPage)
	case render.ActionEdit:
		r, err := rcv.Requests.Editable(ctx, click)
		if err != nil {
			return view, err
		}
		return form.New(r).View(about), nil
	case render.ActionUndoSteps:
		card, err := rcv.Requests.ReadAsApproverOrRequester(ctx, click)
		if err != nil {
			return view, err
		}
		return render.UndoStepsView(card), nil
	case render.ActionWhatHappened:
		card, err := rcv.Requests.Read(ctx, click)
		if err != nil {
			return view, err
		}
		return render.WhatHappenedView(card, about), nil
	case render.ActionReject, render.ActionApprove, render.ActionChoose, render.ActionEditSteps:
		card, err := rcv.Requests.ReadToDecide(ctx, click)
		if err != nil {
			return view, err
		}
		about.OffersVote = true
		about.OffersChoice = action == render.ActionChoose // The voter picks which steps to approve.
		// If a mask is doubtful, the person must see the call unmasked before they vote.
		about.Unmasked = render.DoubtfulArguments(card) != ""
		switch {
		case action == render.ActionReject:
			return render.RejectView(card), nil
		case action == render.ActionEditSteps:
			return render.EditStepsView(card), nil
		case about.OffersChoice && !about.MustReadFirst && !about.Unmasked: // There is nothing to read before choosing.
			return render.ChooseView(card), nil
		}
		return rcv.drawPage(ctx, about, click, firstPage)
	}
	return view, nil
}

// drawPage draws one page, counted from 0, of a card's full text or of its files. If about asks for the text
// unmasked, that is recorded in the audit log.
func (rcv *Receiver) drawPage(
	ctx context.Context, about render.Ref, click requests.Click, number int,
) (view slack.ModalViewRequest, _ error) {
	if about.Files {
		card, files, err := rcv.Requests.Files(ctx, click)
		if err != nil {
			return view, err
		}
		return render.NewFilePages(card, about, files).View(number), nil
	}
	if about.Unmasked {
		var pages render.Pages
		// Reveal hands over the unmasked call, and asks whether the person will now see its last page. Only someone who
		// has seen that may vote on a call with a doubtful mask.
		_, err := rcv.Requests.Reveal(ctx, click, func(r requests.Revealed) bool {
			pages = render.NewPages(r.Card, about, r.Args)
			return pages.IsLast(number)
		})
		if err != nil {
			return view, err
		}
		return pages.View(number), nil
	}
	read := rcv.Requests.Read
	if about.OffersVote {
		read = rcv.Requests.ReadToDecide // every page must be of the version that is voted on
	}
	card, err := read(ctx, click)
	if err != nil {
		return view, err
	}
	return render.NewPages(card, about, nil).View(number), nil // With nil, the arguments stay masked.
}

var errNoForm = errors.New("the form did not open")

// showModal opens a modal, or replaces the one that was clicked in.
func (rcv *Receiver) showModal(ctx context.Context, in interaction, view slack.ModalViewRequest) (err error) {
	if in.View.ID != "" {
		const noExternalID, noHash = "", "" // With no hash, the view is replaced whatever it shows now.
		_, err = rcv.Client.API.UpdateViewContext(ctx, render.AsUpdate(view), noExternalID, noHash, in.View.ID)
	} else {
		_, err = rcv.Client.API.OpenViewContext(ctx, in.TriggerID, view)
	}
	if err != nil {
		return errors.Join(errNoForm, err)
	}
	return nil
}

// explainFailure tells the person why their click failed, in the open modal or privately. It does nothing if err is
// nil.
func (rcv *Receiver) explainFailure(ctx context.Context, in interaction, click requests.Click, err error) {
	if err == nil {
		return
	}
	rcv.logUnexpected(click, err)
	words := render.RefusalWords(err)
	if errors.Is(err, errNoForm) {
		words = "Slack did not open the form, and nothing changed. Please click again."
	}
	if in.View.ID != "" {
		showErr := rcv.showModal(ctx, in, render.NoticeView(words))
		// A click on a message has a ResponseURL. Its modal is only the placeholder, so it gets the private reply too.
		if showErr == nil && in.ResponseURL == "" {
			return
		}
	}
	rcv.Client.PostPrivately(ctx, rcv.Log, in.audience(), words)
}

// logUnexpected logs an error that is the bot's trouble. It ignores nil, a refusal, and invalid input in a form.
func (rcv *Receiver) logUnexpected(click requests.Click, err error) {
	if err == nil || errors.As(err, new(*people.Refusal)) || errors.As(err, new(schema.FieldErrors)) {
		return
	}
	rcv.Log.Warn("a click was not confirmed", "request", click.Request, "user", click.Person.SlackID, "error", client.WithReasons(err))
}
