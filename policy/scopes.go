package policy

import "slices"

// FreezeScopes lists the rules and the callers that can be frozen by themselves, as rule:NAME and caller:NAME.
// An approver's own agent is the caller personal:NAME.
func (p *Policy) FreezeScopes() (scopes []string) {
	for _, r := range p.config.Rules {
		if r.Name != "" {
			scopes = append(scopes, "rule:"+r.Name)
		}
	}
	for name := range p.config.Callers {
		scopes = append(scopes, "caller:"+name)
	}
	if len(p.config.PersonalTokens) > 0 { // Only then may anyone connect an agent of their own.
		for name := range p.config.Approvers {
			scopes = append(scopes, "caller:"+PersonalPrefix+name)
		}
	}
	slices.Sort(scopes)
	return scopes
}
