package policy

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/text/shell"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file checks the callers of a Config, and says what each may ask for. A caller reaches tools in two ways. Through
// the gateway, mastbot calls an MCP server for it, and Caller.Servers is the limit. Through a hook or the API, it asks
// about a tool of its own and then runs that itself (Origin.CallerRuns), and caller_tools and Caller.Tools are the limit.

// Caller is an agent that mastbot does not host. Its token can ask, but never decide.
type Caller struct {
	// TokenSHA256 is in hex. A caller has either that or an Issuer.
	TokenSHA256 string `json:"token_sha256,omitempty"`
	// Issuer names the entry of Config.Issuers whose JWTs the caller presents. When is a CEL condition on their claims.
	// Show names the claims to put on its cards and in its records.
	Issuer string   `json:"issuer,omitempty"`
	When   string   `json:"when,omitempty"`
	Show   []string `json:"show,omitempty"`
	// Owner counts as the requester: an approver's name, a Slack user ID, or "none". It may be left out, and then
	// means none, unless some rule keeps the requester from approving.
	Owner string `json:"owner,omitempty"`
	// Servers names the MCP servers that it may use. Nil, the default, allows all, and an empty list allows none.
	Servers []string `json:"servers,omitzero"`
	// Tools holds globs that narrow Config.CallerTools for this caller. Nil, the default, leaves all of them.
	Tools []string `json:"tools,omitzero"`
	// Hold is how long a call through the gateway waits for its outcome: 45 seconds by default.
	Hold time.Duration `json:"hold,omitempty"`
	// ReportWithin is how long it has to report on a call that it claimed: an hour by default.
	ReportWithin time.Duration `json:"report_within,omitempty"`
}

// MayUse reports whether the caller may use a server.
func (c Caller) MayUse(server string) bool {
	return c.Servers == nil || slices.Contains(c.Servers, server)
}

// Refusal says why the caller's own servers or tools do not let it make a call, or is "" if they do.
func (c Caller) Refusal(call approval.Call) string {
	switch {
	case call.Origin == approval.FromGateway && !c.MayUse(call.Server):
		return fmt.Sprintf("%q is not among this caller's servers.", call.Server)
	case call.Origin.CallerRuns() && !c.mayAskAbout(call.Tool):
		return fmt.Sprintf("%q is not among this caller's tools.", plaintext.Clip(call.Tool, 100))
	}
	return ""
}

func (c Caller) mayAskAbout(tool string) bool {
	return c.Tools == nil || slices.ContainsFunc(c.Tools, func(pattern string) bool { return plaintext.Glob(pattern, tool) })
}

// PersonalPrefix begins the name of a caller that is a person's own agent.
const PersonalPrefix = approval.PersonalPrefix

// noOwner is the Owner of a caller that no person directs.
const noOwner = "none"

var (
	callerName = lazy.Regexp(`^[\pL\pN_.-]{1,64}$`)
	hexDigest  = lazy.Regexp(`^[0-9a-fA-F]{64}$`)
)

