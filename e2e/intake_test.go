package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

func openings(w *rig.World) []rig.Message {
	return w.Slack.Messages(func(m rig.Message) bool { return strings.HasPrefix(m.Text, "New ") })
}

func TestATaskOpensOneThreadThatPeopleCanJoin(t *testing.T) {
	w, bot := start(t, rig.Options{})
	plan := w.Model.Plan(scale(2))
	body := fmt.Sprintf(`{"text": "%s <!channel>", "channel": "C0INCIDENT", "key": "deploy-7"}`, plan)
	status, first := bot.Fetch("POST", "/v1/tasks", body)
	if _, second := bot.Fetch("POST", "/v1/tasks", "\ufeff"+body); status != 202 || first != second {
		t.Fatalf("status %d, then %s and %s", status, first, second)
	}
	var task struct{ ID string }
	w.Must(json.Unmarshal([]byte(first), &task))
	card := w.Card(1)
	contains(t, card.String(), "From a task or alert")
	_, state := bot.Fetch("GET", "/v1/tasks/"+task.ID, "")
	contains(t, state, `"state":"waiting"`, `"tool":"scale"`)
	_, metrics := bot.Fetch("GET", "/metrics", "")
	contains(t, metrics, "mastbot_requests_pending 1", "mastbot_oldest_pending_seconds", "mastbot_slack_undelivered", "mastbot_queue_lag_seconds")

	w.Click(ana, card, "Approve")
	w.Until("the thread", func() bool { return len(openings(w)) > 0 })
	thread := rig.Thread{Message: openings(w)[0], Plan: plan}
	w.Finished(thread)
	_, state = bot.Fetch("GET", "/v1/tasks/"+task.ID, "")
	contains(t, state, `"state":"done"`, "Finished", `"state":"succeeded"`)
	_, metrics = bot.Fetch("GET", "/metrics", "")
	contains(t, metrics, "mastbot_requests_pending 0", `mastbot_verdicts_total{verdict="approved"} 1`, `mastbot_outcomes_total{outcome="succeeded"} 1`, "mastbot_decision_seconds_count 1")
	contains(t, bot.Output(), `"msg":"succeeded","request":"`+w.Audit()[0].Request)

	follow := w.Follow(thread, ben)
	w.Finished(follow)
	if results, _ := w.Model.Heard(follow.Plan); len(results) != 1 || len(openings(w)) != 1 || thread.Channel != rig.Incidents || strings.Contains(thread.Text, "<!") {
		t.Fatalf("the follow-up knew of %v, among the threads %q", results, openings(w))
	}
}

func TestTheAPIRefusesClearly(t *testing.T) {
	w, bot := start(t, rig.Options{})
	for _, c := range []struct {
		path, body, token string
		status            int
		want              string
	}{
		{"/v1/tasks", `{"text": "x"}`, "wrong", 401, "Bearer"},
		{"/v1/alertmanager", `{}`, "wrong", 401, "Bearer"},
		{"/v1/tasks", `{"text": "` + strings.Repeat("x", 1<<20) + `"}`, "", 413, "1 MiB"},
		{"/v1/tasks", `{"text": " "}`, "", 400, "required"},
		{"/v1/tasks", `{"txt": "x"}`, "", 400, "txt"},
		{"/v1/tasks", `{"text": "x", "channel": "#ops"}`, "", 400, "not its name"},
		{"/v1/alertmanager", `{"status": "firing"}`, "", 400, "groupKey"},
	} {
		if status, body := bot.Fetch("POST", c.path, c.body, c.token); status != c.status || !strings.Contains(body, c.want) {
			t.Errorf("%s %.40s: %d %s", c.path, c.body, status, body)
		}
	}
	missing, _ := bot.Fetch("GET", "/v1/tasks/task-none", "")
	off, _ := w.Start("MASTBOT_API_TOKEN=").Fetch("POST", "/v1/tasks", `{"text": "x"}`)
	unsigned, _ := bot.Fetch("POST", "/slack/events", "{}")
	if missing != 404 || off != 404 || unsigned != 404 {
		t.Fatalf("a missing task gave %d, the API with no token %d, and HTTP beside Socket Mode %d", missing, off, unsigned)
	}
}

