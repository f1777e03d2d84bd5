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

// This file works out the Answer to one Case, for `mastbot policy test` and `mastbot check --call`. A case may leave out
// its server, origin and requester, so those are first filled in as a real call would have them.

// Judge finds what a file's policy would do with a call. It refuses a case that names something unknown. If the case
// gives no server, the call is judged on each one that it could be on, and the case is refused if the answers differ.
func Judge(file *config.File, c Case) (answer Answer, err error) {
	var call approval.Call
	settings := file.Policy
	// No server is running, so the case says whether the tool is hinted to be read-only. This reads call.Server as the
	// loop below has set it.
	settings.Hinted = func(string) bool { return c.Hinted && file.TrustsHints(call.Server) }
	rules, err := policy.New(settings)
	if err != nil {
		return answer, err
	}
	call = approval.Call{Tool: c.Tool, Caller: c.Caller, Requester: requesterOf(rules, c), At: c.Now, Dir: c.Dir, Place: c.Place}
	call.Args, err = approval.Normalize(c.Args)
	if err != nil {
		return answer, err
	}
	if c.Origin != "" && !slices.Contains(approval.Origins, c.Origin) {
		return answer, fmt.Errorf("the origin %q is not agent, gateway, api or hook", c.Origin)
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
			return answer, err
		}
		found := answerFor(rules, call, c)
		if i > 0 && !found.agreesWith(answer) {
			return answer, fmt.Errorf("the answer for %s depends on its server: it is %s on %s, and %s on %s; give its server or its origin",
				answer.Call, answer.summary(), serverLabel(possible[i-1]), found.summary(), serverLabel(server))
		}
		answer = found
	}
	return answer, nil
}

// agreesWith reports whether two answers have the same result, rule and Undo.
func (a Answer) agreesWith(other Answer) bool {
	return string(a.Result) == string(other.Result) && a.Rule == other.Rule && a.Undo == other.Undo
}

// requesterOf names a case's requester as the bot would: an approver by name, and anyone else by Slack ID. If the case
// gives none, it is the caller's owner, or the holder of the personal token that the caller's name stands for.
func requesterOf(rules *policy.Policy, c Case) string {
	requester := c.Requester
	if owner := rules.Owner(c.Caller); requester == "" && owner != nil {
		requester = owner.String()
	}
	if holder, personal := strings.CutPrefix(c.Caller, policy.PersonalPrefix); requester == "" && personal {
		requester = holder
	}
	return approval.Person{Name: rules.ApproverName([]string{requester}), SlackID: requester}.String()
}

// possibleServers lists the servers that a case's tool could be on, going by prefixes. "" stands for none.
func possibleServers(file *config.File, rules *policy.Policy, servers map[string]mcptools.Server, c Case) (names []string) {
	if c.Server != nil {
		return []string{*c.Server}
	}
	isHookTool := c.Origin == "" && rules.IsAgentBuiltIn(c.Tool)
	// Servers also use names such as write_file. So only a name with a capital, such as Bash, is surely a coding agent's own.
	surelyBuiltIn := isHookTool && c.Tool != strings.ToLower(c.Tool)
	listedForCaller := c.Caller != "" && rules.IsCallerTool(c.Tool)
	// A tool that callers run themselves is on no server. Nor is one that is read-only only when a caller runs it.
	callersRunIt := listedForCaller || rules.ReadsOnlyForCallers(c.Tool) || surelyBuiltIn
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
	case server == "" && rules.IsAgentBuiltIn(c.Tool):
		return approval.FromHook
	case server != "" && c.Caller != "":
		return approval.FromGateway
	case server == "" && (c.Caller != "" || rules.IsCallerTool(c.Tool)):
		return approval.FromAPI
	}
	return approval.FromAgent
}

// rulingOn judges a case's call. A case that names no caller stands for any caller, so no caller's list of
// servers or tools limits it. But caller_tools does, since that limits every caller.
func rulingOn(rules *policy.Policy, call approval.Call) approval.Ruling {
	outsideCallerTools := call.Origin.CallerRuns() && !rules.CallersMayAsk(call)
	if call.Caller == "" && !outsideCallerTools {
		return rules.Judge(call)
	}
	return rules.JudgeAsked(call) // Judge, but it also denies what caller_tools or the caller's own lists leave out
}

