package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const botAddress = "MASTBOT_URL=https://mastbot.example.com"

// opsAndDB has the servers ops and db. The tools of db begin with db_.
func opsAndDB(t *testing.T) string {
	return fmt.Sprintf("ops: {command: %q, env: {RIG_URL: '${RIG_URL}'}}\ndb: {command: %[1]q, env: {RIG_URL: '${RIG_URL}'}, prefix: db_}", rig.Build(t, "./internal/standin/rig/mcpserver"))
}

func TestEachTeamHasItsOwnServers(t *testing.T) {
	const teams = "groups: {web: [S0WEB], data: [S0DATA]}\npersonal_tokens: [{who: [web], servers: [ops]}, {who: [data], servers: [db]}]"
	t.Parallel()
	w := rig.New(t, rig.Options{Config: teams, Servers: opsAndDB(t), Policy: "read_only: ['*get_*']", Env: []string{botAddress}})
	w.Slack.SetGroup("S0WEB", ana, cy)
	w.Slack.SetGroup("S0DATA", ben, cy)
	bot := w.Start()
	for user, want := range map[string]string{ana: "get_deployment", ben: "db_get_deployment", cy: "db_get_deployment get_deployment"} {
		client := bot.Connect(connectAs(w, user))
		reads := func(tool string) bool { return client.Call(tool, nil) == "done" }
		for _, tool := range []string{"db_get_deployment", "get_deployment"} {
			if may := slices.Contains(strings.Fields(want), tool); reads(tool) != may || slices.Contains(strings.Fields(toolNames(t, client)), tool) != may {
				t.Errorf("%s should have only %s, and not so with %s", user, want, tool)
			}
		}
	}

	outcome := rig.Outcome(bot.Connect(connectAs(w, cy)).Call, "db_wipe", nil)
	card := w.Card(1)
	w.Slack.SetGroup("S0DATA", ben)
	w.Restart(bot) // so that it asks Slack again
	<-outcome
	w.Click(ana, card, "Approve")
	w.Shows(card, "*lapsed*")
	for _, run := range w.Tools.Runs() {
		lacks(t, run.Tool, "wipe")
	}
}

func TestTokensAreListedRevokedAndAudited(t *testing.T) {
	w, bot := start(t, rig.Options{Config: "personal_tokens: {who: [everyone]}", Env: []string{botAddress}})
	connect := func(user, label string) string {
		return regexp.MustCompile(`mastbot_\w+`).FindString(w.Slash(user, "connect", label))
	}
	laptop, desktop, spare, sams := connect(ana, "laptop"), connect(ana, "desktop"), connect(ana, "spare"), connect(sam, "")
	expect := func(want ...bool) {
		t.Helper()
		if got := []bool{works(bot, laptop), works(bot, desktop), works(bot, spare), works(bot, sams)}; !slices.Equal(got, want) {
			t.Fatalf("the tokens that work are %v, want %v", got, want)
		}
	}
	expect(true, true, true, true)
	w.Slash(ben, "freeze", "caller:personal:"+ana, "a lost laptop")
	contains(t, bot.Connect(laptop).Call("wipe", nil), "a lost laptop")
	w.Slash(ben, "unfreeze", "caller:personal:"+ana)
	outcome := rig.Outcome(bot.Connect(laptop).Call, "wipe", nil)
	card := w.Card(1)
	list, _ := w.Command("tokens", "list")
	w.Command("tokens", "revoke", regexp.MustCompile(`(\w+) +ana .*laptop`).FindStringSubmatch(list)[1])
	expect(false, true, true, true)
	w.Click(ben, card, "Approve")
	w.Shows(card, "*lapsed*")
	<-outcome
	w.Ran()

	contains(t, w.Slash(sam, "disconnect", "spare"), "none has ended")
	w.Slash(ana, "disconnect", "spare")
	expect(false, true, false, true)
	w.Command("tokens", "revoke", sam)
	expect(false, true, false, false)
	if output, code := w.Command("tokens", "revoke", "anna"); code == 0 {
		t.Fatal(output)
	}
	w.Logged("token_issued token_issued token_issued token_issued frozen denied unfrozen requested token_revoked approved lapsed token_revoked token_revoked")
	lacks(t, list+jsonval.Compact(w.Audit())+bot.Output(), laptop, desktop, spare, sams)
}

