package policy

import (
	"fmt"
	"slices"
)

// This file checks personal_tokens, and says what a person's own agent may use. Several entries can match one person, who
// then gets all that any of them allows. A person's roles are those that [Policy.Roles] lists.

// PersonalTokens says who may connect an agent of their own, and what that may use.
type PersonalTokens struct {
	Who []string `json:"who"` // groups, approvers or "everyone"
	// Servers names the MCP servers that their agents may use. Tools holds globs for the tools that those agents may ask
	// about and then run themselves, which narrow Config.CallerTools. For each, nil means all.
	Servers []string `json:"servers,omitzero"`
	Tools   []string `json:"tools,omitzero"`
	// Issuer, if set, names the entry of Config.Issuers whose JWTs these people may present in place of a token.
	Issuer string `json:"issuer,omitempty"`
}

// personalPath is the place in mastbot.yaml of the ith entry of personal_tokens. A lone entry gets no index, since it may
// be written without a list.
func (p *Policy) personalPath(i int) string {
	if len(p.config.PersonalTokens) == 1 {
		return "personal_tokens"
	}
	return fmt.Sprintf("personal_tokens[%d]", i)
}

func (c *compiler) checkPersonalTokens() {
	for i, entry := range c.config.PersonalTokens {
		path := c.personalPath(i)
		if len(entry.Who) == 0 {
			c.addFault(path+".who", "is required: groups, approvers or everyone")
		}
		c.checkRoles(path+".who", entry.Who)
		if entry.Issuer == "" {
			continue
		}
		known := c.checkIssuerName(path, entry.Issuer)
		if known && c.config.Issuers[entry.Issuer].EmailClaim == "" {
			c.addFault("issuers."+entry.Issuer,
				"needs email_claim, since personal_tokens names it; that trusts the issuer to say whose address is whose")
		}
	}
}

// combinedSettings returns the settings of a person who matches some entries: every server and tool that any of them allows.
func combinedSettings(entries []PersonalTokens) Caller {
	sum := Caller{Servers: []string{}, Tools: []string{}}
	add := func(all, more []string) []string {
		if all == nil || more == nil { // nil allows everything, and an empty list nothing
			return nil
		}
		return append(all, more...)
	}
	for _, entry := range entries {
		sum.Servers = add(sum.Servers, entry.Servers)
		sum.Tools = add(sum.Tools, entry.Tools)
	}
	return sum.withDefaults() // fills in only the time limits
}

// entriesFor lists the entries of personal_tokens that match someone with these roles.
func (p *Policy) entriesFor(roles []string) []PersonalTokens {
	isForOthers := func(entry PersonalTokens) bool { return !holdsAny(roles, entry.Who) }
	return slices.DeleteFunc(slices.Clone(p.config.PersonalTokens), isForOthers)
}

// PersonalCaller returns the settings of the agents of someone with these roles.
func (p *Policy) PersonalCaller(roles []string) Caller { return combinedSettings(p.entriesFor(roles)) }

// MayConnect reports whether someone with these roles may have a personal token.
func (p *Policy) MayConnect(roles []string) bool { return len(p.entriesFor(roles)) > 0 }

// MayConnectThrough reports whether someone with these roles may show a JWT of an issuer in place of a token.
func (p *Policy) MayConnectThrough(issuer string, roles []string) bool {
	return slices.ContainsFunc(p.entriesFor(roles), func(entry PersonalTokens) bool { return entry.Issuer == issuer })
}

// PersonalIssuers names the issuers whose JWTs can stand for a person.
func (p *Policy) PersonalIssuers() (names []string) {
	for _, entry := range p.config.PersonalTokens {
		if entry.Issuer != "" && !slices.Contains(names, entry.Issuer) {
			names = append(names, entry.Issuer)
		}
	}
	return names
}
