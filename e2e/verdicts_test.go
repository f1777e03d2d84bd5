package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

func TestApproveRunsTheToolOnceAsShown(t *testing.T) {
	onBothTransports(t, rig.Options{}, func(t *testing.T, w *rig.World, _ *rig.Bot) {
		w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: "web now has 12"} })
		thread := w.Ask(ben, slices.Concat(rig.Say("It is overloaded."), scale(12)))
		card := w.Card(1)
		contains(t, card.String(), "deployment: web", "replicas: 12", "It is overloaded.", "Asked by ben", "<@U0ANA>", "Expires")
		if got := card.Blocks.Buttons(); !slices.Equal(got, []string{"Approve", "Edit", "Reject"}) || card.Channel != rig.Approvals || card.Text != "Approval needed: scale web replicas=12" {
			t.Fatalf("the card %q in %s has buttons %q", card.Text, card.Channel, got)
		}
		w.Reply(thread.Message, "needs approval", strings.ReplaceAll(card.TS, ".", ""))
		w.Ran()

		w.Click(ana, card, "Approve")
		if buttons := w.Shows(card, "*succeeded*", "<@U0ANA>").Blocks.Buttons(); buttons != nil {
			t.Fatalf("the decided card still has %q", buttons)
		}
		w.Reply(card, "*approved* by ana", "Record 3")
		w.Reply(card, "*succeeded*", "ana", "replicas: 12", "web now has 12", "Record 5")
		w.Finished(thread, `"approved_by":"ana"`, "web now has 12")

		w.Click(ben, card, "Approve")
		w.Whisper(ben, "already decided", "<@U0ANA>")
		w.Ran("scale(deployment=web, replicas=12)")
		w.Logged("requested approved started succeeded")
	})
}

func TestRejectRunsNothingAndTellsTheModelWhy(t *testing.T) {
	onBothTransports(t, rig.Options{}, func(_ *testing.T, w *rig.World, _ *rig.Bot) {
		thread := w.Ask(ben, scale(12))
		card := w.Card(1)
		w.Reject(ana, card, "The database cannot take it.")
		w.Shows(card, "*rejected* by <@U0ANA>")
		w.Reply(card, "*rejected* by ana", "The database cannot take it.")
		w.Finished(thread, `"rejected_by":"ana"`, "The database cannot take it.", "Do not retry")
		w.Ran()
		w.Logged("requested rejected")
	})
}

func TestEditRunsThePersonsArgumentsAfterMistakes(t *testing.T) {
	o := rig.Options{Policy: `deny: [{call: "scale(*replicas=0*", reason: Never to zero.}]`}
	onBothTransports(t, o, func(t *testing.T, w *rig.World, _ *rig.Bot) {
		thread := w.Ask(ben, scale(12))
		card := w.Card(1)
		if got := w.Open(ana, card, "Edit").Values(); got["replicas"] != "12" || got["deployment"] != "web" {
			t.Fatalf("the form holds %v", got)
		}
		for typed, complaint := range map[string]string{
			"four": "replicas must be a whole number", "2.5": "replicas must be a whole number", "-1": "replicas must be at least 0",
			"9007199254740993": "2^53", "0": "Never to zero.",
		} {
			contains(t, w.Submit(ana, "replicas", typed).ErrorOn("replicas"), complaint)
		}
		contains(t, w.Submit(ana, "replicas", "4").String(), "replicas 12 → 4")
		w.Logged("requested")

		w.Submit(ana, "Note", "Four is plenty.")
		w.Shows(card, "*succeeded*", "replicas: 4")
		w.Reply(card, "*edited*", "replicas 12 → 4", "Four is plenty.")
		w.Reply(card, "*succeeded*", "Proposed", "replicas: 12", "replicas: 4")
		w.Finished(thread, `"edited_by":"ana"`, `"executed_args":{"deployment":"web","replicas":4}`, "edited this call", "Four is plenty.")
		w.Ran("scale(deployment=web, replicas=4)")
		w.Logged("requested edited started succeeded")
	})
}

func TestAnUnchangedEditIsAPlainApproval(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ben, scale(12))
	contains(t, w.Edit(ana, w.Card(1)).String(), "You changed nothing")
	lacks(t, w.Finished(thread).String(), "edited_by")
	w.Logged("requested approved started succeeded")
}

func TestSomeoneNotListedChangesNothing(t *testing.T) {
	onBothTransports(t, rig.Options{}, func(t *testing.T, w *rig.World, _ *rig.Bot) {
		w.Ask(sam, scale(1))
		w.Whisper(sam, "not allowed to talk")
		thread := w.Ask(ben, scale(12))
		card := w.Card(1)
		for _, label := range slices.Repeat([]string{"Approve", "Edit", "Reject"}, 10) {
			w.Click(sam, card, label)
		}
		w.Until("thirty refusals", func() bool { return len(w.Whispers(sam)) == 31 })
		w.Whisper(sam, "not an approver")
		if records := w.Audit(); len(records) != 2 || records[1].Event != "refused" || records[1].Actor.SlackID != sam || w.Slack.As(sam).Modal() != nil {
			t.Fatalf("thirty refused clicks left %+v", records)
		}
		w.Click(ana, card, "Approve")
		w.Finished(thread)
		w.Ran("scale(deployment=web, replicas=12)")
	})
}

