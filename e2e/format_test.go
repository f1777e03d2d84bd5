package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

var (
	saveFormat = flag.String("format.save", "", "write what a release stores to a `file`, to pin its format")
	oldBinary  = flag.String("format.binary", "", "an earlier release's `mastbot`, to save with or to run beside this one")
)

// stored is what one release left behind.
type stored struct {
	Keys   map[string][]byte // as Redis's DUMP gives them
	Thread rig.Thread
	Card   rig.Message
	Export string
	// Cards and Shown are each request's card and what `approvals show --json` said of it, by the name in its call.
	Cards map[string]rig.Message
	Shown map[string]string
}

var formatOptions = rig.Options{Policy: "require: {ana: 1, ben: 1}\nremind_after: 9000d\nexpire_after: 9999d", Env: []string{"MASTBOT_AUDIT_KEY=key"}}

// restore fills a world's Redis from a file, and checks that the export in that file verifies.
func restore(w *rig.World, file string) (old stored) {
	text, err := os.ReadFile(file)
	w.Must(err)
	w.Must(json.Unmarshal(text, &old))
	for key, dump := range old.Keys {
		w.Must(w.Redis.Client.Restore(w.T.Context(), key, 0, string(dump)).Err())
	}
	// The data is to pass for this Redis process's own, as in an upgrade, and not for a backup.
	w.Must(w.Redis.Client.HDel(w.T.Context(), "{mastbot}:guard", "run").Err())
	path := filepath.Join(w.T.TempDir(), "export")
	w.Must(os.WriteFile(path, []byte(old.Export), 0o600))
	if output, code := w.Command("audit", "verify", path); code != 0 {
		w.T.Fatal(output)
	}
	return old
}

// The file holds a finished call, and an edited one with one vote of two.
func TestFormat1StillOpens(t *testing.T) {
	o := formatOptions
	o.Redis = redistest.Real(t)
	w := rig.New(t, o)
	old := restore(w, "testdata/format1.json")
	w.Start()
	w.Click(ben, old.Card, "Approve")
	w.Until("the agent's answer", func() bool {
		return len(w.Slack.Messages(func(m rig.Message) bool { return rig.Has(m.Text, "Finished "+old.Thread.Plan) })) > 0
	})
	w.Ran("apply(manifest=new, password=made-up-5Vb)")
	w.Logged("requested approved approved started succeeded requested edited approved started succeeded")
	results, _ := w.Model.Heard(old.Thread.Plan)
	contains(t, jsonval.Compact(results), `"note":"From before."`, `"approved_by":"ana, ben"`)
	lacks(t, jsonval.Compact(w.Audit()), "made-up-5Vb")
}

const everyStatePolicy = `remind_after: 9000d
expire_after: 9999d
rules:
  - {when: "args.?name.orValue('') == 'expired'", expire_after: 1s}
  - {when: "args.?name.orValue('') in ['approved', 'lapsed']", remind_after: 8000d}`

// Each file holds a request in every state, whose call is named for that state.
func TestARequestInEveryStateStillOpens(t *testing.T) {
	o := rig.Options{Policy: everyStatePolicy, Env: formatOptions.Env}
	if *saveFormat != "" {
		o.Redis, o.Binary = redistest.Real(t), *oldBinary
		saveEveryState(rig.New(t, o))
		return
	}
	files, _ := filepath.Glob("testdata/format*-states.json")
	if len(files) == 0 {
		t.Fatal("there are no stores to open")
	}
	for _, file := range files {
		for name, key := range map[string]string{"": "", ", sealed": strings.Repeat("k", 32)} {
			t.Run(filepath.Base(file)+name, func(t *testing.T) {
				t.Parallel()
				o := o
				o.Redis, o.Env = redistest.Real(t), append([]string{"MASTBOT_KEY=" + key}, o.Env...)
				opensEveryState(t, rig.New(t, o), file, key != "")
			})
		}
	}
}