func TestAnAlertOpensOneThreadUntilItIsResolved(t *testing.T) {
	w, bot := start(t, rig.Options{})
	plan := w.Model.Plan(scale(2))
	send := func(status string) {
		body := fmt.Sprintf(`{"groupKey": "g1", "status": %[1]q, "alerts": [{"status": %[1]q,
			"labels": {"alertname": "Slow", "channel": "C0PROD"}, "annotations": {"summary": "<!here> %s"}}]}`, status, plan)
		if code, reply := bot.Fetch("POST", "/v1/alertmanager", body); code != 202 {
			t.Fatal(code, reply)
		}
	}
	send("resolved")
	send("firing")
	card := w.Card(1)
	send("firing")
	send("resolved")
	w.Shows(card, "*withdrawn*", "The alert was resolved")
	w.Until("the thread", func() bool { return len(openings(w)) > 0 })
	w.Reply(openings(w)[0], "alert is resolved")
	if all := openings(w); len(all) != 1 || all[0].Channel != rig.Approvals || !rig.Has(all[0].String(), "Firing: Slow", "<!here>") {
		t.Fatalf("the threads are %q", all)
	}
	send("firing")
	w.Card(2)
	w.Ran()
}

func TestServeRefusesToStartAndNamesTheFix(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Redis: redistest.Real(t)})
	server := "{command: " + rig.Build(t, "./internal/standin/rig/mcpserver") + ", env: {RIG_URL: '${RIG_URL}'}}"
	redis := func(args ...string) string { return "REDIS_URL=" + redistest.Real(t, args...).URL }
	replicated := redistest.Real(t)
	replicated.Replica()
	for want, c := range map[string]struct{ config, policy, servers, env string }{
		"nobody could approve":                       {config: "approvers: {}"},
		"nobody can fill 1 of these seats":           {config: "groups: {sre: [ana]}", policy: "require: {sre: 2}"},
		`policy.deny[0].tools[0]: no tool is named`:  {policy: "deny: [{tools: [wype]}]"},
		`policy.deny[0].call: no tool is named`:      {policy: "deny: [{call: 'wype(*'}]"},
		`policy.rules[0].tools[0]: no tool is named`: {policy: "rules: [{tools: ['scal*s']}]"},
		`"wipe" is not read-only`:                    {policy: "rules: [{preview: {tool: wipe, pin: result}}]"},
		"${NOT_SET} is not set":                      {servers: "ops: {url: '${NOT_SET}'}"},
		"give one of them a prefix":                  {servers: "a: " + server + "\nb: " + server},
		"MCP server ops: cannot connect":             {servers: "ops: {command: no-such-program}"},
		"give its arguments in args":                 {servers: "ops: {command: no-such-program}"},
		"or SLACK_SIGNING_SECRET for HTTP":           {env: "SLACK_APP_TOKEN="},
		"SLACK_BOT_TOKEN was refused":                {env: "SLACK_BOT_TOKEN=xoxb-wrong"},
		"are swapped":                                {env: "SLACK_BOT_TOKEN=" + w.Slack.AppToken + " SLACK_APP_TOKEN=" + w.Slack.BotToken},
		"set GEMINI_API_KEY":                         {env: "GEMINI_API_KEY="},
		"MASTBOT_LEASE is":                           {env: "MASTBOT_LEASE=1d"},
		"at least 1s":                                {env: "MASTBOT_LEASE=10ms"},
		"MASTBOT_LISTEN is":                          {env: "MASTBOT_LISTEN=8080"},
		"(REDIS_URL) is not set":                     {env: "REDIS_URL="},
		"percent-encode":                             {env: "REDIS_URL=redis://:hunter2/x%zz@127.0.0.1:1"},
		"WRONGPASS":                                  {env: "REDIS_URL=redis://nobody:hunter2@" + w.Redis.Addr()},
		"set appendonly yes":                         {env: redis("--appendonly", "no")},
		"set appendfsync always":                     {env: redis("--appendfsync", "everysec")},
		"set maxmemory-policy noeviction":            {env: redis("--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru")},
		"hides CONFIG":                               {env: redis("--rename-command", "CONFIG", "")},
		"set MASTBOT_REDIS_REPLICAS=1":               {env: "REDIS_URL=" + replicated.URL},
	} {
		w.Servers = c.servers
		w.Configure(c.config, c.policy)
		bot := w.TryStart(strings.Fields(c.env)...)
		if bot.URL != "" || bot.Wait() != 1 || !strings.Contains(bot.Output(), want) {
			t.Errorf("want a refusal with %q; got %s", want, bot.Output())
		}
		lacks(t, bot.Output(), "hunter2", w.Slack.BotToken, w.Slack.AppToken)
	}
	w.Servers = ""
	w.Configure("", "")
	w.Start(redis("--appendonly", "no"), "MASTBOT_REDIS_VOLATILE=true", "SLACK_BOT_TOKEN="+w.Slack.BotToken+"\n", "SLACK_API_URL="+strings.TrimSuffix(w.Slack.URL, "/"))
	w.Finished(w.Ask(ana))
}
