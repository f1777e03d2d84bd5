package deliver

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/render"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

// directCard is a oneCard whose channel is a direct message. Slack posts to it by the user's ID, but reads it only by its own.
type directCard struct{ oneCard }

func newDirectCard() *directCard {
	w := &directCard{oneCard{request: rendertest.PendingRequest("scale", nil, nil)}}
	w.request.Terms.Channel = "U0ANA"
	w.request.Created = time.Now()
	return w
}

func (w *directCard) Progress(context.Context, ...outgoing.Thread) ([]*outgoing.Progress, error) {
	return []*outgoing.Progress{{State: w.progress}}, nil
}

func (w *directCard) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := approval.Args{"ok": false, "error": "channel_not_found"}
	if !strings.HasSuffix(r.URL.Path, "conversations.history") || r.FormValue("channel") == "D0ANA" {
		response, err := w.oneCard.RoundTrip(r)
		if err != nil || !strings.HasSuffix(r.URL.Path, "chat.postMessage") {
			return response, err
		}
		defer func() { _ = response.Body.Close() }()
		reply = approval.Args{"channel": "D0ANA"}
		if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
			return nil, err
		}
	}
	recorder := httptest.NewRecorder()
	err := json.NewEncoder(recorder).Encode(reply)
	return recorder.Result(), err
}

func TestALostPostInDirectMessagesIsFound(t *testing.T) {
	for name, nextTryAfter := range map[string]time.Duration{"at once": 0, "once no post can land": time.Minute} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newDirectCard()
				w.landsAfter = time.Second
				d := &Deliverer{Client: client.New(client.Credentials{APIURL: "http://127.0.0.1"}, w), Store: w, Log: slog.New(slog.DiscardHandler)}
				deliver := func() work.Reschedule {
					next, err := d.Deliver(t.Context(), work.Lease{Job: string(outgoing.ForCard(w.request.ID))})
					if err != nil {
						t.Fatal(err)
					}
					return next
				}
				deliver()
				time.Sleep(nextTryAfter)
				deliver()
				w.request.State = approval.Succeeded
				w.request.Ending = &approval.Ending{State: approval.Succeeded}
				for next := deliver(); !next.Done; next = deliver() {
					time.Sleep(next.After)
				}
				for _, post := range w.posts {
					if state := render.StateIn(post.Text); state != approval.Succeeded {
						t.Errorf("a post shows %s", state)
					}
				}
				if len(w.posts) != 2 {
					t.Errorf("the card has %d posts, want 2", len(w.posts))
				}
			})
		})
	}
}

func TestAnUnpostedCardIsNamedByWhereItBelongs(t *testing.T) {
	for channel, want := range map[string]string{
		"C0CARDS": "Its card is in <#C0CARDS>.",
		"U0ANA":   "Its card is in the direct messages of <@U0ANA>.",
	} {
		w := newDirectCard()
		w.request.Terms.Channel = channel
		s := &sender{Deliverer: &Deliverer{Store: w}, ctx: t.Context()}
		if got := s.linkTo(rendertest.CardOf(w.request)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
