//go:build unix

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/slackui"
)

const mayBeDecided = "may have been decided already"

// backUpBeforeTheRun approves a call, lets it run, and returns a backup from between the two.
func backUpBeforeTheRun(t *testing.T) (_ *rig.World, _ *rig.Bot, backup []byte) {
	t.Parallel()
	w := rig.New(t, rig.Options{Redis: redistest.Real(t)})
	proxy, claiming, resume := w.Redis.Proxy(), make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() {
		close(claiming)
		<-resume
	})
	proxy.Judge(func(c redistest.Command) redistest.Fault {
		if isClaim(c) {
			pause()
		}
		return redistest.Fault{}
	})
	bot := w.Start("REDIS_URL=" + proxy.URL)
	w.Ask(ana, step("open"))
	w.Card(1)
	thread := w.Ask(ana, scale(2))
	w.Click(ana, w.Card(2), "Approve")
	<-claiming
	backup = w.Redis.Backup()
	close(resume)
	w.Finished(thread, "succeeded")
	w.Shows(w.Card(2), "*succeeded*")
	return w, bot, backup
}

func TestARestoreWhileTheBotIsStoppedRunsNothingAgain(t *testing.T) {
	w, bot, backup := backUpBeforeTheRun(t)
	bot.Kill()
	w.Redis.Restore(backup)
	w.Restart(bot)
	w.Shows(w.Card(2), "*unknown*")
	w.Shows(w.Card(1), "*unknown*")
	w.Ran(scaledTo2)
}

func TestARestoreUnderARunningBotIsNoticed(t *testing.T) {
	w, _, backup := backUpBeforeTheRun(t)
	last := len(w.Audit())
	w.Redis.Restore(backup)
	w.Shows(w.Card(2), "*unknown*", "Redis lost")
	w.Shows(w.Card(1), "*unknown*")
	w.Said(rig.Approvals, "Redis lost recent data")
	w.Ran(scaledTo2)
	records := w.Audit()
	if i := slices.IndexFunc(records, func(r approval.Record) bool { return r.Event == "rewound" }); i < 0 || records[i].Seq <= int64(last) {
		t.Fatalf("numbers up to %d were in use, and the log is %v", last, records)
	}
	export, _ := w.Command("audit", "export")
	file := filepath.Join(t.TempDir(), "audit.jsonl")
	w.Must(os.WriteFile(file, []byte(export), 0o600))
	verified, _ := w.Command("audit", "verify", file)
	contains(t, verified, "ok:", "Redis was rewound, and lost records")
	w.Ask(ana, step("later"))
	lacks(t, w.Card(3).String(), mayBeDecided)
}

func TestAbandonRevivesNoTokenAndReusesNoAuditNumber(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Config: "personal_tokens: {who: [ana]}", Env: []string{"MASTBOT_URL=https://mastbot.example.com"}})
	token := regexp.MustCompile(`mastbot_\w+`).FindString(w.Slash(ana, "connect"))
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	backup := w.Redis.Backup()
	w.Slash(ana, "disconnect")
	w.Click(ana, card, "Approve")
	w.Finished(thread)
	bot.Kill()
	var shipped string
	for range 2 { // the same backup again must not repeat the numbers either
		records := w.Audit()
		shipped = strconv.FormatInt(records[len(records)-1].Seq, 10)
		w.Redis.Restore(backup)
		w.Command("approvals", "abandon", "--yes")
	}
	bot = w.Restart(bot)
	if status, _ := bot.Fetch("GET", "/v1/requests/none", "", token); status != 401 {
		t.Errorf("a token that was disconnected gets %d", status)
	}
	rest, _ := w.Command("audit", "export", "--after", shipped)
	contains(t, rest, `"event":"rewound"`, `"event":"unknown"`)
	verified, _ := w.Command("audit", "verify", writeFile(t, t.TempDir(), "rest.jsonl", rest))
	contains(t, verified, "ok:", "Redis was rewound")
	lacks(t, verified, "trimmed")
	w.Ran(scaledTo2)
}

func TestAbandonLeavesADatabaseThatNoBotHasUsedAsItIs(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	w.Command("approvals", "abandon", "--yes")
	if output, code := w.Command("freeze", "now"); code == 0 {
		t.Fatal(output)
	}
}

func TestATurnFromBeforeARestoreAsksEvenUnderApply(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Policy: "on_mutation: apply"})
	asked, answer := make(chan struct{}, 10), make(chan struct{})
	w.Model.Fail(func() int {
		asked <- struct{}{}
		<-answer
		return 0
	})
	thread := w.Ask(ana, scale(2))
	<-asked
	backup := w.Redis.Backup()
	close(answer)
	w.Finished(thread)
	bot.Kill()
	w.Redis.Restore(backup)
	w.Restart(bot)
	contains(t, w.Card(1).String(), mayBeDecided)
	w.Ran(scaledTo2)
}

