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

func TestImportsPointInward(t *testing.T) {
	const frontEnds = `^(gate|resume|slackui|store|mcptools|models|internal/api|internal/gateway|internal/hook)$`
	// What each package must not depend on, directly or not.
	forbidden := map[string]string{
		"approval":          `adk|slack|go-redis|cel-go|^policy$|^internal/work$|` + frontEnds,
		"policy":            `adk|slack|go-redis|^internal/work$|` + frontEnds,
		"gate":              `slack|go-redis|cel-go|^(resume|store)$`,
		"mcptools":          `slack|go-redis|^(gate|resume|store)$`,
		"store":             `slack-go|^(gate|resume|slackui|internal/requests)$`,
		"internal/requests": `adk|genai|slack|go-redis|` + frontEnds,
		"internal/calls":    `adk|genai|slack|go-redis|^internal/work$|` + frontEnds,
		"internal/upstream": `adk|genai|slack|go-redis|^internal/work$|` + frontEnds,
		"internal/gateway":  `adk|genai|slack-go|go-redis`,
		"resume":            `slack-go|go-redis`,
		"slackui":           `adk|go-redis`,
		"cmd/demo":          `openai-go|anthropic-sdk-go`,
	}
	dependencies := list(t, "Deps")
	for name, pattern := range forbidden {
		if dependencies[name] == nil {
			t.Errorf("%s is gone", name)
		}
		if i := slices.IndexFunc(dependencies[name], regexp.MustCompile(pattern).MatchString); i >= 0 {
			t.Errorf("%s depends on %s", name, dependencies[name][i])
		}
	}
}

func TestEachClientLibraryHasOneUser(t *testing.T) {
	for name, imports := range list(t, "Imports") {
		for library, user := range map[string]string{"slack-go": "slackui", "go-redis": "store"} {
			uses := slices.ContainsFunc(imports, func(path string) bool { return strings.Contains(path, library) })
			if uses && name != user && !strings.HasPrefix(name, "internal/standin/") {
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
