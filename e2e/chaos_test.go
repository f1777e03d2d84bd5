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
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/work"
)

var (
	chaosRequests = flag.Int("chaos.requests", 150, "the fewest requests that TestChaos makes")
	chaosKills    = flag.Int("chaos.kills", 15, "the fewest replicas that TestChaos kills")
	chaosPeople   = flag.Int("chaos.people", 16, "how many conversations TestChaos has going at once")
	chaosWithin   = flag.Duration("chaos.within", 24*time.Hour, "when TestChaos stops and judges what it has, even if that is too little")
	chaosSeed     = flag.Uint64("chaos.seed", 1, "the seed of TestChaos's choices; timing still varies")
)

func TestChaos(t *testing.T) {
	c := runChaos(t, *chaosRequests, *chaosKills, nil, true)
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
		"rewind check": {func(c redistest.Command) redistest.Command {
			if c.Label() == work.LabelRecovery && !slices.Contains(c, "HDEL") { // all but the commit that ends the suspected loss
				return redistest.Command{"echo", "saved"}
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
				violations := runChaos(t, 50, 6, m.mutate, name == "rewind check").violations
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
	proxy    *redistest.Proxy
	mutate   mutant // nil for the real bot
	stormy   atomic.Bool
	standby  *redistest.Server // the replica; nil beside a mutant
	sentinel string            // its URL. It promotes only in failOver, since the proxy would not follow it after a slow restart.
	// slowEvery is how many kills pass between two failovers, and between two restores.
	slowEvery int
	tokens    map[string]string // by caller
	ran       sync.Map          // has the name of each step that has taken effect
	held      sync.Map          // the request of each call that a caller waits on, by the name in the call
	restores  bool
	// upsets grows at each backup and each restore, and so is odd between the two.
	upsets  atomic.Int64
	inTool  chan struct{} // a tool has just taken effect
	replica [3]atomic.Pointer[rig.Bot]

	mu          sync.Mutex
	random      *rand.Rand
	cards       map[string][]rig.Message // by the name in the call, as first posted
	decisive    map[string][]string      // the verdicts that were acknowledged as taken
	shaken      map[string]bool          // the conversations that a restore may have cut into
	faults      map[string]int
	requests    int
	longPlans   []longPlan
	slowestPlan time.Duration
	violations  []string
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

func (c *chaos) violate(format string, values ...any) {
	c.locked(func() { c.violations = append(c.violations, fmt.Sprintf(format, values...)) })
}

// A step is named for its person, its conversation and its place in the plan. Its Undo has that name after "undo-".
var argumentName = regexp.MustCompile(`name: ((?:undo-)?c\d+-\d+-\d)`)

func runChaos(t *testing.T, requests, kills int, mutate mutant, restores bool) *chaos {
	people := *chaosPeople + chaosCallers
	c := &chaos{
		random: rand.New(rand.NewPCG(*chaosSeed, 0)), inTool: make(chan struct{}), mutate: mutate, restores: restores, slowEvery: max(40, kills/12), shaken: map[string]bool{},
		cards: map[string][]rig.Message{}, decisive: map[string][]string{}, faults: map[string]int{},
	}
	c.World = rig.New(t, rig.Options{
		HTTP: true, Binary: rig.Build(t, "./cmd/mastbot"), Redis: redistest.Real(t), Env: []string{"MASTBOT_LEASE=1s", "MASTBOT_RETENTION=5m"},
	})
	var members []string
	for i := range 2 * people {
		members = append(members, fmt.Sprint("U0P", i))
		c.Slack.SetUser(slacksim.User{ID: members[i]})
	}
	c.Slack.SetGroup("S0ALL", members...)
	if mutate == nil {
		c.standby, c.Env = c.Redis.Replica(), append(c.Env, "MASTBOT_REDIS_REPLICAS=1")
		c.Env = append(c.Env, "MASTBOT_KEY="+firstKey)
		c.sentinel = c.Redis.Sentinel(1)
		redistest.SetDownAfter(t, c.sentinel, time.Hour)
	}
	c.Configure("groups: {all: [S0ALL]}\nrequesters: [everyone]\n"+c.callersConfig(), c.policy())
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
				if prefix := fmt.Sprintf("c%d-%d-", i, n); i < chaosCallers {
					c.callFromOutside(i, prefix, members[2*i], members[2*i+1])
				} else {
					c.converse(prefix, members[2*i], members[2*i+1])
				}
			}
		})
	}
	for i := 0; i < 2 && mutate == nil; i++ {
		crowd.Go(func() {
			for n, anyRanWhole := 0, false; !enough.Load() || !anyRanWhole && n < 1000; n++ {
				plan := longPlan{prefix: fmt.Sprintf("long%d-%d-", i, n), throughAPI: i == 1}
				anyRanWhole = c.proposeLongPlan(plan, fmt.Sprint("a", chaosCallers+i), members[0]) || anyRanWhole
			}
		})
	}
	for began, logged := time.Now(), time.Now(); !enough.Load(); {
		c.strike()
		c.locked(func() {
			if time.Since(logged) > time.Minute {
				logged = time.Now()
				t.Logf("so far: %d requests, %d kills, violations %q", c.requests, c.faults["kill"], c.violations)
			}
			enough.Store(c.requests >= requests && c.faults["kill"] >= kills || len(c.violations) > 20 || time.Since(began) > *chaosWithin)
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

// patience returns how to wait during one conversation or call. A restore ends the wait, and done notes whether there was one.
func (c *chaos) patience(prefix string) (within func(holds func() bool) bool, done func()) {
	limit := map[bool]time.Duration{false: 90 * time.Second, true: 10 * time.Second}[c.mutate != nil]
	began := c.upsets.Load()
	within = func(holds func() bool) bool {
		return c.within(limit, func() (shaken bool) {
			c.locked(func() { shaken = c.shaken[prefix] })
			return shaken || c.upsets.Load() > began|1 || holds()
		})
	}
	return within, func() { c.locked(func() { c.shaken[prefix] = c.shaken[prefix] || c.upsets.Load() != began&^1 }) }
}

// converse asks for one to four calls, and has two people decide each.
func (c *chaos) converse(prefix, first, second string) {
	within, done := c.patience(prefix)
	defer done()
	var names []string
	var turn rig.Reply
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
		if name := names[i]; !within(func() bool { return c.decide(name, first, second) }) {
			c.violate("stuck: %s was never decided", name)
		}
		names = slices.Delete(names, i, i+1)
		c.locked(func() { c.requests++ })
	}
	if !within(func() bool {
		return slices.ContainsFunc(c.Slack.Replies(thread), func(m rig.Message) bool { return strings.Contains(m.Text, "Finished") })
	}) {
		c.violate("stuck: conversation %s got no answer", prefix)
	}
	if len(turn) == 1 {
		c.undo(prefix+"0", first, second)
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
	c.locked(func() { cards = c.cards[name] })
	if len(cards) == 0 {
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
	case strings.Contains(card.String(), mayBeDecided) && (len(cards) > 1 || c.hasRun(name)): // a person heeds that, and checks
		c.locked(func() { c.shaken[name[:len(name)-1]] = true })
		return true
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