func opensEveryState(t *testing.T, w *rig.World, file string, seal bool) {
	old := restore(w, file)
	if seal {
		contains(t, w.TryStart().Output(), "mastbot store seal")
		sealed, _ := w.Command("store", "seal")
		contains(t, sealed, "Sealed")
	}
	if len(old.Shown) != 10 {
		t.Fatalf("the file has %d states", len(old.Shown))
	}
	showsTheSame(t, w, old)
	w.Start()
	w.Click(ben, old.Cards["pending"], "Approve") // the approved step follows this one
	w.Until("the conversations that were under way to finish", func() bool {
		return len(w.Slack.Messages(func(m rig.Message) bool { return rig.Has(m.Text, "Finished") })) == 2
	})
	w.Ran("step(name=pending)", "step(name=approved)")
	w.Until("the running call to be unknown", func() bool {
		return slices.ContainsFunc(w.Cards(), func(card rig.Message) bool { return rig.Has(card.String(), "name: running", "*unknown*") })
	})
	report, _ := w.Command("report", "--since=")
	contains(t, report, "Asked for: 10.")
	lacks(t, report, "a task or an alert", "Do not trust")
	if seal {
		key, _ := w.Command("audit", "key")
		redistest.Eventually(t, "the chain to vouch for the new records alone", func() bool {
			return rig.Has(asAuditor(w, exported(w), "--public-key", key), "ok", "Proved: nothing in records", "Not proved: that nothing happened to records 1 to")
		})
	}
}

// showsTheSame holds each request and record against what its release said of it. A call's name begins with its state.
func showsTheSame(t *testing.T, w *rig.World, old stored) {
	for name, shown := range old.Shown {
		state, _, _ := strings.Cut(name, " ")
		var then, now map[string]any
		w.Must(json.Unmarshal([]byte(shown), &then))
		output, _ := w.Command("approvals", "show", "--json", then["id"].(string))
		w.Must(json.Unmarshal([]byte(output), &now))
		if now["state"] != state || !covers(now, then) {
			t.Errorf("%s was %s and is now %s", state, shown, output)
		}
	}
	lines := strings.Split(old.Export, "\n")
	for i, record := range w.Audit() {
		var then, now map[string]any
		w.Must(json.Unmarshal([]byte(lines[i]), &then))
		w.Must(json.Unmarshal([]byte(jsonval.Compact(record)), &now))
		delete(then, "chain")
		if !covers(now, then) {
			t.Errorf("record %d was %v and is now %v", i+1, then, now)
		}
	}

}

// covers reports whether now holds all that then did. It may have further members.
func covers(now, then any) bool {
	switch then := then.(type) {
	case map[string]any:
		object, _ := now.(map[string]any)
		return !slices.ContainsFunc(slices.Collect(maps.Keys(then)), func(key string) bool { return !covers(object[key], then[key]) })
	case []any:
		list, _ := now.([]any)
		return slices.EqualFunc(list, then, covers)
	}
	return now == then
}

// cardFor waits for the card of the step with a name.
func cardFor(w *rig.World, name string) (card rig.Message) {
	w.T.Helper()
	w.Until("the card of "+name, func() bool {
		cards := slices.DeleteFunc(w.Cards(), func(m rig.Message) bool { return !strings.Contains(m.String(), "name: "+name) })
		if len(cards) > 0 {
			card = cards[0]
		}
		return len(cards) > 0
	})
	return card
}

