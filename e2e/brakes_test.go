package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

// replicas starts some over HTTP.
func replicas(t *testing.T, count int, o rig.Options) (w *rig.World, bots []*rig.Bot) {
	t.Parallel()
	o.HTTP = true
	w = rig.New(t, o)
	for range count {
		bots = append(bots, w.Start())
	}
	return w, bots
}

func TestStopTakesEffectBeforeTheNextCall(t *testing.T) {
	read := rig.Call("get_deployment", nil)
	for name, next := range map[string]rig.Reply{"a read": read, "a change": scale(0), "an answer": rig.Say("never said")} {
		t.Run(name, func(t *testing.T) {
			w, bots := replicas(t, 1, rig.Options{Policy: "on_mutation: apply"})
			var asked atomic.Int32
			thinking, answer := make(chan struct{}), make(chan struct{})
			w.Model.Fail(func() int {
				if asked.Add(1) == 2 {
					close(thinking)
					<-answer
				}
				return 0
			})
			thread := w.Ask(ana, read, next, read)
			<-thinking
			other := w.Start()
			_, err := w.Slack.As(ben).Via(other.Events()).Say(thread.Channel, thread.TS, "@mastbot STOP!")
			w.Must(err)
			close(answer)
			w.Reply(thread.Message, "*Stopped* by ben")
			later := w.Follow(thread, ana)
			w.Finished(later)
			contains(t, w.Model.Prompt(later.Plan), "ben told you to stop")
			lacks(t, fmt.Sprint(w.Slack.Replies(thread.Message))+bots[0].Output(), "never said", "requested")
			if len(w.Tools.Runs()) != 1 || asked.Load() != 3 {
				t.Fatalf("%d calls and %d model requests", len(w.Tools.Runs()), asked.Load())
			}
		})
	}
}

func TestTheStopButtonEndsAHungTurn(t *testing.T) {
	w, _ := start(t, rig.Options{})
	hung := make(chan struct{})
	defer close(hung)
	w.Model.Fail(func() int { <-hung; return 0 })
	thread := w.Ask(ana)
	working := w.Reply(thread.Message, "is working", "Stop")
	w.Until("Slack's own status line", func() bool { return w.Slack.Status(thread.Message) != "" })
	w.Click(sam, working, "Stop")
	w.Whisper(sam, "may stop this")
	w.Click(ana, working, "Stop")
	w.Reply(thread.Message, "*Stopped* by ana")
	if buttons := w.Slack.Reload(working).Blocks.Buttons(); buttons != nil || w.Slack.Status(thread.Message) != "" {
		t.Fatal("it still looks as if the agent is working")
	}
}

func TestStopLetsARunningCallFinishAndWithdrawsTheRest(t *testing.T) {
	w, _ := start(t, rig.Options{})
	began, release := holdTool(w)
	thread := w.Ask(ana, append(step("a"), step("b")...))
	w.Click(ana, w.Card(1), "Approve all")
	<-began
	post(w, ana, rig.Message{ThreadTS: thread.TS, Text: "@mastbot stop"})
	release()
	w.Reply(thread.Message, "*Stopped*")
	w.Shows(w.Card(1), "*succeeded*", "*withdrawn*")
	w.Finished(w.Follow(thread, ana))
	w.Ran("step(name=a)")
	if _, requests := w.Model.Heard(thread.Plan); requests != 1 {
		t.Fatalf("the model was asked %d times", requests)
	}
}

func TestTheRequesterPagesTheBackupAndWithdraws(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "require: {ben: 1}\nescalate: {after: 1h, to: cy}"})
	thread := w.Ask(ana, scale(2))
	notice := w.Reply(thread.Message, "needs approval")
	w.Click(ana, notice, "Page backup")
	w.Reply(w.Card(1), "ana *paged*", "<@U0CY>")
	w.Click(cy, w.Card(1), "Approve")
	w.Whisper(cy, "You are the backup")
	w.Click(ana, notice, "Page backup")
	w.Whisper(ana, "told already")
	w.Click(ana, notice, "Withdraw")
	w.Shows(w.Card(1), "*withdrawn*")
	w.Until("the buttons to go", func() bool { return w.Slack.Reload(notice).Blocks.Buttons() == nil })
	w.Logged("requested paged withdrawn")
}

func TestARejectionsReasonIsNotContradicted(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, scale(0))
	w.Reject(ana, w.Card(1), "No, restart it instead")
	lacks(t, w.Finished(thread, "restart it instead", "do that now").String(), "another way")
}

