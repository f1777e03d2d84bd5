package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestTheExportIsFilteredSignedAndVerified(t *testing.T) {
	w, _ := start(t, rig.Options{Env: []string{"MASTBOT_AUDIT_KEY=a signing key"}})
	thread := w.Ask(ana, step("a"), scale(9), rig.Call("wipe", nil))
	w.Click(ana, w.Card(1), "Approve")
	w.Edit(ben, w.Card(2), "replicas", "2")
	w.Reject(cy, w.Card(3), "No.")
	w.Finished(thread)

	for filter, want := range map[string]int{"": 11, "--tool=s*": 8, "--person=ana": 10, "--person=ben": 2, "--person=U0CY": 1, "--since=1h": 11, "--until=2020-01-01": 0} {
		output, _ := w.Command(strings.Fields("audit export " + filter)...)
		lines := strings.Split(strings.TrimSpace(output), "\n")
		var last struct{ Count int }
		w.Must(json.Unmarshal([]byte(lines[len(lines)-1]), &last))
		if last.Count != want || len(lines) != want+1 {
			t.Errorf("%q gave %d lines, counted as %d; want %d", filter, len(lines)-1, last.Count, want)
		}
	}
	if got := jsonval.Compact(w.Audit()[7]); !rig.Has(got, `"event":"succeeded"`, `"actor":{"name":"ben","slack_id":"U0BEN"}`,
		`"args":{"deployment":"web","replicas":2}`, `"proposed_args":{"deployment":"web","replicas":9}`, `"result":{"output":"done"}`) {
		t.Fatalf("record 8 is %s", got)
	}

	export, _ := w.Command("audit", "export")
	verify := func(text string, env ...string) (string, int) {
		file := filepath.Join(t.TempDir(), "audit.jsonl")
		w.Must(os.WriteFile(file, []byte(text), 0o600))
		p := rig.Spawn(t, env, w.Binary, "audit", "verify", file)
		code := p.Wait()
		return p.Output(), code
	}
	lines := slices.Collect(strings.Lines(export))
	for _, c := range []struct {
		text, key, want string
		code            int
	}{
		{export, "a signing key", "signature is good", 0},
		{export, "", "detects only accidents", 0},
		{export, "another key", "signature is wrong", 1},
		{strings.Replace(export, `"replicas":2`, `"replicas":3`, 1), "", "breaks at line 7", 1},
		{strings.Join(lines[:9], ""), "", "cut short", 1},
	} {
		if output, code := verify(c.text, "MASTBOT_AUDIT_KEY="+c.key); code != c.code || !strings.Contains(output, c.want) {
			t.Errorf("want %q and exit %d; got %q and %d", c.want, c.code, output, code)
		}
	}
}

func TestEveryRecordSaysWhoAsked(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "deny: [{tools: [wipe]}]"})
	thread := w.Ask(ben, rig.Call("wipe", nil), slices.Concat(rig.Say("It is overloaded."), scale(2)))
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread)
	records := w.Audit()
	for _, record := range records {
		contains(t, jsonval.Compact(record), `"requester":{"name":"ben","slack_id":"U0BEN"`)
	}
	contains(t, jsonval.Compact(records[1]), `"event":"requested"`, `"reason":"It is overloaded."`)
	contains(t, jsonval.Compact(records[2]), `"event":"approved"`, `"via":"slack"`)
}

func TestARecordDeletedFromRedisFailsTheExport(t *testing.T) {
	t.Parallel()
	for deleted, want := range map[string]string{"3-0": "missing from Redis was record 3", "5-0": "missing from Redis was record 5"} {
		t.Run(deleted, func(t *testing.T) {
			w, _ := start(t, rig.Options{Redis: redistest.Real(t)})
			approveOnce(w)
			w.Must(w.Redis.Client.XDel(t.Context(), "{mastbot}:audit", deleted).Err())
			for _, filter := range []string{"--since=1d", "--tool="} {
				export, _ := w.Command("audit", "export", filter)
				output, code := w.Command("audit", "verify", writeFile(t, t.TempDir(), "export", export))
				contains(t, output, want)
				if code != 1 {
					t.Fatalf("verify exited with %d", code)
				}
			}
		})
	}
}