func saveEveryState(w *rig.World) {
	bot := w.Start()
	hung := make(chan struct{})
	defer close(hung)
	w.Tools.Do(func(run rig.Run) rig.Answer {
		if run.Args["name"] == "running" {
			<-hung
		}
		return rig.Answer{Text: "done", Error: map[any]string{"failed": "no"}[run.Args["name"]], Die: run.Args["name"] == "unknown"}
	})
	for _, name := range []string{"succeeded", "failed", "unknown"} {
		thread := w.Ask(ana, step(name))
		w.Click(ben, cardFor(w, name), "Approve")
		w.Finished(thread)
	}
	w.Finished(w.Ask(ana, step("expired")))
	thread := w.Ask(ana, slices.Concat(step("rejected"), step("lapsed")))
	w.Click(ben, cardFor(w, "lapsed"), "Approve")
	w.Reject(ben, cardFor(w, "rejected"), "Not now.")
	w.Finished(thread)
	thread = w.Ask(ana, step("withdrawn"))
	cardFor(w, "withdrawn")
	next := w.Follow(thread, ana)
	w.Click(ana, w.Reply(thread.Message, "is held"), "Withdraw")
	w.Finished(next)
	w.Ask(ana, slices.Concat(step("pending"), step("approved")))
	w.Click(ben, cardFor(w, "approved"), "Approve")
	w.Ask(ana, step("running"))
	w.Click(ben, cardFor(w, "running"), "Approve")
	w.Shows(cardFor(w, "running"), "*running*")
	bot.Kill()

	save(w, map[string]rig.Message{"pending": cardFor(w, "pending")})
}

// save writes the store, and what the commands say of it, to the file that -format.save names.
func save(w *rig.World, cards map[string]rig.Message) {
	s := stored{Keys: map[string][]byte{}, Cards: cards, Shown: map[string]string{}}
	for _, key := range w.Redis.Client.Keys(w.T.Context(), "*").Val() {
		s.Keys[key] = []byte(w.Redis.Client.Dump(w.T.Context(), key).Val())
	}
	for _, record := range w.Audit() {
		if record.Event == approval.EventRequested {
			s.Shown[jsonval.StringOrJSON(record.Args["name"])], _ = w.Command("approvals", "show", "--json", record.Request)
		}
	}
	s.Export, _ = w.Command("audit", "export")
	text, _ := json.MarshalIndent(s, "", " ")
	w.Must(os.WriteFile(*saveFormat, append(text, '\n'), 0o600))
}

func TestAnEarlierReleaseThatIsLeftRunningDoesNoHarm(t *testing.T) {
	if *oldBinary == "" {
		t.Skip("it needs -format.binary")
	}
	// An earlier release cannot offer a model the server's oddly named tools.
	servers := fmt.Sprintf("ops: {command: %q, env: {RIG_URL: '${RIG_URL}'}, tools: [step]}", rig.Build(t, "./internal/standin/rig/mcpserver"))
	w := rig.New(t, rig.Options{HTTP: true, Redis: redistest.Real(t), Binary: *oldBinary, Servers: servers})
	old := w.Start()
	var threads []rig.Thread
	for i := range 20 {
		threads = append(threads, w.Ask(ana, step(fmt.Sprint("old", i, "x")), step(fmt.Sprint("next", i, "x"))))
		cardFor(w, fmt.Sprint("old", i, "x"))
	}
	w.Binary = rig.Mastbot(t)
	current := w.Start()
	for _, prefix := range []string{"old", "next"} {
		for i := range threads {
			card := cardFor(w, fmt.Sprint(prefix, i, "x"))
			if i%2 == 0 { // the old bot takes this vote if it can read the request
				w.Must(w.Slack.As(ben).Via(old.Events()).Click(card, "Approve"))
			}
			w.Must(w.Slack.As(ana).Via(current.Events()).Click(card, "Approve"))
		}
	}
	runs := map[any]int{}
	for _, thread := range threads {
		w.Finished(thread, "succeeded")
	}
	for _, run := range w.Tools.Runs() {
		runs[run.Args["name"]]++
	}
	if len(runs) != 40 || len(w.Tools.Runs()) != 40 || len(w.Cards()) != 40 {
		t.Fatalf("%d cards, and the runs %v", len(w.Cards()), runs)
	}
	w.Binary = *oldBinary
	if output, code := w.Command("approvals", "list"); code == 0 || !strings.Contains(output, "upgrade mastbot") {
		t.Fatalf("the earlier release can still start: %s", output)
	}
}

