package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// ownCommands compiles policy.commands.
func (c *compiler) ownCommands() shell.Own {
	own := shell.Own{}
	add := func(effect shell.Effect, entries []string) {
		for i, entry := range entries {
			commands, err := shell.PlainCommands(entry)
			if err != nil || len(commands) != 1 {
				c.fault(fmt.Sprintf("policy.commands.%s[%d]", effect, i), "must be the leading words of one command, such as `./dev test`, with no pattern, variable or operator")
				continue
			}
			own[effect] = append(own[effect], commands[0])
		}
	}
	add(shell.Read, c.config.Commands.Read)
	add(shell.Local, c.config.Commands.Local)
	add(shell.Outside, c.config.Commands.Outside)
	return own
}

// Effect gives the effect of a hook's call. That of any other is unknown. shown holds the call's arguments with their
// secrets masked. The words that decided the effect come from there, and are left out if masking changes the effect.
func (p *Policy) Effect(call approval.Call, shown approval.Args) approval.Effect {
	effect := approval.Effect{Name: effectOf(call, p.own).Effect}
	call.Args = shown
	if found := effectOf(call, p.own); found.Effect == effect.Name {
		effect.Words = found.Words
	}
	return effect
}

// IsHookTool reports whether leave_to_agent is set, and a tool is one of a coding agent's built-in ones.
func (p *Policy) IsHookTool(tool string) bool {
	return p.config.LeaveToAgent != nil && slices.Contains(shell.AgentTools(), tool)
}

func effectOf(call approval.Call, own shell.Own) shell.Judgement {
	if call.Origin != approval.FromHook {
		return shell.Judgement{Effect: shell.Unknown}
	}
	return shell.ReadCall(call.Tool, call.Args, call.Dir, own).Judgement
}

// leaves reports whether leave_to_agent takes a call that is neither denied nor read-only. A rule that names the
// call's tool comes first, even if its condition cannot be evaluated.
func (p *Policy) leaves(call approval.Call) bool {
	if call.Origin != approval.FromHook || p.OnMutation() == calls.OnMutationDryRun || !anyMatches(p.left, call) {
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
// It names no approver, channel or token.
type HookCopy struct {
	Caller    string `json:"caller"`
	Requester string `json:"requester,omitempty"`
	Config    Config `json:"config"`
}

// CopyForHook returns the HookCopy for a caller. requester is nil if the caller has no owner.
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
	return HookCopy{Caller: caller, Requester: approval.Call{}.AskedBy(requester, time.Time{}).Requester, Config: part}
}

// Passes reports whether the bot would call a hook's call read-only, or leave it to the agent. It is false if the copy
// cannot tell. place is called only if a condition needs the call's place.
func (h HookCopy) Passes(call approval.Call, place func() approval.Place) bool {
	// Compiling a condition takes longer than all the rest, so entries for other tools are left out.
	isOther := func(m Match) bool { return !(matcher{tools: m.Tools}).names(call.Tool) }
	config := h.Config
	config.ReadOnly = slices.DeleteFunc(slices.Clone(config.ReadOnly), isOther)
	config.Deny = slices.DeleteFunc(slices.Clone(config.Deny), func(d Deny) bool { return isOther(d.Match) })
	c := newCompiler(config)
	c.addLists()
	for _, r := range config.Rules {
		if !isOther(r.Match) {
			c.rules = append(c.rules, rule{matcher: c.matcher("", r.Match, "")})
		}
	}
	if c.faults != nil {
		return false
	}
	call.Origin = approval.FromHook
	call.Caller = h.Caller
	call.Requester = h.Requester
	if slices.ContainsFunc(slices.Concat(c.guards(), c.readOnly, c.left), func(m matcher) bool { return m.when.uses("place") }) {
		call.Place = place()
	}
	class := c.JudgeAsked(call).Class
	return class == approval.ReadOnly || class == approval.LeftToAgent
}
