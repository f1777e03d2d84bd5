package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/policy"
)

const (
	people  = "agent:\n  model: m\napprovers: {ana: U0ANA, ben: U0BEN, cy: U0CY}\n"
	minimal = people + "policy:\n  channel: C0CARDS\n"
)

func load(t *testing.T, text string) (*File, error) {
	path := filepath.Join(t.TempDir(), "mastbot.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func mustLoad(t *testing.T, text string) *File {
	t.Helper()
	f, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestAFileAsPeopleSaveItReadsTheSame(t *testing.T) {
	const clean = "agent:\n  model: m\n  instruction: |\n    Vérifie {ça}.\n    Puis agis.\napprovers:\n  zoë: U0ZOE\npolicy:\n  channel: C0CARDS\n  expire_after: 1d12h\n"
	for _, text := range []string{clean, "\ufeff" + clean, strings.ReplaceAll("\ufeff"+clean, "\n", "\r\n"), "---\n" + strings.ReplaceAll(clean, "S\n", "S  \n\n"), strings.TrimSpace(clean)} {
		if f := mustLoad(t, text); f.Instruction != "Vérifie {ça}.\nPuis agis.\n" || f.Policy.Approvers["zoë"] != "U0ZOE" || f.Policy.Defaults.ExpireAfter != 36*time.Hour {
			t.Errorf("%q reads as %+v", text, f.Policy)
		}
	}
}

func TestEachFaultComesWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		minimal + "  remind: 5m":                                `line 6: unknown key "remind"; the keys here are on_mutation, read_only`,
		minimal + "  read_only:\n  - a\n  - {tool: x}":          `line 8: unknown key "tool"; the keys here are tools, when`,
		minimal + "  rules:\n  - preview: {tool: a, diffs: b}":  `line 7: unknown key "diffs"`,
		minimal + "  remind_after: 15":                          `line 6: "15" is not a duration`,
		minimal + "  require: {ana: 1.5}":                       "line 6: policy.require.ana must be a whole number",
		minimal + "  read_only: get":                            "line 6: policy.read_only must be a list",
		minimal + "  deny: [wipe]":                              "line 6: policy.deny[0] must be a map",
		minimal + "read_only: [a]":                              `line 6: unknown key "read_only"; indent it under policy`,
		minimal + "\tsecrets: []":                               "not tabs",
		minimal + "  secrets: [@a]":                             "begins with @",
		minimal + "  read_only: [*_get]":                        "put quotes around",
		minimal + "  deny:\n  - tools: [a]\n    when: args.n >": "line 8: policy.deny[0].when: CEL",
		minimal + "  read_only:\n  - tools: [a]\n    when:":     "line 8: policy.read_only[0].when: has no value",
		minimal + "  read_only:\n  - when: !has(args.a)":        "begins with !",
		minimal + "  secrets:\n  - !Bash\n":                     "line 7: policy.secrets[0]: begins with !",
		minimal + "  deny:\n  - tools:\n    - !Bash\n":          "line 8: policy.deny[0].tools[0]: begins with !",
		minimal + "  deny:\n  -\n":                              "policy.deny[0]: is empty",
		minimal + "  on_mutation:":                              "line 6: policy.on_mutation: has no value",
		minimal + "  channel: C0OTHER":                          "line 6",
		minimal + "---\npolicy: {}":                             "mastbot.yaml",
		minimal + "mcp_servers:\n  a: {args: [x]}":              "line 7: mcp_servers.a: needs either command or url",
		minimal + "mcp_servers: {a: {url: u, headers: s3cret}}": "line 6: mcp_servers.a.headers must be a map",
		people + "policy:\n  channel: '#approvals'":             `line 5: policy.channel: "#approvals" is not a channel ID`,
		people + "policy:\n  channel: #approvals":               "line 5: policy.channel: is required: the ID",
		strings.Replace(minimal, "U0BEN", "'@ben'", 1):          "line 3: approvers.ben",
		strings.Replace(minimal, "ben", `"ana.-1": "", ben`, 1): "approvers.ana.-1",
		"# nothing yet\n":                                       "is empty",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), "config.") {
			t.Errorf("%q: want %q, got %v", strings.TrimPrefix(text, minimal), want, err)
		}
	}
}

