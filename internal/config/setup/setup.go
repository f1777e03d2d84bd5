// Package setup drafts a team's first mastbot.yaml from an .mcp.json, for mastbot init.
//
// Each value that looks like a secret is replaced by a variable. The draft lets no tool run without approval:
// those that look read-only are only suggested, in comments.
//
// Start with [Draft.ReadServers], then [Draft.Survey] and [Draft.String].
package setup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// Draft is a configuration in the making.
type Draft struct {
	// Provider and Model are empty for a bot with no agent, which then hands out personal tokens.
	Provider, Model string
	Servers         map[string]*Server
	Approvers       map[string]string // Slack user IDs, by name
	Channel         string
	// SecretValues holds the secrets that were taken out of the .mcp.json, by the name of the variable that stands for each.
	SecretValues map[string]string
	// VariableSources says, for each variable that must be exported, where its value is to be found.
	VariableSources map[string]string
	// Notes are for whoever runs the command.
	Notes []string

	meanings    map[string]string // what each variable stands for, by its name; see nameVariable
	likelyReads []string          // the tools that look read-only, which Survey finds by asking the servers
}

// AddApprover adds a person, unless their ID is there already. If the name is taken or reserved, it appends underscores.
// d.Approvers must not be nil.
func (d *Draft) AddApprover(name, id string) {
	if slices.Contains(slices.Collect(maps.Values(d.Approvers)), id) {
		return
	}
	const reserved = "everyone" // in a configuration, this stands for all people
	for d.Approvers[name] != "" || name == reserved {
		name += "_"
	}
	d.Approvers[name] = id
}

func (d *Draft) notef(format string, values ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, values...))
}

// denyRules is the YAML text of policy.deny, with an entry for each tool that the .mcp.json disables. It is "" if there
// is none. An entry names its tool as agents do, with the server's prefix.
func (d *Draft) denyRules() string {
	var rules strings.Builder
	for _, name := range slices.Sorted(maps.Keys(d.Servers)) {
		s := d.Servers[name]
		for _, tool := range s.DisabledTools {
			when := fmt.Sprintf("server == %q", name)
			fmt.Fprintf(&rules, "    - {tools: [%q], when: %q, reason: This tool is disabled.}\n", s.Prefix+tool, when)
		}
	}
	if rules.Len() == 0 {
		return ""
	}
	return "  deny:\n" + rules.String()
}

// String returns the text of mastbot.yaml.
func (d *Draft) String() string {
	var text strings.Builder
	section := func(comment, key string, value any) {
		dumped, _ := yaml.Dump(map[string]any{key: value}, yaml.WithIndent(2)) // these types are always YAML
		fmt.Fprintf(&text, "# %s\n%s\n", comment, dumped)
	}
	if d.Model != "" {
		section("The agent that people talk to in Slack.", "agent", map[string]string{"provider": d.Provider, "model": d.Model})
	} else {
		who := slices.Sorted(maps.Keys(d.Approvers))
		section("Who may connect an agent of their own, with /mastbot connect.", "personal_tokens", map[string][]string{"who": who})
	}
	section("Where the tools come from.", "mcp_servers", d.Servers)
	section("Who may approve: a name for the audit record, and their Slack member ID.", "approvers", d.Approvers)
	// The policy is written as text, since yaml.Dump would give it no comments. A JSON string is also a quoted YAML one.
	text.WriteString("policy:\n")
	fmt.Fprintf(&text, "  channel: %s # where cards go\n", jsonval.Compact(d.Channel))
	text.WriteString("  # For deny rules, two approvers, or a diff on the card, see the recipes in docs/policy.md.\n")
	text.WriteString("  # Through a hook, a coding agent gets a card only for what may leave its machine.\n")
	text.WriteString("  leave_to_agent:\n    - when: call_effect in ['read', 'local']\n")
	text.WriteString("  # Every tool of a server needs approval until it is listed here.")
	if d.likelyReads != nil {
		text.WriteString(" These look read-only: check each, and remove its #.")
	}
	text.WriteString("\n  read_only:\n")
	for _, tool := range d.likelyReads {
		fmt.Fprintf(&text, "    # - %s\n", plaintext.SpellInvisibleInJSON(jsonval.Compact(tool)))
	}
	return text.String() + d.denyRules()
}
