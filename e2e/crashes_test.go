//go:build unix

package e2e

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/work"
)

func TestFiftyClicksOnThreeReplicasGiveOneVerdict(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{HTTP: true, Config: "groups: {all: [S0ALL]}", Policy: "require: {all: 1}"})
	var people []string
	for i := range 50 {
		people = append(people, fmt.Sprintf("U0P%02d", i))
		w.Slack.SetUser(slacksim.User{ID: people[i]})
	}
	w.Slack.SetGroup("S0ALL", people...)
	bots := []*rig.Bot{w.Start(), w.Start(), w.Start()}
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	for _, id := range people[25:] {
		w.Open(id, card, "Reject")
	}
	var clicks sync.WaitGroup
	for i, id := range people {
		clicks.Go(func() {
			var err error
			if person := w.Slack.As(id).Via(bots[i%3].Events()); i < 25 {
				err = person.Click(card, "Approve")
			} else {
				_, err = person.Submit(nil)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	clicks.Wait()
	w.Finished(thread)
	verdicts := slices.DeleteFunc(w.Audit(), func(r approval.Record) bool { return r.Event != "approved" && r.Event != "rejected" })
	if len(verdicts) != 1 {
		t.Fatalf("the verdicts are %+v", verdicts)
	}
	winner := verdicts[0].Actor.SlackID
	for i, id := range people {
		if id != winner && i < 25 {
			w.Whisper(id, "already decided", winner)
		} else if id != winner {
			contains(t, w.Slack.As(id).Modal().String(), "already decided", winner)
		}
	}
	if verdicts[0].Event == "approved" {
		w.Ran(scaledTo2)
	} else {
		w.Ran()
	}
}

// endsUnknown checks that card, thread, audit log and agent agree, after one run.
func endsUnknown(w *rig.World, thread rig.Thread, card rig.Message, logged string) {
	w.T.Helper()
	w.Shows(card, "*unknown*", "may have run")
	w.Reply(card, "*unknown*", "approved by ana")
	w.Reply(thread.Message, "*unknown*")
	w.Finished(thread, `"status":"unknown"`)
	w.Ran(scaledTo2)
	w.Logged("requested approved started unknown" + logged)
}

func TestKillAfterTheEffectEndsUnknown(t *testing.T) {
	w, bot := start(t, rig.Options{})
	began, _ := holdTool(w)
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	w.Click(ana, card, "Approve")
	<-began
	w.Restart(bot)
	endsUnknown(w, thread, card, "")

	card = w.Slack.Reload(card)
	w.Click(sam, card, "Record what happened")
	w.Whisper(sam, "not an approver")
	w.Open(ben, card, "Record what happened")
	w.Submit(ben, "What you found", "It did scale.")
	w.Reply(card, "ben", "It did scale.")
	if records := w.Audit(); records[len(records)-1].Note != "It did scale." || records[len(records)-1].Actor.Name != "ben" {
		t.Fatalf("the log ends with %+v", records[len(records)-1])
	}
}

func TestAServerThatDiesAfterTheEffectEndsUnknownAndIsRestarted(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"stdio", "http"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			w, serve := rig.New(t, rig.Options{}), func() {}
			if address := "127.0.0.1:" + strconv.Itoa(redistest.FreePort(t)); transport == "http" {
				serve = func() {
					rig.Spawn(t, w.Environ(), rig.Build(t, "./internal/standin/rig/mcpserver"), address)
					redistest.Eventually(t, "the server", func() bool { c, err := net.Dial("tcp", address); return err == nil && c.Close() == nil })
				}
				w.Servers = "ops: {url: 'http://" + address + "'}"
				w.Configure("", "")
			}
			serve()
			w.Start()
			w.Tools.Do(func(run rig.Run) rig.Answer { return rig.Answer{Die: run.Tool == "scale", Text: "back again"} })
			thread := w.Ask(ana, scale(2))
			w.Click(ana, w.Card(1), "Approve")
			endsUnknown(w, thread, w.Card(1), "")
			if transport == "http" {
				unreachable := w.Ask(ana, step("a"))
				w.Click(ana, w.Card(2), "Approve")
				w.Finished(unreachable, `"status":"lapsed"`, "not started")
			}
			serve()
			w.Finished(w.Ask(ana, rig.Call("get_deployment", nil)), "back again")
		})
	}
}

func TestATimeoutEndsUnknown(t *testing.T) {
	w, _ := start(t, rig.Options{Servers: "ops: {command: " + rig.Build(t, "./internal/standin/rig/mcpserver") + ", env: {RIG_URL: '${RIG_URL}'}, timeout: 1s}"})
	holdTool(w)
	thread := w.Ask(ana, scale(2))
	w.Click(ana, w.Card(1), "Approve")
	endsUnknown(w, thread, w.Card(1), "")
}

func TestAFrozenReplicaCausesNoSecondRun(t *testing.T) {
	w, frozen := start(t, rig.Options{HTTP: true})
	began, release := holdTool(w)
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	w.Click(ana, card, "Approve")
	<-began
	frozen.Freeze()
	release()
	w.Start()
	w.Finished(thread)
	frozen.Signal(syscall.SIGCONT)
	w.Reply(card, "A late result", "succeeded")
	endsUnknown(w, thread, card, " late_result")
}

func isClaim(c redistest.Command) bool   { return c.Label() == work.LabelClaim }
func isOutcome(c redistest.Command) bool { return c.Label() == work.LabelOutcome }