func TestVariablesAreExpandedAndTheSecretOnesKept(t *testing.T) {
	t.Setenv("K", "key-value-1\n")
	t.Setenv("P", "/a/plain/path")
	servers, secrets, err := mustLoad(t, minimal+`mcp_servers:
  a: {url: "https://example.test/?key=${K}"}
  b: {command: x, args: [--port, 8080], env: {CONFIG: "${P}", DEBUG: true, PRICE: $5, DB_PASS: literal-2}}`).Servers()
	got := fmt.Sprint(servers["a"].URL, servers["b"].Args, servers["b"].Env, err)
	if all := strings.Join(secrets, " "); got != "https://example.test/?key=key-value-1[--port 8080] map[CONFIG:/a/plain/path DB_PASS:literal-2 DEBUG:true PRICE:$5] <nil>" ||
		!strings.Contains(all, "key-value-1") || !strings.Contains(all, "literal-2") || strings.Contains(all, "plain") {
		t.Fatal(got, secrets)
	}
}

// decide sums up what a policy does with a call.
func decide(t *testing.T, f *File, tool, argsJSON string) string {
	t.Helper()
	p, err := policy.New(f.Policy)
	call := approval.Call{Tool: tool}
	if err != nil || json.Unmarshal([]byte(argsJSON), &call.Args) != nil {
		t.Fatal(err, argsJSON)
	}
	if class := p.Judge(call).Class; class != approval.Mutating {
		return string(class)
	}
	terms, _ := p.Terms(call)
	var seats []string
	for _, seat := range terms.Seats {
		seats = append(seats, fmt.Sprint(seat.Role, ": ", seat.Count))
	}
	return strings.Replace(strings.Join(seats, ", "), "*: 1", "any approver", 1)
}

func yamlBlocks(t *testing.T, path string) (blocks []string) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func TestTheDocsExamplesLoad(t *testing.T) {
	for _, doc := range []string{"../../README.md", "../../docs/configuration.md"} {
		mustLoad(t, yamlBlocks(t, doc)[0])
	}
}

// A fuller policy for kubernetes-mcp-server than the example's, from a document that is not kept in this repository.
func TestAKubernetesPolicy(t *testing.T) {
	path := os.Getenv("MASTBOT_TEST_KUBERNETES_POLICY")
	if path == "" {
		t.Skip("MASTBOT_TEST_KUBERNETES_POLICY is not set")
	}
	f := mustLoad(t, people+"groups: {sre: [ana, ben]}\n"+yamlBlocks(t, path)[0])
	manifest := func(text string) string { return jsonval.Compact(approval.Args{"resource": text}) }
	for _, c := range [][3]string{
		{"resources_scale", `{"namespace": "prod"}`, "read-only"},
		{"resources_scale", `{"namespace": "prod", "scale": 2}`, "sre: 2"},
		{"resources_scale", `{"namespace": "staging", "scale": 2}`, "sre: 1"},
		{"resources_scale", `{"scale": 2}`, "denied"},
		{"resources_scale", `{"namespace": "", "scale": 2}`, "denied"},
		{"resources_scale", `{"namespace": 7, "scale": 2}`, "sre: 2"},
		{"resources_scale", `{"namespace": ["staging"], "scale": 2}`, "sre: 2"},
		{"resources_scale", `{"namespace": null, "scale": 2}`, "sre: 2"},
		{"resources_get", `{"kind": "secret"}`, "denied"},
		{"pods_delete", `{"namespace": "kube-system"}`, "denied"},
		{"pods_delete", `{"namespace": "staging"}`, "sre: 1"},
		{"resources_create_or_update", manifest("kind: A\nmetadata: {namespace: staging}\ndata: " + strings.Repeat("x", 500_000)), "sre: 1"},
		{"resources_create_or_update", manifest("# namespace: staging\nkind: A\nmetadata: {namespace: prod}"), "sre: 2"},
		{"resources_create_or_update", manifest("kind: A\nmetadata: {namespace: staging, namespace: prod}"), "denied"},
		{"resources_create_or_update", manifest("kind: A\nmetadata: {namespace: staging}\n--- # more\nkind: B"), "denied"},
		{"resources_create_or_update", manifest("kind: SECRET\nmetadata: {namespace: staging}"), "denied"},
		{"resources_create_or_update", manifest("kind: Namespace\nmetadata: {name: x}"), "denied"},
	} {
		if got := decide(t, f, c[0], c[1]); got != c[2] {
			t.Errorf("%s %.100s is %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestTheReferenceNamesEveryKey(t *testing.T) {
	doc, _ := os.ReadFile("../../docs/configuration.md")
	for _, key := range regexp.MustCompile(`"(\w+)": \{`).FindAllStringSubmatch(jsonval.Pretty(schemaOf(reflect.TypeFor[document]())), -1) {
		if name := key[1]; name != "properties" && name != "items" && name != "additionalProperties" && !strings.Contains(string(doc), name) {
			t.Errorf("docs/configuration.md lacks %s", name)
		}
	}
}
