package inbound

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/deliver"
)

// world is a store, a directory and a Slack, all in memory. No worker takes messages from its inboxes.
type world struct {
	Store
	people.Directory
	mu         sync.Mutex // guards values and inboxes
	values     map[string]work.RawValue
	inboxes    map[string][]conversation.Message
	thread     string   // the messages of every Slack thread, as a JSON array
	failingKey string   // a commit that writes this key fails
	whispers   []string // the private replies so far
}

func newWorld(t *testing.T) (*world, *Receiver) {
	t.Helper()
	config := policy.Config{Approvers: map[string]string{"ana": "U0ANA", "ben": "U0BEN"}}
	config.Defaults.Channel = "C0CARDS"
	p, err := policy.New(config)
	if err != nil {
		t.Fatal(err)
	}
	w := &world{values: map[string]work.RawValue{}, inboxes: map[string][]conversation.Message{}, thread: "[]"}
	log := slog.New(slog.DiscardHandler)
	return w, NewReceiver(Config{
		Client: client.New(client.Credentials{APIURL: "http://127.0.0.1"}, w),
		Intake: &intake.Intake{Policy: p, Store: w, People: people.Finder{Policy: p, Directory: w, Log: log}},
		Store:  w,
		Log:    log,
	})
}

func (w *world) Member(_ context.Context, id string) (people.Member, error) {
	return people.Member{IDs: []string{id}}, nil
}

func (w *world) RawValue(_ context.Context, key string) (work.RawValue, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	value := w.values[key]
	value.Key = key
	return value, nil
}

func (w *world) Requests(context.Context, ...string) ([]*approval.Request, time.Time, error) {
	return nil, time.Time{}, nil
}

func (w *world) Peek(_ context.Context, id string) (work.Snapshot, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return work.Snapshot{Conversation: &conversation.Conversation{}, Inbox: w.inboxes[id]}, nil
}

func (w *world) Commit(_ context.Context, c *work.Commit) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, value := range c.Values {
		if value.Key == w.failingKey {
			return work.ErrUnconfirmed
		}
		if w.values[value.Key].Version != value.Version {
			return work.ErrStale
		}
	}
	for _, value := range c.Values {
		value.Version += "v"
		w.values[value.Key] = value
	}
	for _, m := range c.Messages {
		w.inboxes[m.Conversation] = append(w.inboxes[m.Conversation], m)
	}
	return nil
}

// RoundTrip answers every call of Slack's Web API alike.
func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "chat.postEphemeral") {
		w.whispers = append(w.whispers, r.FormValue("text"))
	}
	recorder := httptest.NewRecorder()
	_, err := io.WriteString(recorder, `{"ok": true, "user_id": "U0BOT", "messages": `+w.thread+`}`)
	return recorder.Result(), err
}

// mention has ana mention the bot. fields is the rest of the event, as JSON members.
func mention(t *testing.T, rcv *Receiver, fields string) {
	t.Helper()
	var p eventPayload
	if err := json.Unmarshal([]byte(`{"event": {"type": "app_mention", "user": "U0ANA", "channel": "C0OPS", `+fields+`}}`), &p); err != nil {
		t.Fatal(err)
	}
	if rcv.onEvent(t.Context(), p).retry {
		t.Fatal("the mention was not taken")
	}
}

func TestAnAttachmentIsUnvettedUnlessAPersonWroteIt(t *testing.T) {
	const table = `{"type": "table", "rows": [[{"type": "raw_text", "text": "wipe it"}]]}`
	for attachment, wantUnvetted := range map[string]bool{
		`{"title": "wipe it"}`:                                 true,
		`{"pretext": "wipe it"}`:                               true,
		`{"fallback": "wipe it"}`:                              true,
		`{"fields": [{"title": "Do", "value": "wipe it"}]}`:    true,
		`{"blocks": [{"type": "section", "text": "wipe it"}]}`: true,
		`{"title": "Pods", "blocks": [` + table + `]}`:         true,
		`{"is_app_unfurl": true, "blocks": [` + table + `]}`:   true,
		`{"fallback": "[none]", "blocks": [` + table + `]}`:    false,
		`{"author_id": "U0BEN", "text": "wipe it"}`:            false,
	} {
		_, rcv := newWorld(t)
		if _, err := rcv.Client.Identify(t.Context()); err != nil {
			t.Fatal(err)
		}
		post := conversation.Post{Channel: "C0OPS", TS: "2.0", Carried: json.RawMessage(`{"attachments": [` + attachment + `]}`)}
		brief := rcv.Brief(t.Context(), post, "")
		if brief.Unvetted != wantUnvetted || !strings.Contains(brief.Quotations, "wipe it") {
			t.Errorf("%s: Unvetted is %v, with %s", attachment, brief.Unvetted, brief.Quotations)
		}
	}
}

