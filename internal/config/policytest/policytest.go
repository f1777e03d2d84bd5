// Package policytest works out what a policy would do with a call, and compares that with what its author expects.
//
// It uses the same policy code as the bot, but starts no server and runs no tool. Start with [Read] for the
// cases, then [Judge] and [Answer.Meets].
package policytest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Case is a call to try against a policy, with who makes it and the result that is expected.
type Case struct {
	Tool string        `json:"tool"`
	Args approval.Args `json:"args"`
	// Origin is "" if the case leaves it to be worked out.
	Origin approval.Origin `json:"origin"`
	// Server is nil if the case leaves it to be worked out, and "" for a tool that is on no server.
	Server    *string        `json:"server"`
	Caller    string         `json:"caller"`
	Requester string         `json:"requester"`
	Now       time.Time      `json:"now"`
	Dir       string         `json:"cwd"`
	Place     approval.Place `json:"place"`
	// Hinted says that the tool's server marks it as read-only, since no server is started to ask. It counts only if that
	// server's hints are trusted.
	Hinted bool `json:"read_only_hint"`
	// Expect is read_only, left_to_agent, denied, apply, dry_run or any_approver, or the seats that a card needs, such as
	// {"sre":2}.
	Expect json.RawMessage `json:"expect"`
	// Before stands for the preview's result, and After for the postcheck's.
	Before json.RawMessage `json:"before"`
	After  json.RawMessage `json:"after"`
	// ExpectFinding is what the postcheck should make of After. ExpectUndo is the Undo's call key, or "none".
	ExpectFinding approval.Finding `json:"expect_finding"`
	ExpectUndo    string           `json:"expect_undo"`
}

// Answer is what a policy would do with a Case. Secrets are masked in its calls and reasons.
type Answer struct {
	Call   string          `json:"call"`
	Origin approval.Origin `json:"origin"`
	Class  approval.Class  `json:"class"`
	// Result has the form of a Case's Expect.
	Result  json.RawMessage `json:"result"`
	Reason  string          `json:"reason,omitempty"`
	Rule    string          `json:"rule,omitempty"`
	Preview string          `json:"preview,omitempty"`
	// Postcheck describes the postcheck's call and its condition. Finding is what it makes of a Case's After, if that is given.
	Postcheck string           `json:"postcheck,omitempty"`
	Finding   approval.Finding `json:"finding,omitempty"`
	// Undo is the inverse call, or why there would be none.
	Undo string `json:"undo,omitempty"`
	// Effect is set for a hook's call, and for any other that has a command.
	Effect *approval.Effect `json:"effect,omitempty"`
	// Terms is set if there would be a card.
	Terms *approval.Terms `json:"-"`
}

const anyApprover = "any_approver"

// expectWords lists what a case's expect may be, other than seats.
var expectWords = []string{"read_only", "left_to_agent", "denied", "apply", "dry_run", anyApprover}

// Meets reports whether the Result is what a case expects. It compares bytes, so Expect must be compact JSON
// with sorted keys, as [Read] leaves it.
func (a Answer) Meets(c Case) bool { return string(a.Result) == string(c.Expect) }

// PostcheckOrUndoMiss says how the postcheck or the Undo differs from what a case expects, or is "" if neither does.
func (a Answer) PostcheckOrUndoMiss(c Case) string {
	if c.ExpectFinding != "" && c.ExpectFinding != a.Finding {
		finding := cmp.Or(a.Finding, "none (it needs a postcheck, and after)")
		return fmt.Sprintf("has the finding %s, and %s was expected", finding, c.ExpectFinding)
	}
	undo := cmp.Or(a.Undo, noUndo)
	// An expected "none" is also met by "none, since …".
	undoIsMet := c.ExpectUndo == undo || (c.ExpectUndo == noUndo && strings.HasPrefix(undo, noUndo+","))
	if c.ExpectUndo != "" && !undoIsMet {
		return fmt.Sprintf("has the Undo %s, and %s was expected", undo, c.ExpectUndo)
	}
	return ""
}

const noUndo = "none"

// Read reads a YAML list of cases. It refuses an empty list, an unknown key, and a case without a tool or an expect.
func Read(path string) ([]Case, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := config.PasteFault(path, text); err != nil { // such as a Markdown fence that was pasted in with the cases
		return nil, err
	}
	isMap := yaml.Load(text, new(approval.Args)) == nil
	if isMap { // so it is probably a configuration
		return nil, fmt.Errorf("%s must be a list of {tool, args, expect}; a configuration goes after --config", path)
	}
	var entries []approval.Args
	err = loadCases(text, &entries)
	if err == nil && len(entries) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("%s must be a list of {tool, args, expect}: %w", path, err)
	}
	cases := make([]Case, len(entries))
	for i, entry := range entries {
		cases[i], err = caseFrom(entry)
		if err != nil {
			return nil, fmt.Errorf("%s, case %d: %w", path, i+1, err)
		}
	}
	return cases, nil
}

// caseFrom turns one entry of the list into a Case. It goes through JSON, which leaves Expect compact and with sorted keys.
func caseFrom(entry approval.Args) (c Case, _ error) {
	decoder := json.NewDecoder(strings.NewReader(jsonval.Compact(entry)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&c); err != nil {
		return c, err
	}
	word, isWord := entry["expect"].(string)
	isUnknownWord := isWord && !slices.Contains(expectWords, word)
	if c.Tool == "" || entry["expect"] == nil || isUnknownWord {
		return c, fmt.Errorf("it needs a tool, and an expect of %s, or seats such as {sre: 2}", strings.Join(expectWords, ", "))
	}
	return c, nil
}

// loadCases decodes cases. A date among their arguments stays as it was written, since JSON has no dates.
func loadCases(text []byte, into *[]approval.Args) error {
	var root yaml.Node
	if err := yaml.Load(text, &root); err != nil {
		return err
	}
	const inArgs = false
	keepDates(&root, inArgs)
	return root.Load(into)
}

// keepDates retags each timestamp under a key named args as a string. inArgs says whether node is already under one.
func keepDates(node *yaml.Node, inArgs bool) {
	if inArgs && node.ShortTag() == "!!timestamp" {
		node.Tag = "!!str"
	}
	for i, child := range node.Content {
		// A mapping's Content holds its keys and values in turn.
		isArgs := node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i-1].Value == "args"
		keepDates(child, inArgs || isArgs)
	}
}
