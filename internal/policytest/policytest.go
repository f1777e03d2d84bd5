// Package policytest says what a policy would do with a call, and holds that against what someone expects.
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
	"github.com/mastbot/mastbot/internal/calls"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/policy"
)

// Case is a call, in its circumstances.
type Case struct {
	Tool      string        `json:"tool"`
	Args      approval.Args `json:"args"`
	Server    string        `json:"server"`
	Caller    string        `json:"caller"`
	Requester string        `json:"requester"`
	Now       time.Time     `json:"now"`
	// Hinted stands for a server's readOnlyHint, since no server is started. It counts if Server's hints are trusted.
	Hinted bool `json:"read_only_hint"`
	// Expect is a word, or seats.
	Expect json.RawMessage `json:"expect"`
}

// Finding is what policy makes of a Case. It is masked.
type Finding struct {
	Call  string         `json:"call"`
	Class approval.Class `json:"class"`
	// Result has the form of a Case's Expect.
	Result  json.RawMessage `json:"result"`
	Reason  string          `json:"reason,omitempty"`
	Rule    string          `json:"rule,omitempty"`
	Preview string          `json:"preview,omitempty"`
	// Terms is set if there would be a card.
	Terms *approval.Terms `json:"-"`
}

const anyApprover = "any_approver"

var words = []string{"read_only", "denied", "apply", "dry_run", anyApprover}

// Judge finds what a file's policy would do with a call.
func Judge(file *config.File, c Case) (f Finding, err error) {
	file.Policy.Hinted = func(string) bool { return c.Hinted && file.TrustsHints(c.Server) }
	rules, err := policy.New(file.Policy)
	if err != nil {
		return f, err
	}
	call := approval.Call{Tool: c.Tool, Server: cmp.Or(c.Server, file.OnlyServer(c.Tool)), Caller: c.Caller, Requester: c.Requester, At: c.Now}
	if c.Caller != "" && c.Server == "" && rules.IsCallerTool(c.Tool) {
		call.Server = ""
	}
	if owner := rules.Owner(c.Caller); owner != nil && c.Requester == "" {
		call.Requester = owner.String()
	}
	if call.Args, err = approval.Normalize(c.Args); err != nil {
		return f, err
	}
	secrets, ruling := mask.Mask{Keys: rules.SecretKeys()}.Learn(call.Args), rules.Judge(call)
	show := func(call approval.Call) string {
		return approval.Call{Tool: call.Tool, Args: secrets.Args(call.Args)}.ShortKey()
	}
	fate := calls.Judge(nil, ruling, rules.OnMutation()).Fate
	terms, _ := rules.Terms(call) // of use only if Judge has found its rule
	f = Finding{Call: show(call), Class: ruling.Class, Reason: secrets.Text(ruling.Reason), Result: resultOf(fate, terms)}
	if ruling.Class == approval.Mutating {
		f.Rule = terms.Rule
	}
	if fate != calls.Park {
		return f, nil
	}
	if f.Terms = &terms; rules.Previewer(call) != nil {
		read, err := rules.Previewer(call).Call(call)
		if f.Preview = show(read); err != nil {
			f.Preview = "would fail: " + secrets.Text(err.Error())
		}
	}
	return f, nil
}

func resultOf(fate calls.Fate, terms approval.Terms) json.RawMessage {
	var result any = fate
	switch {
	case fate == calls.Read:
		result = "read_only"
	case fate != calls.Park:
	case terms.Seats[0].Role == approval.AnyApprover:
		result = anyApprover
	default:
		seats := map[string]int{}
		for _, seat := range terms.Seats {
			seats[seat.Role] = seat.Count
		}
		result = seats
	}
	return json.RawMessage(jsonval.Compact(result))
}

// Meets reports whether the finding is what a case expects.
func (f Finding) Meets(c Case) bool { return string(f.Result) == string(c.Expect) }

// Read reads a YAML list of cases.
func Read(path string) ([]Case, error) {
	text, err := os.ReadFile(path)
	if err := cmp.Or(err, config.PasteFault(path, text)); err != nil {
		return nil, err
	}
	var entries []approval.Args
	if yaml.Load(text, new(approval.Args)) == nil {
		return nil, fmt.Errorf("%s must be a list of {tool, args, expect}; a configuration goes after --config", path)
	}
	if err := yaml.Load(text, &entries); err != nil || len(entries) == 0 {
		return nil, fmt.Errorf("%s must be a list of {tool, args, expect}: %w", path, cmp.Or(err, errors.New("it is empty")))
	}
	cases := make([]Case, len(entries))
	for i, entry := range entries {
		decoder := json.NewDecoder(strings.NewReader(jsonval.Compact(entry)))
		decoder.DisallowUnknownFields()
		word, isWord := entry["expect"].(string)
		switch err := decoder.Decode(&cases[i]); {
		case err != nil:
			return nil, fmt.Errorf("%s, case %d: %w", path, i+1, err)
		case cases[i].Tool == "", entry["expect"] == nil, isWord && !slices.Contains(words, word):
			return nil, fmt.Errorf("%s, case %d: it needs a tool, and an expect of %s, or seats such as {sre: 2}", path, i+1, strings.Join(words, ", "))
		}
	}
	return cases, nil
}
