package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// described is a bot whose every exchange on /v1 is held against its own OpenAPI description.
type described struct {
	*rig.Bot
	t    *testing.T
	spec slacksim.Node
	used sync.Map // of the operations
}

func describe(t *testing.T, bot *rig.Bot) *described {
	_, text := bot.Fetch("GET", "/v1/openapi.yaml", "")
	documents, err := jsonval.ParseYAML(strings.ReplaceAll(text, "#/components/schemas/", "#/$defs/"))
	if err != nil {
		t.Fatal(err)
	}
	return &described{Bot: bot, t: t, spec: documents[0].(map[string]any)}
}

func (d *described) fits(part slacksim.Node, value any) {
	if name, isLink := strings.CutPrefix(part.Str("$ref"), "#/components/responses/"); isLink {
		part = d.spec.Child("components").Child("responses").Child(name)
	}
	var schema jsonschema.Schema
	own := part.Child("content").Child("application/json").Child("schema")
	text := jsonval.Compact(rig.Args{"allOf": []any{own}, "$defs": d.spec.Child("components")["schemas"]})
	if err := json.Unmarshal([]byte(text), &schema); err != nil || own == nil {
		d.t.Errorf("%v is not described: %v", value, err)
	} else if resolved, err := schema.Resolve(nil); err != nil {
		d.t.Error(err)
	} else if err := resolved.Validate(value); err != nil {
		d.t.Errorf("%v: %v", value, err)
	}
}

var idInPath = regexp.MustCompile(`^(/v1/\w+/)[^/]+`)

// do makes a call, such as "POST /v1/requests", as the holder of a token.
func (d *described) do(holder, call, body string) (status int, reply slacksim.Node) {
	method, path, _ := strings.Cut(call, " ")
	status, text := d.Fetch(method, path, body, cmp.Or(map[string]string{"operator": rig.APIToken}[holder], rig.Token(holder)))
	_ = json.Unmarshal([]byte(text), &reply)
	path = idInPath.ReplaceAllString(strings.Split(path, "?")[0], "${1}{id}")
	operation := d.spec.Child("paths").Child(path).Child(strings.ToLower(method))
	responses := operation.Child("responses")
	if status >= 400 {
		d.fits(responses.Child("default"), map[string]any(reply))
		return status, reply
	}
	d.used.Store(strings.ToLower(method)+path, true)
	d.fits(responses.Child(strconv.Itoa(status)), map[string]any(reply))
	if body != "" {
		sent, _, _ := jsonval.Decode([]byte(body))
		d.fits(operation.Child("requestBody"), sent)
	}
	return status, reply
}

func (d *described) expect(want int, holder, call, body string, parts ...string) slacksim.Node {
	d.t.Helper()
	status, reply := d.do(holder, call, body)
	if status != want || !rig.Has(jsonval.Compact(reply), parts...) {
		d.t.Fatalf("%s by %s gave %d %v; want %d %q", call, holder, status, reply, want, parts)
	}
	return reply
}

// ask opens a request as ci, and returns its path.
func (d *described) ask(key, args string) string {
	d.t.Helper()
	return "/v1/requests/" + d.expect(200, "ci", "POST /v1/requests", fmt.Sprintf(`{"key": %q, "tool": "deploy_web", "args": %s, "reason": "a release"}`, key, args)).Str("id")
}

func TestOneApprovalGivesOnePermission(t *testing.T) {
	w, bots := replicas(t, 3, rig.Options{Config: rig.Callers})
	all := []*described{describe(t, bots[0]), describe(t, bots[1]), describe(t, bots[2])}
	d, path := all[0], all[0].ask("k", `{"version": 7}`)
	if again := all[1].ask("k", `{"version": 7}`); again != path {
		t.Fatal("one key made two requests")
	}
	d.expect(409, "ci", "POST /v1/requests", `{"key": "k", "tool": "deploy_web", "args": {"version": 8}}`)
	d.expect(409, "ci", "POST "+path+"/claim", `{"nonce": "early"}`, "pending")
	contains(t, w.Card(1).String(), "a release", "The agent runs this itself")
	w.Edit(ben, w.Card(1), "version", "6")
	d.expect(200, "ci", "GET "+path+"?wait=30s", "", `"state":"approved"`, `"args":{"version":6}`)
	winners := make(chan string, 50)
	var claims sync.WaitGroup
	for i := range 50 {
		claims.Go(func() {
			if status, _ := all[i%3].do("ci", "POST "+path+"/claim", fmt.Sprintf(`{"nonce": "n%d"}`, i)); status == 200 {
				winners <- fmt.Sprintf(`{"nonce": "n%d"`, i)
			} else if status != 409 {
				t.Errorf("a claim got %d", status)
			}
		})
	}
	claims.Wait()
	if len(winners) != 1 {
		t.Fatalf("%d claims won", len(winners))
	}
	won := <-winners
	d.expect(200, "ci", "POST "+path+"/claim", won+"}", `"version":6`, `"edited_by":"ben"`)
	w.Command("freeze", "now")
	d.expect(409, "ci", "POST "+path+"/claim", won+"}", "frozen")
	d.expect(200, "ci", "POST /v1/requests", `{"key": "l", "tool": "deploy_web"}`, "denied", "frozen")
	d.expect(409, "ci", "POST "+path+"/result", `{"nonce": "another", "state": "failed"}`)
	for range 2 {
		d.expect(200, "ci", "POST "+path+"/result", won+`, "state": "succeeded", "result": "deployed"}`, "succeeded")
	}
	w.Reply(w.Card(1), "*succeeded*", "8 bytes is private")
	w.Logged("requested edited started frozen denied succeeded")
}