func TestAFreezeStopsChangesAndNotReads(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: ownCards})
	w.Ask(ana, append(step("a"), step("b")...))
	w.Click(ana, w.Card(2), "Approve")
	contains(t, w.Slash(ana, "frees"), "freeze REASON", "unfreeze")
	contains(t, w.Slash(sam, "freeze", "x"), "Only an approver")
	contains(t, w.Slash(ana, "freeze", "bad deploy"), "Approvals are frozen")
	w.Said(rig.Approvals, "*frozen*, by ana", "bad deploy")
	w.Shows(w.Card(2), "*lapsed*", "frozen")
	w.Click(ben, w.Card(1), "Approve")
	w.Whisper(ben, "frozen, by ana: bad deploy")
	w.Finished(w.Ask(ben, rig.Call("get_deployment", nil), scale(2)), "frozen")
	w.Command("unfreeze")
	w.Click(ben, w.Card(1), "Approve")
	w.Shows(w.Card(1), "*succeeded*")
	w.Ran("step(name=a)")
	w.Logged("requested requested approved frozen lapsed denied unfrozen approved started succeeded")
}

func TestNoClaimCommitsAfterAFreeze(t *testing.T) {
	w, bots := replicas(t, 3, rig.Options{})
	const cards = 45
	for n := range cards {
		w.Ask(ana, rig.Call("step", rig.Args{"n": n}))
	}
	w.Card(cards)
	running := make(chan struct{}, cards)
	w.Tools.Do(func(rig.Run) rig.Answer {
		running <- struct{}{}
		return rig.Answer{}
	})
	var clicks sync.WaitGroup
	for i, bot := range bots {
		clicks.Go(func() {
			for _, card := range w.Cards()[i*cards/3 : (i+1)*cards/3] {
				_ = w.Slack.As(ana).Via(bot.Events()).Click(card, "Approve")
			}
		})
	}
	<-running
	contains(t, w.Slash(ben, "freeze", "now"), "Approvals are frozen")
	clicks.Wait()
	redistest.Eventually(t, "every approved call to end", func() bool {
		listed, _ := w.Command("approvals", "list")
		return !strings.Contains(listed, "approved") && !strings.Contains(listed, "running")
	})
	var events []string
	for _, record := range w.Audit() {
		events = append(events, string(record.Event))
	}
	before, after, _ := strings.Cut(strings.Join(events, " "), "frozen")
	lacks(t, after, "started", "approved")
	if strings.Count(before, "started") != len(w.Tools.Runs()) {
		t.Fatalf("%d runs after %s", len(w.Tools.Runs()), before)
	}
}

func TestAFreezeOutlastsARestore(t *testing.T) {
	w, _ := start(t, rig.Options{Redis: redistest.Real(t)})
	backup := w.Redis.Backup()
	w.Slash(ana, "freeze", "bad deploy")
	w.Finished(w.Ask(ana, scale(1)), "frozen")
	w.Redis.Restore(backup)
	w.Said(rig.Approvals, "Redis lost recent data")
	w.Finished(w.Ask(ana, scale(2)), "bad deploy")
}

func TestAFreezeRefusesADatabaseThatNoBotHasUsed(t *testing.T) {
	w, _ := start(t, rig.Options{Redis: redistest.Real(t)})
	run := func(database string, want int, args ...string) string {
		t.Helper()
		env := w.Environ("REDIS_URL=redis://default:madeUpPassword@" + w.Redis.Addr() + "/" + database)
		p := rig.Spawn(t, env, w.Binary, args...)
		if code := p.Wait(); code != want {
			t.Errorf("%q on database %s exited with %d: %s", args, database, code, p.Output())
		}
		lacks(t, p.Output(), "madeUpPassword")
		return p.Output()
	}
	contains(t, run("3", 1, "freeze", "now"), "no bot has used database 3 at "+w.Redis.Addr(), "--before-start")
	contains(t, run("3", 0, "approvals", "list"), "no bot has used database 3")
	contains(t, run("0", 0, "freeze", "now"), "frozen in database 0 at "+w.Redis.Addr())

	_, err := w.Redis.Client.Eval(t.Context(), "redis.call('SELECT', 4) return redis.call('SET', '{mastbot}:format', 1)", nil).Result()
	w.Must(err)
	run("4", 0, "freeze", "a store of format 1")
}

func TestAFreezeBeforeTheFirstStartHolds(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	if output, code := w.Command("freeze", "--before-start", "not yet"); code != 0 {
		t.Fatal(output)
	}
	w.Start()
	w.Finished(w.Ask(ana, scale(2)), "not yet")
}

func TestAFreezeThatComesWhileTheModelThinksDeniesItsCall(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"", "server:ops"} {
		t.Run(scope, func(t *testing.T) {
			w, _ := start(t, rig.Options{})
			thinking, answer := make(chan struct{}), make(chan struct{})
			think := sync.OnceFunc(func() {
				close(thinking)
				<-answer
			})
			w.Model.Fail(func() int { think(); return 0 })
			thread := w.Ask(ana, scale(2))
			<-thinking
			w.Slash(ben, "freeze", scope, "a bad night")
			close(answer)
			w.Finished(thread, "a bad night")
			w.Logged("frozen denied")
		})
	}
}
