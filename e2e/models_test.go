package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

var providers = []string{"gemini", "openai", "openai, api: responses", "anthropic"}

func onEachProvider(t *testing.T, agent string, test func(*testing.T, *rig.World, *rig.Bot)) {
	t.Parallel()
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) {
			w, bot := start(t, rig.Options{Agent: ", provider: " + provider + agent})
			w.Model.Set(rig.Quirks{SignsReplies: true})
			test(t, w, bot)
		})
	}
}

func TestEachProviderReadsPlansAndTakesAnEdit(t *testing.T) {
	onEachProvider(t, "", func(t *testing.T, w *rig.World, bot *rig.Bot) {
		thread := w.Ask(ana, rig.Call("get_deployment", rig.Args{"name": "web"}), scale(9), slices.Concat(step("a"), rig.Call("2fa/reset", nil)))
		w.Edit(ana, w.Card(1), "replicas", "2")
		contains(t, w.Card(2).String(), "2fa/reset")
		w.Click(ana, w.Card(2), "Approve all")
		w.Finished(thread, "succeeded")
		w.Ran(scaledTo2, "step(name=a)", "2fa/reset()")
		bot.Metric(`mastbot_model_tokens_total{direction="input"} 400`)
		bot.Metric(`mastbot_model_cached_tokens_total 240`)
		contains(t, bot.Output(), `"msg":"read"`, `"requester":"ana","args":"{\"name\":\"web\"}"`)
		checked, _ := w.Command("check", "--config", w.File)
		contains(t, checked, "ok    model: stand-in-001 answers")
	})
}

func TestAConversationSurvivesAChangeOfProvider(t *testing.T) {
	w, bot := start(t, rig.Options{})
	w.Model.Set(rig.Quirks{SignsReplies: true})
	thread := w.Ask(ana, scale(0), scale(1), scale(2), scale(3))
	for i, provider := range []string{"anthropic", "openai, api: responses", "openai", "gemini"} {
		card := w.Card(i + 1)
		w.Reply(thread.Message, fmt.Sprint("replicas=", i), "needs approval")
		w.Agent = ", provider: " + provider
		w.Configure("", "")
		bot = w.Restart(bot)
		w.Click(ana, card, "Approve")
	}
	w.Finished(thread, "succeeded")
}

func TestAReplyThatEndsEarlyIsNotPassedOffAsWhole(t *testing.T) {
	onEachProvider(t, "", func(t *testing.T, w *rig.World, bot *rig.Bot) {
		cut := w.Ask(ana, slices.Concat(rig.Say("It is safe to delete the volume"), rig.Ending(genai.FinishReasonMaxTokens)))
		w.Reply(cut.Message, "This answer is not complete", "token limit", "It is safe")
		w.Ask(ana, slices.Concat(rig.Say("I am scaling checkout now"), rig.Ending(genai.FinishReasonMalformedFunctionCall)))
		bot.Await("nothing was called")
		lacks(t, fmt.Sprint(w.Slack.Messages(func(rig.Message) bool { return true })), "scaling checkout")
	})
}

func TestAProvidersWaitIsKept(t *testing.T) {
	onEachProvider(t, "", func(t *testing.T, w *rig.World, bot *rig.Bot) {
		w.Model.Set(rig.Quirks{RetryAfter: 52})
		w.Model.Fail(func() int { return http.StatusTooManyRequests })
		w.Ask(ana)
		if !bot.Await(`"in":"52s"`) {
			t.Fatal("the bot stopped")
		}
	})
}

func TestFailuresBetweenStepsDoNotAddUp(t *testing.T) {
	w, _ := start(t, rig.Options{})
	var requests atomic.Int32
	w.Model.Fail(func() int { return int(requests.Add(1)%2) * http.StatusServiceUnavailable })
	w.Finished(w.Ask(ana, slices.Repeat([]rig.Reply{rig.Call("get_deployment", nil)}, 6)...))
}

func TestALongThreadStaysWithinTheModelsContext(t *testing.T) {
	onEachProvider(t, ", context_tokens: 20000", func(t *testing.T, w *rig.World, _ *rig.Bot) {
		w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: "log line ", Repeat: 25_000} })
		read := rig.Call("get_deployment", nil)
		thread := w.Ask(ana, scale(2), read, read, rig.Say("first done"))
		w.Click(ana, w.Card(1), "Approve")
		w.Reply(thread.Message, "first done")
		heard, _ := w.Model.Heard(thread.Plan)
		contains(t, jsonval.Compact(heard), `"approved_by":"ana"`, "left out to fit your context", "log line")
		if largest := w.Model.Largest(); largest > 20000*3+2000 {
			t.Fatalf("a request had %d bytes", largest)
		}
		w.Model.Set(rig.Quirks{SignsReplies: true, MaxBytes: 20_000}) // the model is smaller than the configuration says
		w.Follow(thread, ana, read, rig.Say("second done"))
		w.Reply(thread.Message, "second done")
	})
}

func TestAResultReachesEveryoneUnchanged(t *testing.T) {
	w, _ := start(t, rig.Options{})
	picture := strings.Repeat("iVBORw0K", 100)
	w.Tools.Do(func(rig.Run) rig.Answer {
		return rig.Answer{Text: "only half applied", Structured: `{"id": 812345678901234567, "$ref": "#/a", "shot": {"mimeType": "image/png", "data": "` + picture + `"}}`}
	})
	thread := w.Ask(ana, scale(2))
	w.Click(ana, w.Card(1), "Approve")
	want := []string{"812345678901234567", "only half applied", "image/png of about 600 bytes was left out"}
	lacks(t, w.Finished(thread, want...).String(), "iVBOR")
	w.Reply(w.Card(1), want...)
	contains(t, jsonval.Compact(w.Audit()), want...)
}
