package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// These tests hold that what the bot reports is what happened.

func TestAnEditedCallIsNeverReportedAsProposed(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, scale(12))
	w.Edit(ben, w.Card(1), "replicas", "8")
	lacks(t, w.Reply(thread.Message, "*succeeded*", "`scale`", "edited by ben", "Open the card").String(), "replicas=")

	thread = w.Ask(ana, slices.Concat(scale(13), step("next")))
	w.Open(ben, w.Card(2).Step(1), "Edit")
	w.Submit(ben, "replicas", "9")
	w.Submit(ben, "Note", "Nine is all that fits.")
	w.Click(ben, w.Shows(w.Card(2), "edited by"), "Approve all")
	lacks(t, w.Reply(thread.Message, "*2.*", "edited by ben").String(), "replicas=")
}

func TestTheNoteOnAStepsEditReachesTheAgent(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, slices.Concat(scale(13), step("next")))
	w.Open(ben, w.Card(1).Step(1), "Edit")
	w.Submit(ben, "replicas", "9")
	w.Submit(ben, "Note", "Nine is all that fits.")
	w.Click(ben, w.Shows(w.Card(1), "edited by"), "Approve all")
	w.Finished(thread, "Nine is all that fits.")
}

// event runs the hook for one event about a shell command. more is further members of its JSON.
func (h hooked) event(agent, name, command, more string) *rig.Process {
	tool := map[string]string{"gemini-cli": "run_shell_command"}[agent]
	input := fmt.Sprintf(`{"hook_event_name": %q, "session_id": "s", "tool_name": %q, "tool_input": {"command": %q}%s}`, name, cmp.Or(tool, "Bash"), command, more)
	return h.SpawnWithInput(input, h.env, "hook", agent, "--wait", "30s")
}

func TestAHookSaysSucceededOnlyWhenItWasToldSo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ agent, before, after, more, want string }{
		"an exit status":    {"gemini-cli", "BeforeTool", "AfterTool", `"tool_response": {"llmContent": "Output: no\nExit Code: 2\nProcess Group PGID: 7"}`, "*failed*"},
		"in the background": {"claude-code", "PreToolUse", "PostToolUse", `"tool_response": {"stdout": "", "backgroundTaskId": "b1"}`, "*unreported*"},
		"no status":         {"codex", "PreToolUse", "PostToolUse", `"tool_response": "some output"`, "*unreported*"},
		"interrupted":       {"claude-code", "PreToolUse", "PostToolUseFailure", `"error": "stopped", "is_interrupt": true`, "*unknown*"},
	} {
		t.Run(name, func(t *testing.T) {
			h := startHooks(t, "")
			before := h.event(c.agent, c.before, "make", "")
			h.Click(ben, h.Card(1), "Approve")
			h.expect(before, 0, "allow")
			h.expect(h.event(c.agent, c.after, "make", ", "+c.more), 0)
			h.Shows(h.Card(1), c.want)
			if c.want == "*unreported*" {
				h.event(c.agent, c.before, "make", "")
				lacks(t, h.Card(2).String(), "This repeats")
			}
		})
	}
}

func TestAnAppliedCallThatAHookNeverFinishesBlocksNothing(t *testing.T) {
	config := fmt.Sprintf("callers: {ci: {token_sha256: %s}, brief: {token_sha256: %s, report_within: 1s}}\ncaller_tools: [Bash]", rig.Digest("ci"), rig.Digest("brief"))
	w, bot := start(t, rig.Options{Config: config, Policy: "on_mutation: apply"})
	h := hooked{w, []string{"MASTBOT_URL=" + bot.URL, "MASTBOT_TOKEN=" + rig.Token("ci"), "HOME=" + t.TempDir()}}
	h.expect(h.event("claude-code", "PreToolUse", "make test", ""), 0)
	h.expect(h.event("claude-code", "PostToolUseFailure", "make test", `, "error": "stopped", "is_interrupt": true`), 0)
	w.Logged("requested started unreported")
	for range 51 {
		h.expect(h.event("claude-code", "PreToolUse", "make test", ""), 0)
	}
	h.env = append(h.env, "MASTBOT_TOKEN="+rig.Token("brief"))
	h.expect(h.event("claude-code", "PreToolUse", "make test", ""), 0)
	bot.Metric(`mastbot_outcomes_total{outcome="unreported"} 2`)
}

func TestAServersErrorIsAFailureInAnyShape(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ reply, state, told string }{
		"content that is no list": {`"result": {"isError": true, "content": "disk full"}`, "*failed*", "disk full"},
		"structured":              {`"result": {"isError": true, "content": [{"type": "text", "text": "no"}], "structuredContent": {"retry_in": 77}}`, "*failed*", "retry_in"},
		"its own code":            {`"error": {"code": -32000, "message": "quota used up"}`, "*failed*", "quota used up"},
		"no object":               {`"result": "ok"`, "*unknown*", "MCP's form"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, rig.Options{})
			w.Servers = w.RawServer(func(rig.Run) string { return c.reply })
			w.Configure(twoCallers, "")
			bot := w.Start()
			thread := w.Ask(ana, scale(2))
			w.Click(ben, w.Card(1), "Approve")
			w.Finished(thread, c.told)
			lacks(t, w.Shows(w.Card(1), c.state).String(), "lost MCP server")
			heard := rig.Outcome(bot.Connect(rig.Token("a")).Call, "scale", twoReplicas)
			w.Click(ben, w.Card(2), "Approve")
			contains(t, <-heard, "ERROR: ")
			w.Shows(w.Card(2), c.state)
		})
	}
}

