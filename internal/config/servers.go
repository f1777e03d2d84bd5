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

// This file turns the mcp_servers of a File into servers that can be started. It expands the variables in their
// settings, and collects the secret values among them, so that the bot can mask those.

// variable matches a reference, such as ${VAR} or ${VAR:-default}.
var variable = lazy.Regexp(`\$\{([^}]*)\}`)

// splitReference takes ${name} or ${name:-fallback} apart.
func splitReference(reference string) (name, fallback string, hasDefault bool) {
	inner := reference[len("${") : len(reference)-len("}")]
	return strings.Cut(inner, ":-")
}

// secrecy says which of the variables in a text are recorded as secrets.
type secrecy int

const (
	secretByName secrecy = iota // those that are named like a secret, or that come from a file
	alwaysSecret                // all of them
)

// expander replaces ${VAR} and ${VAR:-default}, and collects the secrets and faults that it meets on the way.
type expander struct {
	keys    mask.Mask         // says which names are those of secrets
	given   map[string]string // variables that override the environment, unless they are empty
	secrets []string
	faults  []error // which may hold nils
	// expanded holds the value of each variable that the current server was given. Where the server's output is logged,
	// each name stands in place of its value.
	expanded map[string]string
}

// expand replaces the references in the text at a path of the configuration, such as mcp_servers.ops.url. For ${VAR} it
// looks in x.given, then in the environment, then in the file that VAR_FILE names. A variable that is empty or not set
// gives its default.
func (x *expander) expand(path, text string, level secrecy) string {
	return variable().ReplaceAllStringFunc(text, func(reference string) string {
		name, fallback, hasDefault := splitReference(reference)
		value, set := os.LookupEnv(name)
		isSecret := level == alwaysSecret || x.keys.SecretKey(name)
		if x.given[name] != "" {
			value, set = x.given[name], true
		}
		if value == "" && os.Getenv(name+"_FILE") != "" {
			var err error
			value, err = environ.ValueOrFile(name) // reads that file
			set = true
			isSecret = true
			x.faults = append(x.faults, err)
		}
		if !set && !hasDefault {
			x.addFault(path, fmt.Sprintf("%s is not set; set it in mastbot's environment", reference))
		}
		value = strings.TrimRight(value, "\r\n")
		x.expanded[name] = value
		if isSecret {
			x.secrets = append(x.secrets, value)
		}
		return cmp.Or(value, fallback)
	})
}

func (x *expander) addFault(path, problem string) {
	x.faults = append(x.faults, &policy.Error{Path: path, Problem: problem})
}

// expandMap expands each value. Under a key that is named like a secret, every variable counts as one.
func (x *expander) expandMap(path string, values map[string]string, level secrecy) map[string]string {
	out := map[string]string{}
	asJSON := approval.Args{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		keyLevel := level
		if x.keys.SecretKey(key) {
			keyLevel = alwaysSecret
		}
		out[key] = x.expand(path+"."+key, values[key], keyLevel)
		asJSON[key] = out[key]
	}
	x.addSecretsIn(asJSON)
	return out
}

// addSecretsIn records whatever looks like a secret in a JSON value. That catches those that the file spells out.
func (x *expander) addSecretsIn(value any) {
	x.secrets = append(x.secrets, x.keys.Learn(value).Values...)
}

