package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// This file holds the parts of a policy that serve the hooks of coding agents: the effect of a call, leave_to_agent, and
// the HookCopy with which a hook passes harmless calls without asking the bot.

// compileCommands compiles policy.commands, which gives the effects of the team's own shell commands.
func (c *compiler) compileCommands() shell.TeamCommands {
	teamCommands := shell.TeamCommands{}
	add := func(effect shell.Effect, entries []string) {
		for i, entry := range entries {
			commands, err := shell.PlainCommands(entry)
			if err != nil || len(commands) != 1 {
				c.addFault(fmt.Sprintf("policy.commands.%s[%d]", effect, i),
					"must be the leading words of one command, such as `./dev test`, with no pattern, variable or operator")
				continue
			}
			teamCommands[effect] = append(teamCommands[effect], commands[0])
		}
	}
	add(shell.Read, c.config.Commands.Read)
	add(shell.Local, c.config.Commands.Local)
	add(shell.Outside, c.config.Commands.Outside)
	return teamCommands
}

// Effect gives the effect of a hook's call. The effect of any other call is unknown.
//
// The result also quotes the words of the command that decided the effect. So that they hold no secret, they are taken
// from shown, which is the call's arguments with their secrets masked. They are left out if masking changes the effect.
func (p *Policy) Effect(call approval.Call, shown approval.Args) approval.Effect {
	effect := approval.Effect{Name: effectOf(call, p.teamCommands).Effect}
	call.Args = shown
	if masked := effectOf(call, p.teamCommands); masked.Effect == effect.Name {
		effect.Words = masked.Words
	}
	return effect
}

// IsAgentBuiltIn reports whether leave_to_agent is set, and a tool is one of a coding agent's built-in ones.
// A policy test takes a call of such a tool to come from a hook, since only a policy for hooks has that setting.
func (p *Policy) IsAgentBuiltIn(tool string) bool {
	return p.config.LeaveToAgent != nil && slices.Contains(shell.AgentTools(), tool)
}

// effectOf works out how far a hook's call reaches. For any other call the effect is unknown.
func effectOf(call approval.Call, teamCommands shell.TeamCommands) shell.Judgement {
	if call.Origin != approval.FromHook {
		return shell.Judgement{Effect: shell.Unknown}
	}
	return shell.ReadCall(call.Tool, call.Args, call.Dir, teamCommands).Judgement
}

// isLeftToAgent reports whether leave_to_agent takes a call. The call must already be known to be neither denied nor
// read-only. Only the calls of hooks are taken, and none under on_mutation: dry_run, where no change may run.
//
// A rule that lists the call's tool comes first, if its condition holds or cannot be evaluated. A rule that lists no
// tools does not.
func (p *Policy) isLeftToAgent(call approval.Call) bool {
	if call.Origin != approval.FromHook || p.OnMutation() == calls.OnMutationDryRun || !anyMatches(p.leaveToAgent, call) {
		return false
	}
	return !slices.ContainsFunc(p.rules, func(r rule) bool {
		if r.tools == nil {
			return false
		}
		ok, err := r.matches(call)
		return ok || err != nil
	})
}

// HookCopy is as much of a policy as one caller's hook needs to tell which calls it may pass without the bot.
// It leaves out the approvers, the channels and the tokens.
type HookCopy struct {
	Caller    string `json:"caller"`
	Requester string `json:"requester,omitempty"`
	Config    Config `json:"config"`
}

// CopyForHook returns the HookCopy for the caller with this name and these settings. requester is the caller's owner,
// or nil if it has none.
func (p *Policy) CopyForHook(caller string, settings Caller, requester *approval.Person) HookCopy {
	part := Config{
		Callers:      map[string]Caller{caller: {Tools: settings.Tools}},
		CallerTools:  p.config.CallerTools,
		OnMutation:   p.config.OnMutation,
		ReadOnly:     p.config.ReadOnly,
		LeaveToAgent: p.config.LeaveToAgent,
		Commands:     p.config.Commands,
	}
	for _, d := range p.config.Deny {
		part.Deny = append(part.Deny, Deny{Match: d.Match, Call: d.Call})
	}
	for _, r := range p.config.Rules {
		// A hook needs only the rules that can come before leave_to_agent, which are those that name tools.
		if r.Tools != nil && part.LeaveToAgent != nil {
			part.Rules = append(part.Rules, Rule{Match: r.Match})
		}
	}
	// AskedBy names the requester just as the bot does when it judges a call.
	requesterName := approval.Call{}.AskedBy(requester, time.Time{}).Requester
	return HookCopy{Caller: caller, Requester: requesterName, Config: part}
}

// Passes reports whether the bot would call a hook's call read-only, or leave it to the agent. It is false if the copy
// cannot tell. place is called only if a condition needs the call's place.
func (h HookCopy) Passes(call approval.Call, place func() approval.Place) bool {
	c := h.compileFor(call.Tool)
	if c.faults != nil {
		return false
	}
	call.Origin = approval.FromHook
	call.Caller = h.Caller
	call.Requester = h.Requester
	needsPlace := slices.ContainsFunc(c.allMatchers(), func(m matcher) bool { return m.when.uses("place") })
	if needsPlace {
		call.Place = place()
	}
	class := c.JudgeAsked(call).Class // also denies a tool that this caller may not ask about
	return class == approval.ReadOnly || class == approval.LeftToAgent
}

// compileFor compiles as much of the copy as is needed to judge the calls to one tool. Compiling a condition takes
// longer than all the rest, so the rules and the read_only and deny entries for other tools are left out.
// The result embeds the compiled Policy, and lists any mistakes in its faults.
func (h HookCopy) compileFor(tool string) *compiler {
	isForOtherTools := func(m Match) bool { return !(matcher{tools: m.Tools}).fitsTool(tool) }
	config := h.Config
	config.ReadOnly = slices.DeleteFunc(slices.Clone(config.ReadOnly), isForOtherTools)
	config.Deny = slices.DeleteFunc(slices.Clone(config.Deny), func(d Deny) bool { return isForOtherTools(d.Match) })
	c := newCompiler(config)
	c.addLists()      // read_only, deny and leave_to_agent
	const noPath = "" // a path only goes into messages, and Passes shows none
	for _, r := range config.Rules {
		if !isForOtherTools(r.Match) {
			matcher := c.compileMatcher(noPath, r.Match, noCallGlob) // only a deny entry has a glob for the whole call
			c.rules = append(c.rules, rule{matcher: matcher})
		}
	}
	return c
}
