// Package setup drafts a team's first mastbot.yaml.
package setup

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/internal/plaintext"
	"github.com/mastbot/mastbot/internal/upstream"
)

// Draft is a configuration in the making.
type Draft struct {
	// Provider and Model are empty for a bot with no agent, which then hands out personal tokens.
	Provider, Model string
	Servers         map[string]*Server
	Approvers       map[string]string
	Channel         string
	// Variables holds the secrets that the file refers to and does not hold, by name.
	Variables map[string]string
	// Origins says, for each variable that must be exported, where its value is to be found.
	Origins map[string]string
	// Notes are for whoever runs the command.
	Notes []string

	reads []string // the tools that look read-only
}

// AddApprover adds a person under a name that is still free, unless they are there already.
func (d *Draft) AddApprover(name, id string) {
	if slices.Contains(slices.Collect(maps.Values(d.Approvers)), id) {
		return
	}
	for d.Approvers[name] != "" || name == "everyone" {
		name += "_"
	}
	d.Approvers[name] = id
}

var readingName = regexp.MustCompile(`(?i)(^|[_-])(get|list|read|search|describe|show|view|status|logs?)([_-]|$)`)

// Survey starts each server, to see which tools look read-only, and to give a prefix to any whose names clash.
func (d *Draft) Survey(ctx context.Context) error {
	file, err := config.Parse("the new file", []byte(d.String()))
	if err != nil {
		return err
	}
	servers, _, unset := file.ServersWith(d.Variables)
	if unset != nil {
		d.Notes = append(d.Notes, unset.Error())
	}
	taken := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		set, err := upstream.Connect(ctx, map[string]upstream.Server{name: servers[name]}, slog.New(slog.DiscardHandler))
		if err != nil {
			d.Notes = append(d.Notes, mask.Mask{}.Knowing(slices.Collect(maps.Values(d.Variables))...).Text(err.Error()))
			continue
		}
		if err := set.Unmatched(); err != nil {
			d.Notes = append(d.Notes, err.Error())
		}
		tools := set.Tools()
		set.Close()
		d.dropStaleDenials(name, tools)
		if slices.ContainsFunc(tools, func(t *upstream.Tool) bool { return taken[t.Name()] }) {
			d.Servers[name].Prefix = name + "_"
		}
		for _, t := range tools {
			own := d.Servers[name].Prefix + t.Name()
			taken[own] = true
			looksReadOnly := t.Hinted() || t.Spec.Annotations == nil && readingName.MatchString(t.Name())
			if looksReadOnly && !slices.Contains(d.Servers[name].Denied, t.Name()) {
				d.reads = append(d.reads, own)
			}
		}
	}
	return nil
}

// dropStaleDenials forgets the disabled tools that a server does not offer, since check refuses a deny rule for one.
func (d *Draft) dropStaleDenials(server string, tools []*upstream.Tool) {
	s := d.Servers[server]
	s.Denied = slices.DeleteFunc(s.Denied, func(denied string) bool {
		offered := slices.ContainsFunc(tools, func(t *upstream.Tool) bool { return plaintext.Glob(denied, t.Name()) })
		if !offered {
			d.notef("The server %s does not offer the disabled tool %s, so no rule denies it.", server, denied)
		}
		return !offered
	})
}

func (d *Draft) notef(format string, values ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, values...))
}

// denyRules is the policy's deny key, or "" if no tool is disabled.
func (d *Draft) denyRules() string {
	var rules strings.Builder
	for _, name := range slices.Sorted(maps.Keys(d.Servers)) {
		s := d.Servers[name]
		for _, tool := range s.Denied {
			fmt.Fprintf(&rules, "    - {tools: [%q], when: %q, reason: This tool is disabled.}\n", s.Prefix+tool, fmt.Sprintf("server == %q", name))
		}
	}
	if rules.Len() == 0 {
		return ""
	}
	return "  deny:\n" + rules.String()
}

// String is the file's text.
func (d *Draft) String() string {
	var text strings.Builder
	section := func(comment, key string, value any) {
		dumped, _ := yaml.Dump(map[string]any{key: value}, yaml.WithIndent(2)) // these types are always YAML
		fmt.Fprintf(&text, "# %s\n%s\n", comment, dumped)
	}
	if d.Model != "" {
		section("The agent that people talk to in Slack.", "agent", map[string]string{"provider": d.Provider, "model": d.Model})
	} else {
		section("Who may connect an agent of their own, with /mastbot connect.", "personal_tokens", map[string][]string{"who": slices.Sorted(maps.Keys(d.Approvers))})
	}
	section("Where the tools come from.", "mcp_servers", d.Servers)
	section("Who may approve: a name for the audit record, and their Slack member ID.", "approvers", d.Approvers)
	fmt.Fprintf(&text, "policy:\n  channel: %s # where cards go\n  # For deny rules, two approvers, or a diff on the card, see the recipes in docs/policy.md.\n  # Every tool needs approval until it is listed here.", jsonval.Compact(d.Channel))
	if d.reads != nil {
		text.WriteString(" These look read-only: check each, and remove its #.")
	}
	text.WriteString("\n  read_only:\n")
	for _, tool := range d.reads {
		fmt.Fprintf(&text, "    # - %s\n", plaintext.SpellJSON(jsonval.Compact(tool)))
	}
	return text.String() + d.denyRules()
}
