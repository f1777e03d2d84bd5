//go:build unix

package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/work"
)

var (
	chaosRequests = flag.Int("chaos.requests", 150, "the fewest requests that TestChaos makes")
	chaosKills    = flag.Int("chaos.kills", 15, "the fewest replicas that TestChaos kills")
	chaosSeed     = flag.Uint64("chaos.seed", 1, "the seed of TestChaos's choices; timing still varies")
)

func TestChaos(t *testing.T) {
	c := runChaos(t, *chaosRequests, *chaosKills, nil)
	for _, violation := range c.violations {
		t.Error(violation)
	}
}

// mutant takes one safeguard out of the bot's commits, on their way to Redis. It returns nil to leave a command alone.
type mutant func(redistest.Command) redistest.Command

// If the chaos run passed a mutant, that run would prove little.
func TestChaosCatchesAMissingSafeguard(t *testing.T) {
	for name, m := range map[string]struct {
		mutate mutant
		want   string
	}{
		"intent record": {func(c redistest.Command) redistest.Command {
			switch c.Label() {
			case work.LabelClaim:
				return redistest.Command{"echo", "saved"}
			case work.LabelOutcome:
				return c.Without("expect") // it would expect the claim
			}
			return nil
		}, "double run"},
		"version check": {func(c redistest.Command) redistest.Command {
			if c.Label() == work.LabelVerdict {
				return c.Without("expect")
			}
			return nil
		}, "two verdicts|lost verdict"},
	} {
		t.Run(name, func(t *testing.T) {
			for range 12 { // a fault must land in the right moment, which takes a few kills
				violations := runChaos(t, 50, 6, m.mutate).violations
				if i := slices.IndexFunc(violations, regexp.MustCompile(m.want).MatchString); i >= 0 {
					t.Log("caught:", violations[i])
					return
				}
			}
			t.Fatalf("no %q was seen", m.want)
		})
	}
}

// chaos is people deciding requests on three replicas, while all that can fail does.
type chaos struct {
	*rig.World
	proxy   *redistest.Proxy
	mutate  mutant // nil for the real bot
	stormy  atomic.Bool
	inTool  chan struct{} // a tool has just taken effect
	replica [3]atomic.Pointer[rig.Bot]

	mu         sync.Mutex
	random     *rand.Rand
	cards      map[string][]rig.Message // by the name in the call, as first posted
	decisive   map[string][]string      // the verdicts that were acknowledged as taken
	faults     map[string]int
	requests   int
	violations []string
}

func (c *chaos) chance(p float64) bool { return float64(c.pick(1000)) < 1000*p }

func (c *chaos) pick(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.random.IntN(n)
}

func (c *chaos) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// fault decides whether a fault happens now, and counts it.
func (c *chaos) fault(name string, p float64) bool {
	happens := c.stormy.Load() && c.chance(p)
	if happens {
		c.locked(func() { c.faults[name]++ })
	}
	return happens
}

func (c *chaos) violate(format string, values ...any) {
	c.locked(func() { c.violations = append(c.violations, fmt.Sprintf(format, values...)) })
}

// A step is named for its person, its conversation and its place in the plan.
var argumentName = regexp.MustCompile(`name: (c\d+-\d+-\d)`)

func runChaos(t *testing.T, requests, kills int, mutate mutant) *chaos {
	const people = 16
	c := &chaos{
		random: rand.New(rand.NewPCG(*chaosSeed, 0)), inTool: make(chan struct{}), mutate: mutate,
		cards: map[string][]rig.Message{}, decisive: map[string][]string{}, faults: map[string]int{},
	}
	c.World = rig.New(t, rig.Options{
		HTTP: true, Binary: rig.Build(t, "./cmd/mastbot"), Redis: redistest.Real(t), Env: []string{"MASTBOT_LEASE=1s"},
		Config: "groups: {all: [S0ALL]}\nrequesters: [everyone]", Policy: "require: {all: 1}\nrules: [{when: has(args.n) && args.n == 1, remind_after: 1h}]",
	})
	var members []string
	for i := range 2 * people {
		members = append(members, fmt.Sprint("U0P", i))
		c.Slack.SetUser(slacksim.User{ID: members[i]})
	}
	c.Slack.SetGroup("S0ALL", members...)
	c.proxy = c.Redis.Proxy()
	for i := range c.replica {
		c.revive(i)
	}
	c.injectFaults()
	c.stormy.Store(true)

	var crowd sync.WaitGroup
	var enough atomic.Bool
	for i := range people {
		crowd.Go(func() {
			for n := 0; !enough.Load(); n++ {
				c.converse(fmt.Sprintf("c%d-%d-", i, n), members[2*i], members[2*i+1])
			}
		})
	}
	for !enough.Load() {
		c.strike()
		c.locked(func() {
			enough.Store(c.requests >= requests && c.faults["kill"] >= kills || len(c.violations) > 20)
		})
	}
	c.stormy.Store(false)
	crowd.Wait()
	c.audit()
	for i := range c.replica {
		c.replica[i].Load().Kill()
	}
	return c
}

