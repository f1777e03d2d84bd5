package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

var demoURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`)

func startDemo(t *testing.T, env []string, binary string, args ...string) string {
	t.Helper()
	return pageOf(t, rig.Spawn(t, env, binary, append([]string{"demo"}, args...)...))
}

// pageOf waits for a demo to start, and returns the URL of its page.
func pageOf(t *testing.T, p *rig.Process) string {
	t.Helper()
	if !p.Await("Ctrl-C") {
		t.Fatal(p.Output())
	}
	return demoURL.FindString(p.Output())
}

type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string, width, height int64) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(redistest.Need(t, "chromium")), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stopBrowser(); cancel() })
	b := browser{t, ctx}
	b.do("open the page", chromedp.EmulateViewport(width, height, chromedp.EmulateScale(2)), chromedp.Navigate(url))
	return b
}

func (b browser) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatalf("cannot %s: %v", what, err)
	}
}

// with waits for a visible element whose text includes text, and runs a statement on it as e.
func (b browser) with(selector, text, statement string) {
	b.t.Helper()
	script := fmt.Sprintf(`(() => { const e = [...document.querySelectorAll(%q)].findLast(e => e.checkVisibility() && e.textContent.includes(%q));
		if (e) { %s } return !!e })()`, selector, text, statement)
	if _, err := chromedp.Run(b.ctx, chromedp.Poll[bool](script, chromedp.WithPollingTimeout(rig.Patience))); err != nil {
		b.t.Fatalf("no %s with %q: %v", selector, text, err)
	}
}

func (b browser) sees(selector, text string) { b.t.Helper(); b.with(selector, text, "") }

// click waits for the page to take taps again, as a person who reads it would.
func (b browser) click(selector, text string) {
	b.t.Helper()
	b.with(selector, text, "if (document.body.classList.contains('quiet')) return false; e.focus(); e.click()")
}

// holds waits for a condition in JavaScript.
func (b browser) holds(condition string) {
	b.t.Helper()
	b.with("body", "", "if (!("+condition+")) return false")
}

func (b browser) back() {
	b.t.Helper()
	b.holds(`(setTimeout(() => history.back(), 100), true)`)
	_, _ = chromedp.Run(b.ctx, chromedp.Poll[bool]("false", chromedp.WithPollingTimeout(500*time.Millisecond))) // the move ends whatever is polling
}

func (b browser) actAs(name string) {
	b.t.Helper()
	b.click("#people button", name)
	b.sees("#people [aria-pressed=true]", name)
}

func (b browser) fill(selector, text string) {
	b.t.Helper()
	b.with(selector, "", fmt.Sprintf("e.value = %q; e.dispatchEvent(new Event('input', {bubbles: true}))", text))
}

// shoot saves a screenshot in the folder MASTBOT_TEST_SHOTS, if that is set.
func (b browser) shoot(name string) {
	if dir := os.Getenv("MASTBOT_TEST_SHOTS"); dir != "" {
		b.holds(`!document.body.classList.contains('quiet')`)
		image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		if err != nil || os.WriteFile(filepath.Join(dir, filepath.Base(b.t.Name())+"-"+name+".png"), image, 0o600) != nil {
			b.t.Fatal("cannot save a screenshot", err)
		}
	}
}

func TestTheDemoInABrowser(t *testing.T) {
	for name, size := range map[string][2]int64{"desktop": {1200, 640}, "phone": {390, 760}} {
		t.Run(name, func(t *testing.T) {
			b := openBrowser(t, pageOf(t, rig.Spawn(t, nil, rig.Build(t, "./cmd/demo"))), size[0], size[1])
			b.sees("main article", "replicas 3 → 12")
			b.sees("#disclaimer", "scripted model")
			b.shoot("1-card")

			b.actAs("sam")
			b.click("main button", "Approve")
			b.sees("main .private", "not an approver")
			b.actAs("ana")

			b.click("main button", "Edit")
			b.fill("[name=replicas]", "40")
			b.click("dialog button", "Review")
			b.sees("dialog .error", "room for 20")
			b.shoot("2-form")
			b.fill("[name=replicas]", "4")
			b.click("dialog button", "Review")
			b.sees("dialog", "replicas 12 → 4")
			b.shoot("3-review")
			b.click("dialog button", "Approve")
			b.sees("#cluster", "4 × v2.4.1")
			b.sees("main article", "Its check failed")
			b.shoot("3-failed")

			b.with("main article", "3 steps", "e.scrollIntoView()")
			b.sees("main article", "redis-cli -a •••• (14 bytes) FLUSHDB")
			b.shoot("4-plan")
			b.click("main button", "Reveal")
			b.sees("dialog", "redis-cli -a MadeUp7xK2pQ9w FLUSHDB")
			b.shoot("5-reveal")
			b.click("dialog button", "Approve all")
			b.sees("main article", "1 of 2")

			b.actAs("ben")
			b.click("main button", "Choose")
			b.click("dialog label", "3. run_command")
			b.fill("[name=Reason]", "Not during the sale.")
			b.shoot("6-choose")
			b.click("dialog button", "Submit")
			b.sees("main article", "rejected by @ben")
			b.actAs("ana")
			b.click("main button", "Approve all")
			b.sees("#cluster", "4 × v2.4.0")
			b.sees("#cluster", "saved")
			b.with("main article", "3 steps", "e.querySelector('.replies').click()")
			b.sees("#thread", "record")
			b.sees("#thread article", "succeeded · approved by ben and ana")
			b.shoot("7-audit")
			b.click("nav button", "#incidents")
			b.click("main .replies", "")
			b.sees("#thread", "ben rejected that (“Not during the sale.”)")
			b.sees("#thread", "Tap Undo on their card")
			b.shoot("8-conversation")

			b.click("nav button", "#approvals")
			b.with("main article", "Its check failed", "if (document.body.classList.contains('quiet')) return false; [...e.querySelectorAll('button')].find(b => b.textContent == 'Undo').click()")
			b.with("main article", "replicas 4 → 3", "e.scrollIntoView()")
			b.shoot("9-undo")
			b.click("main button", "Approve")
			b.with("main article", "scale checkout replicas=3", "if (!e.textContent.includes('Its check passed')) return false")
			b.with("main article", "It was undone", "e.scrollIntoView()")
			b.sees("#cluster", "3 × v2.4.0")
			b.shoot("10-undone")
			if cluster, _ := chromedp.Run(b.ctx, chromedp.TextContent("#cluster")); strings.Contains(cluster, "flushed") {
				t.Fatal("the rejected command ran")
			}
		})
	}
}

func TestTheDemoShowsACodingAgentAndABulkJob(t *testing.T) {
	b := openBrowser(t, pageOf(t, rig.Spawn(t, nil, rig.Build(t, "./cmd/demo"))), 390, 760)
	b.click("#scenes button", "coding agent")
	b.with("main article", "kube_context: prod-eu", "e.scrollIntoView()")
	b.shoot("1-agent")
	b.click("main button", "Files")
	b.sees("dialog", "DB_PASSWORD, value: ••••")
	b.shoot("2-files")
	b.click("dialog button", "Close")
	b.click("#scenes button", "bulk job")
	b.with("main article", "Unlike the rest", "e.scrollIntoView()")
	b.shoot("3-bulk")
	b.click("main button", "Choose")
	b.click("dialog label", "19. delete_preview")
	b.click("dialog button", "Submit")
	b.with("main article", "29 of 30: ✅ succeeded", "e.scrollIntoView()")
	b.shoot("4-done")
}

func TestTheDemoRunsYourOwnConfiguration(t *testing.T) {
	w := rig.New(t, rig.Options{Redis: &redistest.Server{}})
	url := startDemo(t, w.Environ(), w.Binary, "--config", w.File)
	for header, value := range map[string]string{"Origin": "https://example.test", "Host": "example.test:80"} {
		request, err := http.NewRequest(http.MethodPost, url+"act", strings.NewReader(`{"do": "close"}`))
		w.Must(err)
		request.Header.Set(header, value)
		if header == "Host" {
			request.Host = value
		}
		response, err := http.DefaultClient.Do(request)
		w.Must(err)
		if response.Body.Close() != nil || response.StatusCode != http.StatusForbidden {
			t.Errorf("another site's %s gave %d", header, response.StatusCode)
		}
	}
	b := openBrowser(t, url, 1200, 700)
	b.sees("#disclaimer", "gemini-test")
	b.fill("#say input", w.Model.Plan(step("<img src=x>")))
	b.click("#say button", "Send")
	b.sees("#thread", "needs approval")
	b.click("nav button", "#approvals")
	b.sees("main pre", "name: <img src=x>")
	b.click("main button", "Approve")
	b.sees("main article", "succeeded")
	w.Ran("step(name=<img src=x>)")
}

func TestTheDemoSaysThatYourToolsAreRealEvenWithNoAgent(t *testing.T) {
	w := rig.New(t, rig.Options{Redis: &redistest.Server{}})
	w.Write("approvers: {ana: U0ANA, ben: U0BEN}\npolicy: {channel: " + rig.Approvals + "}\n" + rig.Callers)
	b := openBrowser(t, startDemo(t, w.Environ(), w.Binary, "--config", w.File), 390, 760)
	b.sees("#disclaimer", "no hosted agent · your real tools")
	b.sees("nav [aria-current=true]", "approvals")
	b.holds(`getComputedStyle(document.querySelector('#messages'), '::before').content.includes('Connect your agent')`)
	b.shoot("no-agent")
}

func TestTheDemoTakesSlashCommands(t *testing.T) {
	b := openBrowser(t, startDemo(t, nil, rig.Mastbot(t)), 390, 760)
	b.sees("main button", "Approve")
	b.fill("#say input", "/mastbot freeze a bad night")
	b.holds(`(document.querySelector('#say').requestSubmit(), true)`)
	b.sees("main", "a bad night")
}

func TestTheDemoOnAPhoneForgivesAndRemembers(t *testing.T) {
	b := openBrowser(t, startDemo(t, nil, rig.Mastbot(t)), 390, 760)
	inView := func(selector, text string) {
		t.Helper()
		b.with(selector, text, "const r = e.getBoundingClientRect(); if (!e.contains(document.elementFromPoint(r.x + 40, r.y + 8))) return false")
	}

	// A reload keeps who you are and what you typed, and Back closes the form.
	b.actAs("ben")
	b.fill("#say input", "half a thought")
	b.click("main button", "Edit")
	b.fill("[name=replicas]", "5")
	b.do("reload", chromedp.Reload())
	b.sees("#people [aria-pressed=true]", "ben")
	b.holds(`document.querySelector('#say input').value == 'half a thought' && document.querySelector('[name=replicas]')?.value == '5'`)

	// A request that fails says so above the form.
	b.holds(`(window.realFetch = fetch, window.fetch = () => Promise.reject(new Error('offline')))`)
	b.click("dialog button", "Review")
	b.sees("#toast:popover-open", "offline")
	b.holds(`(document.querySelector('#say').requestSubmit(), window.fetch = realFetch)`)
	b.holds(`document.querySelector('#say input').value == 'half a thought' && !document.querySelector('#say input').readOnly`)

	// The second tap of a double tap lands on nothing.
	b.click("dialog button", "Review")
	b.with("dialog footer button", "Approve", "e.click()")
	b.click("dialog button", "Back")
	b.sees("dialog h2", "Edit call")
	b.back()
	b.holds(`!document.querySelector('#modal').open`)
	b.click("main button", "Approve")
	b.with("main button", "Approve all", "e.click()")

	// The decided card stays in view and keeps the focus, and the cluster shows the change.
	inView("main h3", "scale checkout")
	inView("#cluster small", "12 × v2.4.1")
	b.holds(`document.activeElement.matches('article') && document.activeElement.textContent.includes('scale checkout')`)

	// A link leads to its own card.
	b.sees("main h3", "3 steps")
	b.click("nav button", "#incidents")
	b.click("main .replies", "")
	b.with("#thread article", "scale checkout replicas=12 needed approval", "e.querySelector('a').click()")
	inView("main h3", "scale checkout")
	b.back()
	b.sees("#thread-title", "#incidents")
	b.holds(`!document.body.textContent.includes('1 of 2')`)
}

func TestEverydayCallsOnAPhone(t *testing.T) {
	w := rig.New(t, rig.Options{Redis: &redistest.Server{}})
	b := openBrowser(t, startDemo(t, w.Environ(), w.Binary, "--config", w.File), 390, 760)
	shell := func(command string) rig.Reply { return rig.Call("shell", rig.Args{"command": command}) }
	sql := func(statement string) rig.Reply {
		return rig.Call("run_sql", rig.Args{"sql": statement, "database": "shop"})
	}
	for i, c := range []struct {
		turn  rig.Reply
		shows string
	}{
		{shell(`grep -r "password=" /etc/app && rm -rf /srv/data && echo "done"`), "rm -rf /srv/data"},
		{shell("helm upgrade db bitnami/postgresql --set auth.password=MadeUpvn8QhtBsp1,primary.persistence.enabled=false"), "persistence.enabled=false"},
		{shell("set -e\ncd /srv/app\nmysqldump -h db1 -u backup -pMadeUpL9eSayG orders | gzip > orders.sql.gz\nsystemctl restart app"), "| gzip"},
		{shell("eval API_TOKEN='x;reboot'"), "you must Reveal"},
		{sql("UPDATE users SET token=NULL,is_admin=true WHERE id=7"), "is_admin=true"},
		{sql("ALTER ROLE app WITH PASSWORD 'MadeUpl1NOjg175i' SUPERUSER"), "SUPERUSER"},
		{sql("BEGIN;\nDELETE FROM carts\n WHERE updated_at < now() - interval '30 days';\nCOMMIT;"), "interval '30 days'"},
		{rig.Call("edit_file", rig.Args{"path": "/srv/app/nginx.conf", "edits": []any{rig.Args{"oldText": "listen 80;\nkeepalive 16;\n", "newText": "listen 80;\nkeepalive 64;\n"}}}), "+ keepalive 64;"},
		{rig.Call("write_file", rig.Args{"path": "/srv/app/.env", "content": "DB_PW=MadeUpmqKf15pLm1\nSORT_KEY=created_at\n"}), "SORT_KEY=created_at"},
		{rig.Call("flush", rig.Args{"force": true}), "flush force=true"},
	} {
		b.click("nav button", "#incidents")
		b.fill("#say input", "Please tidy up, by "+w.Model.Plan(slices.Concat(rig.Say("This clears the backlog."), c.turn)))
		b.click("#say button", "Send")
		b.click("#thread a", "Open the card")
		b.sees("main article", c.shows)
		b.shoot(fmt.Sprint(i))
	}
}

func TestTheDemoNeverPutsOneThingInAnothersPlace(t *testing.T) {
	// atPlan opens a phone on the demo once its first card is decided, and its plan waits below that.
	atPlan := func(t *testing.T) browser {
		b := openBrowser(t, startDemo(t, nil, rig.Mastbot(t)), 390, 760)
		b.click("main button", "Approve")
		b.sees("main h3", "3 steps")
		return b
	}
	openThread := func(b browser) {
		b.with("main article", "scale checkout", "if (!e.querySelector('.replies')) return false; e.querySelector('.replies').click()")
		b.sees("#thread-title", "Thread")
	}
	const readingTheFirst = `document.elementFromPoint(200, document.querySelector('#messages').getBoundingClientRect().top + 60).closest('article').textContent.includes('scale checkout')`
	for name, test := range map[string]func(browser){
		"the card being read": func(b browser) {
			b.holds(readingTheFirst)
			b.do("reload", chromedp.Reload())
			b.sees("main h3", "3 steps")
			b.holds(readingTheFirst)
			b.click("nav button", "#incidents")
			b.back()
			b.actAs("ben")
			b.sees("main h3", "3 steps")
			b.holds(readingTheFirst)
		},
		"a covered card": func(b browser) {
			openThread(b)
			b.holds(`[...document.querySelectorAll('main button')].every(e => (e.focus(), document.activeElement != e))`)
		},
		"a refusal": func(b browser) {
			b.actAs("sam")
			b.click("nav button", "#incidents")
			b.click("main .replies", "")
			b.fill("#reply input", "/mastbot freeze now")
			b.click("#reply button", "Send")
			b.sees("#thread .private, #toast:popover-open", "Only an approver")
		},
		"a draft": func(b browser) {
			b.fill("#say input", "half a thought")
			b.actAs("ben")
			b.holds(`document.querySelector('#say input').value == ''`)
			openThread(b)
			b.fill("#reply input", "about the first")
			b.click("nav button", "#incidents")
			b.click("main .replies", "")
			b.sees("#thread-title", "#incidents")
			b.holds(`document.querySelector('#reply input').value == ''`)
		},
		"a revealed secret": func(b browser) {
			b.click("main button", "Reveal")
			b.sees("dialog", "MadeUp7xK2pQ9w")
			b.click("dialog button", "Cancel")
			b.holds(`!document.documentElement.outerHTML.includes('MadeUp7xK2pQ9w')`)
		},
	} {
		t.Run(name, func(t *testing.T) { test(atPlan(t)) })
	}
}

func TestARestartedDemoForgetsWhatWasTyped(t *testing.T) {
	port := strconv.Itoa(redistest.FreePort(t))
	first := rig.Spawn(t, nil, rig.Mastbot(t), "demo", "--port", port)
	b := openBrowser(t, pageOf(t, first), 390, 760)
	b.click("main button", "Edit")
	b.fill("[name=replicas]", "5")
	first.Kill()
	startDemo(t, nil, rig.Mastbot(t), "--port", port)
	b.do("reload", chromedp.Reload())
	b.click("main button", "Edit")
	b.holds(`document.querySelector('[name=replicas]')?.value == '12'`)
}
