package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPastedCharacterInAValueIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"  deny: [{tools: [“delete_ns”]}]":                      "line 6: policy.deny[0].tools[0]: has a curly quote",
		"  deny: [{tools: [\"‘delete_ns’\"]}]":                  "curly quote",
		"  deny: [{call: “wipe(*”}]":                            "curly quote",
		"  deny:\n  - tools:\n    - delete_ns\u00a0":            "line 8: policy.deny[0].tools[0]: has a non-breaking",
		"  deny: [{tools: [a,\u00a0b]}]":                        "non-breaking",
		"  deny: [{tools: [\"delete\u200b_ns\"]}]":              "U+200B",
		"  deny: [{tools: [delete\u2011ns]}]":                   "typographic dash",
		"  secrets: [«dsn»]":                                    "curly quote",
		"mcp_servers: {a: {command: x, args: [“--read-only”]}}": "curly quote",
		"mcp_servers: {a: {command: x, env: {“SAFE”: 1}}}":      "curly quote",
		"mcp_servers: {a: {command: x, args: ['“a”', l’an]}}":   "<nil>",
		"  deny: [{tools: [a], reason: “Never”\u00a0!}]":        "<nil>",
	} {
		if _, err := load(t, minimal+text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}