// The file holds callers' requests, open and ended, and a personal token.
func TestCallersRequestsStillOpen(t *testing.T) {
	t.Parallel()
	config := fmt.Sprintf("callers: {ci: {token_sha256: %s, hold: 10ms, report_within: 9999d}}\ncaller_tools: [step]", rig.Digest("ci"))
	policy := "remind_after: 9000d\nexpire_after: 9999d\nrules: [{when: \"args.name.endsWith('by policy')\", on_mutation: apply}]"
	w := rig.New(t, rig.Options{Redis: redistest.Real(t), Binary: *oldBinary, Config: config, Policy: policy, Env: formatOptions.Env})
	post := func(bot *rig.Bot, path, body string) (id string) {
		status, answer := bot.Fetch("POST", "/v1/requests"+path, body, rig.Token("ci"))
		if status != http.StatusOK {
			t.Fatal(answer)
		}
		return regexp.MustCompile(`"id":"(\w+)"`).FindStringSubmatch(answer)[1]
	}
	ask := func(bot *rig.Bot, name string) string {
		return "/" + post(bot, "", fmt.Sprintf(`{"key": %q, "tool": "step", "args": {"name": %[1]q}}`, name))
	}
	const claim, result = `{"nonce": "n"}`, `{"nonce": "n", "state": "succeeded", "result": "done"}`
	if *saveFormat != "" {
		bot := w.Start()
		for _, name := range []string{"pending at the gateway", "succeeded at the gateway"} {
			bot.Connect(rig.Token("ci")).Call("step", rig.Args{"name": name})
		}
		w.Click(ben, cardFor(w, "succeeded"), "Approve")
		w.Shows(cardFor(w, "succeeded"), "*succeeded*")
		ask(bot, "approved by ben")
		w.Click(ben, cardFor(w, "approved"), "Approve")
		ask(bot, "approved by policy")
		post(bot, ask(bot, "running by policy")+"/claim", claim)
		post(bot, ask(bot, "succeeded by policy")+"/claim", claim)
		post(bot, ask(bot, "succeeded by policy")+"/result", result)
		bot.Kill()
		save(w, map[string]rig.Message{"pending": cardFor(w, "pending")})
		return
	}
	old := restore(w, "testdata/format2-callers.json")
	showsTheSame(t, w, old)
	bot := w.Start()
	for _, name := range []string{"approved by ben", "approved by policy"} {
		post(bot, ask(bot, name)+"/claim", claim)
	}
	post(bot, ask(bot, "running by policy")+"/result", result)
	gateway := bot.Connect(rig.Token("ci"))
	id := rig.WaitingID(gateway.Call("step", rig.Args{"name": "pending at the gateway"}))
	w.Click(ben, old.Cards["pending"], "Approve")
	contains(t, <-rig.Outcome(gateway.Call, "mastbot_wait", rig.Args{"id": id}), "done")
	w.Ran("step(name=pending at the gateway)")
}

func TestHooksAndBotsOfTwoReleasesWorkTogether(t *testing.T) {
	if *oldBinary == "" {
		t.Skip("it needs -format.binary")
	}
	for _, builds := range [][2]string{{*oldBinary, rig.Mastbot(t)}, {rig.Mastbot(t), *oldBinary}} {
		w := rig.New(t, rig.Options{Config: rig.Callers, Binary: builds[0]})
		h := hooked{w, []string{"MASTBOT_URL=" + w.Start().URL, "MASTBOT_TOKEN=" + rig.Token("ci"), "HOME=" + t.TempDir()}}
		w.Binary = builds[1]
		before := h.event("codex", "PreToolUse", "make", "")
		h.Click(ben, h.Card(1), "Approve")
		h.expect(before, 0, "allow")
		h.expect(h.event("codex", "PostToolUse", "make", `, "tool_response": "made"`), 0)
		h.Shows(h.Card(1), "*succeeded*")
	}
}
