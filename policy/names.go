package policy

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
)

// looksLikeID tells an ID, which is in capitals, from a name.
var looksLikeID = regexp.MustCompile(`^[A-Z][A-Z0-9]{2,}$`)

// CheckNames refuses a call whose server, caller or requester the bot could never report.
// servers lists the MCP servers. If it is empty any server passes, since a program may bring its own.
func (p *Policy) CheckNames(call approval.Call, servers []string) error {
	return errors.Join(checkServer(servers)(call.Server), p.checkCaller(call.Caller), p.checkRequester(call.Requester))
}

func checkServer(servers []string) func(name string) error {
	return func(name string) error {
		if name == "" || len(servers) == 0 || slices.Contains(servers, name) {
			return nil
		}
		return fmt.Errorf("no server is named %q; mcp_servers has %s", name, listed(servers))
	}
}

func (p *Policy) checkCaller(name string) error {
	if _, known := p.Caller(name); !known && name != "" {
		return fmt.Errorf("no caller is named %q; callers has %s", name, listed(slices.Collect(maps.Keys(p.config.Callers))))
	}
	return nil
}

// checkRequester refuses a name that no requester has. An approver goes by their name, and anyone else by their ID.
func (p *Policy) checkRequester(name string) error {
	if _, isApprover := p.config.Approvers[name]; isApprover || name == "" {
		return nil
	}
	if approver := p.Name([]string{name}); approver != "" {
		return fmt.Errorf("%s is an approver, and so goes by name; write %q", name, approver)
	}
	if looksLikeID.MatchString(name) {
		return nil
	}
	return fmt.Errorf("no requester is named %q; write an approver's name, or the Slack user ID of anyone else", name)
}

func listed(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(slices.Sorted(slices.Values(names)), ", ")
}

// checkCompared adds a fault for each string that a condition compares a variable with, and that check refuses.
func (c *compiler) checkCompared(matchers []matcher, variable string, check func(name string) error) {
	for _, m := range matchers {
		for _, name := range m.comparedWith(variable) {
			if err := check(name); err != nil {
				c.fault(m.path+".when", "%v", err)
			}
		}
	}
}

// guards lists the deny entries and the rules: where a misspelt name leaves a call less guarded.
func (p *Policy) guards() []matcher {
	guards := slices.Clone(p.deny)
	for _, r := range p.rules {
		guards = append(guards, r.matcher)
	}
	return guards
}