// managed is a Valkey primary and replica that hide CONFIG and keep no file, behind one address.
func managed(t *testing.T) (primary, replica *redistest.Server, address *redistest.Proxy) {
	hidden := []string{"--rename-command", "CONFIG", "", "--appendonly", "no"}
	primary, replica = redistest.Flavour(t, "valkey", hidden...), redistest.Flavour(t, "valkey", hidden...)
	replica.Follow(primary)
	return primary, replica, primary.Proxy()
}

func TestARoutineFailoverOfAManagedRedisEndsNoCard(t *testing.T) {
	t.Parallel()
	primary, replica, address := managed(t)
	w := rig.New(t, rig.Options{Redis: primary, Policy: ownCards, Env: []string{"REDIS_URL=" + address.URL}})
	contains(t, w.TryStart().Output(), "hides CONFIG", "MASTBOT_REDIS_REPLICAS")
	bot := w.Start("MASTBOT_REDIS_REPLICAS=1")
	thread := w.Ask(ana, append(step("a"), step("b")...))
	w.Click(ana, w.Card(2), "Approve")
	w.Shows(w.Card(2), "*approved*")
	primary.Kill()
	w.Must(replica.Client.Do(t.Context(), "replicaof", "no", "one").Err())
	address.Aim(replica)
	primary.Follow(replica)
	bot.Await("has lost nothing")
	ready(t, bot)
	lacks(t, w.Slack.Reload(w.Card(1)).String(), mayBeDecided)
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread)
	w.Ran("step(name=a)", "step(name=b)")
}

func TestAFailoverThatLosesWritesRunsNothingTwice(t *testing.T) {
	t.Parallel()
	primary, replica, address := managed(t)
	w := rig.New(t, rig.Options{Redis: primary, Env: []string{"REDIS_URL=" + address.URL, "MASTBOT_REDIS_VOLATILE=true"}})
	bot := w.Start()
	contains(t, bot.Output(), "waives", "hides CONFIG")
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	w.Reply(thread.Message, "needs approval")
	w.Must(replica.Client.Do(t.Context(), "replicaof", "no", "one").Err()) // it hears nothing more
	w.Click(ana, card, "Approve")
	w.Shows(card, "*succeeded*")
	address.Aim(replica)
	primary.Kill()
	w.Shows(card, "*unknown*")
	ready(t, bot)
	w.Click(ana, card, "Approve")
	w.Whisper(ana, "already decided")
	w.Ran(scaledTo2)
}

func TestARedisThatSyncsEachSecondIsWaitedFor(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Redis: redistest.Flavour(t, "valkey", "--appendfsync", "everysec")})
	proxy := w.Redis.Proxy()
	var claimed, synced atomic.Bool
	proxy.Judge(func(c redistest.Command) redistest.Fault {
		claimed.CompareAndSwap(false, isClaim(c))
		synced.CompareAndSwap(false, claimed.Load() && c[0] == "waitaof" && len(w.Tools.Runs()) == 0)
		return redistest.Fault{}
	})
	w.Start("REDIS_URL=" + proxy.URL)
	approveOnce(w)
	if !synced.Load() {
		t.Fatal("the tool ran before its claim was on disk")
	}
}

func TestARedisThatComesBackWithoutItsFileTakesNoApproval(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t)})
	w.Ask(ana, scale(2))
	card := w.Card(1)
	w.Redis.Backup()
	w.Redis.RestartWith("--appendonly", "no")
	bot.Await("no append-only file")
	bot.Metric("mastbot_store_ready 0")
	w.Click(ana, card, "Approve")
	w.Whisper(ana, "not confirmed")
	w.Ran()
}

func TestAFullRedisIsNotReady(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t)})
	w.Must(w.Redis.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	_, said := bot.Fetch("GET", "/readyz", "")
	checked, _ := w.Command("check", "--config", w.File)
	contains(t, said, "Redis is full")
	contains(t, checked, "FAIL  Redis", "Redis is full")
	bot.Metric("mastbot_store_ready 0")
}

func TestASecondBotCannotTakeTheStore(t *testing.T) {
	w, bot := start(t, rig.Options{})
	bot.Kill()
	w.Slack.SetInstall(slacksim.Install{Bot: "U0OTHERBOT"})
	contains(t, w.TryStart().Output(), "belongs to another bot", slacksim.BotUserID)
	w.Command("store", "release")
	contains(t, w.TryStart().Output(), "mastbot is running")
}

