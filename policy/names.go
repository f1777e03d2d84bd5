package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/approval"
)

// looksLikeID tells an ID, which is in capitals, from a name.
var looksLikeID = lazy.Regexp(`^[A-Z][A-Z0-9]{2,}$`)

// CheckNames refuses a test's call if it names a tool, server, caller or requester that no real call could have.
// servers lists the MCP servers. If it is empty any server passes, since a program may bring its own.
func (p *Policy) CheckNames(call approval.Call, servers []string) error {
	return errors.Join(checkToolName(call.Tool), checkServer(servers)(call.Server), p.checkCaller(call.Caller), p.checkRequester(call.Requester))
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
	if approver := p.ApproverName([]string{name}); approver != "" {
		return fmt.Errorf("%s is an approver, and so goes by name; write %q", name, approver)
	}
	if looksLikeID().MatchString(name) {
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

// checkCompared adds a fault for each string which a condition compares with the variable, if check returns an error for it.
func (c *compiler) checkCompared(matchers []matcher, variable string, check func(name string) error) {
	for _, m := range matchers {
		for _, name := range m.comparedWith(variable) {
			if err := check(name); err != nil {
				c.fault(m.path+".when", "%v", err)
			}
		}
	}
}

// guards lists the matchers of the deny entries and the rules. A misspelt name in one of these leaves a call
// less guarded.
func (p *Policy) guards() []matcher {
	guards := slices.Clone(p.deny)
	for _, r := range p.rules {
		guards = append(guards, r.matcher)
	}
	return guards
}

// gatewayPrefix fits what coding agents put before the name of a tool of the gateway.
const gatewayPrefix = `(?:mcp__mastbot__|mcp_mastbot_)`

var (
	gatewayTool = lazy.Regexp(`^` + gatewayPrefix + `([^(]*)`)
	// gatewayToolInMethod finds such a name in a condition like tool.startsWith("mcp__mastbot__").
	gatewayToolInMethod = lazy.Regexp(`\btool\.\w+\(r?['"]\^?(` + gatewayPrefix + `[^'"]*)`)
)

// checkToolName refuses a coding agent's name for a tool of the gateway. The agent's hook leaves that call to the
// gateway, which judges it under the tool's own name.
func checkToolName(name string) error {
	if match := gatewayTool().FindStringSubmatch(name); match != nil {
		return fmt.Errorf("%q is what an agent calls a tool of the gateway, and policy never sees that name; write %q", name, cmp.Or(match[1], "*"))
	}
	return nil
}

// checkGatewayNames adds a fault for each name in a deny entry or a rule that checkToolName refuses. Such a
// name would protect nothing.
func (c *compiler) checkGatewayNames() {
	for _, m := range c.guards() {
		names := slices.Concat(m.tools, []string{m.call}, m.comparedWith("tool"))
		if m.when != nil {
			for _, match := range gatewayToolInMethod().FindAllStringSubmatch(m.when.source, -1) {
				names = append(names, match[1])
			}
		}
		for _, name := range names {
			if err := checkToolName(name); err != nil {
				c.fault(m.path, "%v", err)
			}
		}
	}
}
