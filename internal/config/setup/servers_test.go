package setup

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/config"
)

// read drafts a configuration from the text of .vscode/mcp.json in a new directory.
func read(t *testing.T, text string) (*Draft, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	path := filepath.Join(".vscode", "mcp.json")
	if err := os.Mkdir(".vscode", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	d := &Draft{Approvers: map[string]string{"ana": "U0ANA"}, Channel: "C0CARDS"}
	return d, d.ReadServers(path)
}

func readServer(t *testing.T, keys string) *Draft {
	t.Helper()
	d, err := read(t, `{"mcpServers": {"a": {`+keys+`}}}`)
	if err != nil {
		t.Errorf("%s: %v", keys, err)
	}
	return d
}

func TestOnlyTheSecretPartBecomesAVariable(t *testing.T) {
	const (
		uuid   = "5f2b8c1e-9a7d-4e3b-8c6f-1d2e3f4a5b6c"
		base64 = "ZjQ5YTk3ZDItMWIzYy00ZTVm"
	)
	for _, c := range []struct{ keys, secret, want string }{
		{`"url": "https://h.test/api/mcp/s/%s/mcp"`, base64 + "==", "/s/${MCP_A_URL_SECRET}/mcp"},
		{`"url": "https://h.test/%s/mcp"`, uuid, "test/${MCP_A_URL_SECRET}/mcp"},
		{`"url": "https://h.test/%s/mcp"`, "qhzkwmvbxtrplsdnfgjcyaeu", "test/${MCP_A_URL_SECRET}/mcp"},
		{`"url": "https://h.test/mcp?api_key=%s&v=2"`, "hunter22", "api_key=${MCP_A_API_KEY}&v=2"},
		{`"command": "x", "args": ["--key", "%s"]`, uuid, "${MCP_A_KEY_SECRET}"},
		{`"command": "x", "args": ["--key", "%s"]`, "correcthorse", "${MCP_A_KEY_SECRET}"},
		{`"command": "x", "args": ["--pat=%s"]`, "correcthorse", "--pat=${MCP_A_PAT_SECRET}"},
		{`"command": "x", "args": ["%s"]`, "ab/" + base64 + "/cd", "${MCP_A_ARG_1_SECRET}"},
		{`"command": "x", "args": ["%s"]`, "a8Kd93jfQ2", "${MCP_A_ARG_1_SECRET}"},
		{`"command": "x", "args": ["%s"]`, "9f3b7c1e5a2d", "${MCP_A_ARG_1_SECRET}"},
		{`"command": "x", "env": {"ACCOUNT": "%s"}`, "x7GqP2mZ", "${MCP_ACCOUNT_SECRET}"},
		{`"command": "x", "env": {"DB_PW": "%s"}`, "hunter", "${MCP_DB_PW"},
		{`"command": "x", "env": {"DB_PASS": "%s"}`, "hunter", "${MCP_DB_PASS"},
		{`"command": "x", "env": {"API_KEY": "%s"}`, "abc", "${MCP_API_KEY"},
		{`"command": "x", "env": {"WEATHER_KEY": "%s"}`, "abc123", "${MCP_WEATHER_KEY"},
		{`"command": "x", "args": ["-H", "X-Team: %s"]`, "hunter22", "X-Team: ${MCP_A_X_TEAM_SECRET}"},
		{`"command": "x", "args": ["postgres://u:%s@db/x"]`, "hunter22", "u:${MCP_A_ARG_1_SECRET}@db/x"},
		{`"command": "x", "args": ["-e", "DB_PASSWORD=%s"]`, "hunter 22", "DB_PASSWORD=${MCP_A_DB_PASSWORD}'"},
		{`"command": "x", "args": ["--password", "%s"]`, "-abc123", "${MCP_A_PASSWORD}"},
		{`"command": "x", "env": {"DSN": "Server=a;Password=%s;"}`, "hunter 22", "Password=${MCP_PASSWORD};"},
		{`"command": "x", "env": {"H": "{\"Authorization\": \"Bearer %s\"}"}`, "ntn_abcdefgh", "Bearer ${MCP_AUTHORIZATION}"},
		{`"command": "x", "args": ["{\"apiKey\":\"%s\"}"]`, "hunter22", "${MCP_A_APIKEY}"},
		{`"command": "sh", "args": ["-c", "STRIPE_KEY=%s x"]`, "correcthorse", "STRIPE_KEY=${MCP_A_STRIPE_KEY_SECRET} x"},
		{`"url": "https://h.test/mcp?pat=%s&v=2"`, "correcthorse", "pat=${MCP_A_PAT_SECRET}&v=2"},
		{`"command": "npx x --token %s"`, "hunter22", "${MCP_A_TOKEN}"},
		{`"command": "API_TOKEN=%s npx x"`, "hunter22", "API_TOKEN=${MCP_A_API_TOKEN} npx x"},
		{`"command": "sh", "args": ["-c", "cd /; x --key '%s' -v"]`, "correcthorse", "${MCP_A_KEY_SECRET}"},
		{`"command": "x", "env": {"SESSION": "%s"}`, base64, "${MCP_SESSION_SECRET}"},
		{`"command": "x", "env": {"DB_PASSWORD": %s}`, "123456", "${MCP_DB_PASSWORD}"},
		{`"command": "x", "env": {"SECRET_KEY": "%s"}`, "/" + base64 + "/x", "${MCP_SECRET_KEY}"},
		{`"command": "x", "env": {"TOKEN": "${MY_TOKEN:-%s}"}`, "hunter22", "${MY_TOKEN}"},
		{`"url": "https://h.test", "headers": {"Authorization": "Bearer %s"}`, "hunter22", "Bearer ${MCP_A_AUTHORIZATION}"},
		{`"url": "https://h.test", "oauth": {"clientId": "c", "clientSecret": "%s"}`, "hunter22", "client_secret: ${MCP_A_CLIENT_SECRET}"},
		{`"url": "https://h.test", "headers": {"X-Team": "%s"}`, "hunter", "${MCP_A_X_TEAM_SECRET}"},
	} {
		keys := fmt.Sprintf(c.keys, c.secret)
		d := readServer(t, keys)
		text := d.String()
		if strings.Contains(text+fmt.Sprint(d.Notes), c.secret) || !strings.Contains(text, c.want) {
			t.Errorf("%s: want %s, got %+v", keys, c.want, d.Servers["a"])
			continue
		}
		file, err := config.Parse("new", []byte(text))
		if err != nil {
			t.Fatal(keys, err)
		}
		servers, secrets, err := file.ServersWith(d.SecretValues)
		if err != nil || len(d.SecretValues) != 1 || !strings.Contains(fmt.Sprint(servers, servers["a"].OAuth), c.secret) || !strings.Contains(fmt.Sprint(secrets), c.secret) {
			t.Errorf("%s: the server gets %v, masking %v: %v", keys, servers, secrets, err)
		}
	}
}

func TestSettingsThatAreNoSecretAreCopied(t *testing.T) {
	for _, keys := range []string{
		`"url": "https://h.test/v1/mcp", "headers": {"Accept": "application/json, text/event-stream", "X-MCP-Readonly": "true", "X-MCP-Toolsets": "repos,issues"}`,
		`"url": "https://h.test", "headers": {"Authorization": "Basic ${USER}:${PASS}"}`,
		`"command": "x", "env": {"MAX_TOKENS": "4096", "USE_AUTH": "false", "AUTH_MODE": "kubeconfig"}`,
		`"command": "x", "env": {"GOOGLE_APPLICATION_CREDENTIALS": "/etc/gcp/sa.json", "CREDENTIALS": "${HOME}/.aws/credentials"}`,
		`"command": "python311", "args": ["myDbName", "Prod2024Db", "us-east-1", "k8s-prod-eu1", "base64url", "--cache-key", "v2"], "env": {"SORT_KEY": "col1", "SLACK_TEAM_ID": "T01AB2CD3EF"}`,
		`"command": "npx", "args": ["-y", "@awslabs/mcp-server-k8s-s3-ec2@1.2.3", "--key", "./tls.pem", "--max-tokens=4096", "--no-auth", "production"]`,
		`"command": "docker", "args": ["-e", "GITHUB_TOKEN", "ghcr.io/x/y@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"]`,
	} {
		if d := readServer(t, keys); len(d.SecretValues) > 0 {
			t.Errorf("%s: lifted %v", keys, d.SecretValues)
		}
	}
}

func TestEachKeyIsHonouredOrNamed(t *testing.T) {
	for keys, want := range map[string]string{
		`"command": "x", "disabled": true`:                                     "a was left out: it is disabled",
		`"command": "x", "enabled": false`:                                     "a was left out: it is disabled",
		`"command": "x", "includeTools": []`:                                   "a was left out",
		`"command": "x", "disabledTools": ["wipe"]`:                            `{tools: ["wipe"], when: "server == \"a\""`,
		`"command": "x", "excludeTools": ["wipe"]`:                             `{tools: ["wipe"]`,
		`"command": "x", "includeTools": ["get"]`:                              "tools: [get]",
		`"command": "x", "envFile": ".env", "novel": 1`:                        "not carried over: envFile, novel",
		`"url": "https://h.test", "oauth": {}, "headersHelper": "h"`:           "not carried over: headersHelper",
		`"url": "https://h.test", "oauth": {}`:                                 "as: person",
		`"url": "https://h.test", "oauth": {"clientId": "c", "scopes": ["a"]}`: "client_id: c",
		`"url": "https://h.test", "oauth": {"callbackPort": 1}`:                "not carried over: callbackPort",
		`"url": "https://h.test", "env": {"A": "b"}`:                           "not carried over: env",
		`"type": "ws", "url": "wss://h.test"`:                                  "a was left out",
		`"url": "wss://h.test"`:                                                "a was left out",
		`"httpUrl": "https://h.test"`:                                          "url: https://h.test",
		`"serverUrl": "https://h.test"`:                                        "url: https://h.test",
		`"command": "x", "args": ["${env:HOME}", "${userHome}"]`:               "['${HOME}', '${HOME}']",
		`"command": "x", "cwd": "${workspaceFolder}/src"`:                      "cwd: ROOT/src",
		`"command": "x", "env": {"A": "${env:REDIS_URL}"}`:                     "${MCP_REDIS_URL}",
		`"command": "x", "env": {"A": "${input:api-key}"}`:                     "${MCP_API_KEY}",
		`"command": "x", /* why */ "env": {"PORT": 80, "B": null,}, //` + "\n": "PORT: '80'",
	} {
		d := readServer(t, keys)
		root, _ := os.Getwd()
		if got := d.String() + fmt.Sprint(d.Notes); !strings.Contains(got, strings.Replace(want, "ROOT", root, 1)) {
			t.Errorf("%s: want %s, got %+v %s", keys, want, d.Servers["a"], d.Notes)
		}
		if _, err := config.Parse("new", []byte(d.String())); err != nil {
			t.Errorf("%s: %v", keys, err)
		}
	}
}

func TestAFileCanDisableItsServers(t *testing.T) {
	for _, settings := range []string{`{"excluded": ["b"]}`, `{"allowed": ["a"]}`} {
		d, err := read(t, `{"mcp": `+settings+`, "mcpServers": {"a": {"command": "x"}, "b": {"command": "x"}}}`)
		if err != nil || len(d.Servers) != 1 || d.Servers["a"] == nil {
			t.Error(settings, maps.Clone(d.Servers), err)
		}
	}
}

func TestAFaultInTheFileComesWithItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"// one\n{\"servers\": {\n\"a\" {}}}":                                           "mcp.json line 3",
		"{\"servers\": {\"a\": {\"command\": \"x\",\n\"args\": \"s3cret\"}}}":           "line 2: servers.a.args must be a list",
		"{\"servers\": {\"a\": {\"command\": \"x\",\n\"env\": {\"A\": [\"s3cret\"]}}}}": "line 2: servers.a.env.A must be text",
		"[]": "line 1: the file must be an object",
	} {
		_, err := read(t, text)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}