func TestASecondBotStopsEvenIfRedisFailsAsSlackFirstAnswers(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t)})
	bot.Kill()
	w.Slack.SetInstall(slacksim.Install{Bot: "U0OTHERBOT"})
	w.Slack.Intercept(failing("auth.test"))
	proxy := w.Redis.Proxy()
	proxy.Judge(func(c redistest.Command) redistest.Fault {
		return redistest.Fault{Drop: c[0] == "hget" && c[2] == "owner"}
	})
	second := w.TryStart("REDIS_URL=" + proxy.URL)
	w.Slack.Intercept(nil)
	second.Await("cannot tell which bot owns the store")
	proxy.Judge(func(redistest.Command) redistest.Fault { return redistest.Fault{} })
	second.Wait()
	contains(t, second.Output(), "belongs to another bot")
}

func TestACallersResendAfterARestoreAsksEvenUnderApply(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Config: rig.Callers, Policy: "on_mutation: apply"})
	backup, client := w.Redis.Backup(), bot.Connect(rig.Token("ci"))
	contains(t, <-rig.Outcome(client.Call, "scale", twoReplicas), "done")
	w.Redis.Restore(backup)
	redistest.Eventually(t, "the call to be taken", func() bool { return !strings.Contains(client.Call("scale", twoReplicas), "Not confirmed") })
	contains(t, w.Card(1).String(), mayBeDecided)
	w.Ran(scaledTo2)
}

// restoreUnnoticed lets a pending call run and revokes a token, and then restores a backup from before both with the bot stopped.
func restoreUnnoticed(t *testing.T) (_ *rig.World, stopped *rig.Bot, revoked string) {
	w, bot := startWithTokens(t, rig.Options{Redis: redistest.Real(t)})
	token := connectAs(w, cy)
	thread := w.Ask(ana, scale(2))
	w.Reply(thread.Message, "needs approval")
	backup := w.Redis.Backup()
	w.Slash(cy, "disconnect")
	w.Click(ben, w.Card(1), "Approve")
	w.Shows(w.Card(1), "*succeeded*")
	bot.Kill()
	w.Redis.Restore(backup)
	return w, bot, token
}

func TestSlackShowsARestoreThatNobodyOwnedUpTo(t *testing.T) {
	w, bot, revoked := restoreUnnoticed(t)
	if works(w.Restart(bot), revoked) {
		t.Error("a revoked token works again")
	}
	w.Said(rig.Approvals, "Redis lost recent data")
	lacks(t, strings.Join(w.Shows(w.Card(1), "*unknown*").Blocks.Buttons(), " "), "Approve")
	w.Ran(scaledTo2)
}

func TestACardIsReadBackOnceSlackAnswers(t *testing.T) {
	w, bot, revoked := restoreUnnoticed(t)
	w.Slack.Intercept(failing("conversations.history"))
	bot = w.Restart(bot)
	bot.Await("Slack did not take")
	w.Slack.Intercept(nil)
	w.Said(rig.Approvals, "Redis lost recent data")
	w.Shows(w.Card(1), "*unknown*")
	if works(bot, revoked) {
		t.Error("a revoked token works again")
	}
}

func TestACardThatEndsInARestoredStoreIsReadBackFirst(t *testing.T) {
	w, bot, revoked := restoreUnnoticed(t)
	thread := w.Slack.Messages(func(m rig.Message) bool { return m.Channel == rig.Incidents && m.ThreadTS != "" })[0].ThreadTS
	w.Slack.Intercept(failing("conversations.history"))
	bot = w.Restart(bot)
	bot.Await("Slack did not take")
	post(w, ana, rig.Message{ThreadTS: thread, Text: "@mastbot stop"})
	w.Until("the request to end", func() bool {
		return slices.ContainsFunc(w.Audit(), func(r approval.Record) bool { return r.Event == approval.Event(approval.Withdrawn) })
	})
	w.Slack.Intercept(nil)
	w.Said(rig.Approvals, "Redis lost recent data")
	if works(bot, revoked) {
		t.Error("a revoked token works again")
	}
}

func TestACardThatTheStoreNeverHeardOfShowsARestore(t *testing.T) {
	w, bot := startWithTokens(t, rig.Options{Redis: redistest.Real(t)})
	token := connectAs(w, cy)
	backup := w.Redis.Backup()
	w.Slash(cy, "disconnect")
	thread := w.Ask(ana, scale(2))
	w.Click(ana, w.Card(1), "Approve")
	w.Shows(w.Card(1), "*succeeded*")
	w.Finished(thread)
	bot.Kill()
	w.Redis.Restore(backup)
	if works(w.Restart(bot), token) {
		t.Error("a revoked token works again")
	}
}

func TestACardThatCannotBeReadBackWarns(t *testing.T) {
	w, bot, _ := restoreUnnoticed(t)
	w.Slack.SetScopes(slices.DeleteFunc(slices.Collect(maps.Keys(slackui.Scopes())), slackui.Optional)...)
	w.Restart(bot)
	w.Shows(w.Card(1), mayBeDecided)
}
