package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// notify sends a group's alerts, each written as "status name startsAt summary".
func notify(t *testing.T, bot *rig.Bot, group string, alerts ...string) {
	t.Helper()
	body := rig.Args{"groupKey": group, "status": "resolved"}
	var all []rig.Args
	for _, alert := range alerts {
		words := append(strings.Fields(alert), "")
		all = append(all, rig.Args{
			"status": words[0], "fingerprint": words[1], "startsAt": words[2], "labels": rig.Args{"alertname": words[1]},
			"annotations": rig.Args{"summary": words[3]}, "dashboardURL": "https://grafana.example.com/d/1",
		})
		if words[0] == "firing" {
			body["status"] = "firing"
		}
	}
	body["alerts"], body["commonLabels"] = all, rig.Args{"padding": strings.Repeat("x", 1000*len(all))}
	if code, reply := bot.Fetch("POST", "/v1/alertmanager", jsonval.Compact(body)); code != 202 {
		t.Fatal(code, reply)
	}
}

func TestAlertsJoinAndResolveOneByOne(t *testing.T) {
	w, bot := start(t, rig.Options{})
	plan := w.Model.Plan(scale(2))
	notify(t, bot, "g", "firing Slow 09:00 "+plan)
	card := w.Card(1)
	notify(t, bot, "g", "resolved Slow 08:00") // another cluster's, with the same key and labels
	notify(t, bot, "g", "firing Slow 09:00", "firing Full 09:05")
	w.Reply(card, "Firing: Full")
	notify(t, bot, "g", "resolved Slow 09:00", "firing Full 09:05")
	notify(t, bot, "g", "firing Slow 09:00", "firing Full 09:05") // a late copy
	w.Reply(card, "Firing: Slow", "late copy")
	w.Reply(card, "Resolved: Slow")
	w.Click(ana, card, "Approve")
	redistest.Eventually(t, "the agent to hear", func() bool { return rig.Has(w.Model.Prompts(), `"fingerprint":"Full"`, `"status":"resolved"`) })
	contains(t, w.Model.Prompt(plan), "grafana.example.com")
	notify(t, bot, "g", "resolved Full 09:05")
	w.Reply(openings(w)[0], "alert is resolved")
	if len(openings(w)) != 1 {
		t.Fatalf("%d threads", len(openings(w)))
	}
	w.Ran(scaledTo2)
}

func TestAnAlertIsLookedAtAgainAfterAModelOutage(t *testing.T) {
	w, bot := start(t, rig.Options{})
	w.Model.Fail(func() int { return http.StatusForbidden })
	alert := "firing Slow 09:00 " + w.Model.Plan(scale(2))
	notify(t, bot, "g", alert)
	w.Reply(w.Said(rig.Approvals, "Firing: Slow"), "could not finish")
	w.Model.Fail(func() int { return 0 })
	notify(t, bot, "g", alert)
	w.Card(1)
}

func TestAStormIsFoldedAndNoAlertIsLost(t *testing.T) {
	w, bot := start(t, rig.Options{})
	var body, names []string
	for i := range 1500 {
		names = append(names, fmt.Sprintf("Big%04d", i))
		body = append(body, "firing "+names[i]+" 09:00 "+strings.Repeat("x", 100))
	}
	notify(t, bot, "big", body...)
	for i := range 200 {
		names = append(names, fmt.Sprintf("Small%03d", i))
		notify(t, bot, fmt.Sprint(i), "firing "+names[len(names)-1]+" 09:00")
	}
	redistest.Eventually(t, "the agent to be given every alert", func() bool { return rig.Has(w.Model.Prompts(), names...) })
	w.Said(rig.Approvals, "Many alerts are firing")
	if len(openings(w)) != 6 {
		t.Fatalf("%d threads", len(openings(w)))
	}
}

// sendGroup sends a notification of the group "g" from one sender. Each alert is "fingerprint status start".
func sendGroup(t *testing.T, bot *rig.Bot, status, more string, alerts ...string) (answer string) {
	var list []string
	for _, alert := range alerts {
		fields := strings.Fields(alert)
		list = append(list, fmt.Sprintf(`{"fingerprint": %q, "status": %q, "startsAt": %q}`, fields[0], fields[1], fields[2]))
	}
	body := fmt.Sprintf(`{"groupKey": "g", "externalURL": "http://alerts.test", "status": %q, "alerts": [%s]%s}`, status, strings.Join(list, ","), more)
	code, answer := bot.Fetch("POST", "/v1/alertmanager", body)
	if code != 202 {
		t.Fatal(code, answer)
	}
	return answer
}

func TestAnAlertThatStartsAgainIsTheSameIncident(t *testing.T) {
	w, bot := start(t, rig.Options{})
	first := sendGroup(t, bot, "firing", fmt.Sprintf(`, "title": %q`, w.Model.Plan(scale(2))), "a firing 09:00")
	card := w.Card(1)
	if again := sendGroup(t, bot, "firing", "", "a firing 09:20"); again != first {
		t.Errorf("it began as %s, and went on as %s", first, again)
	}
	w.Reply(card, "Alerts have changed") // it may be a new outage, whose earlier end was never sent
	sendGroup(t, bot, "resolved", "", "a resolved 09:20")
	w.Shows(card, "*withdrawn*")
}

func TestGrafanasCutListEndsNoIncident(t *testing.T) {
	const grafana = `, "version": "1"`
	w, bot := start(t, rig.Options{})
	first := sendGroup(t, bot, "firing", grafana+fmt.Sprintf(`, "truncatedAlerts": 1, "title": %q`, w.Model.Plan(scale(2))), "a firing 09:00")
	card := w.Card(1)
	sendGroup(t, bot, "resolved", grafana+`, "truncatedAlerts": 1`, "a resolved 09:00")
	if later := sendGroup(t, bot, "firing", grafana, "b firing 09:00"); later != first {
		t.Errorf("it began as %s, and went on as %s", first, later)
	}
	w.Logged("requested")
	sendGroup(t, bot, "resolved", grafana, "b resolved 09:00")
	w.Shows(card, "*withdrawn*")
}
