package deliver

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/render"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

// oneCard is a store with one request, and a Slack with one channel. Both are in memory, so that a test can use a fake clock.
type oneCard struct {
	Store
	request  *approval.Request
	progress json.RawMessage
	posts    []slack.Msg
	// landsAfter, if set, makes the next send of the card get no answer, and take effect that much later.
	landsAfter time.Duration
	// killsSender makes the store forget what that send's sender commits afterwards.
	killsSender, isSenderDead bool
	late                      []lateSend
}

type lateSend struct {
	at   time.Time
	land func()
}

func (w *oneCard) Outgoing(_ context.Context, thread outgoing.Thread) (outgoing.Batch, error) {
	w.isSenderDead = false
	card := rendertest.CardOf(w.request)
	card.Stamp = string(w.request.State)
	return outgoing.Batch{Progress: &outgoing.Progress{Thread: thread, State: w.progress}, Card: card}, nil
}

func (w *oneCard) Commit(_ context.Context, c *work.Commit) error {
	if c.Progress != nil && !w.isSenderDead {
		w.progress = c.Progress.State
	}
	return nil
}

// RoundTrip answers a call of Slack's Web API.
func (w *oneCard) RoundTrip(r *http.Request) (*http.Response, error) {
	w.landWhatIsDue()
	reply := approval.Args{"ok": true, "user_id": "U0BOT", "messages": w.posts, "members": []string{"U0ANA"}}
	if strings.HasSuffix(r.URL.Path, "chat.postMessage") || strings.HasSuffix(r.URL.Path, "chat.update") {
		message := slack.Msg{User: "U0BOT", Timestamp: r.FormValue("ts"), Text: r.FormValue("text")}
		if err := json.Unmarshal([]byte(r.FormValue("blocks")), &message.Blocks); err != nil {
			return nil, err
		}
		if w.landsAfter > 0 {
			w.late = append(w.late, lateSend{time.Now().Add(w.landsAfter), func() { w.show(message) }})
			w.landsAfter = 0
			w.isSenderDead = w.killsSender
			<-r.Context().Done()
			return nil, r.Context().Err()
		}
		reply["ts"] = w.show(message)
	}
	recorder := httptest.NewRecorder()
	err := json.NewEncoder(recorder).Encode(reply)
	return recorder.Result(), err
}

// show posts or updates a message, and returns its timestamp.
func (w *oneCard) show(message slack.Msg) string {
	i := slices.IndexFunc(w.posts, func(post slack.Msg) bool { return post.Timestamp == message.Timestamp })
	if i >= 0 {
		w.posts[i] = message
		return message.Timestamp
	}
	message.Timestamp = fmt.Sprintf("%d.%06d", time.Now().Unix(), len(w.posts))
	w.posts = append(w.posts, message)
	return message.Timestamp
}

func (w *oneCard) landWhatIsDue() {
	for len(w.late) > 0 && !time.Now().Before(w.late[0].at) {
		w.late[0].land()
		w.late = w.late[1:]
	}
}

func TestASendThatLandsLateIsPutRight(t *testing.T) {
	for name, c := range map[string]struct {
		late        approval.State // the state whose send is late
		killsSender bool
		wantPosts   int
	}{
		"an update whose sender stopped waiting": {approval.Running, false, 1},
		"an update whose sender was killed":      {approval.Running, true, 1},
		"a post whose sender stopped waiting":    {approval.Pending, false, 2},
		"a post whose sender was killed":         {approval.Pending, true, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &oneCard{request: rendertest.PendingRequest("scale", nil, nil), killsSender: c.killsSender}
				w.request.Terms.Channel = "C0CARDS"
				w.request.Created = time.Now()
				slackClient := client.New(client.Credentials{APIURL: "http://127.0.0.1"}, w)
				d := &Deliverer{Client: slackClient, Store: w, Log: slog.New(slog.DiscardHandler)}
				deliver := func() work.Reschedule {
					next, err := d.Deliver(t.Context(), work.Lease{Job: string(outgoing.ForCard(w.request.ID))})
					if err != nil {
						t.Fatal(err)
					}
					return next
				}
				for _, state := range []approval.State{approval.Pending, approval.Running} {
					w.request.State = state
					if state == c.late {
						w.landsAfter = landsWithin - time.Second
					}
					deliver()
				}
				w.request.State = approval.Succeeded
				w.request.Ending = &approval.Ending{State: approval.Succeeded}
				for next := deliver(); !next.Done; next = deliver() {
					time.Sleep(next.After)
				}
				time.Sleep(time.Hour)
				w.landWhatIsDue()

				var shown []approval.State
				for _, post := range w.posts {
					shown = append(shown, render.StateIn(post.Text))
				}
				if want := slices.Repeat([]approval.State{approval.Succeeded}, c.wantPosts); !slices.Equal(shown, want) {
					t.Errorf("the channel shows %v, want %v", shown, want)
				}
			})
		})
	}
}
