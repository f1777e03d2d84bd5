package setup

import (
	"cmp"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// Server is an entry of mcp_servers.
type Server struct {
	Command string            `yaml:"command,omitempty"`
	Args    []string          `yaml:"args,omitempty,flow"`
	Dir     string            `yaml:"cwd,omitempty"`
	Env     map[string]string `yaml:"env,omitempty"`
	URL     string            `yaml:"url,omitempty"`
	Headers map[string]string `yaml:"headers,omitempty"`
	OAuth   *OAuth            `yaml:"oauth,omitempty"`
	Tools   []string          `yaml:"tools,omitempty,flow"`
	Prefix  string            `yaml:"prefix,omitempty"`
	// Denied holds the tools that get a deny rule, without Prefix.
	Denied []string `yaml:"-"`
}

// OAuth is a Server's oauth.
type OAuth struct {
	As           string   `yaml:"as"`
	ClientID     string   `yaml:"client_id,omitempty"`
	ClientSecret string   `yaml:"client_secret,omitempty"`
	Scopes       []string `yaml:"scopes,omitempty,flow"`
}

// ReadServers takes the servers of an .mcp.json into the draft. Each secret that is written out there
// becomes a variable, and each server or key that is left out gets a note.
func (d *Draft) ReadServers(path string) error {
	top, err := readSource(path)
	if err != nil {
		return err
	}
	root, err := projectRoot(path)
	if err != nil {
		return err
	}
	d.Servers = map[string]*Server{}
	d.Variables = map[string]string{}
	d.Origins = map[string]string{}

	settings := top.object("mcp") // Gemini CLI's, and that of VS Code's settings.json
	allowed := settings.list("allowed")
	excluded := settings.list("excluded")
	for _, entries := range []object{top.object("mcpServers"), top.object("servers"), settings.object("servers")} {
		for _, name := range entries.keys() {
			disabled := slices.Contains(excluded, name) || allowed != nil && !slices.Contains(allowed, name)
			if s := d.readServer(name, entries.object(name), disabled); s != nil {
				d.rewriteValues(name, s, root)
				d.Servers[name] = s
			}
		}
	}
	// Taking a key keeps it out of the note on what was not carried over.
	top.take("inputs") // each becomes a variable where a server uses it
	top.take("$schema")
	d.noteUnread(path, top)
	d.noteUnread("mcp in "+path, settings)
	if len(d.Servers) == 0 {
		d.notef("%s names no server that mastbot can use.", path)
	}
	return errors.Join(top.source.faults...)
}

// projectRoot is the directory that an editor would have open for a file.
func projectRoot(path string) (string, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if slices.Contains([]string{".vscode", ".cursor", ".gemini", ".roo"}, filepath.Base(dir)) {
		dir = filepath.Dir(dir)
	}
	return dir, err
}

var (
	knownTransport = lazy.Regexp(`(?i)^(|stdio|local|remote|http|streamable[-_]?http)$`)
	webAddress     = lazy.Regexp(`(?i)^(https?://|\$\{)`)
)

// readServer returns nil for a server that is left out.
func (d *Draft) readServer(name string, entry object, disabled bool) *Server {
	if disabled || entry.text("disabled") == "true" || entry.text("enabled") == "false" {
		d.notef("The server %s was left out: it is disabled.", name)
		return nil
	}
	s := &Server{
		Command: entry.text("command"),
		URL:     cmp.Or(entry.text("httpUrl"), entry.text("url"), entry.text("serverUrl")),
		Tools:   entry.list("includeTools"),
		Denied:  slices.Concat(entry.list("disabledTools"), entry.list("excludeTools")),
	}
	if s.Tools == nil {
		s.Tools = entry.list("tools")
	}
	transport := cmp.Or(entry.text("type"), entry.text("transportType"))
	switch {
	case name == "mastbot":
		d.notef("The server mastbot was left out: it is this bot's own gateway.")
		return nil
	case s.Tools != nil && len(s.Tools) == 0:
		d.notef("The server %s was left out: none of its tools is enabled.", name)
		return nil
	case !knownTransport().MatchString(transport), (s.Command == "") == (s.URL == ""), s.URL != "" && !webAddress().MatchString(s.URL):
		d.notef("The server %s was left out: mastbot speaks only to a command, or to streamable HTTP.", name)
		return nil
	case s.URL != "":
		s.Headers = entry.texts("headers")
		s.OAuth = d.readOAuth(name, entry)
	default:
		s.Args = entry.list("args")
		s.Dir = entry.text("cwd")
		s.Env = entry.texts("env")
		s.splitCommandLine()
	}
	d.noteUnread("the server "+name, entry)
	return s
}

// readOAuth returns nil for a server that has no oauth. People go on signing in as themselves, as they did in their agent.
func (d *Draft) readOAuth(name string, entry object) *OAuth {
	if !slices.Contains(entry.keys(), "oauth") {
		return nil
	}
	settings := entry.object("oauth")
	if scopes, isText := settings.members["scopes"].(string); isText { // as Claude Code has them
		settings.members["scopes"] = []any{scopes}
	}
	if settings.text("enabled") == "false" {
		return nil
	}
	oauth := &OAuth{
		As: "person", ClientID: settings.text("clientId"), ClientSecret: settings.text("clientSecret"),
		Scopes: strings.Fields(strings.Join(settings.list("scopes"), " ")),
	}
	d.notef("Each person signs in to %s with `/mastbot signin %[1]s`. That needs MASTBOT_URL and MASTBOT_KEY.", name)
	if oauth.ClientID != "" {
		d.notef("The OAuth client of %s must allow the redirect to MASTBOT_URL/oauth/callback.", name)
	}
	d.noteUnread("the oauth of "+name, settings)
	return oauth
}

func (d *Draft) noteUnread(owner string, o object) {
	if keys := o.keys(); len(keys) > 0 {
		d.notef("These keys of %s were not carried over: %s.", owner, strings.Join(keys, ", "))
	}
}

// splitCommandLine turns a command that is a whole command line into a program and its arguments.
func (s *Server) splitCommandLine() {
	words := strings.Fields(s.Command)
	if len(words) < 2 {
		return
	}
	_, err := exec.LookPath(words[0])
	spacedPath := err != nil && looksLikePath(words[0]) && !strings.Contains(s.Command, " -")
	switch {
	case spacedPath || exists(s.Command): // it is one path that has spaces in it
	case strings.Contains(words[0], "=") || strings.ContainsAny(s.Command, "\"'`$;&|<>~"):
		// It needs a shell. The word sh after the script is its $0, so that Args become "$@".
		s.Args = append([]string{"-c", s.Command + ` "$@"`, "sh"}, s.Args...)
		s.Command = "sh"
	default:
		s.Args = append(words[1:], s.Args...)
		s.Command = words[0]
	}
}
