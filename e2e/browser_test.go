package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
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
	p := rig.Spawn(t, env, binary, append([]string{"demo"}, args...)...)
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
	if _, err := chromedp.Run(b.ctx, chromedp.Poll[bool](script, chromedp.WithPollingTimeout(time.Minute))); err != nil {
		b.t.Fatalf("no %s with %q: %v", selector, text, err)
	}
}

func (b browser) sees(selector, text string)  { b.t.Helper(); b.with(selector, text, "") }
func (b browser) click(selector, text string) { b.t.Helper(); b.with(selector, text, "e.click()") }
func (b browser) fill(selector, text string) {
	b.t.Helper()
	b.with(selector, "", fmt.Sprintf("e.value = %q", text))
}

// shoot saves a screenshot in the folder MASTBOT_TEST_SHOTS, if that is set.
func (b browser) shoot(name string) {
	if dir := os.Getenv("MASTBOT_TEST_SHOTS"); dir != "" {
		image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		if err != nil || os.WriteFile(filepath.Join(dir, filepath.Base(b.t.Name())+"-"+name+".png"), image, 0o600) != nil {
			b.t.Fatal("cannot save a screenshot", err)
		}
	}
}

func TestTheDemoInABrowser(t *testing.T) {
	for name, size := range map[string][2]int64{"desktop": {1200, 560}, "phone": {390, 760}} {
		t.Run(name, func(t *testing.T) {
			b := openBrowser(t, startDemo(t, nil, rig.Mastbot(t)), size[0], size[1])
			b.sees("main article", "replicas 3 → 12")
			b.sees("#disclaimer", "scripted model")
			b.shoot("1-card")

			b.click("#people button", "sam")
			b.sees("#people [aria-pressed=true]", "sam")
			b.click("main button", "Approve")
			b.sees("main .private", "not an approver")
			b.click("#people button", "ana")
			b.sees("#people [aria-pressed=true]", "ana")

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
			b.sees("#cluster", "4 × shop/checkout:2.4.1")

			b.sees("main article", "set_image checkout")
			b.click("main button", "Approve")
			b.sees("#cluster", "4 × shop/checkout:2.4.0")

			b.sees("main article", "restart cache")
			b.click("main button", "Reject")
			b.fill("[name=Reason]", "Not during the sale.")
			b.click("dialog button", "Reject")
			b.sees("main article", "rejected by @ana")
			b.with("main article:has(.replies)", "scale checkout", "e.querySelector('.replies').click()")
			b.sees("#thread", "succeeded")
			b.shoot("4-audit")
			b.click("nav button", "#incidents")
			b.click("main .replies", "")
			b.sees("#thread", "ana rejected that (“Not during the sale.”)")
			b.shoot("5-conversation")
			if cluster, _ := chromedp.Run(b.ctx, chromedp.TextContent("#cluster")); strings.Contains(cluster, "restarts") {
				t.Fatal("the rejected restart happened")
			}
		})
	}
}

func TestTheDemoRunsYourOwnConfiguration(t *testing.T) {
	w := rig.New(t, rig.Options{Redis: &redistest.Server{}})
	url := startDemo(t, w.Environ(), w.Binary, "--config", w.File)
	for header, value := range map[string]string{"Origin": "https://example.test", "Host": "example.test:80"} {
		request, err := http.NewRequest(http.MethodPost, url+"act", strings.NewReader(`{"do": "close"}`))
		w.Must(err)
		if request.Header.Set(header, value); header == "Host" {
			request.Host = value
		}
		response, err := http.DefaultClient.Do(request)
		if w.Must(err); response.Body.Close() != nil || response.StatusCode != http.StatusForbidden {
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