func TestABadOrStaleSignatureChangesNothing(t *testing.T) {
	w, bot := start(t, rig.Options{HTTP: true})
	w.Ask(ben, scale(12))
	payload, err := w.Slack.As(ana).ClickPayload(w.Card(1), "Approve")
	w.Must(err)
	body, contentType := slacksim.Encode(slacksim.Interaction, payload)
	post := func(header http.Header, body string) int {
		request, err := http.NewRequest(http.MethodPost, bot.Events(), strings.NewReader(body))
		w.Must(err)
		request.Header = header
		header.Set("Content-Type", contentType)
		response, err := http.DefaultClient.Do(request)
		w.Must(err)
		w.Must(response.Body.Close())
		return response.StatusCode
	}
	for name, header := range map[string]http.Header{
		"none":         {},
		"wrong secret": slacksim.Sign("another secret", time.Now(), body),
		"stale":        slacksim.Sign(w.Slack.SigningSecret, time.Now().Add(-6*time.Minute), body),
		"another body": slacksim.Sign(w.Slack.SigningSecret, time.Now(), body+" "),
	} {
		if status := post(header, body); status != http.StatusUnauthorized {
			t.Errorf("%s: status %d", name, status)
		}
	}
	if status := post(http.Header{}, body+"&ssl_check=1"); status != http.StatusOK {
		t.Errorf("ssl_check: status %d", status)
	}
	if status := post(http.Header{}, strings.Repeat("x", 1<<20+1)); status != http.StatusRequestEntityTooLarge {
		t.Errorf("an oversized body: status %d", status)
	}
	w.Logged("requested")
	answer, err := w.Slack.Deliver("", slacksim.Event, slacksim.Node{"type": "url_verification", "challenge": "abc"})
	if err != nil || string(answer) != "abc" {
		t.Fatalf("the handshake gave %q, %v", answer, err)
	}
}

func TestAnOpenFormSurvivesKill(t *testing.T) {
	onBothTransports(t, rig.Options{}, func(_ *testing.T, w *rig.World, bot *rig.Bot) {
		thread := w.Ask(ben, scale(12))
		w.Open(ana, w.Card(1), "Edit")
		bot = w.Restart(bot)
		w.Submit(ana, "replicas", "4")
		w.Restart(bot)
		w.Submit(ana)
		w.Finished(thread)
		w.Ran("scale(deployment=web, replicas=4)")
	})
}

func TestOnlyWhatIsNamedReadOnlySkipsTheCard(t *testing.T) {
	onBothTransports(t, rig.Options{}, func(t *testing.T, w *rig.World, _ *rig.Bot) {
		var env []string
		w.Tools.Do(func(run rig.Run) rig.Answer { env = run.Env; return rig.Answer{Text: "3 replicas"} })
		plan := w.Model.Plan(rig.Call("get_deployment", rig.Args{"name": "web"}))
		dm, err := w.Slack.As(ana).Say(slacksim.DM(ana), "", plan)
		w.Must(err)
		w.Finished(rig.Thread{Message: dm, Plan: plan}, "3 replicas")
		w.Logged("")
		lacks(t, strings.Join(env, "\n"), "SLACK_", "REDIS_URL", "GEMINI", "MASTBOT_")

		w.Ask(ana, rig.Call("list_pods", nil)) // its server calls it read-only, but is not trusted to
		contains(t, w.Card(1).String(), "list_pods", "(no arguments)")
		w.Ran()
	})
}

func TestTrustedHintsAndPrefixes(t *testing.T) {
	server := "{command: " + rig.Build(t, "./internal/standin/rig/mcpserver") + ", env: {RIG_URL: '${RIG_URL}'}"
	w, _ := start(t, rig.Options{Servers: "a: " + server + ", prefix: a_, trust_read_only_hints: true}\nb: " + server + ", tools: [scale]}"})
	w.Finished(w.Ask(ana, rig.Call("a_list_pods", nil)), `"output":"done"`)
	w.Finished(w.Ask(ana, rig.Call("wipe", nil)), "not found")
	w.Ran("list_pods()")
}

func TestDenyHoldsUnderEveryPolicyAndAllAreAudited(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]struct{ said, logged string }{
		"apply":   {"*succeeded*", "denied requested started succeeded"},
		"dry_run": {"*Dry run:*", "denied dry_run"},
	} {
		t.Run(mode, func(t *testing.T) {
			w, _ := start(t, rig.Options{Policy: "on_mutation: " + mode + "\ndeny: [{tools: [wipe], reason: Not that.}]"})
			thread := w.Ask(ana, rig.Call("wipe", nil), scale(2), rig.Say("I did it all."))
			w.Reply(thread.Message, "*denied*", "Not that.")
			w.Reply(thread.Message, want.said, "scale web")
			w.Reply(thread.Message, "I did it all.")
			w.Logged(want.logged)
			if mode == "apply" {
				w.Ran("scale(deployment=web, replicas=2)")
			} else {
				w.Ran()
			}
			if len(w.Cards()) > 0 {
				t.Fatal("a card was posted")
			}
		})
	}
}

func TestOutcomesAreNamedTruthfully(t *testing.T) {
	w, _ := start(t, rig.Options{})
	for i, c := range []struct {
		effect rig.Answer
		state  string
	}{{rig.Answer{}, "succeeded"}, {rig.Answer{Error: "quota exceeded"}, "failed"}} {
		w.Tools.Do(func(rig.Run) rig.Answer { return c.effect })
		thread := w.Ask(ana, scale(i))
		w.Click(ana, w.Card(i+1), "Approve")
		w.Shows(w.Card(i+1), "*"+c.state+"*", c.effect.Error)
		w.Finished(thread, `"status":"`+c.state+`"`, c.effect.Error)
	}
}