func TestAClaimThatIsNeverReportedOnEndsUnknown(t *testing.T) {
	w, bot := start(t, rig.Options{Config: strings.Replace(rig.Callers, "hold: 2s", "report_within: 1s", 1), Policy: "on_mutation: apply"})
	d := describe(t, bot)
	for i, late := range []string{"succeeded", "lapsed"} {
		path := d.ask(late, fmt.Sprintf(`{"version": %d}`, i))
		d.expect(200, "ci", "POST "+path+"/claim", `{"nonce": "n"}`)
		bot.Await(`"msg":"unknown","request":"` + strings.TrimPrefix(path, "/v1/requests/"))
		d.expect(200, "ci", "POST "+path+"/result", `{"nonce": "n", "state": "`+late+`"}`, `"state":"unknown"`)
	}
	w.Logged("requested started unknown late_result requested started unknown late_result")
}

func TestEachTokenDoesOnlyItsOwnJob(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: "requester_may_approve: false\nrequire: {ben: 1, cy: 1}\nescalate: {after: 1h, to: ana}"})
	d := describe(t, bot)
	d.expect(200, "ci", "POST /v1/requests", `{"key": "r", "tool": "rm"}`, "denied", "caller_tools")
	d.expect(200, "ci", "POST /v1/requests", `{"key": "s", "tool": "deploy_web", "args": {"plan": "drop the database"}, "schema": {"properties": {"plan": {"writeOnly": true}}}}`)
	contains(t, w.Card(1).String(), "drop the database")
	path := d.ask("k", `{"password": "Zq8madeUpXw4r7T"}`)
	lacks(t, jsonval.Compact(d.expect(200, "ci", "GET "+path, "")), "Zq8madeUp")
	approve := fmt.Sprintf(`{"verdict": "approve", "digest": %q, "approver": "cy"}`, d.expect(200, "ben", "GET "+path+"?reveal=true", "", "Zq8madeUp").Str("digest"))
	for _, c := range []struct {
		status             int
		holder, call, body string
	}{
		{401, "nobody", "GET " + path, ""}, {401, "operator", "GET " + path, ""}, {401, "ci", "POST /v1/tasks", `{"text": "x"}`},
		{404, "other", "GET " + path, ""}, {404, "other", "DELETE " + path, ""}, {404, "other", "POST " + path + "/claim", `{"nonce": "n"}`},
		{403, "ci", "POST " + path + "/verdict", approve}, {403, "ci", "GET " + path + "?reveal=true", ""},
		{403, "ana", "POST " + path + "/verdict", approve}, {403, "ben", "POST " + path + "/claim", `{"nonce": "n"}`},
		{409, "ben", "POST " + path + "/verdict", `{"verdict": "approve", "digest": "another"}`},
		{400, "ben", "POST " + path + "/verdict", strings.Replace(approve, "{", `{"scope": "always",`, 1)},
		{400, "ci", "POST /v1/requests", `{"tool": "Bash"}`}, {400, "ci", "GET " + path + "?wait=soon", ""},
		{200, "ben", "POST " + path + "/verdict", approve},
	} {
		d.expect(c.status, c.holder, c.call, c.body)
	}
	w.Click(ben, w.Card(2), "Approve")
	w.Whisper(ben, "already approved")
	d.expect(200, "ci", "DELETE "+path, "", "withdrawn")

	for n := 1; n < requests.MaxOpen; n++ {
		d.ask(fmt.Sprint(n), fmt.Sprintf(`{"n": %d}`, n))
	}
	d.expect(429, "ci", "POST /v1/requests", `{"key": "one more", "tool": "deploy_web"}`, "the limit")
	path = "/v1/requests/" + d.expect(200, "other", "POST /v1/requests", `{"key": "one more", "tool": "deploy_web"}`, "pending").Str("id")
	d.expect(409, "other", "POST "+path+"/result", `{"nonce": "n", "state": "failed"}`)

	d.expect(200, "other", "POST /v1/plans", `{"key": "p", "steps": [{"tool": "deploy_web", "args": {"n": 1}}]}`, "pending")
	d.expect(200, "other", "GET /v1/policy", "")

	task := d.expect(202, "operator", "POST /v1/tasks", `{"text": "hello"}`).Str("id")
	d.expect(200, "operator", "GET /v1/tasks/"+task, "")
	d.expect(202, "operator", "POST /v1/alertmanager", `{"groupKey": "g", "status": "firing"}`)
	for path := range d.spec.Child("paths") {
		for method := range d.spec.Child("paths").Child(path) {
			if _, used := d.used.Load(method + path); !used && method != "parameters" && !regexp.MustCompile(`claim|result`).MatchString(path) {
				t.Errorf("%s %s is described, and was not tried", method, path)
			}
		}
	}
}

