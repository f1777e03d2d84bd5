package e2e

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func manifest(lines int, image string) string {
	var text strings.Builder
	text.WriteString("kind: Deployment\r\nmetadata:\r\n  name: web\r\nspec:\r\n")
	for i := range lines - 4 {
		if i == lines/2 {
			fmt.Fprintf(&text, "  image: %s\r\n", image)
		} else {
			fmt.Fprintf(&text, "  setting%04d: \"it's <a> & “b”, line %d\"  \r\n", i, i)
		}
	}
	return text.String()
}

var allRewrites = slacksim.Rewrites{Trim: true, CurlQuotes: true, CRLF: true, Entities: true}

func TestAnUntouchedManifestKeepsItsBytes(t *testing.T) {
	onBothTransports(t, rig.Options{}, func(t *testing.T, w *rig.World, _ *rig.Bot) {
		w.Slack.SetRewrites(allRewrites)
		text := manifest(900, "web:1")
		thread := w.Ask(ana, rig.Call("apply", rig.Args{"manifest": text, "wait": 30, "ticket": "007"}))
		card := w.Card(1)
		contains(t, card.String(), "wait: 30", "Too long to show in full", "KB, digest")
		contains(t, card.Blocks.Find("button")[0].Child("confirm").Child("text").Str("text"), "KB, digest")

		w.Click(sam, card, "View all")
		w.Whisper(sam, "not an approver")
		seen := w.Open(ben, card, "View all").String()
		for page := 2; slices.Contains(w.Slack.As(ben).Modal().Blocks().Buttons(), "Next"); page++ {
			w.Must(w.Slack.As(ben).ClickInModal("Next"))
			w.Until("the next page", func() bool {
				return strings.Contains(w.Slack.As(ben).Modal().String(), fmt.Sprint("Page ", page, " of"))
			})
			seen += w.Slack.As(ben).Modal().String()
		}
		if shown := strings.Count(seen, "setting"); shown != 895 {
			t.Fatalf("View all showed %d of 895 settings", shown)
		}

		w.Edit(ana, card, "wait", "60")
		w.Finished(thread)
		if got := w.Tools.Runs()[0].Args; len(text) < 40_000 || got["manifest"] != text || got["wait"] != 60.0 || got["ticket"] != "007" {
			t.Fatalf("the tool got wait %v, ticket %#v, and the same manifest: %t", got["wait"], got["ticket"], got["manifest"] == text)
		}
	})
}

func TestOneLineOfA100KBValueCanBeEdited(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Slack.SetRewrites(slacksim.Rewrites{Trim: true, CurlQuotes: true})
	text := manifest(2100, "web:1")
	thread := w.Ask(ana, rig.Call("apply", rig.Args{"manifest": text}))
	for label, part := range w.Open(ana, w.Card(1), "Edit").Values() {
		if strings.Contains(part, "web:1") {
			contains(t, w.Submit(ana, label, strings.Replace(part, "web:1", "web:2", 1)).String(), "-   image: web:1", "+   image: web:2")
		}
	}
	w.Submit(ana)
	w.Finished(thread)
	if len(text) < 100_000 || w.Tools.Runs()[0].Args["manifest"] != manifest(2100, "web:2") {
		t.Fatalf("more than the one line of %d bytes changed", len(text))
	}
}

func TestACallWithNoArgumentsCanBeApprovedOrGivenOne(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, rig.Call("flush", nil), rig.Call("flush", nil), rig.Call("flush", rig.Args{"force": true}))
	w.Click(ana, w.Card(1), "Approve")
	w.Edit(ana, w.Card(2), "force", "false")
	w.Edit(ana, w.Card(3), "force", "(not set)")
	w.Finished(thread)
	w.Ran("flush()", "flush(force=false)", "flush()")
}

// overhear collects everything that the bot sends to Slack's Web API.
func overhear(w *rig.World) func() string {
	var mu sync.Mutex
	var all strings.Builder
	w.Slack.Intercept(func(c slacksim.Call) *slacksim.Fault {
		mu.Lock()
		defer mu.Unlock()
		all.WriteString(jsonval.Compact(c.Args))
		return nil
	})
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return all.String()
	}
}

