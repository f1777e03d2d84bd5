package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

func TestTheManualsScriptsDeployOnlyWithAClaimAndFailWithTheDeployment(t *testing.T) {
	for _, program := range []string{"bash", "curl", "jq", "openssl"} {
		redistest.Need(t, program)
	}
	t.Parallel()
	scripts := map[string]string{
		"docs/api.md":      "(?s)```sh\n(.*?)```",
		"docs/identity.md": "(?s)- run: \\|\n(.*?)```",
	}
	cases := []struct {
		name           string
		redirectsClaim bool
		deployExit     int
		wantRuns       int
		wantSuccess    bool
	}{
		{name: "a deployment that works", wantRuns: 1, wantSuccess: true},
		{name: "a deployment that fails", deployExit: 1, wantRuns: 1},
		{name: "a claim that is redirected", redirectsClaim: true},
	}
	for page, pattern := range scripts {
		for _, c := range cases {
			t.Run(page+"/"+c.name, func(t *testing.T) {
				w, bot := start(t, rig.Options{Config: rig.Callers})
				front := frontOf(t, bot, c.redirectsClaim)
				script := regexp.MustCompile(pattern).FindStringSubmatch(example(t, page))[1]
				script = strings.NewReplacer("./deploy", "deploy", `echo "deploying `, `deploy "`).Replace(script)
				deploy := fmt.Sprintf("deploy() { echo ran the deployment; return %d; }\n", c.deployExit)
				env := []string{
					"MASTBOT_URL=" + front, "MASTBOT_TOKEN=" + rig.Token("ci"),
					"ACTIONS_ID_TOKEN_REQUEST_URL=" + front + "/token?", "GITHUB_RUN_ID=1", "GITHUB_SHA=abc",
					"PATH=" + os.Getenv("PATH"),
				}
				job := rig.Spawn(t, env, "bash", "-e", "-c", deploy+script)
				w.Click(ben, w.Card(1), "Approve")
				succeeded := job.Wait() == 0
				runs := strings.Count(job.Output(), "ran the deployment")
				if runs != c.wantRuns || succeeded != c.wantSuccess {
					t.Errorf("it deployed %d times, and succeeded is %t: %s", runs, succeeded, job.Output())
				}
			})
		}
	}
}

// frontOf starts a proxy to the bot, and returns its URL. At /token it gives a caller's token, in the form that
// GitHub gives a JWT.
func frontOf(t *testing.T, bot *rig.Bot, redirectsClaim bool) string {
	target, err := url.Parse(bot.URL)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(target))
	mux.HandleFunc("/token", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"value": %q}`, rig.Token("ci"))
	})
	if redirectsClaim {
		mux.Handle("/v1/requests/{id}/claim", http.RedirectHandler("/login", http.StatusFound))
	}
	front := httptest.NewServer(mux)
	t.Cleanup(front.Close)
	return front.URL
}