func TestOneBadRecordStopsNothingElse(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t)})
	ctx := t.Context()
	broken := w.Ask(ana, scale(9))
	w.Reply(broken.Message, "needs approval")
	w.Must(w.Redis.Client.HSet(ctx, w.Redis.Client.Keys(ctx, "{mastbot}:request:*").Val()[0], "b", "\x01damaged").Err())
	w.Must(w.Redis.Client.Do(ctx, "xadd", "{mastbot}:audit", fmt.Sprint(w.Redis.Client.Incr(ctx, "{mastbot}:audit-seq").Val(), "-0"), "r", "\x01damaged").Err())
	w.Follow(broken, ana)
	if !bot.Await(`"failures":3`) {
		t.Fatal("the bot exited")
	}
	_, metrics := bot.Fetch("GET", "/metrics", "")
	contains(t, metrics, `mastbot_jobs_failing{queue="conversations"} 1`)

	thread := w.Ask(ana, scale(2))
	card := w.Card(2)
	inbox, err := w.Slack.As(ana).Command(rig.Incidents)
	w.Must(err)
	contains(t, inbox.String(), "scale web", "1 more cannot be read")
	listed, _ := w.Command("approvals", "list")
	contains(t, listed, "replicas=2", "damaged")
	w.Click(ana, card, "Approve")
	w.Finished(thread, "succeeded")
	w.Logged("requested unreadable requested approved started succeeded")
	export, _ := w.Command("audit", "export")
	verified, _ := w.Command("audit", "verify", writeFile(t, t.TempDir(), "export", export))
	contains(t, verified, "record 3 was damaged")
}

func TestTheCommandsSpellOutWhatCardsDo(t *testing.T) {
	w, _ := start(t, rig.Options{})
	const hidden = "web\U000E0041\u3164\u202e"
	w.Ask(ana, step(hidden))
	contains(t, w.Card(1).String(), "web⟨U+E0041⟩⟨U+3164⟩⟨U+202E⟩")
	id := w.Audit()[0].Request
	for _, command := range []string{"approvals list", "approvals show " + id, "approvals show --json " + id, "audit export"} {
		output, _ := w.Command(strings.Fields(command)...)
		lacks(t, output, "\U000E0041", "\u3164", "\u202e")
	}
	output, _ := w.Command("approvals", "show", "--json", id)
	var shown struct{ Args rig.Args }
	w.Must(json.Unmarshal([]byte(output), &shown))
	if shown.Args["name"] != hidden {
		t.Fatalf("the JSON means %q", shown.Args["name"])
	}
}

func TestAnExportFollowsTheLogAndARevealIsAudited(t *testing.T) {
	w, _ := start(t, rig.Options{})
	approveOnce(w)
	follower := rig.Spawn(t, w.Environ(), w.Binary, "audit", "export", "--after", "4", "--follow")
	follower.Await(`"seq":5`)
	w.Ask(ana, rig.Call("apply", rig.Args{"manifest": "m", "password": "Zq8madeUpXw4r7T"}))
	w.Card(2)
	revealed, _ := w.Command("approvals", "show", "--reveal", w.Audit()[4].Request)
	contains(t, revealed, "Zq8madeUpXw4r7T")
	follower.Await(`"event":"revealed"`)
	follower.Signal(os.Interrupt)
	follower.Wait()
	lacks(t, follower.Output(), `"seq":4`, "Zq8madeUp")
	verified, _ := w.Command("audit", "verify", writeFile(t, t.TempDir(), "audit.jsonl", follower.Output()))
	contains(t, verified, "record count 3")
}

func TestAnExportRefusesToStartPastTheEnd(t *testing.T) {
	w, _ := start(t, rig.Options{})
	approveOnce(w)
	for _, flags := range []string{"--after=6", "--after=50 --follow"} {
		output, code := w.Command(strings.Fields("audit export " + flags)...)
		if code != 1 {
			t.Fatal(code, output)
		}
		contains(t, output, "the log ends at record 5", "restored", "--since")
	}
	if output, code := w.Command("audit", "export", "--after=5"); code != 0 {
		t.Fatal(output)
	}
}

func TestAFollowerOutlastsARestartOfRedis(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t)})
	bot.Kill()
	w.Command("freeze", "first")
	follower := rig.Spawn(t, w.Environ(), w.Binary, "audit", "export", "--follow")
	follower.Await(`"seq":2`)
	w.Redis.Kill()
	if !follower.Await("trying again") {
		t.Fatal(follower.Output())
	}
	w.Redis.Start()
	w.Command("unfreeze")
	follower.Await(`"seq":3`)
	follower.Signal(os.Interrupt)
	if code := follower.Wait(); code != 0 {
		t.Fatal(follower.Output())
	}
	contains(t, follower.Output(), `"count":3`)
}

func TestAFollowerStopsWhenNumbersAreUsedAgain(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t)})
	bot.Kill()
	backup := w.Redis.Backup()
	w.Command("freeze", "first")
	follower := rig.Spawn(t, w.Environ(), w.Binary, "audit", "export", "--follow")
	follower.Await(`"seq":2`)
	w.Redis.Restore(backup)
	w.Command("freeze", "second")
	if code := follower.Wait(); code != 1 {
		t.Fatal(code)
	}
	contains(t, follower.Output(), "record 2 is no longer the one that was read", "--since")
}
