package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// afterTheRun is a policy that previews, checks and can undo a scale. within is how long the check may take.
func afterTheRun(within string) string {
	return `rules:
  - name: scaling
    tools: [scale]
    preview: {tool: get_deployment, args: "{'name': args.deployment}", diff: {from: result.replicas, to: args.replicas}}
    postcheck: {tool: get_deployment, args: "{'name': args.deployment}", until: result.ready == args.replicas, show: "{'ready': result.ready}", within: ` + within + `}
    undo: {tool: scale, args: "{'deployment': args.deployment, 'replicas': before.replicas}"}
`
}

// deployments stands behind the tools scale and get_deployment. Each deployment begins with five replicas.
type deployments struct {
	mu       sync.Mutex
	replicas map[string]string
	// stuck names a deployment none of whose pods gets ready.
	stuck string
	// scaleDies has the server die once a scale has taken effect, and readsFail has each read after a scale fail.
	scaleDies, readsFail bool
}

func newDeployments(w *rig.World) *deployments {
	d := &deployments{replicas: map[string]string{}}
	w.Tools.Do(d.serve)
	return d
}

func (d *deployments) change(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *deployments) serve(run rig.Run) rig.Answer {
	d.mu.Lock()
	defer d.mu.Unlock()
	if run.Tool == "scale" {
		d.replicas[jsonval.StringOrJSON(run.Args["deployment"])] = jsonval.StringOrJSON(run.Args["replicas"])
		return rig.Answer{Text: "scaled", Die: d.scaleDies}
	}
	name := jsonval.StringOrJSON(run.Args["name"])
	if d.readsFail && d.replicas[name] != "" {
		return rig.Answer{Error: "the API server is away"}
	}
	replicas := cmp.Or(d.replicas[name], "5")
	ready := replicas
	if name == d.stuck {
		ready = "0"
	}
	return rig.Answer{Structured: fmt.Sprintf(`{"replicas": %s, "ready": %s}`, replicas, ready)}
}

func TestTheCardTheAgentAndTheLogHaveTheFinding(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		set                 func(*deployments)
		state, finding      string
		cardSays, agentSees string
	}{
		"it worked":            {func(*deployments) {}, "succeeded", "passed", "check *passed*", "ready"},
		"the rollout is stuck": {func(d *deployments) { d.stuck = "web" }, "succeeded", "failed", "check *failed*", "do not report it as having worked"},
		"it cannot be read":    {func(d *deployments) { d.readsFail = true }, "succeeded", "unreadable", "*could not tell*", "the API server is away"},
		"the server died":      {func(d *deployments) { d.scaleDies = true }, "unknown", "passed", "check *passed*", "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := start(t, rig.Options{Policy: afterTheRun(map[bool]string{true: "1m", false: "1s"}[c.finding == "passed"])})
			d := newDeployments(w)
			d.change(func() { c.set(d) })
			thread := w.Ask(ana, scale(2))
			w.Click(ben, w.Card(1), "Approve")
			w.Shows(w.Card(1), c.state, c.cardSays)
			w.Reply(w.Card(1), c.cardSays)
			w.Finished(thread, `"finding":"`+c.finding+`"`, c.agentSees)
			w.Ran(scaledTo2)
			w.Logged("requested approved started " + c.state + " postchecked")
			records := w.Audit()
			contains(t, jsonval.Compact(records[1]), `"event":"approved"`, `"diff":["replicas 5 → 2"]`)
			contains(t, jsonval.Compact(records[4]), `"finding":"`+c.finding+`"`)
		})
	}
}

func TestACallThatDidNotRunIsNotChecked(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: afterTheRun("1s")})
	newDeployments(w)
	thread := w.Ask(ana, scale(2))
	w.Reject(ben, w.Card(1), "No.")
	lacks(t, w.Finished(thread, "rejected").String(), "postcheck")
	w.Logged("requested rejected")
}

func TestAnAppliedCallIsCheckedToo(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: "on_mutation: apply\n" + afterTheRun("1s")})
	d := newDeployments(w)
	d.change(func() { d.stuck = "web" })
	thread := w.Ask(ana, scale(2))
	w.Finished(thread, `"finding":"failed"`)
	w.Reply(thread.Message, "check *failed*")
	contains(t, <-rig.Outcome(bot.Connect(rig.Token("ci")).Call, "scale", rig.Args{"deployment": "web", "replicas": 3}), "postcheck failed")
	w.Ran(scaledTo2, "scale(deployment=web, replicas=3)")
}

