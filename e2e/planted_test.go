package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// planted is a call with a secret in one kind of place. The secret stands where its JSON has %s.
type planted struct{ place, tool, args string }

var plantedCalls = []planted{
	{"a key", "apply", `{"manifest": "m", "password": "%s"}`},
	{"a URL", "apply", `{"manifest": "m", "url": "postgres://app:%s@db/shop"}`},
	{"a manifest", "apply", `{"manifest": "kind: Secret\nmetadata:\n  name: db\nstringData:\n  word: %s\n"}`},
	{"a variable", "shell", `{"command": "DB_PASSWORD_READONLY=%s ./migrate"}`},
	{"an echo", "shell", `{"command": "echo %s > /run/secrets/db_password"}`},
	{"a program's flag", "shell", `{"command": "redis-cli -a %s flushdb"}`},
	{"a statement", "run_sql", `{"sql": "ALTER ROLE app PASSWORD '%s'"}`},
	{"a secret's file", "write_file", `{"path": "/run/secrets/db_password", "content": "%s"}`},
	{"a list of words", "edit_file", `{"path": "job", "edits": ["--password", "%s"]}`},
}

// A planted secret reads like a word, which is the kind that only its place gives away.
const (
	plantedSecret = "Summer2024"
	privateOutput = "the private output"
)

const plantedPolicy = `rules:
  - {tools: [write_file], preview: {tool: get_deployment, diff: {from: result, to: args.content}}}
  - {tools: [edit_file], preview: {tool: get_deployment, diff: {from: "['--password', 'old']", to: args.edits}}}`

// leaks gathers all that comes out of a bot.
type leaks struct {
	mu   sync.Mutex
	seen map[string][]string // by the way out
}

func (l *leaks) add(wayOut, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen[wayOut] = append(l.seen[wayOut], text)
}

func (l *leaks) search(t *testing.T, secrets ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for wayOut, texts := range l.seen {
		for _, secret := range secrets {
			for _, text := range texts {
				if i := strings.Index(text, secret); i >= 0 {
					t.Errorf("%s gives away %q: …%.400s", wayOut, secret, text[max(0, i-300):])
					break
				}
			}
		}
	}
}

func (l *leaks) addFiles(folder string) {
	_ = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error {
		text, _ := os.ReadFile(path) // a folder has none
		l.add("a file", string(text))
		return nil
	})
}

func TestAPlantedSecretComesOutNowhere(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"agent", "gateway", "api", "hook"} {
		t.Run(way, func(t *testing.T) {
			config := strings.Replace(rig.Callers, `caller_tools: [`, `caller_tools: [apply, shell, run_sql, write_file, edit_file, `, 1)
			w, bot := start(t, rig.Options{Config: config, Policy: plantedPolicy})
			out := &leaks{seen: map[string][]string{}}
			w.Slack.Intercept(func(c slacksim.Call) *slacksim.Fault {
				out.add(c.Method, jsonval.Compact(c.Args))
				return nil
			})
			for i, call := range plantedCalls {
				plant(t, w, bot, way, i+1, call, out)
			}
			for _, command := range []string{"audit export", "approvals list --json"} {
				output, _ := w.Command(strings.Fields(command)...)
				out.add(command, output)
			}
			_, metrics := bot.Fetch("GET", "/metrics", "")
			out.add("the metrics", metrics)
			out.add("the log", bot.Output())
			out.search(t, plantedSecret)
			if way != "agent" {
				out.search(t, privateOutput)
			}
		})
	}
}

// plant sends a call in by one way, opens its form, freezes with its secret as the reason, and has it run. number is its card's.
func plant(t *testing.T, w *rig.World, bot *rig.Bot, way string, number int, call planted, out *leaks) {
	var args rig.Args
	w.Must(json.Unmarshal(fmt.Appendf(nil, call.args, plantedSecret), &args))
	output := privateOutput + ", and " + plantedSecret
	w.Tools.Do(func(run rig.Run) rig.Answer {
		switch {
		case run.Tool == "get_deployment":
			return rig.Answer{Text: "old"}
		case number%2 == 0:
			return rig.Answer{Error: output}
		}
		return rig.Answer{Text: output}
	})
	finish := sendIn(t, w, bot, way, call.tool, args, output, out)
	card := w.Card(number)
	id := regexp.MustCompile("`(\\w{12})`").FindStringSubmatch(card.String())[1]
	w.Open(ben, card, "Edit")
	out.add("the review", w.Submit(ben).String())
	w.Slash(ben, "freeze", "it", "sets", plantedSecret)
	w.Slash(ben, "unfreeze")
	_, shown := bot.Fetch("GET", "/v1/requests/"+id+"?reveal=true", "", rig.Token("ben"))
	contains(t, shown, plantedSecret)
	digest := regexp.MustCompile(`"digest":"(\w+)"`).FindStringSubmatch(shown)[1]
	_, shown = bot.Fetch("POST", "/v1/requests/"+id+"/verdict", fmt.Sprintf(`{"verdict": "approve", "digest": %q, "note": "is %s right?"}`, digest, plantedSecret), rig.Token("ben"))
	out.add("a verdict's answer", shown)
	finish(id)
	w.Reply(card, "Called with")
	_, shown = bot.Fetch("GET", "/v1/requests/"+id, "", rig.Token("ben"))
	out.add("an approver's API", shown)
	shown, _ = w.Command("approvals", "show", id)
	out.add("approvals show", shown)
}

