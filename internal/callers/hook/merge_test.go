package hook

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAMergeReplacesOnlyMastbotsOwnHooks(t *testing.T) {
	const old = `{
		"permissions": {"allow": ["Bash(mastbot hook *)", "Bash(mastbot hook codex)"]},
		"hooks": {"PreToolUse": [
			{"hooks": [{"command": "echo the mastbot hook ran"}]},
			{"hooks": [{"command": "lint", "statusMessage": "before mastbot hook claude-code"}]},
			{"hooks": [{"command": "/old/mastbot hook claude-code"}]},
			{"hooks": [{"command": "/old/mastbot hook claude-code --wait 5m"}, {"command": "notify"}]}
		]}}`
	settings := claudeSettings("https://bot.test")[1].Settings
	merged, err := mergeJSON(old, settings)
	if err != nil || strings.Contains(merged, "/old/") {
		t.Fatal(merged, err)
	}
	for _, kept := range []string{"Bash(mastbot hook *)", "Bash(mastbot hook codex)", "echo the mastbot hook ran", "lint", "notify"} {
		if !strings.Contains(merged, kept) {
			t.Errorf("%s is gone", kept)
		}
	}
	if again, err := mergeJSON(merged, settings); again != merged {
		t.Errorf("a second merge gives %s, %v", again, err)
	}
}

// Gemini CLI takes the comments out of its settings, and then refuses anything that is not strict JSON.
func TestAMergeIntoAFileWithCommentsAddsNoTrailingComma(t *testing.T) {
	const old = "{\n  // my theme\n  \"theme\": \"dark\",\n  \"tools\": [\n    \"a\" // the last\n  ]\n}\n"
	merged, err := mergeJSON(old, geminiSettings("https://bot.test")[0].Settings)
	if err != nil || strings.Count(merged, "// my theme")+strings.Count(merged, "// the last") != 2 {
		t.Fatal(merged, err)
	}
	if strict := strings.NewReplacer("// my theme", "", "// the last", "").Replace(merged); !json.Valid([]byte(strict)) {
		t.Errorf("without its comments, this is not JSON:\n%s", merged)
	}
}
