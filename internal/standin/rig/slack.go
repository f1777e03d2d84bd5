package rig

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// These methods of World are what a test does and sees in Slack. Those that act for a person take that person's ID as
// user. Those that wait fail the test after Patience.

// Message is a Slack message.
type Message = slacksim.Message

// Until waits for holds to be true, and tries it again only when something changes in Slack.
// If it gives up, it logs the last twelve messages and fails the test.
func (w *World) Until(what string, holds func() bool) {
	w.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if w.Slack.Wait(ctx, holds) == nil {
		return
	}
	all := w.Slack.Messages(func(Message) bool { return true })
	for _, m := range all[max(0, len(all)-12):] {
		w.T.Logf("%s %s under %q: %q", m.Channel, m.TS, m.ThreadTS, plaintext.Clip(m.String(), 300))
	}
	w.T.Fatalf("gave up waiting for %s", what)
}

// Thread is a conversation, and the script that the model follows in it.
type Thread struct {
	Message        // the one that began the thread
	Plan    string // the name that Model.Plan gave to the model's scripted replies
}

// Ask starts a conversation in the channel Incidents, in which the model gives these replies. The message holds the
// name of that script, by which the stand-in model finds it.
func (w *World) Ask(user string, replies ...Reply) Thread {
	w.T.Helper()
	plan := w.Model.Plan(replies...)
	const noThread = ""
	m, err := w.Slack.As(user).Say(Incidents, noThread, "@mastbot "+plan)
	w.Must(err)
	return Thread{m, plan}
}

// Follow writes again in a conversation, and returns the Thread with a new Plan for these replies.
func (w *World) Follow(t Thread, user string, replies ...Reply) Thread {
	w.T.Helper()
	t.Plan = w.Model.Plan(replies...)
	_, err := w.Slack.As(user).Say(t.Channel, t.TS, "@mastbot "+t.Plan)
	w.Must(err)
	return t
}

// Posts lists the messages that keep accepts, without the audit log's daily checkpoint.
// That is posted on a timer, so only a slow test would see it.
func (w *World) Posts(keep func(Message) bool) []Message {
	return w.Slack.Messages(func(m Message) bool { return keep(m) && !strings.Contains(m.String(), "mastbot-checkpoint.") })
}

// Cards lists the cards posted so far. It takes any message with a header block for a card.
func (w *World) Cards() []Message {
	return w.Slack.Messages(func(m Message) bool { return m.Blocks.Find("header") != nil })
}

// Card waits for the nth card, counted from 1.
func (w *World) Card(n int) Message {
	w.T.Helper()
	w.Until(fmt.Sprint("card ", n), func() bool { return len(w.Cards()) >= n })
	return w.Cards()[n-1]
}

