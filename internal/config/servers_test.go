package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestArgsAreExpandedUnlessTheVariableIsTheServersOwn(t *testing.T) {
	t.Setenv("MYDIR", "/srv")
	t.Setenv("REGION", "us")
	t.Setenv("REDIS_URL", "redis://bot")
	for server, want := range map[string]string{
		`command: bash, args: [-c, "cd ${MYDIR}; x ${REGION:-eu} ${NONE:-1}"]`:        "[-c cd /srv; x us 1]",
		`command: x, args: [-c, "${MYDIR}/conf.yaml"]`:                                "[-c /srv/conf.yaml]",
		`command: ssh, args: [-c, "${REGION}"]`:                                       "[-c us]",
		`command: bash, args: [run.sh, -c, "${REGION}"], env: {REGION: eu}`:           "[run.sh -c us]",
		`command: sh, args: [-c, "x ${NONE}"]`:                                        "${NONE} is not set",
		`command: sh, args: [-c, ". ./env; x ${MCP_NONE}"]`:                           "${MCP_NONE} is not set",
		`command: sh, args: [-c, "x ${REGION}"], env: {REGION: eu}`:                   "[-c x ${REGION}]",
		`command: sh, args: [-c, "x ${1} ${PWD} ${f%.*} $REGION", "${REGION}"]`:       "[-c x ${1} ${PWD} ${f%.*} $REGION us]",
		`command: sh, args: [-c, "d=1; for f in a; do read r; x ${d}${f}${r}; done"]`: "x ${d}${f}${r}; done]",
		`command: sh, args: [-c, ". ./env; x ${NONE} ${MYDIR}"]`:                      "x ${NONE} /srv]",
		`command: sh, args: [-c, "x ${NONE:-${MYDIR}}"]`:                              "x ${NONE:-/srv}]",
		`command: sh, args: [-c, "x ${REDIS_URL:-own}"]`:                              "x ${REDIS_URL:-own}]",
		`command: env, args: [bash, -eo, pipefail, -lc, "d=${MYDIR}; x ${d}"]`:        "d=/srv; x ${d}]",
		`command: mcp-remote, args: ["Authorization:${AUTH}"], env: {AUTH: a}`:        "[Authorization:${AUTH}] <nil>",
	} {
		servers, _, err := mustLoad(t, minimal+"mcp_servers: {a: {"+server+"}}").Servers()
		got := fmt.Sprint(servers["a"].Args, err)
		if !strings.Contains(got, want) || (err != nil) != strings.Contains(want, "not set") {
			t.Errorf("%s: want %s, got %s", server, want, got)
		}
	}
}

func TestAnEmptyVariableGivesWayToItsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte("hunter22\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TOKEN", "")
	t.Setenv("TOKEN_FILE", path)
	servers, _, err := mustLoad(t, minimal+`mcp_servers: {a: {command: x, env: {T: "${TOKEN}"}}}`).Servers()
	if got := servers["a"].Env["T"]; got != "hunter22" || err != nil {
		t.Errorf("the server gets %q, %v", got, err)
	}
}