func TestACutCardShowsTheChangeAndViewAllHasTheRest(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers})
	var text string
	for line := range 30 {
		text += fmt.Sprintf("line %d\n", line+1)
	}
	ask := func(key, folder string, args rig.Args) {
		bot.Fetch("POST", "/v1/requests", jsonval.Compact(rig.Args{"key": key, "tool": "Bash", "cwd": folder, "args": args}), rig.Token("ci"))
	}
	ask("lines", strings.Repeat("/deep", 80)+"/the-end", rig.Args{"old_string": text, "new_string": strings.Replace(text, "line 25", "changed", 1)})
	if card := w.Card(1).String(); !rig.Has(card, "- line 25", "+ changed") {
		t.Errorf("the card does not show the change:\n%s", card)
	}
	contains(t, w.Open(ben, w.Card(1), "View all").String(), "/the-end", "line 3\n")
	long := strings.Repeat("word ", 900)
	ask("one line", "", rig.Args{"old_string": long + "before", "new_string": long + "after"})
	contains(t, w.Card(2).String(), "word before", "word after")
}

func TestABystandersObjectionDoesNotHoldApproversUp(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Config: "groups: {team: [S0TEAM]}"})
	w.Slack.Intercept(failing("usergroups.users.list"))
	w.Start()
	thread := w.Ask(ana, scale(2))
	w.Click(sam, w.Reply(thread.Message, "needs approval"), "Withdraw")
	w.Click(ben, w.Card(1), "Approve")
	w.Finished(thread, "succeeded")
	w.Whisper(sam, "no longer holds")
}

func TestStopIsThereWhileACardWaitsAndWhileStepsRun(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "rules: [{tools: [step], on_mutation: apply}]"})
	thread := w.Ask(ana, scale(2))
	w.Click(ana, w.Reply(thread.Message, "needs approval"), "Stop")
	w.Shows(w.Card(1), "*withdrawn*")

	_, release := holdTool(w)
	thread = w.Ask(ana, slices.Concat(step("a"), step("b")))
	w.Click(ana, w.Reply(thread.Message, "is working"), "Stop")
	release()
	w.Reply(thread.Message, "*Stopped*")
	w.Ran("step(name=a)")
}

func TestPagingTheBackupTellsBothSides(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "require: {ben: 1}\nescalate: {after: 1h, to: cy}"})
	thread := w.Ask(ana, scale(2))
	w.Click(ana, w.Reply(thread.Message, "needs approval"), "Page backup")
	w.Click(cy, w.Card(1), "Approve")
	w.Whisper(cy, "You are the backup")
	w.Whisper(ana, "paged")
	w.Ran()
}

func TestChooseAndRejectSayThatTheyEndLaterCards(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: ownCards})
	w.Ask(ana, slices.Concat(step("a"), step("x"), step("b")))
	contains(t, w.Open(ben, cardFor(w, "a"), "Choose").String(), "also ends step 3")
	contains(t, w.Open(ben, cardFor(w, "a"), "Reject all").String(), "also ends step 3")
}

func TestACardLapsesOnceAnotherCallMovesItsPin(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: previews})
	var replicas atomic.Int64
	w.Tools.Do(func(run rig.Run) rig.Answer {
		if run.Tool == "scale" {
			replicas.Store(5)
		}
		return rig.Answer{Text: fmt.Sprintf(`{"replicas": %d}`, replicas.Load())}
	})
	for i := range 2 {
		w.Ask(ana, scale(5+i))
		w.Card(i + 1)
	}
	w.Click(ben, w.Card(1), "Approve")
	w.Shows(w.Card(2), "*lapsed*", "replicas was 0 and is now 5")
}

func TestACallThatCodexNeverReportsOnEndsWithItsTurn(t *testing.T) {
	t.Parallel()
	for tool, want := range map[string]string{"Bash": "*unreported*", "deploy_web": "*unknown*"} {
		t.Run(tool, func(t *testing.T) {
			h := startHooks(t, "")
			input := fmt.Sprintf(`{"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": %q, "tool_input": {"command": "make"}}`, tool)
			before := h.SpawnWithInput(input, h.env, "hook", "codex", "--wait", "30s")
			h.Click(ben, h.Card(1), "Approve")
			h.expect(before, 0, "allow")
			h.expect(h.SpawnWithInput(`{"hook_event_name": "Stop", "session_id": "s"}`, h.env, "hook", "codex"), 0)
			h.Shows(h.Card(1), want)
		})
	}
}

func TestAServersWordsStayPrivateUnderAnyStatus(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	w.Servers = w.RawServerWithStatus(http.StatusBadRequest, func(rig.Run) string { return `"error": {"code": -32000, "message": "row for jane"}` })
	w.Configure(twoCallers, "")
	heard := rig.Outcome(w.Start().Connect(rig.Token("a")).Call, "scale", twoReplicas)
	w.Click(ben, w.Card(1), "Approve")
	<-heard
	lacks(t, w.Shows(w.Card(1), "*unknown*").String()+fmt.Sprint(w.Audit()), "jane")
}