// Has reports whether text holds every one of parts.
func Has(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// Shows waits until a message holds every one of parts, and returns it as it then is.
func (w *World) Shows(m Message, parts ...string) (now Message) {
	w.T.Helper()
	w.Until(fmt.Sprintf("a card to show %q", parts), func() bool {
		now = w.Slack.Reload(m)
		return Has(now.String(), parts...)
	})
	return now
}

// find waits until list has a message that holds every one of parts, and returns the first. what names it in a failure.
func (w *World) find(what string, list func() []Message, parts []string) (found Message) {
	w.T.Helper()
	w.Until(fmt.Sprintf("%s with %q", what, parts), func() bool {
		messages := list()
		i := slices.IndexFunc(messages, func(m Message) bool { return Has(m.String(), parts...) })
		if i >= 0 {
			found = messages[i]
		}
		return i >= 0
	})
	return found
}

// Reply waits for a reply under root that holds every one of parts.
func (w *World) Reply(root Message, parts ...string) Message {
	w.T.Helper()
	return w.find("a reply", func() []Message { return w.Slack.Replies(root) }, parts)
}

// Finished waits for the answer that the model gives once its script has run out. That quotes the tool results which
// it was last given, and must hold every one of parts.
func (w *World) Finished(t Thread, parts ...string) Message {
	w.T.Helper()
	return w.Reply(t.Message, append(parts, "Finished "+t.Plan+":")...)
}

// Whispers lists what was said to one person alone.
func (w *World) Whispers(user string) []Message {
	return w.Slack.Messages(func(m Message) bool { return m.EphemeralFor == user })
}

// Whisper waits for a private message to a person that holds every one of parts.
func (w *World) Whisper(user string, parts ...string) {
	w.T.Helper()
	w.find("a private message", func() []Message { return w.Whispers(user) }, parts)
}

// Click presses a button, and fails the test unless that is acknowledged in time.
func (w *World) Click(user string, m Message, label string) {
	w.T.Helper()
	w.Must(w.Slack.As(user).Click(m, label))
}

// Open closes any modals that the user has open, presses a button, and waits for its modal.
// It waits past the placeholder titled "One moment", which the bot shows while it loads the real one.
func (w *World) Open(user string, m Message, label string) *slacksim.View {
	w.T.Helper()
	person := w.Slack.As(user)
	for person.Modal() != nil {
		person.CloseModal()
	}
	w.Click(user, m, label)
	w.Until("a modal", func() bool { return person.Modal() != nil && person.Modal().Title() != "One moment" })
	return person.Modal()
}

// Submit fills in the open modal and submits it. It returns the modal that then shows, or nil.
// typed holds pairs of an input's label and its text, as in Submit(Ana, "Reason", "too risky").
func (w *World) Submit(user string, typed ...string) *slacksim.View {
	w.T.Helper()
	values := map[string]string{}
	for pair := range slices.Chunk(typed, 2) {
		values[pair[0]] = pair[1]
	}
	view, err := w.Slack.As(user).Submit(values)
	w.Must(err)
	return view
}

// Reject rejects a card with a reason.
func (w *World) Reject(user string, card Message, reason string) {
	w.T.Helper()
	w.Open(user, card, "Reject")
	if view := w.Submit(user, "Reason", reason); view != nil {
		w.T.Fatalf("the rejection was not taken: %s %v", view, view.Errors)
	}
}

// Edit edits a card's call and confirms that. It returns the review that was shown. typed is as for Submit.
func (w *World) Edit(user string, card Message, typed ...string) *slacksim.View {
	w.T.Helper()
	w.Open(user, card, "Edit")
	review := w.Submit(user, typed...)
	if review == nil {
		w.T.Fatal("the Edit form closed with no review")
	}
	if review.Title() != "Review edit" {
		w.T.Fatalf("the edit was not taken: %s %v", review.Title(), review.Errors)
	}
	if view := w.Submit(user); view != nil {
		w.T.Fatalf("the review was not taken: %s %v", view, view.Errors)
	}
	return review
}

// Ran fails the test unless the calls that reached a tool so far are exactly these, in order. It ignores tools named
// get_*, which are the read-only ones. Each call is written as "scale(deployment=web, replicas=3)".
func (w *World) Ran(want ...string) {
	w.T.Helper()
	var got []string
	for _, run := range w.Tools.Runs() {
		if !strings.HasPrefix(run.Tool, "get_") {
			got = append(got, approval.Call{Tool: run.Tool, Args: run.Args}.Key())
		}
	}
	if !slices.Equal(got, want) {
		w.T.Fatalf("ran %.300q, want %.300q", got, want)
	}
}

// Logged fails the test unless the audit log's events, apart from refused clicks, are exactly these.
// want is their names in order, with spaces between.
func (w *World) Logged(want string) {
	w.T.Helper()
	var got []string
	for _, record := range w.Audit() {
		if record.Event != approval.EventRefused {
			got = append(got, string(record.Event))
		}
	}
	if strings.Join(got, " ") != want {
		w.T.Fatalf("the audit log has %q, want %q", got, want)
	}
}

// Said waits for a message in a channel, and in no thread, that holds every one of parts.
func (w *World) Said(channel string, parts ...string) Message {
	w.T.Helper()
	return w.find("a message", func() []Message {
		return w.Slack.Messages(func(m Message) bool { return m.Channel == channel && m.ThreadTS == "" && m.EphemeralFor == "" })
	}, parts)
}

// LimitPosts has Slack take one post a second in each channel, and answer any other with a 429.
func (w *World) LimitPosts() {
	var mu sync.Mutex
	lastPost := map[string]time.Time{}
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		mu.Lock()
		defer mu.Unlock()
		channel := call.Args.Str("channel")
		switch {
		case call.Method != "chat.postMessage":
		case time.Since(lastPost[channel]) < time.Second:
			return &slacksim.Fault{Status: http.StatusTooManyRequests, RetryAfter: 1}
		default:
			lastPost[channel] = time.Now()
		}
		return nil
	})
}

// Slash types /mastbot and some words, and returns the answer.
func (w *World) Slash(user string, words ...string) string {
	w.T.Helper()
	reply, err := w.Slack.As(user).Command(Incidents, words...)
	w.Must(err)
	return reply.String()
}