// effectOf returns a call's effect. It is nil unless the call is a hook's, or has an argument named command.
func effectOf(rules *policy.Policy, call approval.Call, secrets mask.Mask) *approval.Effect {
	if call.Origin != approval.FromHook {
		if _, hasCommand := call.Args["command"].(string); !hasCommand {
			return nil
		}
		// Only a hook's call has an effect, so the command is judged as if a coding agent's shell ran it.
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
	var badArguments error // a test has no schema to hold them against
	decision := calls.Judge(badArguments, ruling, rules.OnMutationOf(call)).Decision
	terms, _ := rules.Terms(call) // an error here has made the ruling a denial, and terms is then not used
	a := Answer{
		Call:   maskedKey(call, secrets),
		Origin: call.Origin,
		Class:  ruling.Class,
		Reason: secrets.Text(ruling.Reason),
		Result: resultOf(decision, terms),
		Effect: effectOf(rules, call, secrets),
	}
	if ruling.Class == approval.Mutating {
		a.Rule = terms.Rule
	}
	mayRun := decision == calls.Park || decision == calls.Apply
	if checker := rules.Postchecker(call); checker != nil && mayRun {
		a.Postcheck = describePostcheck(checker, call, secrets)
		a.Finding = findingOf(checker, call, c.After)
	}
	if decision != calls.Park { // the rest comes only with a card
		return a
	}
	if undoer := rules.Undoer(call); undoer != nil {
		a.Undo = describeUndo(undoer, call, c.Before, secrets)
	}
	a.Terms = &terms
	if previewer := rules.Previewer(call); previewer != nil {
		a.Preview = describePreview(previewer, call, secrets)
	}
	return a
}

// maskedKey returns the call key, with secrets masked and long values cut.
func maskedKey(call approval.Call, secrets mask.Mask) string {
	return approval.Call{Tool: call.Tool, Args: secrets.Args(call.Args)}.ShortKey()
}

// describePreview gives the read that a call's preview would make, or why that cannot be worked out.
func describePreview(previewer *policy.Previewer, call approval.Call, secrets mask.Mask) string {
	read, err := previewer.Call(call)
	if err != nil {
		return "would fail: " + secrets.Text(err.Error())
	}
	return maskedKey(read, secrets)
}

// describePostcheck gives the read that a call's postcheck would make and its condition, or why the read cannot be worked out.
func describePostcheck(checker *policy.Postchecker, call approval.Call, secrets mask.Mask) string {
	read, err := checker.Call(call)
	if err != nil {
		return "would fail: " + secrets.Text(err.Error())
	}
	return fmt.Sprintf("%s until %s, within %s", maskedKey(read, secrets), checker.Condition(), checker.Within())
}

// describeUndo gives the call that would take another back, or why there would be none. beforeJSON stands for the
// preview's result, and is nil if the case gives none.
func describeUndo(undoer *policy.Undoer, call approval.Call, beforeJSON json.RawMessage, secrets mask.Mask) string {
	before, _, _ := jsonval.Decode(beforeJSON) // which is null if it is not given
	inverse, err := undoer.Inverse(call, before)
	switch {
	case err == nil:
		return maskedKey(inverse, secrets)
	case beforeJSON == nil: // inverse names its tool even after an error
		return inverse.Tool + ", with arguments that depend on before"
	}
	return noUndo + ", since " + secrets.Text(err.Error())
}

// findingOf is what a postcheck would find if each of its reads gave the JSON in after. It is "" if after is nil.
func findingOf(checker *policy.Postchecker, call approval.Call, after json.RawMessage) approval.Finding {
	result, _, _ := jsonval.Decode(after)
	holds, err := checker.Holds(call, result)
	switch {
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
	case terms.Seats[0].Role == approval.AnyApprover: // the default, which is then the only seat
		result = anyApprover
	default:
		result = terms.Needs() // such as {"sre":2}
	}
	return json.RawMessage(jsonval.Compact(result))
}
