package mastbot_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestImportsPointInward(t *testing.T) {
	const module = "github.com/mastbot/mastbot/"
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	// What each package may import of this module, and of ADK, Slack, Redis, MCP and CEL.
	allowed := map[string]string{
		"approval":           "",
		"policy":             "approval cel-go",
		"gate":               "approval internal/agenttree adk",
		"mcptools":           "approval adk modelcontextprotocol",
		"store":              "approval internal/work adk go-redis",
		"resume":             "approval policy gate internal/work internal/agenttree adk",
		"slackui":            "approval internal/work slack-go",
		"internal/work":      "approval",
		"internal/agenttree": "adk",
		"internal/auditlog":  "approval",
		"internal/config":    "approval policy mcptools",
		"internal/api":       "approval policy resume internal/work",
		"internal/slacksim":  "",
	}
	outside := regexp.MustCompile(`adk|slack-go|go-redis|modelcontextprotocol|cel-go`)
	for line := range strings.Lines(string(output)) {
		fields := strings.Fields(line)
		name := strings.TrimPrefix(fields[0], module)
		may, ruled := allowed[name]
		delete(allowed, name)
		for _, path := range fields[1:] {
			target, own := strings.CutPrefix(path, module)
			if !own {
				target = outside.FindString(path)
			}
			guarded := (target == "slack-go" || target == "go-redis") && name != "internal/redistest"
			if (ruled || guarded) && target != "" && !slices.Contains(strings.Fields(may), target) {
				t.Errorf("%s imports %s", name, path)
			}
		}
	}
	if len(allowed) > 0 {
		t.Errorf("these packages are gone: %v", allowed)
	}
}
