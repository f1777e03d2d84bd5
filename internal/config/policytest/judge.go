package policytest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/policy"
)

// Judge finds what a file's policy would do with a call. It refuses a case that names
// something unknown, or that gives no server when the answer depends on one.
func Judge(file *config.File, c Case) (a Answer, err error) {
	var call approval.Call // whose Server the loop below sets, before anything is judged
	settings := file.Policy
	// Hinted says whether a tool's server calls it read-only, and is believed.
	settings.Hinted = func(string) bool { return c.Hinted && file.TrustsHints(call.Server) }
	rules, err := policy.New(settings)
	if err != nil {
		return a, err
	}
	call = approval.Call{Tool: c.Tool, Caller: c.Caller, Requester: requesterOf(rules, c), At: c.Now, Dir: c.Dir, Place: c.Place}
	if call.Args, err = approval.Normalize(c.Args); err != nil {
		return a, err
	}
	if c.Origin != "" && !slices.Contains(approval.Origins, c.Origin) {
		return a, fmt.Errorf("the origin %q is not agent, gateway, api or hook", c.Origin)
	}
	servers, _, _ := file.Servers() // an unset variable changes no name or prefix
	possible := possibleServers(file, rules, servers, c)
	for i, server := range possible {
		call.Server = server
		call.Origin = originOf(rules, c, server)
		if c.Origin == "" && server != "" && file.Model == "" { // with no hosted agent, nothing else reaches a server
			call.Origin = approval.FromGateway
		}
		if err := rules.CheckNames(call, slices.Collect(maps.Keys(servers))); err != nil {
			return a, err
		}
		found := answerFor(rules, call, c)
		if i > 0 && (string(found.Result) != string(a.Result) || found.Rule != a.Rule || found.Undo != a.Undo) {
			return a, fmt.Errorf("the answer for %s depends on its server: it is %s on %s, and %s on %s; give its server or its origin",
				a.Call, a.summary(), serverLabel(possible[i-1]), found.summary(), serverLabel(server))
		}
		a = found
	}
	return a, nil
}

// requesterOf names a case's requester as the bot would, so an approver goes by name. If the case gives none, it is
// the caller's owner, or the person whose own agent the caller is.
func requesterOf(rules *policy.Policy, c Case) string {
	requester := c.Requester
	if owner := rules.Owner(c.Caller); requester == "" && owner != nil {
		requester = owner.String()
	}
	if holder, personal := strings.CutPrefix(c.Caller, policy.Personal); requester == "" && personal {
		requester = holder
	}
	return approval.Person{Name: rules.ApproverName([]string{requester}), SlackID: requester}.String()
}

// possibleServers lists the servers that a case's tool could be on, going by prefixes. "" stands for none.
func possibleServers(file *config.File, rules *policy.Policy, servers map[string]mcptools.Server, c Case) (names []string) {
	if c.Server != nil {
		return []string{*c.Server}
	}
	// A tool that callers run themselves, such as Bash, is on no server. A coding agent's built-in tool is taken for one
	// only if its name has a capital, since servers also use names such as write_file.
	isHookTool := c.Origin == "" && rules.IsHookTool(c.Tool)
	callersRunIt := (c.Caller != "" && rules.IsCallerTool(c.Tool)) || rules.ReadsOnlyForCallers(c.Tool) || (isHookTool && c.Tool != strings.ToLower(c.Tool))
	if c.Origin.CallerRuns() || (c.Origin == "" && callersRunIt) {
		return []string{""}
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if strings.HasPrefix(c.Tool, servers[name].Prefix) {
			names = append(names, name)
		}
	}
	mayUseAPI := c.Origin == "" && c.Caller != "" && len(file.Policy.CallerTools) > 0
	if len(names) == 0 || mayUseAPI || isHookTool {
		names = append(names, "")
	}
	return names
}

// originOf is a case's origin, or else the one that such a call would have on a server.
func originOf(rules *policy.Policy, c Case, server string) approval.Origin {
	switch {
	case c.Origin != "":
		return c.Origin
	case server == "" && rules.IsHookTool(c.Tool):
		return approval.FromHook
	case server != "" && c.Caller != "":
		return approval.FromGateway
	case server == "" && (c.Caller != "" || rules.IsCallerTool(c.Tool)):
		return approval.FromAPI
	}
	return approval.FromAgent
}

