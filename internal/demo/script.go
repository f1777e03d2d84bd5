package demo

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
)

// This file stands in for the model in the scripted demo. Asked about checkout, it reads that deployment, proposes to
// scale it, and then proposes a plan that rolls it back. It also obeys an order such as "scale payments to 4".

var (
	// scaleOrder captures the deployment and the number in "scale payments to 4".
	scaleOrder = regexp.MustCompile(`(?i)scale (\w+) to (\d{1,6})`)
	// botLines matches the lines that the bot puts around a person's message: who wrote it, and quotations. Each begins
	// with a bracket.
	botLines = regexp.MustCompile(`(?m)^[(\[{].*$`)
	// aboutTrouble matches a message that starts the incident.
	aboutTrouble = regexp.MustCompile(`(?i)checkout|look|slow`)
)

func say(text string) []*genai.Part { return []*genai.Part{{Text: text}} }

// propose is an answer with one call. The text before a call becomes the reason on its card.
func propose(reason, tool string, args approval.Args) []*genai.Part {
	return append(say(reason), genai.NewPartFromFunctionCall(tool, args))
}

// progress is how far a conversation has come since a person last wrote.
type progress struct {
	asked        string                    // that person's message
	last         *genai.FunctionResponse   // the latest result since that message, or nil
	scaledInVain bool                      // since that message, a scale has failed its postcheck
	results      []*genai.FunctionResponse // the results in the last message that the model is given
}

func progressOf(req *model.LLMRequest) (p progress) {
	for _, content := range req.Contents {
		p.results = nil
		for _, part := range content.Parts {
			if result := part.FunctionResponse; result != nil {
				p.last = result
				p.results = append(p.results, result)
				if result.Name == "scale" && findingOf(result) == "failed" {
					p.scaledInVain = true
				}
			} else if content.Role == genai.RoleUser && part.Text != "" {
				p.asked = botLines.ReplaceAllString(part.Text, "")
				p.last = nil
				p.scaledInVain = false
			}
		}
	}
	return p
}

// nextScriptedAnswer returns the model's next answer. It keeps no state: the latest result in req tells which step is next.
func nextScriptedAnswer(req *model.LLMRequest) []*genai.Part {
	p := progressOf(req)
	last := p.last
	order := scaleOrder.FindStringSubmatch(p.asked)
	switch {
	case order != nil && last == nil:
		replicas, _ := strconv.Atoi(order[2])
		return propose("You asked for this.", "scale", approval.Args{"deployment": order[1], "replicas": replicas})
	case order != nil:
		return say(recap(last))
	case last == nil && aboutTrouble.MatchString(p.asked):
		return []*genai.Part{genai.NewPartFromFunctionCall("get_deployment", approval.Args{"deployment": "checkout"})}
	case last == nil:
		return say("I am a script, not a model. Try `scale payments to 4`, `scale cache to 99`, or `look at checkout`.")
	case last.Name == "get_deployment" && last.Response["image"] != slowImage:
		return say(fmt.Sprintf("Checkout looks healthy: p99 is %v ms.", last.Response["p99_ms"]))
	case last.Name == "get_deployment":
		reason := fmt.Sprintf("Checkout's p99 is %v ms on %v replicas. More replicas will ease it while I look for the cause.",
			last.Response["p99_ms"], last.Response["replicas"])
		return propose(reason, "scale", approval.Args{"deployment": "checkout", "replicas": 12})
	case last.Name == "scale":
		reason := recap(last) + " The slowdown began with release 2.4.1, so I would roll it back and clear what it cached." +
			" Both ana and ben must approve this plan."
		// The made-up password is there to show a mask on the card.
		return append(say(reason),
			genai.NewPartFromFunctionCall("set_image", approval.Args{"deployment": "checkout", "image": goodImage}),
			genai.NewPartFromFunctionCall("backup", approval.Args{"deployment": "cache"}),
			genai.NewPartFromFunctionCall("run_command", approval.Args{"deployment": "cache", "command": "redis-cli -a MadeUp7xK2pQ9w FLUSHDB"}))
	}
	// What is left is the results of that plan.
	var recaps []string
	for _, result := range p.results {
		recaps = append(recaps, "- `"+result.Name+"`: "+recap(result))
	}
	if p.scaledInVain {
		recaps = append(recaps, "\nThe extra replicas did not help. Tap **Undo** on their card to give them back.")
	}
	return say(strings.Join(recaps, "\n") + "\n\nThat is the end of my script. Mention me with `scale payments to 4` for another card, or `scale cache to 99` to see policy deny one.")
}

// recap tells in a sentence what became of a call. If the call ran, its result holds the deployment's fields, and mastbot
// has added the facts of its approval under "approval". Otherwise the result holds mastbot's "status" or "error".
func recap(last *genai.FunctionResponse) string {
	r := last.Response
	facts, ran := r["approval"].(map[string]any)
	switch {
	case r["status"] == "rejected" && r["note"] != nil:
		return fmt.Sprintf("%v rejected that (“%v”), so I will leave it.", r["rejected_by"], r["note"])
	case r["status"] == "rejected":
		return fmt.Sprintf("%v rejected that, so I will leave it.", r["rejected_by"])
	case !ran:
		return fmt.Sprint(r["error"])
	}
	text := fmt.Sprintf("%v now runs %v × %v, and its p99 is %v ms.", r["name"], r["replicas"], r["image"], r["p99_ms"])
	if finding := findingOf(last); finding != "" {
		text += " Its check " + finding + "."
	}
	if editor := facts["edited_by"]; editor != nil {
		return fmt.Sprintf("%v changed my call, and their version ran: %s", editor, text)
	}
	return "Done: " + text
}

// findingOf is what the postcheck of a call found, or "".
func findingOf(result *genai.FunctionResponse) string {
	facts, _ := result.Response["approval"].(map[string]any)
	check, _ := facts["postcheck"].(map[string]any)
	finding, _ := check["finding"].(string)
	return finding
}
