package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// bulkSteps returns steps of one tool, and the key of each one's call.
func bulkSteps(tool string, count int) (steps []rig.Args, keys []string) {
	for i := range count {
		args := rig.Args{"deployment": fmt.Sprint("web-", i+1), "namespace": "staging", "replicas": 2}
		steps = append(steps, rig.Args{"tool": tool, "args": args})
		keys = append(keys, approval.Call{Tool: tool, Args: args}.Key())
	}
	return steps, keys
}

const twoOfSRE = "require: {sre: 2}\n"

var callersAndSRE = "groups: {sre: [ana, ben, cy]}\n" + rig.Callers

func TestFiftyChangesCostOneCardAndTwoTaps(t *testing.T) {
	w, bot := start(t, rig.Options{Config: callersAndSRE, Policy: twoOfSRE})
	client := bot.Connect(rig.Token("ci"))
	steps, keys := bulkSteps("scale", 50)
	steps[36] = rig.Args{"tool": "mcp__mastbot__scale", "args": rig.Args{"deployment": "web-37", "namespace": "prod", "replicas": 2}}
	keys[36] = "scale(deployment=web-37, namespace=prod, replicas=2)"
	plan := rig.Args{"steps": steps, "reason": "The sale is over."}
	id := rig.WaitingID(client.Call("mastbot_plan", plan))
	contains(t, client.Call("mastbot_plan", plan), "joined it", id)
	card := w.Card(1)
	contains(t, card.Blocks[:2].String(), "Unlike the rest\n37. deployment: web-37, namespace: prod")
	contains(t, card.String(), "namespace: staging\nreplicas: 2", "\n50. deployment: web-50\n", "The sale is over.")
	w.Click(ana, card, "Approve all")
	w.Click(ben, card, "Approve all")
	contains(t, <-rig.Outcome(client.Call, "mastbot_wait", rig.Args{"id": id}), "50 of its 50 steps succeeded", "Step 50 (scale): succeeded")
	w.Ran(keys...)
	w.Shows(card, "50 of 50: ✅ *succeeded*")
	w.Reply(card, "50. succeeded · record")
	if messages := w.Posts(func(rig.Message) bool { return true }); len(messages) != 3 {
		t.Fatalf("there are %d messages", len(messages))
	}
}

func TestAPlanStopsAtItsFirstFailureAndKeepsEditsAndChoices(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers})
	w.Tools.Do(func(run rig.Run) rig.Answer {
		return map[bool]rig.Answer{true: {Error: "no quota"}, false: {Text: "done"}}[run.Args["deployment"] == "web-4"]
	})
	steps, keys := bulkSteps("scale", 9)
	outcome := rig.Outcome(bot.Connect(rig.Token("ci")).Call, "mastbot_plan", rig.Args{"steps": steps})
	w.Open(ben, w.Card(1), "Edit a step")
	w.Must(w.Slack.As(ben).ClickInModal("Edit"))
	w.Until("the form", func() bool { return strings.Contains(w.Slack.As(ben).Modal().String(), "replicas") })
	w.Submit(ben, "replicas", "5")
	w.Submit(ben)
	ticked := strings.Split(w.Open(ben, w.Shows(w.Card(1), "[edited by ben]", "replicas: 5"), "Choose").Values()["Steps to run"], "\n")
	w.Submit(ben, "Steps to run", strings.Join(slices.Delete(ticked, 1, 2), "\n"))
	contains(t, <-outcome, "ERROR: ", "2 of its 9", "ben edited this call", "Step 2 (scale): rejected", "no quota", "Step 9 (scale): lapsed, like step 8")
	w.Ran(strings.Replace(keys[0], "=2", "=5", 1), keys[2], keys[3])
	lacks(t, w.Shows(w.Card(1), "5 of 9: ⏹️ *lapsed*", "Step 4 (scale) failed").String(), "no quota")
}

