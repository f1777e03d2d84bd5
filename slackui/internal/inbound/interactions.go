package inbound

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
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/form"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// interaction is a click or a submitted form.
type interaction struct {
	received time.Time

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
	click := about.By(in.User.ID)
	if action == render.ActionStop && rcv.Intake != nil {
		return rcv.stop(ctx, rand.Text(), about.Request, client.TimeOf(in.Actions[0].TS), in.audience())
	}
	// Post must be a post of the card. Withdraw and Page backup are buttons of other messages.
	if action != render.ActionWithdraw && action != render.ActionBackup && in.Container.MessageTS != "" {
		click.Post = &outgoing.Place{Channel: in.Channel.ID, TS: in.Container.MessageTS}
	}
	var err error
	opens := false // whether the click opens a modal
	switch {
	case action == render.ActionApprove && !about.Unread: // With Unread, the card leaves out text that must be read first.
		err = rcv.Requests.Approve(ctx, click, "") // A click carries no note.
		opens = people.Unread.Is(err)              // A mask may hide more than a secret, so they must see the call revealed.
	case action == render.ActionWithdraw:
		err = rcv.Requests.Withdraw(ctx, click)
	case action == render.ActionUndo: // Its previews may take longer than Slack waits for the acknowledgement.
		return receipt{after: func(ctx context.Context) { rcv.undo(ctx, in, click) }}
	case action == render.ActionBackup:
		err = rcv.Requests.Page(ctx, click)
		if err == nil {
			const paged = "The backup is paged, in the card's thread. They can decide it once it escalates."
			return rcv.tell(in.audience(), paged)
		}
	default:
		opens = true
	}
	return receipt{after: func(ctx context.Context) {
		if opens {
			err = rcv.open(ctx, &in, action, about, click)
		}
		rcv.answerClick(ctx, in, click, err)
	}}
}

func (rcv *Receiver) undo(ctx context.Context, in interaction, click requests.Click) {
	err := rcv.Requests.Undo(ctx, click)
	// A click has a View.ID only if it was made inside a modal.
	if err == nil && in.View.ID != "" {
		_ = rcv.show(ctx, in, render.UndoProposedView()) // its card says so too
	}
	rcv.answerClick(ctx, in, click, err)
}

// A click's trigger is good for three seconds. A modal that is not ready after fillGrace is opened empty, and filled later.
const (
	fillGrace    = 1500 * time.Millisecond
	loadingTitle = "One moment"
)

// open shows the modal that a button stands for. If the content is slow, it first opens a placeholder and sets
// in.View.ID, so that the content or an error replaces the placeholder.
func (rcv *Receiver) open(ctx context.Context, in *interaction, action string, about render.Ref, click requests.Click) error {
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
			opened, err := rcv.Client.API.OpenViewContext(ctx, in.TriggerID, render.Modal(loadingTitle, "", "", render.Ref{}, render.Section("Loading…")))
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
	return rcv.show(ctx, *in, view)
}

