package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
)

// allMessages is everything that is in Slack, as text.
func allMessages(w *rig.World) string {
	return fmt.Sprint(w.Slack.Messages(func(rig.Message) bool { return true }))
}

func TestOpenAIsCurrentModelsGetTheirToolsThroughResponses(t *testing.T) {
	w, _ := start(t, rig.Options{Agent: ", provider: openai, api: responses"})
	w.Model.Set(rig.Quirks{SignsReplies: true, ResponsesOnly: true})
	approveOnce(w)
	lacks(t, allMessages(w), rig.ReasoningText)
}

func TestClaudesThinkingOutlastsAShortenedHistory(t *testing.T) {
	w, _ := start(t, rig.Options{Agent: ", provider: anthropic"})
	w.Model.Set(rig.Quirks{SignsReplies: true})
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: "log line ", Repeat: 7000} })
	thread := w.Ask(ana, slices.Repeat([]rig.Reply{rig.Call("get_deployment", nil)}, 6)...)
	w.Finished(thread)
	if _, requests := w.Model.Heard(thread.Plan); requests != 7 || w.Model.Refusals() > 0 {
		t.Errorf("the model answered %d requests, and refused %d", requests, w.Model.Refusals())
	}
}

func TestANoteInsideClaudesThinkingIsTheCardsReason(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Agent: ", provider: anthropic"})
	w.Model.Set(rig.Quirks{SignsReplies: true})
	config, err := os.ReadFile(w.File)
	w.Must(err)
	w.Write(strings.Replace(string(config), "model: gemini-test", "model: claude-sonnet-5-5", 1))
	w.Start()
	thread := w.Ask(ana, slices.Concat(rig.Say("Traffic has doubled."), scale(2)))
	w.Click(ana, w.Shows(w.Card(1), "Traffic has doubled."), "Approve")
	w.Finished(thread, "succeeded")
}

func TestAModelWithShortAnswersStillAnswers(t *testing.T) {
	w, _ := start(t, rig.Options{Agent: ", provider: anthropic"})
	w.Model.Set(rig.Quirks{MaxAnswer: 8192})
	approveOnce(w)
	if w.Model.Refusals() != 1 {
		t.Errorf("the model refused %d requests", w.Model.Refusals())
	}
}

func TestReasoningGoesBackToTheModelAndNotToSlack(t *testing.T) {
	t.Parallel()
	for _, shape := range []string{"field", "tags", "list"} {
		t.Run(shape, func(t *testing.T) {
			w, _ := start(t, rig.Options{Agent: ", provider: openai"})
			w.Model.Set(rig.Quirks{Reasoning: shape})
			approveOnce(w)
			lacks(t, allMessages(w), rig.ReasoningText)
		})
	}
}

func TestARefusalInAListIsStillARefusal(t *testing.T) {
	w, _ := start(t, rig.Options{Agent: ", provider: openai"})
	w.Model.Set(rig.Quirks{ListsErrors: true})
	w.Model.Fail(func() int { return http.StatusUnauthorized })
	w.Reply(w.Ask(ana).Message, "will not help", "401", "overloaded")
}

func TestOneRefusedSchemaCostsOnlyItsTool(t *testing.T) {
	onEachProvider(t, "", func(t *testing.T, w *rig.World, bot *rig.Bot) {
		w.Model.Set(rig.Quirks{RefusedTool: "step"})
		approveOnce(w)
		contains(t, bot.Output(), "refuses the schema")
		if w.Model.Refusals() != 1 {
			t.Errorf("the model refused %d requests", w.Model.Refusals())
		}
		checked, _ := w.Command("check", "--config", w.File)
		contains(t, checked, "refuses the schema of step")
	})
}

func TestTooManyToolsAreNotTakenForALongHistory(t *testing.T) {
	w, bot := start(t, rig.Options{Agent: ", provider: openai"})
	w.Model.Set(rig.Quirks{MaxTools: 2})
	w.Reply(w.Ask(ana).Message, "will not help", "fewer tools")
	lacks(t, bot.Output(), "half is sent")
}

func TestAThreadGetsPastAHistoryThatIsRefused(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Model.Set(rig.Quirks{RefusedText: "poison"})
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: "poison"} })
	thread := w.Ask(ana, rig.Call("get_deployment", nil))
	w.Reply(thread.Message, "could not finish")
	w.Finished(w.Follow(thread, ana))
	w.Reply(thread.Message, "was not given", "earlier messages")
	refused := w.Model.Refusals()
	w.Finished(w.Follow(thread, ana))
	if w.Model.Refusals() != refused {
		t.Error("the refused history was sent again")
	}

	w.Model.Set(rig.Quirks{RefusedText: "plan-"})
	w.Follow(thread, ana)
	w.Follow(thread, ana)
	w.Reply(thread.Message, "will not help")
}
