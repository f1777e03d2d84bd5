package e2e

import (
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

// slowLookups makes Slack take some time to say who a person is, or until a modal has opened.
func slowLookups(w *rig.World, delay time.Duration) {
	opened := make(chan struct{})
	open := sync.OnceFunc(func() { close(opened) })
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		switch call.Method {
		case "views.open":
			open()
		case "users.info":
			select {
			case <-opened:
			case <-time.After(delay):
			}
		}
		return nil
	})
}

func TestAFormOpensWholeWhenSlackIsALittleSlow(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Ask(ana, scale(2))
	card := w.Card(1)
	slowLookups(w, 300*time.Millisecond)
	if w.Open(ben, card, "Edit").Updated {
		t.Error("the form came by an update")
	}
}

func TestAFormThatCameByAnUpdateKeepsItsUntouchedFields(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, scale(9))
	card := w.Card(1)
	slowLookups(w, time.Minute)
	contains(t, w.Open(ben, card, "Edit").String(), "stays as it is")
	w.Submit(ben, "replicas", "2")
	w.Submit(ben)
	w.Finished(thread)
	w.Ran(scaledTo2)
}

func TestALostTickRejectsNoStep(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, slices.Concat(step("a"), step("b"), step("c")))
	card := w.Card(1)
	slowLookups(w, time.Minute)
	w.Open(ben, card, "Choose")
	if again := w.Submit(ben); again == nil || again.ErrorOn("Steps to run") == "" {
		t.Fatalf("an untouched form gave %v", again)
	}
	w.Submit(ben, "Steps to run", "1.\n3.")
	w.Finished(thread)
	w.Ran("step(name=a)", "step(name=c)")
}

func TestTheAgentReadsWhateverAThreadHolds(t *testing.T) {
	w, _ := start(t, rig.Options{})
	type node = slacksim.Node
	cell := func(text string) node { return node{"type": "raw_text", "text": text} }
	odd := []node{{"id": "a-string", "color": 7, "title": "CheckoutSlow", "fields": []node{{"title": "p99", "value": 4.5}}}}
	root := post(w, "", rig.Message{BotID: "B0PAGER", Attachments: odd, Blocks: slacksim.Blocks{
		{"type": "container", "title": node{"type": "plain_text", "text": "Outer"}, "child_blocks": []node{
			{"type": "card", "title": node{"type": "mrkdwn", "text": "Inner"}, "body": node{"type": "mrkdwn", "text": "its body"}},
		}},
		{"type": "hologram"},
	}})
	table := node{"type": "table", "rows": [][]any{{cell("pod"), cell("zone"), cell("restarts")}, {cell("web-1"), nil, node{"type": "raw_number", "value": 14}}}}
	plan := w.Model.Plan()
	post(w, ana, rig.Message{
		ThreadTS: root.TS, Text: "@mastbot " + plan, Attachments: append(odd, node{"blocks": []node{table}}),
		Files: []node{w.Slack.Upload("notes.docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document", "PK zipped")},
	})
	w.Reply(root, "Finished")
	prompt := w.Model.Prompt(plan)
	contains(t, prompt, "CheckoutSlow", "p99: 4.5", "Outer", "Inner", "its body", "hologram", "pod | zone | restarts", "web-1 |  | 14", "notes.docx: it is not a text file")
	lacks(t, prompt, "PK zipped")
}

func TestAnApproverIsToldThoughTheMembersWereSlowToCome(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Slack.SetChannel(slacksim.Channel{ID: rig.Approvals, Absent: []string{ben}})
	var failed atomic.Bool
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if call.Method == "conversations.members" && !failed.Swap(true) {
			return &slacksim.Fault{Code: "fetch_members_failed"}
		}
		return nil
	})
	w.Ask(ana, scale(2))
	w.Said(slacksim.DM(ben), "needs your vote")
}

func TestInitLooksNamesUpInAnyWorkspace(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*rig.World){
		"an organisation-wide token": func(w *rig.World) { w.Slack.SetInstall(slacksim.Install{Team: slacksim.EnterpriseID}) },
		"a free plan": func(w *rig.World) {
			w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
				if call.Method == "usergroups.list" {
					return &slacksim.Fault{Code: "plan_upgrade_required"}
				}
				return nil
			})
		},
		"a rate limit": func(w *rig.World) {
			var limited sync.Map
			w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
				if _, again := limited.LoadOrStore(call.Method, true); !again {
					return &slacksim.Fault{Status: http.StatusTooManyRequests, RetryAfter: 1}
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, rig.Options{})
			w.Slack.SetUser(slacksim.User{ID: ben, Name: "bokafor", RealName: "Ben Okafor"})
			w.Slack.SetChannel(slacksim.Channel{ID: rig.Approvals, Name: "approvals"})
			prepare(w)
			w.Must(os.Remove(w.File))
			said, _ := w.Command("init", "--config", w.File, "--approver", "@Ben Okafor", "--channel", "#approvals")
			contains(t, said, "Its approvers are bokafor", "socket_mode_enabled: true")
		})
	}
}