func TestANarrowFreezeStopsJustWhatItNames(t *testing.T) {
	t.Parallel()
	for scope, stopped := range map[string]string{
		"server:db":   "agent:db_step gateway:db_step",
		"rule:risky":  "agent:step gateway:step api:deploy_web hook:Bash",
		"caller:ci":   "gateway:step gateway:db_step api:deploy_web api:deploy_docs hook:Bash",
		"server:typo": "agent:step agent:db_step gateway:step gateway:db_step api:deploy_web api:deploy_docs hook:Bash",
	} {
		t.Run(scope, func(t *testing.T) {
			w, bot := start(t, rig.Options{
				Redis: redistest.Real(t), Config: rig.Callers, Servers: opsAndDB(t),
				Policy: "on_mutation: apply\nrules: [{name: risky, tools: [step, deploy_web, Bash], on_mutation: apply}]",
			})
			h := hooked{w, []string{"MASTBOT_URL=" + bot.URL, "MASTBOT_TOKEN=" + rig.Token("ci"), "HOME=" + t.TempDir()}}
			try := func(way, tool string, round int) string {
				args := rig.Args{"name": fmt.Sprint(way, round)}
				switch way {
				case "agent":
					return w.Finished(w.Ask(ana, rig.Call(tool, args))).String()
				case "gateway":
					return bot.Connect(rig.Token("ci")).Call(tool, args)
				case "api":
					_, reply := bot.Fetch("POST", "/v1/requests", jsonval.Compact(rig.Args{"key": fmt.Sprint(tool, round), "tool": tool, "args": args}), rig.Token("ci"))
					return reply
				}
				p := h.run("claude-code", "PreToolUse", fmt.Sprint("deploy ", round))
				p.Wait()
				return p.Output()
			}
			expect := func(round int, stopped string) {
				t.Helper()
				for _, call := range strings.Fields("agent:step agent:db_step gateway:step gateway:db_step api:deploy_web api:deploy_docs hook:Bash") {
					way, tool, _ := strings.Cut(call, ":")
					want := slices.Contains(strings.Fields(stopped), call)
					if round == 2 && !want { // just after a rewind it would get a card
						continue
					}
					if heard := try(way, tool, round); strings.Contains(heard, "an incident") != want {
						t.Errorf("in round %d, %s heard %s", round, call, heard)
					}
				}
			}
			backup := w.Redis.Backup()
			answer := w.Slash(ana, "freeze", scope, "an incident")
			if strings.Contains(answer, "everything") != (scope == "server:typo") {
				t.Fatal(answer)
			}
			expect(1, stopped)
			w.Redis.Restore(backup)
			w.Said(rig.Approvals, "Redis lost recent data")
			expect(2, stopped)
			if scope != "server:typo" {
				contains(t, w.Slash(ana, "unfreeze"), "no such freeze", "Still frozen", scope)
				output, _ := w.Command("unfreeze", scope)
				contains(t, output, "no longer frozen")
			}
		})
	}
}

func TestANarrowFreezeHoldsOpenCardsAndFollowsTheCurrentRule(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Servers: opsAndDB(t)})
	w.Ask(ana, rig.Call("db_step", nil))
	frozen := w.Card(1)
	thread := w.Ask(ana, step("a"))
	free := w.Card(2)
	w.Slash(ana, "freeze", "server:db", "a migration")
	w.Click(ben, w.Shows(frozen, "cannot be approved for now", "a migration"), "Approve")
	w.Whisper(ben, "frozen")
	list, _ := w.Command("approvals", "list")
	if strings.Count(list, "(frozen)") != 1 || strings.Count(w.Slash(ben), "frozen") != 1 {
		t.Fatal(list, w.Slash(ben))
	}
	w.Click(ben, free, "Approve")
	w.Finished(thread)
	w.Ran("step(name=a)")
	w.Slash(ana, "freeze", "now")
	contains(t, w.Slash(ana, "unfreeze", "db"), "Nothing changed")
	w.Slash(ana, "unfreeze")
	w.Slash(ana, "unfreeze", "server:db")
	w.Until("the card to thaw", func() bool { return !strings.Contains(w.Slack.Reload(frozen).String(), "cannot be approved") })

	path := bot.AskAs("ci", 1)
	w.Click(ben, w.Card(3), "Approve")
	w.Shows(w.Card(3), "*approved*")
	w.Configure(rig.Callers, "rules: [{name: web, tools: [deploy_web]}]")
	bot = w.Restart(bot)
	w.Command("freeze", "rule:web", "not today")
	_, reply := bot.Fetch("POST", path+"/claim", `{"nonce": "n"}`, rig.Token("ci"))
	contains(t, reply, "frozen")
}

func TestEachPolicyIsRecordedOnce(t *testing.T) {
	const first = `deny: [{when: "args.?password.orValue('') == 'x'"}]` + "\nexpire_after: 2h"
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: first})
	for _, policy := range []string{first, "expire_after: 3h", first} {
		w.Configure(rig.Callers, policy)
		bot = w.Restart(bot)
	}
	bot.AskAs("ci", 1)
	log := w.WholeAudit()
	if len(log) != 3 || log[0].Event != approval.EventPolicyChanged || log[2].Policy != log[0].Policy || log[1].Policy == log[0].Policy {
		t.Fatal(jsonval.Pretty(log))
	}
	contains(t, log[0].Text, "expire_after: 2h", "ana: U0ANA", "args.?password")
	lacks(t, log[0].Text, rig.Digest("ci"), rig.Digest("ana"), "mcpserver")
}
