package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/policy"
)

// This file holds the last step of `mastbot init`. It starts the draft's servers, and completes the draft from the tools
// that they offer. Whatever the user should know goes into the draft's Notes.

// notInAToolsName matches the characters that some agent or model refuses in a tool's name.
var notInAToolsName = lazy.Regexp(`[^\w-]+`)

// readingName matches a tool's name that suggests a read. It counts only for a tool that has no annotations.
var readingName = lazy.Regexp(`(?i)(^|[_-])(get|list|read|search|describe|show|view|status|logs?)([_-]|$)`)

// Survey starts and stops each server, to see which tools look read-only. It gives a prefix to servers whose
// tools' names clash. A server that fails only adds a note. An error means that the draft is not a valid
// configuration.
func (d *Draft) Survey(ctx context.Context) error {
	d.passNetworkVariables()
	file, err := config.Parse("the new file", []byte(d.String()))
	if err != nil {
		return err
	}
	// The servers are returned even with an error.
	servers, _, err := file.ServersWith(d.SecretValues)
	faultPaths := d.noteFaults(err) // where the draft is at fault, as in a setting whose variable is not set
	names := slices.Sorted(maps.Keys(servers))
	offered := map[string][]*upstream.Tool{}
	for _, name := range names {
		offered[name], err = d.surveyServer(ctx, name, servers[name]) // many list their tools even without a variable
		if err != nil {
			d.noteFailedServer(name, err, faultPaths)
		}
	}
	d.prefixClashes(offered)
	for _, name := range names {
		for _, t := range offered[name] {
			if looksReadOnly(t) && !slices.Contains(d.Servers[name].DisabledTools, t.Name()) {
				d.likelyReads = append(d.likelyReads, d.Servers[name].Prefix+t.Name())
			}
		}
	}
	if d.likelyReads != nil {
		d.notef("Every tool needs approval, even one that only reads, until it is listed under read_only. Those that look read-only are there as comments.")
	}
	return nil
}

// looksReadOnly reports whether a tool's server marks it as read-only. A tool with no annotations is judged by its name.
func looksReadOnly(t *upstream.Tool) bool {
	return t.HintedReadOnly() || (t.Spec.Annotations == nil && readingName().MatchString(t.Name()))
}

// noteFailedServer adds a note on a server that could not list its tools. If one of faultPaths is in that server's
// settings, the note on that fault gives the likely cause. Otherwise the note is the error, with secrets masked.
func (d *Draft) noteFailedServer(name string, err error, faultPaths []string) {
	isInServer := func(path string) bool { return strings.HasPrefix(path, "mcp_servers."+name+".") }
	if slices.ContainsFunc(faultPaths, isInServer) {
		d.notef("MCP server %s does not work without that, so its tools were not looked at", name)
		return
	}
	secrets := mask.Mask{}.WithSecrets(slices.Collect(maps.Values(d.SecretValues))...)
	d.Notes = append(d.Notes, secrets.Text(err.Error()))
}

// passNetworkVariables gives each server that is a command the environment's variables for proxies and certificates. An
// editor that starts the servers of .mcp.json passes those on unasked, and mastbot does not.
func (d *Draft) passNetworkVariables() {
	for _, name := range slices.Sorted(maps.Keys(d.Servers)) {
		s := d.Servers[name]
		lacking := upstream.NetworkVariablesNotIn(s.Env)
		if s.Command == "" || lacking == nil {
			continue
		}
		if s.Env == nil {
			s.Env = map[string]string{}
		}
		for _, variable := range lacking {
			s.Env[variable] = "${" + variable + ":-}"
		}
		d.notef("A server gets only the variables under its env, so %s is given %s there.", name, strings.Join(lacking, ", "))
	}
}

// noteFaults adds a note for each of the errors that err joins, and returns the paths of the keys that they name, such
// as mcp_servers.db.command.
func (d *Draft) noteFaults(err error) (paths []string) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return nil
	}
	for _, err := range joined.Unwrap() {
		if fault, ok := errors.AsType[*policy.Error](err); ok {
			err = fault // drop the line number, since the draft may still change before it is written
			paths = append(paths, fault.Path)
		}
		d.Notes = append(d.Notes, err.Error())
	}
	return paths
}

// surveyServer starts and stops a server, and returns the tools that it offers. It adds a note for a glob in the server's
// Tools that matches none of them, and drops its stale denials.
func (d *Draft) surveyServer(ctx context.Context, name string, server upstream.Server) ([]*upstream.Tool, error) {
	set, err := upstream.Connect(ctx, map[string]upstream.Server{name: server}, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer set.Close()
	if err := set.Unmatched(); err != nil {
		d.Notes = append(d.Notes, err.Error())
	}
	d.dropStaleDenials(name, set)
	return set.Tools(), nil
}

// prefixClashes gives a prefix to every server that shares a tool's name with another. If one of
// them kept the bare name, a rule for that name would pass `mastbot check`, and miss the others' tools.
func (d *Draft) prefixClashes(offered map[string][]*upstream.Tool) {
	offeredBy := map[string]int{}
	taken := map[string]bool{"mastbot_": true} // the gateway's own tools have that one
	for _, tools := range offered {
		for _, t := range tools {
			offeredBy[t.Name()]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		i := slices.IndexFunc(offered[name], func(t *upstream.Tool) bool { return offeredBy[t.Name()] > 1 })
		if i < 0 {
			continue
		}
		prefix := freePrefix(name, taken)
		taken[prefix] = true
		d.Servers[name].Prefix = prefix
		d.notef("Another server also offers %s, so the tools of %s are renamed, as in %[3]s%[1]s. Use those names in the policy.",
			offered[name][i].Name(), name, prefix)
	}
}

// freePrefix makes a prefix for tools' names from a server's name. "my db" gives my_db_, or my_db2_ if that is taken.
func freePrefix(server string, taken map[string]bool) string {
	stem := strings.Trim(notInAToolsName().ReplaceAllString(server, "_"), "_-")
	prefix := cmp.Or(stem, "server") + "_"
	for n := 2; taken[prefix]; n++ {
		prefix = fmt.Sprint(strings.TrimRight(prefix, "_0123456789"), n, "_")
	}
	return prefix
}

// dropStaleDenials drops from a server's DisabledTools those that match no tool of set, since `mastbot check` refuses a
// deny rule for a tool that does not exist. It keeps those that the server may yet offer, as after a sign-in.
func (d *Draft) dropStaleDenials(server string, set *upstream.Set) {
	s := d.Servers[server]
	s.DisabledTools = slices.DeleteFunc(s.DisabledTools, func(disabled string) bool {
		offered := set.MayYetOffer(disabled) ||
			slices.ContainsFunc(set.Tools(), func(t *upstream.Tool) bool { return plaintext.Glob(disabled, t.Name()) })
		if !offered {
			d.notef("The server %s does not offer the disabled tool %s, so no rule denies it.", server, disabled)
		}
		return !offered
	})
}
