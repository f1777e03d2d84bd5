package mastbot_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

// forgetful is a bot that deletes a conversation as soon as it has finished. Its agent proposes one call for each message.
type forgetful struct {
	*rig.World
	address string
}

func startForgetful(t *testing.T) forgetful {
	redistest.Need(t, "redis-server")
	address := fmt.Sprint("127.0.0.1:", redistest.FreePort(t))
	tools := []tool.Tool{counted(functiontool.Config{Name: "fix"}, new(atomic.Int32))}
	w := embed(t, must(llmagent.New(llm("root", tools, call("fix", rig.Args{"n": 1})))), func(c *mastbot.Config) {
		c.Retention, c.Listen, c.APIToken = time.Millisecond, address, rig.APIToken
	})
	return forgetful{w, address}
}

func (w forgetful) post(path, body string) {
	request := must(http.NewRequestWithContext(w.T.Context(), http.MethodPost, "http://"+w.address+path, strings.NewReader(body)))
	response, err := rig.Bearer(rig.APIToken).RoundTrip(request)
	w.Must(err)
	w.Must(response.Body.Close())
	if response.StatusCode != http.StatusAccepted {
		w.T.Fatal(response.Status)
	}
}

// finishAndForget approves the first card, and waits until its conversation is deleted.
func (w forgetful) finishAndForget(thread rig.Message) {
	w.Click(rig.Ana, w.Card(1), "Approve")
	w.Reply(thread, "Done.")
	redistest.Eventually(w.T, "the conversation to be deleted", func() bool {
		return len(w.Redis.Client.Keys(w.T.Context(), "*:conversation:*").Val()) == 0
	})
}

func TestAMentionUnderAForgottenTaskIsAnswered(t *testing.T) {
	w := startForgetful(t)
	w.post("/v1/tasks", `{"text": "Mend the roof"}`)
	thread := w.Said(rig.Approvals, "New task")
	w.finishAndForget(thread)

	_, err := w.Slack.As(rig.Ana).Say(thread.Channel, thread.TS, "@mastbot once more")
	w.Must(err)
	w.Click(rig.Ana, w.Card(2), "Approve")
	isAnswer := func(m rig.Message) bool { return m.ThreadTS == thread.TS && rig.Has(m.String(), "Done.") }
	w.Until("a second answer", func() bool { return len(w.Slack.Messages(isAnswer)) == 2 })
}

func TestAnAlertThatOutlastsItsConversationGetsANewThread(t *testing.T) {
	w := startForgetful(t)
	const slow = `{"status": "firing", "fingerprint": "1", "labels": {"alertname": "Slow"}}`
	const full = `{"status": "firing", "fingerprint": "2", "labels": {"alertname": "Full"}}`
	w.post("/v1/alertmanager", `{"groupKey": "g", "status": "firing", "alerts": [`+slow+`]}`)
	w.finishAndForget(w.Said(rig.Approvals, "New task"))

	w.post("/v1/alertmanager", `{"groupKey": "g", "status": "firing", "alerts": [`+slow+`, `+full+`]}`)
	opensAThread := func(m rig.Message) bool {
		return m.ThreadTS == "" && len(m.Blocks.Buttons()) == 0 && rig.Has(m.String(), "Slow", "Full")
	}
	w.Until("a thread for both alerts", func() bool { return len(w.Slack.Messages(opensAThread)) == 1 })
}

func TestAConversationIsKeptUntilSlackHasHeardAllOfIt(t *testing.T) {
	w := startForgetful(t)
	thread := w.Ask(rig.Ana)
	card := w.Card(1)
	var refused atomic.Int32
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if strings.HasPrefix(call.Method, "chat.") && refused.Add(1) <= 4 {
			return &slacksim.Fault{Code: "internal_error"}
		}
		return nil
	})
	w.Click(rig.Ana, card, "Approve")
	w.Reply(thread.Message, "Done.")
	w.Shows(card, "*succeeded*")
}
