package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

// These tests hold that no call runs without the card that it needs.

const sharedReads = "caller_tools: [Bash, 'wi*', snapshot]\ncallers: {ci: {token_sha256: %s, hold: 1s}}"

func TestAReadOfACallersOwnDoesNotFreeAServersTool(t *testing.T) {
	w, bot := start(t, rig.Options{Config: fmt.Sprintf(sharedReads, rig.Digest("ci")), Policy: "read_only: ['get_*', 'wi*', snapshot]"})
	contains(t, bot.Connect(rig.Token("ci")).Call("wipe", nil), "has not run yet")
	w.Ask(ana, rig.Call("snapshot", nil))
	w.Card(2)
	w.Ran()
	_, answer := bot.Fetch("POST", "/v1/requests", `{"key": "k", "tool": "wipe", "args": {}}`, rig.Token("ci"))
	contains(t, answer, "read_only")
	checked, _ := w.Command("check", "--config", w.File)
	contains(t, checked, `"wipe"`, `"snapshot"`, "caller_tools")
	for origin, class := range map[string]string{"hook": "read-only", "api": "read-only", "gateway": "mutating", "agent": "mutating"} {
		output, _ := w.Command("check", "--config", w.File, "--call", "wipe", "--origin", origin, "--json")
		contains(t, output, `"class":"`+class)
	}
}

func TestACommentEndsAtItsLine(t *testing.T) {
	h := startHooks(t, "")
	h.expect(h.run("claude-code", "PreToolUse", "ls # note \\\nrm victim", "--wait", "1s"), 2, "nobody approved")
}

func TestAnAgentsNameForAGatewayToolIsRefusedInPolicy(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Config: "caller_tools: ['mcp__*']", Policy: "deny: [{tools: [mcp__mastbot__wipe]}]"})
	if output, code := w.Command("check", "--offline", "--config", w.File); code == 0 || !strings.Contains(output, `write "wipe"`) {
		t.Errorf("check gave %d: %s", code, output)
	}
	w.Configure("caller_tools: ['mcp__*']", "deny: [{tools: ['mcp__*']}]")
	cases := writeFile(t, t.TempDir(), "cases.yaml", "- {tool: mcp__mastbot__wipe, expect: denied}")
	if output, code := w.Command("policy", "test", "--config", w.File, cases); code == 0 || !strings.Contains(output, `write "wipe"`) {
		t.Errorf("policy test gave %d: %s", code, output)
	}
}

func TestCodexGetsNoShellToTypeInto(t *testing.T) {
	h := startHooks(t, "")
	h.expect(h.run("codex", "PreToolUse", "env -i sh", "--wait", "1s"), 2, "standard input")
	before := h.run("codex", "PreToolUse", "python3 x.py")
	h.Edit(ben, h.Card(1), "command", "python3")
	h.expect(before, 2, "standard input")
	h.Shows(h.Card(1), "*lapsed*")
}

func TestAMessageFromBeforeAStopIsDropped(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "rules: [{tools: [step], on_mutation: apply}]"})
	thread := w.Ask(ana, scale(2))
	w.Card(1)
	w.Follow(thread, ben, step("early"))
	w.Reply(thread.Message, "is held")
	_, err := w.Slack.As(ana).Say(thread.Channel, thread.TS, "@mastbot stop")
	w.Must(err)
	w.Reply(thread.Message, "*Stopped*")
	w.Finished(w.Follow(thread, ana, step("late")))
	w.Ran("step(name=late)")
	w.Reply(thread.Message, "<@"+ben+">", "before the stop")
}

const personalTokens = "personal_tokens: {who: [team]}\ngroups: {team: [S0TEAM]}\nrequesters: [everyone]"

func connectAs(w *rig.World, user string) string {
	return regexp.MustCompile(`mastbot_\w+`).FindString(w.Slash(user, "connect"))
}

func works(bot *rig.Bot, token string) bool {
	status, _ := bot.Fetch("GET", "/v1/requests/none", "", token)
	return status == http.StatusNotFound
}

func startWithTokens(t *testing.T, o rig.Options) (*rig.World, *rig.Bot) {
	t.Parallel()
	o.Config += "\n" + personalTokens
	o.Env = []string{"MASTBOT_URL=https://mastbot.example.com"}
	w := rig.New(t, o)
	w.Slack.SetGroup("S0TEAM", sam, cy, dee)
	return w, w.Start()
}

func TestWhoeverAskedIsCheckedAgainBeforeTheRun(t *testing.T) {
	w, bot := startWithTokens(t, rig.Options{Config: rig.Callers})
	w.Ask(sam, step("deactivated"))
	for name, token := range map[string]string{"revoked": connectAs(w, cy), "left": connectAs(w, dee), "rotated": rig.Token("ci")} {
		go bot.Connect(token).Call("step", rig.Args{"name": name})
	}
	w.Card(4)
	w.Slack.SetUser(slacksim.User{ID: sam, Deleted: true})
	w.Slash(cy, "disconnect")
	w.Slack.SetGroup("S0TEAM", cy)
	w.Configure(strings.Replace(w.Config, rig.Digest("ci"), rig.Digest("new"), 1), "")
	w.Restart(bot)
	for _, name := range []string{"deactivated", "revoked", "left", "rotated"} {
		w.Click(ben, cardFor(w, name), "Approve")
		w.Shows(cardFor(w, name), "*lapsed*")
	}
	w.Ran()
}

func TestATokenStaysEndedWhenItsOwnerRejoins(t *testing.T) {
	w, bot := startWithTokens(t, rig.Options{})
	left, stayed := connectAs(w, cy), connectAs(w, dee)
	w.Slack.SetGroup("S0TEAM", dee)
	w.Slack.Intercept(failing("usergroups.users.list"))
	bot = w.Restart(bot) // so that it remembers nothing of the group
	if works(bot, stayed) {
		t.Error("a token works though its group cannot be read")
	}
	w.Slack.Intercept(nil)
	if works(bot, left) {
		t.Error("the token of someone who left works")
	}
	w.Slack.SetGroup("S0TEAM", cy, dee)
	bot = w.Restart(bot)
	if works(bot, left) || !works(bot, stayed) {
		t.Error("the wrong tokens work")
	}
}

func TestATokenOutlastsASlipInTheConfiguration(t *testing.T) {
	w, bot := startWithTokens(t, rig.Options{})
	token, config := connectAs(w, cy), w.Config
	w.Configure(strings.Replace(config, personalTokens, "", 1), "")
	bot = w.Restart(bot)
	if works(bot, token) {
		t.Error("a personal token works though the configuration allows none")
	}
	w.Configure(config, "")
	if !works(w.Restart(bot), token) {
		t.Error("the token did not come back with the setting")
	}
}

// failing has one method of Slack fail.
func failing(method string) func(slacksim.Call) *slacksim.Fault {
	return func(c slacksim.Call) *slacksim.Fault {
		if c.Method == method {
			return &slacksim.Fault{Code: "internal_error"}
		}
		return nil
	}
}