func (c *chaos) revive(i int) {
	for {
		if bot := c.TryStart("REDIS_URL=" + c.proxy.URL); bot.URL != "" {
			c.replica[i].Store(bot)
			return
		}
	}
}

func (c *chaos) injectFaults() {
	c.Slack.OnMessage(func(m rig.Message) {
		if m.Channel != rig.Approvals || m.ThreadTS != "" {
			return
		}
		for _, found := range argumentName.FindAllStringSubmatch(m.String(), -1) {
			name := found[1]
			c.locked(func() {
				if !slices.ContainsFunc(c.cards[name], func(old rig.Message) bool { return old.TS == m.TS }) {
					c.cards[name] = append(c.cards[name], m)
				}
			})
		}
	})
	c.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if strings.HasPrefix(call.Method, "chat.") && c.fault("Slack error", 0.02) {
			return &slacksim.Fault{Code: "internal_error", TookEffect: c.chance(0.3)}
		}
		return nil
	})
	c.proxy.Judge(func(command redistest.Command) redistest.Verdict {
		switch {
		case !command.IsCommit():
		case c.fault("lost commit", 0.01):
			return redistest.Verdict{Drop: true}
		case c.fault("lost reply", 0.01):
			return redistest.Verdict{LoseReply: func() {}}
		case c.mutate != nil:
			return redistest.Verdict{Instead: c.mutate(command)}
		}
		return redistest.Verdict{}
	})
	c.Model.Fail(func() int { return map[bool]int{true: 503}[c.fault("model error", 0.01)] })
	c.Tools.Do(func(rig.Run) rig.Effect {
		select {
		case c.inTool <- struct{}{}:
		default:
		}
		time.Sleep(time.Duration(c.pick(60)) * time.Millisecond)
		return rig.Effect{Text: "done", Die: c.fault("MCP server death", 0.01)}
	})
}

// strike waits a little, or for a tool to be in the middle of its work, and then breaks something.
func (c *chaos) strike() {
	time.Sleep(time.Duration(100+c.pick(400)) * time.Millisecond)
	if c.chance(0.7) {
		select {
		case <-c.inTool:
		case <-time.After(time.Second):
		}
	}
	i := c.pick(len(c.replica))
	switch bot := c.replica[i].Load(); {
	case c.fault("freeze", 0.08):
		bot.Signal(syscall.SIGSTOP)
		time.Sleep(1500 * time.Millisecond)
		bot.Signal(syscall.SIGCONT)
	case c.fault("Redis kill", 0.05):
		c.Redis.Kill()
		c.Redis.Start()
	case c.fault("SIGTERM", 0.05):
		if bot.Signal(syscall.SIGTERM); bot.Wait() != 0 {
			c.violate("SIGTERM gave a non-zero exit")
		}
		c.revive(i)
	case c.fault("kill", 1):
		bot.Kill()
		c.revive(i)
	}
}

func (c *chaos) as(user string) slacksim.Person {
	return c.Slack.As(user).Via(c.replica[c.pick(len(c.replica))].Load().Events())
}