func TestAPlanWithOneBadStepIsRefusedWhole(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: "deny: [{tools: [wipe], reason: Never.}]"})
	client := bot.Connect(rig.Token("ci"))
	steps, _ := bulkSteps("scale", 51)
	for want, steps := range map[string]any{
		"has 51":                steps,
		"has 0":                 []rig.Args{},
		"step 2 (wipe). Never.": []rig.Args{steps[0], {"tool": "wipe"}},
		"step 2 (scale)":        []rig.Args{steps[0], {"tool": "scale", "args": rig.Args{"replicas": -1}}},
		"no tool named":         []rig.Args{steps[0], {"tool": "mastbot_plan"}},
		`the list "steps"`:      "all",
	} {
		contains(t, client.Call("mastbot_plan", rig.Args{"steps": steps}), "ERROR: ", want)
	}
	w.Logged("denied")
	client.Call("mastbot_plan", rig.Args{"steps": steps[:30]})
	contains(t, client.Call("mastbot_plan", rig.Args{"steps": steps[30:]}), "50 requests open")
	answer, _ := w.Slack.As(ben).Command(rig.Incidents, "clear", "ci")
	contains(t, answer.String(), "Withdrawn: 30")
	w.Shows(w.Card(1), "30 of 30: ↩️ *withdrawn*")
	w.Ran()
}

func TestAPlansStepsAreClaimedInOrderThroughTheAPI(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers})
	steps, _ := bulkSteps("deploy_web", 4)
	post := func(path string, body any) string {
		status, reply := bot.Fetch("POST", "/v1"+path, jsonval.Compact(body), rig.Token("ci"))
		return fmt.Sprint(status, " ", reply)
	}
	first := post("/plans", rig.Args{"key": "k", "steps": steps})
	contains(t, post("/plans", rig.Args{"key": "k", "steps": steps}), first)
	contains(t, post("/plans", rig.Args{"key": "k", "steps": steps[1:]}), "409 ")
	var answer wire.PlanAnswer
	w.Must(json.Unmarshal([]byte(first[len("200 "):]), &answer))
	claim := func(step int) string {
		return post("/requests/"+answer.Requests[step]+"/claim", wire.Claim{Nonce: "n"})
	}
	w.Click(ben, w.Card(1), "Approve all")
	contains(t, claim(1), "409 ", "A step before it")
	for step, state := range []approval.State{approval.Succeeded, approval.Failed} {
		contains(t, claim(step), "200 ", fmt.Sprint("web-", step+1))
		contains(t, claim(step+1), "409 ")
		post("/requests/"+answer.Requests[step]+"/result", wire.Result{Nonce: "n", State: state})
	}
	w.Reply(w.Card(1), "*lapsed*", "Step 2 (deploy_web) failed")
	contains(t, claim(3), "409 ", "lapsed")
}

func TestAGatewayCallCanGiveItsReason(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: "read_only: [list_pods]"})
	client := bot.Connect(rig.Token("ci"))
	listed, err := client.ListTools(t.Context(), nil)
	w.Must(err)
	for _, tool := range listed.Tools {
		if has := strings.Contains(jsonval.Compact(tool.InputSchema), "mastbot_reason"); tool.Name == "scale" && !has || tool.Name == "list_pods" && has {
			t.Errorf("%s is listed as %v", tool.Name, tool.InputSchema)
		}
	}
	outcome := rig.Outcome(client.Call, "scale", rig.Args{"deployment": "web", "replicas": 2, "mastbot_reason": "Traffic is down."})
	w.Click(ben, w.Shows(w.Card(1), "The agent's reason\nTraffic is down."), "Approve")
	<-outcome
	w.Ran(scaledTo2)
}

func TestAPipelineCanAttachItsPlan(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers})
	ask := func(key, text string) (int, string) {
		q := wire.Question{Key: key, Tool: "deploy_web", Place: approval.Place{"stage": "prod"}, Files: []approval.File{{Name: "plan.txt", Text: text}}}
		return bot.Fetch("POST", "/v1/requests", jsonval.Compact(q), rig.Token("ci"))
	}
	ask("1", "1 to destroy <!channel>")
	contains(t, w.Open(ben, w.Shows(w.Card(1), "stage: prod"), "Files").String(), "plan.txt", "1 to destroy <!channel>")
	for key, c := range map[string]struct {
		text   string
		status int
	}{"1": {"2 to destroy", 409}, "2": {"a\x00b", 400}, "3": {strings.Repeat("x", 1<<20), 400}} {
		if status, reply := ask(key, c.text); status != c.status {
			t.Errorf("%.20q gave %d %s", c.text, status, reply)
		}
	}
}