func TestAnOriginSaysWhichPartToExport(t *testing.T) {
	for keys, want := range map[string]string{
		`"url": "https://h.test", "headers": {"Authorization": "Bearer hunter22"}`: "the header Authorization of a, without the word Bearer",
		`"command": "x", "args": ["postgres://u:hunter22@db/x"]`:                   "the secret part of argument 1 of a",
		`"command": "x", "env": {"PASSWORD": "hunter22"}`:                          "env PASSWORD of a",
	} {
		if got := slices.Collect(maps.Values(readServer(t, keys).VariableSources)); !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %q", keys, got)
		}
	}
}

func TestAVariableThatIsSetWinsOverItsSecretDefault(t *testing.T) {
	t.Setenv("API_TOKEN", "mine")
	d := readServer(t, `"command": "x", "env": {"TOKEN": "${API_TOKEN:-changeme123}"}`)
	if got := d.SecretValues["API_TOKEN"]; got != "mine" {
		t.Fatalf("it would be exported as %q", got)
	}
}

func TestAServerThatFailsForAnUnsetVariableIsBlamedForThatAlone(t *testing.T) {
	d := readServer(t, `"command": "false", "env": {"TOKEN": "${NO_SUCH_TOKEN}", "USER": "${NO_SUCH_USER}"}`)
	err := d.Survey(t.Context())
	if notes := strings.Join(d.Notes, "\n"); err != nil || !strings.Contains(notes, "${NO_SUCH_TOKEN} is not set") || strings.Contains(notes, "cannot connect") {
		t.Fatal(err, notes)
	} else if !strings.Contains(notes, "${NO_SUCH_USER} is not set") {
		t.Fatal("only one variable is named:", notes)
	}
}

func TestAFolderWithSpacesStaysOneWordOfACommandLine(t *testing.T) {
	root := filepath.Join(t.TempDir(), "My Project")
	t.Setenv("HOME", root)
	for command, want := range map[string]string{
		`printf [%s] ${workspaceFolder}/bin --stdio`:                 "[ROOT/bin][--stdio]",
		`printf [%s] "${workspaceFolder}/a" '${workspaceRoot}/b'`:    "[ROOT/a][ROOT/b]",
		`true && printf [%s] ${workspaceFolderBasename} ${userHome}`: "[My Project][ROOT]",
	} {
		d, s := &Draft{}, &Server{Command: command}
		s.splitCommandLine()
		d.rewriteValues("a", s, root)
		got, err := exec.CommandContext(t.Context(), s.Command, s.Args...).Output()
		if string(got) != strings.ReplaceAll(want, "ROOT", root) {
			t.Errorf("%s prints %s, %v", command, got, err)
		}
	}
}