// TokenDigest is a token's SHA-256, in hex.
func TokenDigest(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// checkCallers checks callers, approver_tokens, issuers and personal_tokens. It also compiles the callers' conditions
// on claims. The rules must have been compiled first.
func (c *compiler) checkCallers() {
	pathOfDigest := map[string]string{} // where in mastbot.yaml each token's digest was seen
	checkToken := func(path, digest string) {
		digest = strings.ToLower(digest)
		if !hexDigest().MatchString(digest) || digest == TokenDigest("") {
			c.addFault(path, "must be a token's SHA-256, in 64 hex digits, and not the token; `mastbot token` prints both")
		} else if pathOfDigest[digest] != "" {
			c.addFault(path, "is the same as %s; give each its own token", pathOfDigest[digest])
		}
		pathOfDigest[digest] = path
	}
	someRuleBarsRequester := slices.ContainsFunc(c.rules, func(r rule) bool { return !r.terms.RequesterMayApprove })
	for _, name := range slices.Sorted(maps.Keys(c.config.Callers)) {
		caller := c.config.Callers[name]
		path := "callers." + name
		if caller.Issuer == "" {
			checkToken(path+".token_sha256", caller.TokenSHA256)
		}
		c.addClaimsCondition(name, caller)
		if !callerName().MatchString(name) {
			c.addFault(path, "a caller's name has only letters, digits, _ . and -")
		}
		if caller.Owner == "" && someRuleBarsRequester {
			c.addFault(path, "needs an owner, since some terms keep the requester from approving; name whoever directs it, or write `owner: none`")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.config.ApproverTokens)) {
		checkToken("approver_tokens."+name, c.config.ApproverTokens[name])
		if c.config.Approvers[name] == "" {
			c.addFault("approver_tokens."+name, "%q is not listed under approvers", name)
		}
	}
	c.checkIssuers()
	c.checkPersonalTokens()
}

// CheckServers refuses a policy whose callers, personal_tokens, deny entries or rules name an MCP server that is not
// among servers.
func (p *Policy) CheckServers(servers []string) error {
	c := compiler{Policy: p}
	check := func(path string, named []string) {
		for _, server := range named {
			if !slices.Contains(servers, server) {
				c.addFault(path+".servers", "%q is not listed under mcp_servers", server)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.config.Callers)) {
		check("callers."+name, p.config.Callers[name].Servers)
	}
	for i, entry := range p.config.PersonalTokens {
		check(p.personalPath(i), entry.Servers)
	}
	// A deny entry or a rule names a server in its condition, as in server == 'db'.
	c.checkComparedStrings(p.denyAndRules(), "server", serverCheck(servers))
	return errors.Join(c.faults...)
}

// HasCallers reports whether any agent that mastbot does not host can ask.
func (p *Policy) HasCallers() bool {
	return len(p.config.Callers) > 0 || len(p.config.PersonalTokens) > 0
}

// Caller returns a caller's settings, with the defaults filled in, and whether there is such a caller. For a person's
// own agent they are the most that any person has. [Policy.PersonalCaller] gives those of one person.
func (p *Policy) Caller(name string) (Caller, bool) {
	caller, known := p.config.Callers[name]
	if len(p.config.PersonalTokens) > 0 && strings.HasPrefix(name, PersonalPrefix) {
		return combinedSettings(p.config.PersonalTokens), true
	}
	return caller.withDefaults(), known
}

func (c Caller) withDefaults() Caller {
	c.Hold = cmp.Or(c.Hold, 45*time.Second)
	c.ReportWithin = cmp.Or(c.ReportWithin, time.Hour)
	return c
}

// CallerMay reports whether a call's caller is known and may make it. Through the gateway, the server must be
// one of the caller's. A tool that the caller runs itself must be in the caller's tools, and in caller_tools unless
// a hook asks and leave_to_agent is set. The hosted agent's calls always pass.
func (p *Policy) CallerMay(call approval.Call) bool { return p.callerRefusal(call) == "" }

// callerRefusal says why CallerMay is false for a call, or is "" if it is true.
func (p *Policy) callerRefusal(call approval.Call) string {
	caller, known := p.Caller(call.Caller)
	switch {
	case call.Origin != approval.FromGateway && !call.Origin.CallerRuns():
		return "" // it is the hosted agent's call
	case call.Origin.CallerRuns() && !p.CallersMayAsk(call):
		return fmt.Sprintf("%q is not listed under caller_tools.", plaintext.Clip(call.Tool, 100))
	case !known:
		return "Its caller is not known."
	}
	return caller.Refusal(call)
}

// CallersMayAsk reports whether callers in general may ask about a call that they would run themselves. Its tool
// must be in caller_tools, except that a hook may ask about any tool once leave_to_agent is set.
func (p *Policy) CallersMayAsk(call approval.Call) bool {
	return p.IsCallerTool(call.Tool) || (call.Origin == approval.FromHook && p.config.LeaveToAgent != nil)
}

// JudgeAsked is Judge, but first denies a call that its caller may not make.
func (p *Policy) JudgeAsked(call approval.Call) approval.Ruling {
	if reason := p.callerRefusal(call); reason != "" {
		return approval.Ruling{Class: approval.Denied, Reason: reason}
	}
	return p.Judge(call)
}

// AsStep returns the ruling on a call as a step of a caller's plan, given the ruling that it would get alone. In a plan
// a read waits for the steps before it, so it is classed as a change. It then has the on_mutation of its rule.
func (p *Policy) AsStep(call approval.Call, alone approval.Ruling) approval.Ruling {
	if alone.Class != approval.ReadOnly {
		return alone
	}
	return approval.Ruling{Class: approval.Mutating, OnMutation: p.OnMutationOf(call)}
}

// Owner returns who counts as the requester of a caller's calls. It is nil if the caller has no owner. It is also nil
// for any caller that is not in Config.Callers, such as a person's own agent.
func (p *Policy) Owner(caller string) *approval.Person {
	owner := cmp.Or(p.config.Callers[caller].Owner, noOwner)
	if owner == noOwner {
		return nil
	}
	id := cmp.Or(p.config.Approvers[owner], owner) // owner is an approver's name, or else already a Slack ID
	return &approval.Person{Name: p.ApproverName([]string{id}), SlackID: id}
}

// TokenHolders returns two maps from a token's digest, in lower case, to its holder's name. One is for
// callers, and one for approvers.
func (p *Policy) TokenHolders() (callers, approvers map[string]string) {
	callers, approvers = map[string]string{}, map[string]string{}
	for name, caller := range p.config.Callers {
		if caller.Issuer == "" {
			callers[strings.ToLower(caller.TokenSHA256)] = name
		}
	}
	for name, digest := range p.config.ApproverTokens {
		approvers[strings.ToLower(digest)] = name
	}
	return callers, approvers
}

// IsCallerTool reports whether callers may ask about a tool of their own.
func (p *Policy) IsCallerTool(tool string) bool {
	return slices.ContainsFunc(p.config.CallerTools, func(pattern string) bool { return plaintext.Glob(pattern, tool) })
}

// mayMatchCallerTool reports whether a glob covers, or is covered by, a glob of the tools that callers run themselves.
// Globs that only cross, as deploy_* and *_prod do, do not count. Otherwise a misspelt glob would nearly always pass.
func (p *Policy) mayMatchCallerTool(pattern string) bool {
	callerGlobs := p.config.CallerTools
	if p.config.LeaveToAgent != nil {
		// Hooks may then also ask about a coding agent's built-in tools, and the tools of its own MCP servers.
		callerGlobs = slices.Concat(callerGlobs, shell.AgentTools(), []string{"mcp_*"})
	}
	return slices.ContainsFunc(callerGlobs, func(glob string) bool {
		return plaintext.Glob(glob, pattern) || plaintext.Glob(pattern, glob)
	})
}
