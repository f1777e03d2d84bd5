package mastbot_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/mastbot/mastbot/"

// list maps each package of the module, without the module's path, to a list that `go list` gives for it.
func list(t *testing.T, field string) map[string][]string {
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(output), module, "")) {
		fields := strings.Fields(line)
		packages[fields[0]] = fields[1:]
	}
	return packages
}

// The folders of internal/ are the map that ARCHITECTURE.md explains. A new package goes under one of them.
func TestTheTreeShowsTheArchitecture(t *testing.T) {
	for folder, want := range map[string]string{
		"internal":         "agent auditlog callers config demo metrics requests standin text upstream work",
		"slackui/internal": "client deliver form inbound markdown render rendertest",
	} {
		entries, err := os.ReadDir(folder)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s holds %s, want %s", folder, got, want)
		}
	}
}

func TestImportsPointInward(t *testing.T) {
	const (
		adk       = `adk|genai`
		clients   = `slack-go|go-redis`
		frontEnds = `^(gate|slackui|store|mcptools|models|internal/agent/resume|internal/callers/(api|gateway|hook))$`
		work      = `^internal/work$`
	)
	// What each package, and each one beneath it if it ends in a slash, must not depend on, directly or not.
	forbidden := map[string][]string{
		"internal/text/":            {adk, clients, frontEnds, work, `^(approval|policy)$`},
		"approval":                  {adk, clients, frontEnds, work, `cel-go|^policy$`},
		"policy":                    {adk, clients, frontEnds, work},
		"internal/requests/calls":   {adk, clients, frontEnds, work},
		"internal/upstream":         {adk, clients, frontEnds, work},
		"internal/requests":         {adk, clients, frontEnds},
		"internal/callers/":         {adk, clients},
		"internal/callers/hook":     {`^internal/(callers/api|requests|metrics)$`},
		"internal/callers/client":   {`^internal/(callers/api|requests|metrics)$`},
		"internal/agent/":           {clients},
		"gate":                      {clients, `cel-go|^(internal/agent/resume|store)$`},
		"mcptools":                  {clients, `^(gate|internal/agent/resume|store)$`},
		"store":                     {`slack-go|^(gate|internal/agent/resume|slackui|internal/requests)$`},
		"slackui":                   {`adk|go-redis`},
		"slackui/internal/render":   {`^slackui/`},
		"slackui/internal/form":     {`^slackui/internal/(client|deliver|inbound)$`},
		"slackui/internal/markdown": {`^slackui/internal/(client|deliver|inbound)$`},
		"slackui/internal/client":   {`^slackui/internal/(deliver|inbound)$`},
		"cmd/demo":                  {`openai-go|anthropic-sdk-go`},
	}
	packages := list(t, "Deps")
	for rule, patterns := range forbidden {
		isForbidden := regexp.MustCompile(strings.Join(patterns, "|")).MatchString
		checked := 0
		for name, dependencies := range packages {
			isBeneath := strings.HasSuffix(rule, "/") && strings.HasPrefix(name, rule)
			if name != rule && !isBeneath {
				continue
			}
			checked++
			if i := slices.IndexFunc(dependencies, isForbidden); i >= 0 {
				t.Errorf("%s depends on %s", name, dependencies[i])
			}
		}
		if checked == 0 {
			t.Errorf("%s is gone", rule)
		}
	}
}

func TestEachClientLibraryHasOneUser(t *testing.T) {
	for name, imports := range list(t, "Imports") {
		for library, user := range map[string]string{"slack-go": "slackui/internal/", "go-redis": "store"} {
			uses := slices.ContainsFunc(imports, func(path string) bool { return strings.Contains(path, library) })
			if uses && !strings.HasPrefix(name, user) && !strings.HasPrefix(name, "internal/standin/") {
				t.Errorf("%s imports %s", name, library)
			}
		}
	}
}

// A request reaches Redis only through these fields of a commit.
func TestOnlyRequestsWritesARequest(t *testing.T) {
	writes := regexp.MustCompile(`(?i:commit|pending)\.(Requests|Forgotten) = |work\.Commit\{[^}]*(Requests|Forgotten):`)
	writers := map[string]bool{}
	for name, files := range list(t, "GoFiles") {
		for _, file := range files {
			source, err := os.ReadFile(filepath.Join(strings.TrimPrefix(name, strings.TrimSuffix(module, "/")), file))
			if err != nil {
				t.Fatal(err)
			}
			if writes.Match(source) {
				writers[name] = true
			}
		}
	}
	if len(writers) != 1 || !writers["internal/requests"] {
		t.Fatalf("requests are written by %v", writers)
	}
}