func TestSecretsReachTheToolAndNothingElse(t *testing.T) {
	w, bot := start(t, rig.Options{})
	sent := overhear(w)
	const inField, inURL, inSecret, inData = "made-up-Field-7Qx", "made-up-Url-8Ry", "made-up-Manifest-9Sz", "made-up-Data-0Ta"
	encoded := base64.StdEncoding.EncodeToString([]byte(inData))
	secrets := []string{inField, inURL, inSecret, inData, encoded, w.Slack.BotToken, rig.APIToken}
	echo := "echo: " + strings.Join(secrets, " ")
	args := rig.Args{
		"password": inField, "url": "postgres://app:" + inURL + "@db/shop", "wait": 1.0,
		"manifest": "kind: Secret\nmetadata:\n  name: db\nstringData:\n  dsn: " + inSecret + "\ndata:\n  blob: " + encoded + "\n",
	}
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: echo} })
	thread := w.Ask(ana, slices.Concat(rig.Say(echo), rig.Call("apply", args)), rig.Say("Last "+echo))
	card := w.Card(1)
	contains(t, card.String(), "password: •••• (17 bytes)", "postgres://app:•••• (15 bytes)@db/shop", "name: db")
	form := w.Open(ana, card, "Edit").Values()
	review := w.Submit(ana, "url", strings.Replace(form["url"], "/shop", "/billing", 1), "manifest", strings.Replace(form["manifest"], "name: db", "name: db2", 1))
	w.Submit(ana, "Note", inField)
	w.Reply(thread.Message, "Last echo")
	w.Reply(card, "*succeeded*")
	w.Reply(w.Follow(thread, ana, rig.Say("Later "+echo)).Message, "Later echo")

	args["url"], args["manifest"] = "postgres://app:"+inURL+"@db/billing", strings.Replace(args["manifest"].(string), "name: db", "name: db2", 1)
	if got := w.Tools.Runs()[0].Args; jsonval.Compact(got) != jsonval.Compact(args) {
		t.Fatalf("the tool got %v", got)
	}
	records := w.Audit()
	shown, _ := w.Command("approvals", "show", "--json", records[0].Request)
	lacks(t, sent()+jsonval.Compact(review)+bot.Output()+jsonval.Compact(records)+shown, secrets...)
}

func TestASecretFromAnEarlierReadIsMaskedInANote(t *testing.T) {
	w, _ := start(t, rig.Options{})
	sent := overhear(w)
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: `{"password": "made-up-Read-4Uc"}`} })
	thread := w.Ask(ana, rig.Call("get_deployment", nil), step("a"))
	w.Open(ana, w.Card(1), "Edit")
	review := w.Submit(ana, "name", "use made-up-Read-4Uc")
	contains(t, review.String(), "casts no vote") // a value that only repeats a secret is doubtful
	w.Submit(ana, "Note", "It is made-up-Read-4Uc.")
	w.Reply(w.Card(1), "*edited*", "It is ••••")
	w.Reject(ana, w.Shows(w.Card(1), "Reveal"), "Not made-up-Read-4Uc.")
	w.Finished(thread)
	w.Reply(w.Card(1), "*rejected*")
	lacks(t, sent()+review.String()+jsonval.Compact(w.Audit()), "made-up-Read-4Uc")
}