func TestAReplicaFrozenBeforeItsClaimDoesNotRun(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{HTTP: true, Redis: redistest.Real(t)})
	proxy := w.Redis.Proxy()
	frozen := w.Start("REDIS_URL=" + proxy.URL)
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	claiming, thaw := make(chan struct{}, 10), make(chan struct{})
	proxy.Judge(func(c redistest.Command) redistest.Fault {
		if isClaim(c) {
			claiming <- struct{}{}
			<-thaw
		}
		return redistest.Fault{}
	})
	w.Click(ana, card, "Approve")
	<-claiming
	frozen.Freeze()
	w.Start()
	w.Finished(thread, "succeeded")
	close(thaw)
	frozen.Signal(syscall.SIGCONT)
	frozen.Signal(syscall.SIGTERM)
	if frozen.Wait() != 0 {
		t.Fatal("the woken replica did not stop cleanly")
	}
	w.Ran(scaledTo2)
	w.Logged("requested approved started succeeded")
}

// Each commit of a park and a resume is, in turn, the bot's last: once before Redis has it, and once after.
func TestKillAtEveryCommitPoint(t *testing.T) {
	t.Parallel()
	for _, applied := range []bool{false, true} {
		t.Run(fmt.Sprint("applied=", applied), func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, rig.Options{HTTP: true, Redis: redistest.Real(t), Binary: rig.Build(t, "./cmd/mastbot"), Env: []string{"MASTBOT_LEASE=1s"}})
			proxy := w.Redis.Proxy()
			point := 1
			for ; ; point++ {
				if _, killed := runWithKill(w, proxy, fmt.Sprint("p", point, "x"), nthCommit(point), applied); !killed {
					break
				}
			}
			if point < 12 {
				t.Fatalf("only %d commits were seen", point-1)
			}
			// Posts to Slack commit in between, in no fixed order, so counting can step over the run itself.
			around := isClaim
			if !applied {
				around = isOutcome
			}
			if ending, killed := runWithKill(w, proxy, "running", around, applied); !killed || ending != "unknown" {
				t.Fatalf("a kill between the claim and the result ended %s (killed: %v)", ending, killed)
			}
		})
	}
}

func nthCommit(n int) func(redistest.Command) bool {
	var commits atomic.Int32
	return func(c redistest.Command) bool { return c.IsCommit() && int(commits.Add(1)) == n }
}

func runWithKill(w *rig.World, proxy *redistest.Proxy, name string, isLast func(redistest.Command) bool, applied bool) (ending approval.Event, killed bool) {
	victim := w.Start("REDIS_URL=" + proxy.URL)
	var reached atomic.Bool
	dead := make(chan struct{})
	kill := func() { victim.Kill(); close(dead) }
	proxy.Judge(func(c redistest.Command) redistest.Fault {
		switch {
		case !isLast(c) || reached.Swap(true):
			return redistest.Fault{}
		case applied:
			return redistest.Fault{LoseReply: kill}
		}
		kill()
		return redistest.Fault{Drop: true}
	})
	done, successor := make(chan struct{}), make(chan *rig.Bot, 1)
	go func() {
		select {
		case <-dead:
			successor <- w.Start()
		case <-done:
			successor <- nil
		}
	}()
	thread := w.Ask(ana, step(name))
	cards := func() []rig.Message {
		return slices.DeleteFunc(w.Cards(), func(m rig.Message) bool { return !strings.Contains(m.Text, name) })
	}
	w.Until("a card", func() bool { return len(cards()) > 0 })
	redistest.Eventually(w.T, "a click to be acknowledged", func() bool {
		card := cards()[0]
		return !slices.Contains(card.Blocks.Buttons(), "Approve") || w.Slack.As(ana).Click(card, "Approve") == nil
	})
	ending = "succeeded"
	if strings.Contains(w.Finished(thread).String(), `"status":"unknown"`) {
		ending = "unknown"
	}
	w.Until("the card and its thread to agree", func() bool {
		return slices.ContainsFunc(cards(), func(card rig.Message) bool {
			return slices.ContainsFunc(w.Slack.Replies(card), func(m rig.Message) bool { return strings.Contains(m.Text, string(ending)) })
		})
	})
	w.Shows(cards()[0], "*"+string(ending)+"*") // the one that was clicked
	proxy.Judge(func(redistest.Command) redistest.Fault { return redistest.Fault{} })
	close(done)
	if next := <-successor; next != nil {
		next.Kill()
	}
	victim.Kill()
	runs := len(slices.DeleteFunc(w.Tools.Runs(), func(r rig.Run) bool { return r.Args["name"] != name }))
	last := slices.DeleteFunc(w.Audit(), func(r approval.Record) bool { return r.Args["name"] != name })
	if runs > 1 || runs == 0 && ending == "succeeded" || len(last) != 3 || last[2].Event != ending {
		w.T.Fatalf("%s: the agent heard %s after %d runs, and the log has %+v", name, ending, runs, last)
	}
	return ending, reached.Load()
}

func TestSIGTERMLetsARunningToolFinish(t *testing.T) {
	w, bot := start(t, rig.Options{Policy: ownCards})
	began, release := holdTool(w)
	thread := w.Ask(ana, slices.Concat(step("a"), step("b")))
	w.Click(ana, w.Card(2), "Approve")
	w.Click(ana, w.Card(1), "Approve")
	<-began
	bot.Signal(syscall.SIGTERM)
	bot.Await("stopping")
	if status, _ := bot.Fetch("GET", "/readyz", ""); status != 503 {
		t.Fatalf("/readyz gave %d while stopping", status)
	}
	release()
	if bot.Wait() != 0 {
		t.Fatal("the exit code is not 0")
	}
	w.Ran("step(name=a)")
	w.Restart(bot)
	w.Finished(thread)
	w.Ran("step(name=a)", "step(name=b)")
	w.Logged("requested requested approved approved started succeeded started succeeded")
}
