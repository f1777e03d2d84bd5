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

// Caller is an agent that mastbot does not host. Its token can ask, but never decide.
type Caller struct {
	// TokenSHA256 is in hex.
	TokenSHA256 string `json:"token_sha256"`
	// Owner counts as the requester: an approver's name, a Slack user ID, or "none", which is the default.
	Owner string `json:"owner,omitempty"`
	// Servers names the MCP servers that it may use. The default is all.
	Servers []string `json:"servers,omitempty"`
	// Tools holds globs that narrow CallerTools for this caller. The default is all of them.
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

func (c Caller) mayAskAbout(tool string) bool {
	return c.Tools == nil || slices.ContainsFunc(c.Tools, func(pattern string) bool { return plaintext.Glob(pattern, tool) })
}

// PersonalTokens says who may have a token of their own, and for which servers.
type PersonalTokens struct {
	Who     []string `json:"who"` // groups, approvers or "everyone"
	Servers []string `json:"servers,omitempty"`
}

// Personal begins the name of a caller that is a person's own token.
const Personal = "personal:"

const noOwner = "none"

var (
	callerName = lazy.Regexp(`^[\pL\pN_.-]{1,64}$`)
	hexDigest  = lazy.Regexp(`^[0-9a-fA-F]{64}$`)
)

// TokenDigest is a token's SHA-256, in hex.
func TokenDigest(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

func (c *compiler) checkCallers() {
	holders := map[string]string{}
	checkToken := func(path, digest string) {
		digest = strings.ToLower(digest)
		if !hexDigest().MatchString(digest) || digest == TokenDigest("") {
			c.fault(path, "must be a token's SHA-256, in 64 hex digits, and not the token; `mastbot token` prints both")
		} else if holders[digest] != "" {
			c.fault(path, "is the same as %s; give each its own token", holders[digest])
		}
		holders[digest] = path
	}
	fourEyes := slices.ContainsFunc(c.rules, func(r rule) bool { return !r.terms.RequesterMayApprove })
	for _, name := range slices.Sorted(maps.Keys(c.config.Callers)) {
		caller := c.config.Callers[name]
		path := "callers." + name
		checkToken(path+".token_sha256", caller.TokenSHA256)
		if !callerName().MatchString(name) {
			c.fault(path, "a caller's name has only letters, digits, _ . and -")
		}
		if caller.Owner == "" && fourEyes {
			c.fault(path, "needs an owner, since some terms keep the requester from approving; name whoever directs it, or write `owner: none`")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.config.ApproverTokens)) {
		checkToken("approver_tokens."+name, c.config.ApproverTokens[name])
		if c.config.Approvers[name] == "" {
			c.fault("approver_tokens."+name, "%q is not listed under approvers", name)
		}
	}
	if personal := c.config.PersonalTokens; personal != nil {
		if len(personal.Who) == 0 {
			c.fault("personal_tokens.who", "is required: groups, approvers or everyone")
		}
		c.checkRoles("personal_tokens.who", personal.Who)
	}
}

// CheckServers refuses a policy whose callers, deny entries or rules name an MCP server that is not among servers.
func (p *Policy) CheckServers(servers []string) error {
	c := compiler{Policy: p}
	check := func(path string, named []string) {
		for _, server := range named {
			if !slices.Contains(servers, server) {
				c.fault(path+".servers", "%q is not listed under mcp_servers", server)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.config.Callers)) {
		check("callers."+name, p.config.Callers[name].Servers)
	}
	if personal := p.config.PersonalTokens; personal != nil {
		check("personal_tokens", personal.Servers)
	}
	c.checkCompared(p.guards(), "server", checkServer(servers))
	return errors.Join(c.faults...)
}

// HasCallers reports whether any agent that mastbot does not host can ask.
func (p *Policy) HasCallers() bool {
	return len(p.config.Callers) > 0 || p.config.PersonalTokens != nil
}

// Caller returns a caller's settings, with the defaults filled in, and whether there is such a caller.
func (p *Policy) Caller(name string) (Caller, bool) {
	caller, known := p.config.Callers[name]
	if personal := p.config.PersonalTokens; personal != nil && strings.HasPrefix(name, Personal) {
		caller, known = Caller{Servers: personal.Servers}, true
	}
	caller.Hold = cmp.Or(caller.Hold, 45*time.Second)
	caller.ReportWithin = cmp.Or(caller.ReportWithin, time.Hour)
	return caller, known
}

// CallerMay reports whether a call's caller is known and may make it. Through the gateway, the server must be
// one of the caller's. A tool that the caller runs itself must be in the caller's tools, and in caller_tools unless
// a hook asks and leave_to_agent is set. The hosted agent's calls always pass.
func (p *Policy) CallerMay(call approval.Call) bool {
	caller, known := p.Caller(call.Caller)
	switch {
	case call.Origin == approval.FromGateway:
		return known && caller.MayUse(call.Server)
	case call.Origin.CallerRuns():
		return known && p.CallersMayAsk(call) && caller.mayAskAbout(call.Tool)
	}
	return true
}

// CallersMayAsk reports whether callers in general may ask about a call that they would run themselves.
func (p *Policy) CallersMayAsk(call approval.Call) bool {
	return p.IsCallerTool(call.Tool) || call.Origin == approval.FromHook && p.config.LeaveToAgent != nil
}

// JudgeAsked is Judge, but first denies a call that its caller may not make.
func (p *Policy) JudgeAsked(call approval.Call) approval.Ruling {
	if p.CallerMay(call) {
		return p.Judge(call)
	}
	reason := fmt.Sprintf("%q is not listed under caller_tools.", plaintext.Clip(call.Tool, 100))
	if call.Origin == approval.FromGateway {
		reason = fmt.Sprintf("%q is not among this caller's servers.", call.Server)
	} else if caller, _ := p.Caller(call.Caller); !caller.mayAskAbout(call.Tool) {
		reason = fmt.Sprintf("%q is not among this caller's tools.", plaintext.Clip(call.Tool, 100))
	}
	return approval.Ruling{Class: approval.Denied, Reason: reason}
}

// Owner returns who counts as the requester of a listed caller's calls, or nil.
func (p *Policy) Owner(caller string) *approval.Person {
	owner := cmp.Or(p.config.Callers[caller].Owner, noOwner)
	if owner == noOwner {
		return nil
	}
	id := cmp.Or(p.config.Approvers[owner], owner)
	return &approval.Person{Name: p.Name([]string{id}), SlackID: id}
}

// TokenHolders returns two maps from a token's digest, in lower case, to its holder's name. One is for
// callers, and one for approvers.
func (p *Policy) TokenHolders() (callers, approvers map[string]string) {
	callers, approvers = map[string]string{}, map[string]string{}
	for name, caller := range p.config.Callers {
		callers[strings.ToLower(caller.TokenSHA256)] = name
	}
	for name, digest := range p.config.ApproverTokens {
		approvers[strings.ToLower(digest)] = name
	}
	return callers, approvers
}

// MayConnect reports whether someone with these roles may have a personal token.
func (p *Policy) MayConnect(roles []string) bool {
	return p.config.PersonalTokens != nil && holdsAny(roles, p.config.PersonalTokens.Who)
}

// IsCallerTool reports whether callers may ask about a tool of their own.
func (p *Policy) IsCallerTool(tool string) bool {
	return slices.ContainsFunc(p.config.CallerTools, func(pattern string) bool { return plaintext.Glob(pattern, tool) })
}

// namesCallerTool reports whether a glob could match a tool of a caller's own.
func (p *Policy) namesCallerTool(pattern string) bool {
	own := p.config.CallerTools
	if p.config.LeaveToAgent != nil {
		own = slices.Concat(own, shell.AgentTools(), []string{"mcp_*"})
	}
	return slices.ContainsFunc(own, func(name string) bool { return plaintext.Glob(name, pattern) || plaintext.Glob(pattern, name) })
}