// sendIn asks about a call, and returns what sees it to its end once it is approved.
func sendIn(t *testing.T, w *rig.World, bot *rig.Bot, way, tool string, args rig.Args, output string, out *leaks) (finish func(id string)) {
	switch way {
	case "agent":
		thread := w.Ask(ana, slices.Concat(rig.Say("I will set "+plantedSecret+"."), rig.Call(tool, args)))
		return func(string) { w.Finished(thread) }
	case "gateway":
		heard := rig.Outcome(bot.Connect(rig.Token("ci")).Call, tool, args)
		return func(string) { contains(t, <-heard, privateOutput) }
	case "api":
		post := func(path string, body rig.Args) {
			if status, answer := bot.Fetch("POST", "/v1/requests"+path, jsonval.Compact(body), rig.Token("ci")); status != http.StatusOK {
				t.Fatal(answer)
			}
		}
		post("", rig.Args{"key": rand.Text(), "tool": tool, "args": args, "reason": "It sets " + plantedSecret})
		return func(id string) {
			post("/"+id+"/claim", rig.Args{"nonce": "n"})
			post("/"+id+"/result", rig.Args{"nonce": "n", "state": "succeeded", "result": output})
		}
	}
	home := t.TempDir()
	h := hooked{w, []string{"MASTBOT_URL=" + bot.URL, "MASTBOT_TOKEN=" + rig.Token("ci"), "HOME=" + home}}
	event := rig.Args{"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": tool, "tool_input": args}
	before := h.SpawnWithInput(jsonval.Compact(event), h.env, "hook", "claude-code")
	return func(string) {
		h.expect(before, 0, "allow")
		out.addFiles(home)
		event["hook_event_name"], event["error"] = "PostToolUseFailure", output
		h.expect(h.SpawnWithInput(jsonval.Compact(event), h.env, "hook", "claude-code"), 0)
	}
}

func TestAHooksTicketHoldsNoArgument(t *testing.T) {
	h := startHooks(t, "")
	before := h.event("gemini-cli", "BeforeTool", "mysql", "")
	h.Edit(ben, h.Card(1), "command", "mysql -pZq8madeUpXw4r7T")
	h.expect(before, 0, "allow")
	out := &leaks{seen: map[string][]string{}}
	out.addFiles(strings.TrimPrefix(h.env[2], "HOME="))
	out.search(t, "Zq8madeUpXw4r7T")
}

func TestAResultIsShownOnlyWhereItMayBe(t *testing.T) {
	w, bot := start(t, rig.Options{Config: twoCallers, Policy: "rules: [{tools: [step], show_result: true}]"})
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: privateOutput} })
	rig.Outcome(bot.Connect(rig.Token("a")).Call, "step", nil)
	w.Click(ben, w.Card(1), "Approve")
	w.Reply(w.Card(1), "*succeeded*", privateOutput)
}

func TestTheResultOfADirectOrGroupMessageStaysThere(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: privateOutput} })
	w.Slack.SetChannel(slacksim.Channel{ID: "C0GROUP", GroupDM: true})
	for i, channel := range []string{slacksim.DM(ana), "C0GROUP"} {
		plan := w.Model.Plan(scale(2))
		asked, err := w.Slack.As(ana).Say(channel, "", "@mastbot "+plan)
		w.Must(err)
		w.Click(ben, w.Card(i+1), "Approve")
		w.Finished(rig.Thread{Message: asked, Plan: plan}, privateOutput)
		lacks(t, w.Reply(w.Card(i+1), "*succeeded*", "18 bytes").String()+jsonval.Compact(w.Audit()), privateOutput)
	}
}

func TestTheBotsCredentialIsScrubbedHoweverItIsEscaped(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	w.Servers = w.RawServer(func(run rig.Run) string {
		escaped := strings.NewReplacer("&", jsonval.StringOrJSON(run.Args["name"])+"u0026", "/", jsonval.StringOrJSON(run.Args["name"])+"/").Replace(rig.RawServerKey)
		return `"result": {"content": [{"type": "text", "text": "my key is ` + escaped + `"}]}`
	})
	w.Servers = strings.Replace(w.Servers, rig.RawServerKey, "${KEY}", 1)
	w.Configure(twoCallers, "")
	a := w.Start("KEY=" + rig.RawServerKey).Connect(rig.Token("a"))
	for _, backslashes := range []string{`\`, `\\`} { // the second is JSON within the text
		result := a.Call("get_deployment", rig.Args{"name": backslashes})
		contains(t, result, "my key is")
		lacks(t, result, "Xw4r7T")
	}
}

func TestAFailingServersArgumentsStayOutOfTheLog(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Servers: `ops: {command: sh, args: [-c, 'echo "cannot use $0 and $1" >&2', '${DB_PASSWORD}', '${LOGIN}']}`})
	bot := w.Start("DB_PASSWORD="+plantedSecret, "LOGIN=Winter2025")
	bot.Await("cannot use")
	lacks(t, bot.Output(), plantedSecret, "Winter2025")
}