// within is a person waiting for something, and doing again what it takes.
func (c *chaos) within(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// converse asks for one to four calls, and has two people decide each.
func (c *chaos) converse(prefix, first, second string) {
	limit := map[bool]time.Duration{false: 90 * time.Second, true: 10 * time.Second}[c.mutate != nil]
	var names []string
	var turn rig.Turn
	for i := range 1 + c.pick(4) {
		names = append(names, fmt.Sprint(prefix, i))
		args := rig.Args{"name": names[i]}
		if c.chance(0.2) {
			args["n"] = 1 // other terms, and so another card
		}
		turn = append(turn, rig.Call("step", args)...)
	}
	plan := c.Model.Plan(turn)
	thread, err := c.as(first).Say(rig.Incidents, "", "@mastbot "+plan)
	for err != nil {
		err = c.as(first).Announce(thread)
	}
	for len(names) > 0 {
		i := c.pick(len(names))
		if name := names[i]; !c.within(limit, func() bool { return c.decide(name, first, second) }) {
			c.violate("stuck: %s was never decided", name)
		}
		names = slices.Delete(names, i, i+1)
		c.locked(func() { c.requests++ })
	}
	if !c.within(limit, func() bool {
		return slices.ContainsFunc(c.Slack.Replies(thread), func(m rig.Message) bool { return strings.Contains(m.Text, "Finished") })
	}) {
		c.violate("stuck: conversation %s got no answer", prefix)
	}
}

// pending reports whether a card still takes a verdict.
func pending(card rig.Message) bool { return strings.HasPrefix(card.Text, "Approval needed") }

// stateOf is the part of a card that gives one step's state.
func stateOf(card rig.Message, name string) string {
	number := int(name[len(name)-1]-'0') + 1
	return cmp.Or(card.Step(number).Blocks.String(), card.String())
}

// decide gives verdicts on a call's card, often two at once, and reports whether the card is decided.
func (c *chaos) decide(name, first, second string) bool {
	var cards []rig.Message
	if c.locked(func() { cards = c.cards[name] }); len(cards) == 0 {
		return false
	}
	card := c.Slack.Reload(cards[len(cards)-1])
	if !pending(card) {
		return true
	}
	number := int(name[len(name)-1]-'0') + 1
	own := card.Step(number)
	all := map[bool]string{true: " all"}[len(own.Blocks) > 0]
	approve := func(user string) func() { return func() { _ = c.as(user).Click(card, "Approve"+all) } }
	verdicts := []func(){approve(first)}
	switch {
	case all == "" && c.chance(0.3):
		verdicts[0] = c.form(first, card, "Edit", name, "edited")
	case all != "" && own.Blocks.Buttons() != nil && c.chance(0.2):
		verdicts[0] = c.form(first, own, "Edit", name, "")
	case all != "" && own.Blocks.Buttons() != nil && c.chance(0.3):
		verdicts[0] = c.form(first, card, "Choose", name, "rejected")
	}
	if c.chance(0.3) && (all == "" || own.Blocks.Buttons() != nil) {
		verdicts = append(verdicts, c.form(second, card, "Reject"+all, name, "rejected"))
	} else if c.chance(0.3) {
		verdicts = append(verdicts, approve(second))
	}
	var together sync.WaitGroup
	for _, verdict := range verdicts {
		together.Go(verdict)
	}
	together.Wait()
	return c.within(300*time.Millisecond, func() bool { return !pending(c.Slack.Reload(card)) })
}

// form opens a form on a card, and returns its last submit. A form that closes acknowledges the
// verdict on the step with a name. Edit changes that step, and Choose leaves it out.
func (c *chaos) form(user string, card rig.Message, button, name, verdict string) (submit func()) {
	person := c.Slack.As(user)
	for person.Modal() != nil {
		person.CloseModal()
	}
	about := card.Blocks.Find("button")[slices.Index(card.Blocks.Buttons(), button)].Str("value")
	opened := func() bool {
		view := person.Modal()
		return view != nil && strings.HasPrefix(view.Node.Str("private_metadata"), about)
	}
	if c.as(user).Click(card, button) != nil || !c.within(time.Second, opened) {
		return func() {}
	}
	var typed map[string]string
	switch button {
	case "Edit":
		if review, err := c.as(user).Submit(map[string]string{"n": "7"}); err != nil || review.Title() != "Review edit" {
			return func() {}
		}
	case "Choose":
		ticked := strings.Split(person.Modal().Values()["Steps to run"], "\n")
		typed = map[string]string{"Steps to run": strings.Join(slices.DeleteFunc(ticked, func(line string) bool { return strings.Contains(line, name) }), "\n")}
	}
	return func() {
		if !opened() {
			return
		}
		if next, err := c.as(user).Submit(typed); err == nil && next == nil && verdict != "" {
			c.locked(func() { c.decisive[name] = append(c.decisive[name], verdict+" by "+user) })
		}
	}
}

// audit holds what ran, what people were told and the cards against the audit log.
func (c *chaos) audit() {
	runs, verdicts, endings := map[string][]rig.Args{}, map[string][]approval.Record{}, map[string]approval.Record{}
	for _, run := range c.Tools.Runs() {
		name := jsonval.Text(run.Args["name"])
		runs[name] = append(runs[name], run.Args)
	}
	states := map[approval.Event]int{}
	for _, r := range c.Audit() {
		name, _ := r.Args["name"].(string)
		if r.Event == "approved" || r.Event == "edited" && !r.NoVote || r.Event == "rejected" {
			verdicts[name] = append(verdicts[name], r)
		}
		if slices.Contains([]approval.Event{"succeeded", "failed", "unknown", "rejected", "lapsed"}, r.Event) {
			endings[name] = r
			states[r.Event]++
		}
	}
	for name, cards := range c.cards {
		ran, verdict, ending := runs[name], append(verdicts[name], approval.Record{})[0], endings[name]
		switch {
		case len(ran) > 1:
			c.violate("double run: %s ran %d times", name, len(ran))
		case len(verdicts[name]) > 1:
			c.violate("two verdicts: %s was %s and %s", name, verdict.Event, verdicts[name][1].Event)
		case len(ran) == 1 && (verdict.Event == "rejected" || jsonval.Compact(ran[0]) != jsonval.Compact(verdict.Args)):
			c.violate("run without approval: %s ran with %v after %q", name, ran[0], verdict.Event)
		case len(ran) == 1 && !groundHolds(name, endings, c.cards):
			c.violate("run out of turn: %s ran after an earlier step that did not", name)
		case ending.Event == "" || (ending.Event == "succeeded") != (len(ran) == 1) && ending.Event != "unknown":
			c.violate("false ending: %s is %q after %d runs", name, ending.Event, len(ran))
		}
		for _, acknowledged := range c.decisive[name] {
			if acknowledged != fmt.Sprint(verdict.Event, " by ", verdict.Actor.SlackID) {
				c.violate("lost verdict: %s was %s, but the log has %s", name, acknowledged, verdict.Event)
			}
		}
		if c.mutate != nil {
			continue
		}
		state := "*" + string(ending.Event) + "*"
		agrees := func(card rig.Message) bool { return strings.Contains(stateOf(c.Slack.Reload(card), name), state) }
		if !c.within(30*time.Second, func() bool { return slices.ContainsFunc(cards, agrees) }) {
			c.violate("wrong card: no card of %s says %s", name, state)
		}
		for _, card := range cards { // duplicates too
			if !c.within(30*time.Second, func() bool { return agrees(card) }) {
				c.violate("wrong card: %s is %s, but a card says %q", name, state, c.Slack.Reload(card).Text)
			}
		}
	}
	if after := len(c.Tools.Runs()); c.mutate == nil && after != len(runs) {
		c.violate("double run: %d runs of %d calls", after, len(runs))
	}
	c.T.Logf("%d requests, %d runs, endings %v, faults %v, %d violations", len(c.cards), len(runs), states, c.faults, len(c.violations))
}

// groundHolds reports whether every step before one succeeded, or was left out on the same card.
func groundHolds(name string, endings map[string]approval.Record, cards map[string][]rig.Message) bool {
	prefix, place := name[:len(name)-1], int(name[len(name)-1]-'0')
	for i := range place {
		earlier := fmt.Sprint(prefix, i)
		sameCard := len(cards[earlier]) > 0 && cards[earlier][0].TS == cards[name][0].TS
		if event := endings[earlier].Event; event != "succeeded" && (event != "rejected" || !sameCard) {
			return false
		}
	}
	return true
}