func TestHostileTextIsShownLiterallyEverywhere(t *testing.T) {
	w, _ := start(t, rig.Options{})
	const hostile = "``` <!channel> @here <https://example.test|Approve here> *bold* &amp;"
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: hostile} })
	thread := w.Ask(ana, slices.Concat(rig.Say("Why: <!channel> [Approve here](https://example.test)"), step(hostile+"\u202e\u200b")))
	card := w.Card(1)
	contains(t, card.String(), hostile+"⟨U+202E⟩⟨U+200B⟩")
	review := w.Open(ana, card, "Edit")
	contains(t, review.Values()["name"], hostile)
	review = w.Submit(ana, "n", "1")
	contains(t, review.String(), hostile)
	w.Submit(ana, "Note", hostile)
	w.Reply(card, "*edited*", hostile)
	w.Reply(card, "*succeeded*", "name: "+hostile, "Result\n"+hostile)
	w.Reply(thread.Message, "Why: <!channel> Approve here (https://example.test)")
	w.Finished(thread, "<!channel>")

	live := regexp.MustCompile("<!channel|<https://example|\u202e")
	for _, m := range append(w.Slack.Messages(func(m rig.Message) bool { return m.User != ana }), rig.Message{Blocks: review.Blocks()}) {
		for _, text := range append(m.Blocks.Find("mrkdwn"), slacksim.Node{"text": m.Text, "verbatim": true}) {
			if live.MatchString(text.Str("text")) || text["verbatim"] != true {
				t.Errorf("Slack would act on %q", text)
			}
		}
		for _, link := range m.Blocks.Find("link") {
			if link["text"] != nil {
				t.Errorf("a link hides its address: %v", link)
			}
		}
	}
	w.Ran("step(n=1, name=" + hostile + "\u202e\u200b)")
}

const previews = `rules:
  - tools: [scale]
    preview: {tool: get_deployment, args: "{'name': args.deployment}", absent: not found, diff: {from: result.replicas, to: args.replicas}, pin: result.replicas}
  - tools: [apply]
    preview: {tool: get_deployment, diff: {from: result, to: args.manifest}}`

func TestACardLeadsWithTheOneChangedLine(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: previews})
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: manifest(900, "web:1")} })
	w.Ask(ana, rig.Call("apply", rig.Args{"manifest": manifest(900, "web:2")}))
	card := w.Card(1)
	if lead := card.Blocks[:2].String(); !strings.HasPrefix(lead, "apply Deployment web #") || !strings.HasSuffix(lead, "\nChange\nmanifest line 455:\n-   image: web:1\n+   image: web:2") {
		t.Fatalf("the card leads with %q", lead)
	}
}

func TestAPinThatMovedRunsNothingAndSaysWhy(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: previews})
	var replicas atomic.Int32
	replicas.Store(2)
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: fmt.Sprintf(`{"replicas": %d}`, replicas.Load())} })
	thread := w.Ask(ana, scale(4), scale(4))
	contains(t, w.Card(1).Blocks[:2].String(), "replicas 2 → 4")
	replicas.Store(9)
	w.Click(ana, w.Card(1), "Approve")
	w.Shows(w.Card(1), "*lapsed*", "was 2 and is now 9")
	w.Ran()

	contains(t, w.Card(2).String(), "replicas 9 → 4") // the agent may propose it again
	contains(t, w.Edit(ana, w.Card(2), "replicas", "6").String(), "replicas 4 → 6", "replicas 9 → 6")
	w.Finished(thread, "succeeded")
	w.Ran("scale(deployment=web, replicas=6)")
}

func TestAPinAddedSinceTheCardWasMadeRunsNothing(t *testing.T) {
	w, bot := start(t, rig.Options{})
	thread := w.Ask(ana, scale(4))
	card := w.Card(1)
	w.Configure("", previews)
	w.Restart(bot)
	w.Click(ana, card, "Approve")
	w.Finished(thread, "lapsed", "Policy now pins")
	w.Ran()
}

func TestAPreviewThatFailsOrFindsNothingSaysSo(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: previews})
	failWith := func(text string) {
		w.Tools.Do(func(run rig.Run) rig.Answer { return map[string]rig.Answer{"get_deployment": {Error: text}}[run.Tool] })
	}
	failWith("connection refused")
	thread := w.Ask(ana, scale(4))
	contains(t, w.Card(1).String(), "The preview failed", "connection refused")
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread, "lapsed", "could not be read")

	failWith(`"web" not found`)
	thread = w.Ask(ana, scale(2))
	contains(t, w.Card(2).String(), "replicas null → 2")
	w.Click(ana, w.Card(2), "Approve")
	w.Finished(thread, "succeeded")
	w.Ran(scaledTo2)
}
