package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/text/webaddress"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/policy"
)

var variable = lazy.Regexp(`\$\{([^}]*)\}`)

// expander replaces ${VAR} and ${VAR:-default}, and collects the secrets and faults that it meets on the way.
type expander struct {
	keys    mask.Mask         // says which names are those of secrets
	given   map[string]string // variables that override the environment, unless they are empty
	secrets []string
	faults  []error
	// expanded holds the value of each variable that the current server was given.
	expanded map[string]string
}

// expand replaces the references in the text at a path of the file. It looks in given, then in the environment,
// then in the file that VAR_FILE names. A value is recorded as a secret if secret is set, if the variable is
// named like one, or if it came from a file.
func (x *expander) expand(path, text string, secret bool) string {
	return variable().ReplaceAllStringFunc(text, func(reference string) string {
		name, fallback, hasDefault := strings.Cut(reference[2:len(reference)-1], ":-")
		value, set := os.LookupEnv(name)
		isSecret := secret || x.keys.SecretKey(name)
		if x.given[name] != "" {
			value, set = x.given[name], true
		}
		if !set && os.Getenv(name+"_FILE") != "" {
			var err error
			value, err = environ.Secret(name)
			set = true
			isSecret = true
			x.faults = append(x.faults, err)
		}
		if !set && !hasDefault {
			x.faults = append(x.faults, &policy.Error{Path: path, Problem: fmt.Sprintf("%s is not set; set it in mastbot's environment", reference)})
		}
		value = strings.TrimRight(value, "\r\n")
		x.expanded[name] = value
		if isSecret {
			x.secrets = append(x.secrets, value)
		}
		return cmp.Or(value, fallback)
	})
}

// expandMap expands each value. With allSecret, every variable in them is recorded as a secret, whatever its key.
func (x *expander) expandMap(path string, values map[string]string, allSecret bool) map[string]string {
	out := map[string]string{}
	found := approval.Args{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		out[key] = x.expand(path+"."+key, values[key], allSecret || x.keys.SecretKey(key))
		found[key] = out[key]
	}
	x.secrets = append(x.secrets, x.keys.Learn(found).Values...)
	return out
}

// expandOAuth returns nil for a server that takes no OAuth. address is the server's own.
func (x *expander) expandOAuth(path, address string, section *oauthSection) *mcptools.OAuth {
	if section == nil {
		return nil
	}
	if err := webaddress.CheckSecure(address); err != nil && address != "" {
		x.faults = append(x.faults, &policy.Error{Path: path + ".url", Problem: err.Error() + ", since it is sent people's tokens"})
	}
	oauth := &mcptools.OAuth{
		AsPerson: section.As == "person", Scopes: section.Scopes,
		ClientID: x.expand(path+".oauth.client_id", section.ClientID, false), ClientSecret: x.expand(path+".oauth.client_secret", section.ClientSecret, true),
	}
	x.secrets = append(x.secrets, oauth.ClientSecret)
	return oauth
}

// expandArgs expands each argument. It leaves alone the references that the server, or its shell, expands itself.
func (x *expander) expandArgs(path, command string, s serverSection) []string {
	args := slices.Clone(s.Args)
	scriptAt := scriptIndex(command, s.Args)
	for i, arg := range s.Args {
		pattern := variable
		var shell *script
		if i == scriptAt {
			pattern = scriptVariable
			shell = parseScript(arg)
		}
		args[i] = pattern().ReplaceAllStringFunc(arg, func(reference string) string {
			name, _, hasDefault := strings.Cut(reference[2:len(reference)-1], ":-")
			_, inServerEnv := s.Env[name]
			switch {
			case shell != nil && (inServerEnv || shell.owns(name, x.isSet(name))):
				return reference
			case inServerEnv && !hasDefault && !x.isSet(name): // mcp-remote and its like expand these
				return reference
			}
			return x.expand(fmt.Sprintf("%s[%d]", path, i), reference, false)
		})
	}
	x.secrets = append(x.secrets, x.keys.Learn(strings.Join(args, " ")).Values...)
	return args
}

func (x *expander) isSet(name string) bool {
	_, set := os.LookupEnv(name)
	return set || x.given[name] != "" || os.Getenv(name+"_FILE") != ""
}

// Servers returns the MCP servers with each ${VAR} expanded, and the secrets among what they are given. Both are
// returned even with an error, such as for an unset variable, which then expands to nothing.
func (f *File) Servers() (servers map[string]mcptools.Server, secrets []string, _ error) {
	return f.ServersWith(nil)
}

// ServersWith is [File.Servers] with further variables. One that is not empty overrides the environment.
func (f *File) ServersWith(given map[string]string) (servers map[string]mcptools.Server, secrets []string, _ error) {
	x := &expander{given: given, keys: mask.Mask{Keys: f.Policy.Secrets}}
	servers = map[string]mcptools.Server{}
	for _, name := range slices.Sorted(maps.Keys(f.servers)) {
		s := f.servers[name]
		path := "mcp_servers." + name
		earlierFaults := len(x.faults)
		x.expanded = map[string]string{}
		// A URL with a query or a user may hold a credential, so its variables count as secrets.
		address := x.expand(path+".url", s.URL, strings.ContainsAny(s.URL, "?@"))
		if s.URL != "" && errors.Join(x.faults[earlierFaults:]...) == nil && !isWebAddress(address) {
			x.faults = append(x.faults, &policy.Error{Path: path + ".url", Problem: notWebAddress})
		}
		command := x.expand(path+".command", s.Command, false)
		servers[name] = mcptools.Server{
			Command: command, Args: x.expandArgs(path+".args", command, s), Dir: x.expand(path+".cwd", s.Dir, false),
			Env: x.expandMap(path+".env", s.Env, false), URL: address, Headers: x.expandMap(path+".headers", s.Headers, true),
			Tools: s.Tools, Prefix: s.Prefix, TrustReadOnlyHints: s.TrustReadOnlyHints, Timeout: time.Duration(s.Timeout),
			Shared: s.Shared, Variables: x.expanded, Resources: s.Resources, OAuth: x.expandOAuth(path, address, s.OAuth),
		}
	}
	return servers, x.secrets, f.Locate(errors.Join(x.faults...))
}

// Start starts the MCP servers, and returns them with their secrets. The caller must close the Set. Start also
// sets f.Policy.Hinted, so a policy compiled afterwards follows the trusted servers' read-only hints.
func (f *File) Start(ctx context.Context, log *slog.Logger) (*mcptools.Set, []string, error) {
	servers, secrets, err := f.Servers()
	if err != nil {
		return nil, nil, err
	}
	set, err := mcptools.Start(ctx, servers, log)
	if err != nil {
		return nil, nil, errors.New(mask.Mask{}.Knowing(secrets...).Text(err.Error()))
	}
	f.Policy.Hinted = set.ReadOnly
	return set, secrets, nil
}

// TrustsHints reports whether a server's readOnlyHint is believed or, given "", whether any server's is.
func (f *File) TrustsHints(server string) bool {
	for name, s := range f.servers {
		if s.TrustReadOnlyHints && cmp.Or(server, name) == name {
			return true
		}
	}
	return false
}