// rulingOn judges a case's call. A case that names no caller stands for any caller, so no caller's list of
// servers or tools limits it.
func rulingOn(rules *policy.Policy, call approval.Call) approval.Ruling {
	if call.Caller == "" && (!call.Origin.CallerRuns() || rules.CallersMayAsk(call)) {
		return rules.Judge(call)
	}
	return rules.JudgeAsked(call) // which also holds the call to its caller's lists
}

// effectOf says how far a call reaches, as a condition would see that. It is nil unless the call is a hook's, or has
// an argument named command.
func effectOf(rules *policy.Policy, call approval.Call, secrets mask.Mask) *approval.Effect {
	if _, hasCommand := call.Args["command"].(string); call.Origin != approval.FromHook && !hasCommand {
		return nil
	} else if call.Origin != approval.FromHook {
		call = approval.Call{Origin: approval.FromHook, Tool: "Bash", Args: call.Args}
	}
	return new(rules.Effect(call, secrets.Args(call.Args)))
}

func serverLabel(name string) string {
	if name == "" {
		return `"" (none, as through the API or a hook)`
	}
	return name
}

func (a Answer) summary() string {
	words := string(a.Result)
	if a.Rule != "" {
		words += " under the rule " + a.Rule
	}
	if a.Undo != "" {
		words += " with an Undo"
	}
	return words
}

// answerFor judges a call whose server and origin are known.
func answerFor(rules *policy.Policy, call approval.Call, c Case) Answer {
	secrets := mask.Mask{Keys: rules.SecretKeys()}.Learn(call.Args)
	ruling := rulingOn(rules, call)
	show := func(call approval.Call) string {
		return approval.Call{Tool: call.Tool, Args: secrets.Args(call.Args)}.ShortKey()
	}
	var badArguments error // a test has no schema to hold them against
	decision := calls.Judge(badArguments, ruling, rules.OnMutationOf(call)).Decision
	terms, _ := rules.Terms(call) // an error here has made the ruling a denial, and terms is then not used
	a := Answer{Call: show(call), Origin: call.Origin, Class: ruling.Class, Reason: secrets.Text(ruling.Reason), Result: resultOf(decision, terms)}
	a.Effect = effectOf(rules, call, secrets)
	if ruling.Class == approval.Mutating {
		a.Rule = terms.Rule
	}
	if checker := rules.Postchecker(call); checker != nil && (decision == calls.Park || decision == calls.Apply) {
		read, err := checker.Call(call)
		a.Postcheck = fmt.Sprintf("%s until %s, within %s", show(read), checker.Condition(), checker.Within())
		if err != nil {
			a.Postcheck = "would fail: " + secrets.Text(err.Error())
		}
		a.Finding = findingOf(checker, call, c.After)
	}
	if decision != calls.Park {
		return a
	}
	if undoer := rules.Undoer(call); undoer != nil {
		before, _, _ := jsonval.Decode(c.Before) // which is null if it is not given
		inverse, err := undoer.Inverse(call, before)
		a.Undo = show(inverse)
		if err != nil && c.Before == nil {
			a.Undo = inverse.Tool + ", with arguments that depend on before"
		} else if err != nil {
			a.Undo = noUndo + ", since " + secrets.Text(err.Error())
		}
	}
	a.Terms = &terms
	if previewer := rules.Previewer(call); previewer != nil {
		read, err := previewer.Call(call)
		a.Preview = show(read)
		if err != nil {
			a.Preview = "would fail: " + secrets.Text(err.Error())
		}
	}
	return a
}

// findingOf is what a postcheck would find if each of its reads gave the same JSON. It is "" if no JSON is given.
func findingOf(checker *policy.Postchecker, call approval.Call, after json.RawMessage) approval.Finding {
	result, _, _ := jsonval.Decode(after)
	switch holds, err := checker.Holds(call, result); {
	case after == nil:
		return ""
	case err != nil:
		return approval.CheckUnreadable
	case holds:
		return approval.CheckPassed
	}
	return approval.CheckFailed
}

// resultOf writes a decision in the form of a Case's Expect.
func resultOf(decision calls.Decision, terms approval.Terms) json.RawMessage {
	var result any = decision
	switch {
	case decision == calls.Read:
		result = "read_only"
	case decision != calls.Park: // there is no card, so the decision's own name is the result
	case terms.Seats[0].Role == approval.AnyApprover:
		result = anyApprover
	default:
		result = terms.Needs()
	}
	return json.RawMessage(jsonval.Compact(result))
}
