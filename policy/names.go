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

// This file finds names of tools, servers, callers and requesters that no real call could have. A misspelt name in a
// condition is no error to CEL, so the entry would silently fail to match. The checks serve both the conditions of a
// policy and the calls in its tests. Each accepts "", which means that no name was given.

// looksLikeID tells a Slack ID, such as U0123456789, from a name.
var looksLikeID = lazy.Regexp(`^[A-Z][A-Z0-9]{2,}$`)

// CheckNames refuses a test's call if it names a tool, server, caller or requester that no real call could have.
// servers lists the MCP servers. If it is empty any server passes, since a program may bring its own.
func (p *Policy) CheckNames(call approval.Call, servers []string) error {
	return errors.Join(
		checkNotGatewayName(call.Tool),
		serverCheck(servers)(call.Server),
		p.checkCaller(call.Caller),
		p.checkRequester(call.Requester),
	)
}

// serverCheck returns a check that refuses a name which is not among servers. If servers is empty, every name passes.
func serverCheck(servers []string) func(name string) error {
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

// listed sorts and joins names for a message.
func listed(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(slices.Sorted(slices.Values(names)), ", ")
}

// checkComparedStrings runs check on each string that the matchers' conditions compare with a variable, such as db in
// `server == 'db'`. It adds a fault for each error.
func (c *compiler) checkComparedStrings(matchers []matcher, variable string, check func(name string) error) {
	for _, m := range matchers {
		for _, name := range m.comparedWith(variable) {
			if err := check(name); err != nil {
				c.addFault(m.path+".when", "%v", err)
			}
		}
	}
}

// denyAndRules lists the matchers in which a misspelt name would leave a call less guarded.
func (p *Policy) denyAndRules() []matcher {
	matchers := slices.Clone(p.deny)
	for _, r := range p.rules {
		matchers = append(matchers, r.matcher)
	}
	return matchers
}

// allMatchers lists every matcher that can have a condition, and so leaves out callerReads.
func (p *Policy) allMatchers() []matcher {
	return slices.Concat(p.denyAndRules(), p.readOnly, p.leaveToAgent)
}

// gatewayPrefix fits what coding agents put before the name of a tool of the gateway.
const gatewayPrefix = `(?:mcp__mastbot__|mcp_mastbot_)`

var (
	// gatewayTool matches a tool's name, or a whole call written as mcp__mastbot__scale(…). Group 1 is the tool's own
	// name, scale.
	gatewayTool = lazy.Regexp(`^` + gatewayPrefix + `([^(]*)`)
	// gatewayToolInMethod finds such a name in a condition like tool.startsWith("mcp__mastbot__").
	gatewayToolInMethod = lazy.Regexp(`\btool\.\w+\(r?['"]\^?(` + gatewayPrefix + `[^'"]*)`)
)

// checkNotGatewayName refuses a coding agent's name for a tool of the gateway. The agent's hook leaves that call to the
// gateway, which judges it under the tool's own name.
func checkNotGatewayName(name string) error {
	if match := gatewayTool().FindStringSubmatch(name); match != nil {
		return fmt.Errorf("%q is what an agent calls a tool of the gateway, and policy never sees that name; write %q", name, cmp.Or(match[1], "*"))
	}
	return nil
}

// checkGatewayNames adds a fault for each name in a deny entry or a rule that checkNotGatewayName refuses. Such a
// name would protect nothing.
func (c *compiler) checkGatewayNames() {
	for _, m := range c.denyAndRules() {
		names := slices.Concat(m.tools, []string{m.callGlob}, m.comparedWith("tool"))
		if m.when != nil {
			for _, match := range gatewayToolInMethod().FindAllStringSubmatch(m.when.source, -1) {
				names = append(names, match[1])
			}
		}
		for _, name := range names {
			if err := checkNotGatewayName(name); err != nil {
				c.addFault(m.path, "%v", err)
			}
		}
	}
}