func TestAPostcheckMovesToAnotherReplica(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Policy: afterTheRun("10m")})
	d := newDeployments(w)
	d.change(func() { d.stuck = "web" })
	thread := w.Ask(ana, scale(2))
	w.Click(ben, w.Card(1), "Approve")
	w.Shows(w.Card(1), "*succeeded*", "Checking")
	w.Restart(bot)
	d.change(func() { d.stuck = "" })
	w.Finished(thread, "succeeded", `"finding":"passed"`)
	w.Ran(scaledTo2)
	w.Logged("requested approved started succeeded postchecked")
}

func TestOneFailedCheckStopsAPlanOfTenSteps(t *testing.T) {
	t.Parallel()
	steps, keys := bulkSteps("scale", 10)
	for way, propose := range map[string]func(*rig.World, *rig.Bot) (hear func() string){
		"the hosted agent": func(w *rig.World, _ *rig.Bot) func() string {
			var turn rig.Reply
			for _, step := range steps {
				turn = append(turn, rig.Call("scale", step["args"].(rig.Args))...)
			}
			thread := w.Ask(ana, turn)
			return func() string { return w.Finished(thread).String() }
		},
		"the gateway": func(_ *rig.World, bot *rig.Bot) func() string {
			outcome := rig.Outcome(bot.Connect(rig.Token("ci")).Call, "mastbot_plan", rig.Args{"steps": steps})
			return func() string { return <-outcome }
		},
	} {
		t.Run(way, func(t *testing.T) {
			w, bot := start(t, rig.Options{Config: rig.Callers, Policy: afterTheRun("1s")})
			d := newDeployments(w)
			d.change(func() { d.stuck = "web-4" })
			hear := propose(w, bot)
			w.Click(ben, w.Card(1), "Approve all")
			contains(t, hear(), "postcheck failed", "lapsed")
			w.Ran(keys[:4]...)
			w.Shows(w.Card(1), "6 of 10: ⏹️ *lapsed*", "check *failed*")

			// Each step that ran can be undone by itself.
			w.Open(ben, w.Slack.Reload(w.Card(1)), "Undo a step")
			w.Must(w.Slack.As(ben).ClickInModal("Undo"))
			w.Click(ana, w.Card(2), "Approve")
			w.Shows(w.Card(2), "*succeeded*")
			w.Ran(append(keys[:4:4], "scale(deployment=web-1, replicas=5)")...)
		})
	}
}

func TestWhatAPostcheckReadIsAsPrivateAsTheResult(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: strings.Replace(afterTheRun("1m"), "{'ready': result.ready}", "'only for ' + 'the caller'", 1)})
	newDeployments(w)
	outcome := rig.Outcome(bot.Connect(rig.Token("ci")).Call, "scale", rig.Args{"deployment": "web", "replicas": 2})
	w.Click(ben, w.Card(1), "Approve")
	contains(t, <-outcome, "postcheck passed", "only for the caller")
	w.Shows(w.Card(1), "check *passed*")
	w.Reply(w.Card(1), "check *passed*")
	lacks(t, fmt.Sprint(w.Slack.Messages(func(rig.Message) bool { return true }))+jsonval.Compact(w.Audit()), "only for the caller")
}

func TestAMessageThatWaitsForACheckIsToldSo(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: afterTheRun("10m")})
	d := newDeployments(w)
	d.change(func() { d.stuck = "web" })
	thread := w.Ask(ana, scale(2))
	w.Click(ben, w.Card(1), "Approve")
	w.Reply(thread.Message, "*succeeded*", "a check follows")
	w.Follow(thread, ana)
	w.Click(ana, w.Reply(thread.Message, "ended and been checked"), "Stop")
	w.Reply(thread.Message, "*Stopped*")
	w.Finished(w.Follow(thread, ana))
	d.change(func() { d.stuck = "" })
	w.Shows(w.Card(1), "check *passed*")
	w.Ran(scaledTo2)
}

func TestASecretInTheErrorOfAReadStaysHidden(t *testing.T) {
	w, bot := start(t, rig.Options{Policy: afterTheRun("1s")})
	const secret = "Zq8madeUpXw4r7T"
	w.Tools.Do(func(run rig.Run) rig.Answer {
		return map[string]rig.Answer{"scale": {Text: "scaled"}, "get_deployment": {Error: "password=" + secret + " was refused; login admin " + secret}}[run.Tool]
	})
	w.Ask(ana, scale(2))
	w.Click(ben, w.Card(1), "Approve")
	card := w.Shows(w.Card(1), "*could not tell*", "was refused")
	lacks(t, card.String()+jsonval.Compact(w.Audit())+bot.Output(), secret)
}