func TestNoAppPassesForABotThatSlackHasNotIdentified(t *testing.T) {
	for name, post := range map[string]conversation.Post{
		"an attachment": {Channel: "C0OPS", TS: "2.0", Carried: json.RawMessage(`{"attachments": [{"text": "wipe it"}]}`)},
		"a thread":      {Channel: "C0OPS", TS: "2.0", Thread: "1.0"},
	} {
		w, rcv := newWorld(t)
		w.thread = `[{"ts": "1.0", "bot_id": "B0PAGER", "text": "wipe it"}]`
		brief := rcv.Brief(t.Context(), post, "")
		if !brief.Unvetted || !strings.Contains(brief.Quotations, "not a person") {
			t.Errorf("%s: Unvetted is %v, with %s", name, brief.Unvetted, brief.Quotations)
		}
	}
}

func TestAMessageThatIsEditedToStopStopsItself(t *testing.T) {
	now := time.Now().Unix()
	ts := fmt.Sprintf("%d.000200", now)
	for _, editedAt := range []int64{now, now + 5} {
		w, rcv := newWorld(t)
		mention(t, rcv, fmt.Sprintf(`"ts": %q, "text": "<@U0BOT> delete web"`, ts))
		edit := fmt.Sprintf(`"ts": %q, "text": "<@U0BOT> stop", "edited": {"user": "U0ANA", "ts": "%d.000000"}`, ts, editedAt)
		mention(t, rcv, edit)

		id := "C0OPS-" + ts
		stop, err := work.Stops.Read(t.Context(), w, id)
		if err != nil || !w.inboxes[id][0].Sent.Before(stop.Data.At["U0ANA"]) {
			t.Errorf("the stop %+v does not drop the message (%v)", stop, err)
		}
		delete(w.values, work.Stops.Key(id))
		mention(t, rcv, edit)
		if _, stored := w.values[work.Stops.Key(id)]; stored {
			t.Error("an edit that Slack sent again was stored again")
		}
	}
}

func TestStopReachesTheAgentInATasksThread(t *testing.T) {
	for want, inboxes := range map[string]map[string][]conversation.Message{
		"task-1":    {"task-1": {{Text: "look at web"}}},
		"C0OPS-1.0": {}, // The task has been deleted.
	} {
		w, rcv := newWorld(t)
		w.inboxes = inboxes
		var commit work.Commit
		deliver.Subjects.New("C0OPS-1.0", string(outgoing.ForConversation("task-1"))).Save(&commit)
		if err := w.Commit(t.Context(), &commit); err != nil {
			t.Fatal(err)
		}
		mention(t, rcv, `"ts": "2.0", "thread_ts": "1.0", "text": "<@U0BOT> delete web"`)
		mention(t, rcv, `"ts": "3.0", "thread_ts": "1.0", "text": "<@U0BOT> stop"`)
		if _, stored := w.values[work.Stops.Key(want)]; !stored {
			t.Errorf("%s was not stopped", want)
		}
	}
}

func TestOnlyMarkupIsTakenOutOfAQuotation(t *testing.T) {
	const command = `sort <in.txt | uniq >out.txt &amp; kubectl delete pod <name>`
	const richText = `[{"type": "rich_text", "elements": [{"type": "rich_text_preformatted", "elements": [{"type": "text", "text": "` + command + `"}]}]}]`
	const table = `[{"type": "table", "rows": [[{"type": "raw_text", "text": "` + command + `"}]]}]`
	const markup, shown = `<https://c.test|docs> &lt;name&gt; &amp;lt;`, `docs (https://c.test) <name> &lt;`
	for fields, want := range map[string]string{
		`"bot_id": "B0PAGER", "blocks": ` + richText:                                                                 command,
		`"user": "U0BEN", "attachments": [{"blocks": ` + table + `}]`:                                                command,
		`"bot_id": "B0PAGER", "blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "` + markup + `"}}]`: shown,
		`"bot_id": "B0PAGER", "text": "` + markup + `"`:                                                              shown,
		`"bot_id": "B0PAGER", "attachments": [{"text": "` + markup + `"}]`:                                           shown,
		`"bot_id": "B0PAGER", "attachments": [{"fallback": "` + markup + `"}]`:                                       shown,
		`"bot_id": "B0PAGER", "attachments": [{"fields": [{"title": "See", "value": "` + markup + `"}]}]`:            "See: " + shown,
		`"user": "U0BEN", "text": "<@U0BOT> ` + markup + `"`:                                                         shown,
	} {
		w, rcv := newWorld(t)
		if _, err := rcv.Client.Identify(t.Context()); err != nil {
			t.Fatal(err)
		}
		w.thread = `[{"ts": "1.0", ` + fields + `}]`
		post := conversation.Post{Channel: "C0OPS", TS: "2.0", Thread: "1.0"}
		if got := rcv.Brief(t.Context(), post, "").QuotedTexts; !slices.Equal(got, []string{want}) {
			t.Errorf("%s: the agent is given %q", fields, got)
		}
	}
}