// expandOAuth returns nil for a server that takes no OAuth. address is the server's own.
func (x *expander) expandOAuth(path, address string, section *oauthSection) *mcptools.OAuth {
	if section == nil {
		return nil
	}
	if err := webaddress.CheckSecure(address); err != nil && address != "" {
		x.addFault(path+".url", err.Error()+", since it is sent people's tokens")
	}
	oauth := &mcptools.OAuth{
		AsPerson:     section.As == "person",
		Scopes:       section.Scopes,
		ClientID:     x.expand(path+".oauth.client_id", section.ClientID, secretByName),
		ClientSecret: x.expand(path+".oauth.client_secret", section.ClientSecret, alwaysSecret),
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
		var shell *script // nil unless this argument is a shell's -c script
		if i == scriptAt {
			pattern = scriptVariable // leaves a shell's ${VAR%x} and the like alone
			shell = parseScript(arg)
		}
		args[i] = pattern().ReplaceAllStringFunc(arg, func(reference string) string {
			name, _, hasDefault := splitReference(reference)
			_, inServerEnv := s.Env[name]
			switch {
			// A shell keeps the variables that its script may set, its own such as ${PWD}, and mastbot's settings.
			case shell != nil && (inServerEnv || shell.leavesToShell(name, x.isSet(name))):
				return reference
			case inServerEnv && !hasDefault && !x.isSet(name): // a server such as mcp-remote fills these in from its env
				return reference
			}
			return x.expand(fmt.Sprintf("%s[%d]", path, i), reference, secretByName)
		})
	}
	x.addSecretsIn(strings.Join(args, " "))
	return args
}

// isSet reports whether expand would find a value for a variable.
func (x *expander) isSet(name string) bool {
	_, set := os.LookupEnv(name)
	return set || x.given[name] != "" || os.Getenv(name+"_FILE") != ""
}

// expandServer expands all the settings of the server at a path of the file.
func (x *expander) expandServer(path string, s serverSection) mcptools.Server {
	earlierFaults := len(x.faults)
	x.expanded = map[string]string{}
	urlLevel := secretByName
	if strings.ContainsAny(s.URL, "?@") { // a URL with a query or a user may hold a credential
		urlLevel = alwaysSecret
	}
	address := x.expand(path+".url", s.URL, urlLevel)
	// If a variable in the URL could not be expanded, that is fault enough. The URL's form is then not checked.
	urlExpanded := errors.Join(x.faults[earlierFaults:]...) == nil
	if s.URL != "" && urlExpanded && !isWebAddress(address) {
		x.addFault(path+".url", notWebAddress)
	}
	command := x.expand(path+".command", s.Command, secretByName)
	return mcptools.Server{
		Command:            command,
		Args:               x.expandArgs(path+".args", command, s),
		Dir:                x.expand(path+".cwd", s.Dir, secretByName),
		Env:                x.expandMap(path+".env", s.Env, secretByName),
		URL:                address,
		Headers:            x.expandMap(path+".headers", s.Headers, alwaysSecret),
		OAuth:              x.expandOAuth(path, address, s.OAuth),
		Variables:          x.expanded,
		Tools:              s.Tools,
		Prefix:             s.Prefix,
		TrustReadOnlyHints: s.TrustReadOnlyHints,
		Timeout:            time.Duration(s.Timeout),
		Shared:             s.Shared,
		Resources:          s.Resources,
	}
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
		servers[name] = x.expandServer("mcp_servers."+name, f.servers[name])
	}
	return servers, x.secrets, f.Locate(errors.Join(x.faults...))
}

// Start starts the MCP servers, and returns them with their secrets. The Set must be closed. Start also sets
// f.Policy.Hinted, so that a policy compiled afterwards believes the readOnlyHint of a server that has TrustReadOnlyHints.
func (f *File) Start(ctx context.Context, log *slog.Logger) (*mcptools.Set, []string, error) {
	servers, secrets, err := f.Servers()
	if err != nil {
		return nil, nil, err
	}
	set, err := mcptools.Start(ctx, servers, log)
	if err != nil {
		// The error may quote a secret, so only its masked text is passed on.
		return nil, nil, errors.New(mask.Mask{}.WithSecrets(secrets...).Text(err.Error()))
	}
	f.Policy.Hinted = set.ReadOnly
	return set, secrets, nil
}

// TrustsHints reports whether a server's readOnlyHint is believed or, given "", whether any server's is.
func (f *File) TrustsHints(server string) bool {
	for name, s := range f.servers {
		if s.TrustReadOnlyHints && (server == "" || server == name) {
			return true
		}
	}
	return false
}