// modalFor returns the zero view for a button that it does not know.
func (rcv *Receiver) modalFor(ctx context.Context, action string, about render.Ref, click requests.Click) (view slack.ModalViewRequest, _ error) {
	if page, turns := strings.CutPrefix(action, render.ActionPage); turns {
		number, _ := strconv.Atoi(page)
		return rcv.page(ctx, about, click, number)
	}
	switch action {
	case render.ActionView:
		return rcv.page(ctx, about, click, 0)
	case render.ActionFiles:
		about.Files = true
		return rcv.page(ctx, about, click, 0)
	case render.ActionReveal:
		about.Unmasked = true
		about.OffersVote = true
		return rcv.page(ctx, about, click, 0)
	case render.ActionEdit:
		r, err := rcv.Requests.Editable(ctx, click)
		if err != nil {
			return view, err
		}
		return form.New(r).View(about), nil
	case render.ActionUndoSteps:
		card, err := rcv.Requests.ReadOwn(ctx, click)
		if err != nil {
			return view, err
		}
		return render.UndoStepsView(card), nil
	case render.ActionFinding:
		card, err := rcv.Requests.Read(ctx, click)
		if err != nil {
			return view, err
		}
		return render.FindingView(card, about), nil
	case render.ActionReject, render.ActionApprove, render.ActionChoose, render.ActionSteps:
		card, err := rcv.Requests.Pending(ctx, click)
		if err != nil {
			return view, err
		}
		about.OffersVote = true
		about.OffersChoice = action == render.ActionChoose
		about.Unmasked = render.DoubtfulArguments(card) != ""
		switch {
		case action == render.ActionReject:
			return render.RejectView(card), nil
		case action == render.ActionSteps:
			return render.StepsView(card), nil
		case about.OffersChoice && !about.Unread && !about.Unmasked:
			return render.ChooseView(card), nil
		}
		return rcv.page(ctx, about, click, 0)
	}
	return view, nil
}

// page returns one page, counted from 0, of a card's full text. If about asks for secrets, the look is audited.
func (rcv *Receiver) page(ctx context.Context, about render.Ref, click requests.Click, number int) (view slack.ModalViewRequest, err error) {
	if about.Files {
		card, files, err := rcv.Requests.Files(ctx, click)
		if err != nil {
			return view, err
		}
		return render.NewFilePages(card, about, files).View(number), nil
	}
	var all render.Pages
	if about.Unmasked {
		_, err = rcv.Requests.Reveal(ctx, click, func(r requests.Revealed) bool {
			all = render.NewPages(r.Card, about, r.Args)
			// Only someone who has been shown the last page may vote on a call whose mask may hide more than a secret.
			return all.IsLast(number)
		})
	} else {
		read := rcv.Requests.Read
		if about.OffersVote {
			read = rcv.Requests.Pending // every page must be of the version that is voted on
		}
		var card *approval.Card
		card, err = read(ctx, click)
		if err == nil {
			all = render.NewPages(card, about, nil) // With nil, the arguments stay masked.
		}
	}
	if err != nil {
		return view, err
	}
	return all.View(number), nil
}

var errNoForm = errors.New("the form did not open")

// show opens a modal, or replaces the one that was clicked in.
func (rcv *Receiver) show(ctx context.Context, in interaction, view slack.ModalViewRequest) (err error) {
	if in.View.ID != "" {
		// The view is named by its ID, so it needs no external ID. With no hash, it is replaced whatever it shows now.
		_, err = rcv.Client.API.UpdateViewContext(ctx, render.AsUpdate(view), "", "", in.View.ID)
	} else {
		_, err = rcv.Client.API.OpenViewContext(ctx, in.TriggerID, view)
	}
	if err != nil {
		return errors.Join(errNoForm, err)
	}
	return nil
}

// answerClick tells the person why their click failed, in the open modal or privately. It does nothing if err is
// nil.
func (rcv *Receiver) answerClick(ctx context.Context, in interaction, click requests.Click, err error) {
	if err == nil {
		return
	}
	words := render.RefusalWords(rcv.logged(click, err))
	if errors.Is(err, errNoForm) {
		words = "Slack did not open the form, and nothing changed. Please click again."
	}
	if in.View.ID != "" {
		showErr := rcv.show(ctx, in, render.NoticeView(words))
		if showErr == nil && in.ResponseURL == "" {
			return
		}
	}
	rcv.Client.Whisper(ctx, rcv.Log, in.audience(), words)
}

// logged logs an error that is the bot's trouble rather than the person's, and returns it.
func (rcv *Receiver) logged(click requests.Click, err error) error {
	if err != nil && !errors.As(err, new(*people.Refusal)) && !errors.As(err, new(schema.FieldErrors)) {
		rcv.Log.Warn("a click was not confirmed", "request", click.Request, "user", click.Person.SlackID, "error", client.WithReasons(err))
	}
	return err
}
