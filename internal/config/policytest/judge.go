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
func Judge(file *config.File, c Case) (f Finding, err error) {
	var call approval.Call
	settings := file.Policy
	settings.Hinted = func(string) bool { return c.Hinted && file.TrustsHints(call.Server) }
	rules, err := policy.New(settings)
	if err != nil {
		return f, err
	}
	call = approval.Call{Tool: c.Tool, Caller: c.Caller, Requester: requesterOf(rules, c), At: c.Now, Dir: c.Dir, Place: c.Place}
	if call.Args, err = approval.Normalize(c.Args); err != nil {
		return f, err
	}
	if c.Origin != "" && !slices.Contains(approval.Origins, c.Origin) {
		return f, fmt.Errorf("the origin %q is not agent, gateway, api or hook", c.Origin)
	}
	servers, _, _ := file.Servers() // an unset variable changes no name or prefix
	possible := possibleServers(file, rules, servers, c)
	for i, server := range possible {
		call.Server = server
		call.Origin = originOf(rules, c, server)
		if err := rules.CheckNames(call, slices.Collect(maps.Keys(servers))); err != nil {
			return f, err
		}
		found := find(rules, call, c)
		if i > 0 && (string(found.Result) != string(f.Result) || found.Rule != f.Rule) {
			return f, fmt.Errorf("the answer for %s depends on its server: it is %s on %s, and %s on %s; give server, or --server",
				f.Call, f.summary(), serverLabel(possible[i-1]), found.summary(), serverLabel(server))
		}
		f = found
	}
	return f, nil
}

// requesterOf names a case's requester as the bot would: an approver by name, and a caller's owner if there is no other.
func requesterOf(rules *policy.Policy, c Case) string {
	requester := c.Requester
	if owner := rules.Owner(c.Caller); requester == "" && owner != nil {
		requester = owner.String()
	}
	if holder, personal := strings.CutPrefix(c.Caller, policy.Personal); requester == "" && personal {
		requester = holder
	}
	return approval.Person{Name: rules.Name([]string{requester}), SlackID: requester}.String()
}

// possibleServers lists the servers that a case's tool could be on, going by prefixes. "" stands for none.
func possibleServers(file *config.File, rules *policy.Policy, servers map[string]mcptools.Server, c Case) (names []string) {
	if c.Server != nil {
		return []string{*c.Server}
	}
	ownTool := c.Caller != "" && rules.IsCallerTool(c.Tool) || rules.ReadsOnlyForCallers(c.Tool) || rules.IsHookTool(c.Tool)
	if c.Origin.CallerRuns() || c.Origin == "" && ownTool {
		return []string{""}
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if strings.HasPrefix(c.Tool, servers[name].Prefix) {
			names = append(names, name)
		}
	}
	mayUseAPI := c.Origin == "" && c.Caller != "" && len(file.Policy.CallerTools) > 0
	if len(names) == 0 || mayUseAPI {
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
	return rules.JudgeAsked(call)
}

// effectOf gives what call_effect is for a hook's call, and what effect(args.command) is for any other. It is nil if
// there is neither.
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

func (f Finding) summary() string {
	if f.Rule == "" {
		return string(f.Result)
	}
	return fmt.Sprintf("%s under the rule %s", f.Result, f.Rule)
}

// find judges a call whose server and origin are known.
func find(rules *policy.Policy, call approval.Call, c Case) Finding {
	secrets := mask.Mask{Keys: rules.SecretKeys()}.Learn(call.Args)
	ruling := rulingOn(rules, call)
	show := func(call approval.Call) string {
		return approval.Call{Tool: call.Tool, Args: secrets.Args(call.Args)}.ShortKey()
	}
	decision := calls.Judge(nil, ruling, rules.OnMutationOf(call)).Decision
	terms, _ := rules.Terms(call) // of use only if Judge has found its rule
	f := Finding{Call: show(call), Origin: call.Origin, Class: ruling.Class, Reason: secrets.Text(ruling.Reason), Result: resultOf(decision, terms)}
	f.Effect = effectOf(rules, call, secrets)
	if ruling.Class == approval.Mutating {
		f.Rule = terms.Rule
	}
	if checker := rules.Postchecker(call); checker != nil && (decision == calls.Park || decision == calls.Apply) {
		read, err := checker.Call(call)
		f.Postcheck = fmt.Sprintf("%s until %s, within %s", show(read), checker.Condition(), checker.Within())
		if err != nil {
			f.Postcheck = "would fail: " + secrets.Text(err.Error())
		}
		f.Finding = findingOf(checker, call, c.After)
	}
	if decision != calls.Park {
		return f
	}
	if undoer := rules.Undoer(call); undoer != nil {
		before, _, _ := jsonval.Decode(c.Before) // which is null if it is not given
		inverse, err := undoer.Inverse(call, before)
		f.Undo = show(inverse)
		if err != nil && c.Before == nil {
			f.Undo = inverse.Tool + ", with arguments that depend on before"
		} else if err != nil {
			f.Undo = noUndo + ", since " + secrets.Text(err.Error())
		}
	}
	f.Terms = &terms
	if previewer := rules.Previewer(call); previewer != nil {
		read, err := previewer.Call(call)
		f.Preview = show(read)
		if err != nil {
			f.Preview = "would fail: " + secrets.Text(err.Error())
		}
	}
	return f
}

// findingOf is what a postcheck would find if its read kept giving after. It is "" if that is nil.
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
	case decision != calls.Park:
	case terms.Seats[0].Role == approval.AnyApprover:
		result = anyApprover
	default:
		result = terms.Needs()
	}
	return json.RawMessage(jsonval.Compact(result))
}