func TestACallIsDecidedWhileSlackIsDown(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Config: rig.Callers})
	w.Slack.Intercept(func(slacksim.Call) *slacksim.Fault { return &slacksim.Fault{Status: 503} })
	bot := w.TryStart()
	ready(t, bot)
	bot.Metric("mastbot_slack_up 0")
	client := bot.Connect(rig.Token("ci"))
	id := rig.WaitingID(client.Call("scale", twoReplicas))
	env := []string{"MASTBOT_URL=" + bot.URL, "MASTBOT_TOKEN=" + rig.Token("ben")}
	if p := w.SpawnWithInput("", env, "approvals", "approve", id); p.Wait() == 0 {
		t.Fatal("the token was taken from the environment")
	}
	p := w.SpawnWithInput(rig.Token("ben")+"\r\n", env, "approvals", "approve", id)
	p.Wait()
	contains(t, p.Output(), `"replicas": 2`, "Your verdict is stored")
	contains(t, <-rig.Outcome(client.Call, "mastbot_wait", rig.Args{"id": id}), "done")
	w.Ran(scaledTo2)
	contains(t, jsonval.Compact(w.Audit()[1]), `"via":"api"`, `"unchecked":true`, `"caller":"ci"`)

	w.Slack.Intercept(nil)
	w.Reply(w.Shows(w.Card(1), "*succeeded*", ben), "*succeeded*", "approved by ben")
	w.Reply(w.Card(1), "*approved* by ben")
}

func TestAnEditCannotWriteAMaskIntoACall(t *testing.T) {
	_, bot := start(t, rig.Options{Config: rig.Callers})
	d := describe(t, bot)
	path := d.ask("k", `{"password": "Zq8madeUpXw4r7T", "replicas": 2}`)
	shown := d.expect(200, "ben", "GET "+path, "")
	edit := jsonval.Compact(rig.Args{"verdict": "edit", "digest": shown.Str("digest"), "args": shown["args"]})
	d.expect(400, "ben", "POST "+path+"/verdict", edit, "mask")
	d.expect(200, "ben", "GET "+path, "", `"state":"pending"`)
}

func TestTheManualsScriptActsOnlyOnAnApproval(t *testing.T) {
	for _, program := range []string{"bash", "curl", "jq", "openssl"} {
		redistest.Need(t, program)
	}
	w, bot := start(t, rig.Options{Config: rig.Callers})
	script := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(example(t, "docs/api.md"))[1]
	run := func(url, token, key string) *rig.Process {
		env := []string{"PATH=" + os.Getenv("PATH"), "MASTBOT_URL=" + url, "MASTBOT_TOKEN=" + token}
		return rig.Spawn(t, env, "bash", "-c", strings.ReplaceAll(script, "release-41", key))
	}
	refused := func(why string, p *rig.Process) {
		if p.Wait() == 0 || strings.Contains(p.Output(), "deploying") {
			t.Errorf("%s: %s", why, p.Output())
		}
	}
	redirector := httptest.NewServer(http.RedirectHandler("/login", http.StatusFound))
	defer redirector.Close()
	refused("a wrong token", run(bot.URL, "wrong", "a"))
	refused("a proxy that redirects", run(redirector.URL, rig.Token("ci"), "a"))

	approved := run(bot.URL, rig.Token("ci"), "a")
	w.Edit(ben, w.Card(1), "version", "40")
	if approved.Wait() != 0 || strings.Count(approved.Output(), "deploying 40") != 1 {
		t.Fatal(approved.Output())
	}
	w.Shows(w.Card(1), "*succeeded*")
	refused("a second run", run(bot.URL, rig.Token("ci"), "a"))

	rejected := run(bot.URL, rig.Token("other"), "b")
	w.Reject(ben, w.Card(2), "Not today.")
	refused("a rejection", rejected)
}

// To `curl --fail`, a redirect to the tidied path would look like a claim that was granted.
func TestAClaimWithNoIDIsNotFound(t *testing.T) {
	_, bot := start(t, rig.Options{Config: rig.Callers})
	request, _ := http.NewRequest(http.MethodPost, bot.URL+"/v1/requests//claim", strings.NewReader(`{"nonce": "n"}`))
	response, err := rig.Bearer(rig.Token("ci")).RoundTrip(request)
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusNotFound {
		t.Fatal(response, err)
	}
}
