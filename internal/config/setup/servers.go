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

// This file reads the MCP servers out of a coding agent's or an editor's JSON settings, for `mastbot init`. Those
// programs spell the same setting in several ways, so several keys are often tried.
//
// Taking a key of an object removes it. The keys that are left at the end are those that mastbot has no use for, and the
// user gets a note that names them.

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
	// DisabledTools holds the tools that the user had disabled, without Prefix. Each gets a deny rule.
	DisabledTools []string `yaml:"-"`
}

// OAuth is the oauth section of a Server.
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
	d.SecretValues = map[string]string{}
	d.VariableSources = map[string]string{}
	d.reserveVariables(string(top.source.text))

	settings := top.takeObject("mcp") // Gemini CLI's, and that of VS Code's settings.json
	allowed := settings.takeList("allowed")
	excluded := settings.takeList("excluded")
	for _, entries := range []object{top.takeObject("mcpServers"), top.takeObject("servers"), settings.takeObject("servers")} {
		for _, name := range entries.keys() {
			disabled := slices.Contains(excluded, name) || (allowed != nil && !slices.Contains(allowed, name))
			s := d.readServer(name, entries.takeObject(name), disabled)
			if s != nil {
				d.rewriteValues(name, s, root) // fills in ${workspaceFolder} and the like, and turns secrets into variables
				d.Servers[name] = s
			}
		}
	}
	// Taking a key keeps it out of the note on what was not carried over.
	top.take("inputs") // VS Code's prompts for values; each becomes a variable where a server uses it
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
	// knownTransport matches the types of server that mastbot can use. The type may also be left out.
	knownTransport = lazy.Regexp(`(?i)^(|stdio|local|remote|http|streamable[-_]?http)$`)
	// webAddress matches the start of an HTTP URL, or of a variable that may hold one.
	webAddress = lazy.Regexp(`(?i)^(https?://|\$\{)`)
)

// readServer converts one server's entry. For a server that is left out, it adds a note and returns nil. disabled says
// whether the file's own lists of allowed and excluded servers turn it off.
func (d *Draft) readServer(name string, entry object, disabled bool) *Server {
	if disabled || entry.takeText("disabled") == "true" || entry.takeText("enabled") == "false" {
		d.notef("The server %s was left out: it is disabled.", name)
		return nil
	}
	s := &Server{
		Command:       entry.takeText("command"),
		URL:           cmp.Or(entry.takeText("httpUrl"), entry.takeText("url"), entry.takeText("serverUrl")),
		Tools:         entry.takeList("includeTools"),
		DisabledTools: slices.Concat(entry.takeList("disabledTools"), entry.takeList("excludeTools")),
	}
	if s.Tools == nil {
		s.Tools = entry.takeList("tools")
	}
	transport := cmp.Or(entry.takeText("type"), entry.takeText("transportType"))
	hasCommandOrURL := (s.Command == "") != (s.URL == "") // and not both
	hasOtherScheme := s.URL != "" && !webAddress().MatchString(s.URL)
	switch {
	case name == "mastbot":
		d.notef("The server mastbot was left out: it is this bot's own gateway.")
		return nil
	case s.Tools != nil && len(s.Tools) == 0:
		d.notef("The server %s was left out: none of its tools is enabled.", name)
		return nil
	case !knownTransport().MatchString(transport), !hasCommandOrURL, hasOtherScheme:
		d.notef("The server %s was left out: mastbot speaks only to a command, or to streamable HTTP.", name)
		return nil
	case s.URL != "":
		s.Headers = entry.takeTexts("headers")
		s.OAuth = d.readOAuth(name, entry)
	default:
		s.Args = entry.takeList("args")
		s.Dir = entry.takeText("cwd")
		s.Env = entry.takeTexts("env")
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
	settings := entry.takeObject("oauth")
	if scopes, isText := settings.members["scopes"].(string); isText { // Claude Code has them as one text
		settings.members["scopes"] = []any{scopes}
	}
	if settings.takeText("enabled") == "false" {
		return nil
	}
	oauth := &OAuth{
		As:           "person",
		ClientID:     settings.takeText("clientId"),
		ClientSecret: settings.takeText("clientSecret"),
		Scopes:       strings.Fields(strings.Join(settings.takeList("scopes"), " ")), // one item may hold several
	}
	d.notef("Each person signs in to %s with `/mastbot signin %[1]s`. That needs MASTBOT_URL and MASTBOT_KEY.", name)
	if oauth.ClientID != "" {
		d.notef("The OAuth client of %s must allow the redirect to MASTBOT_URL/oauth/callback.", name)
	}
	d.noteUnread("the oauth of "+name, settings)
	return oauth
}

// noteUnread adds a note that names the keys which are left in an object. owner is what the note calls the object.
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
	// As in /Applications/My Tool/server, whose first word is no program and which has no flag.
	spacedPath := err != nil && looksLikePath(words[0]) && !strings.Contains(s.Command, " -")
	needsShell := strings.Contains(words[0], "=") || strings.ContainsAny(s.Command, "\"'`$;&|<>~")
	switch {
	case spacedPath || fileExists(s.Command): // it is one path that has spaces in it
	case needsShell:
		// The word sh after the script is its $0, so that Args become "$@".
		s.Args = append([]string{"-c", quoteFolders(s.Command) + ` "$@"`, "sh"}, s.Args...)
		s.Command = "sh"
	default:
		s.Args = append(words[1:], s.Args...)
		s.Command = words[0]
	}
}

// quotedOrFolder matches a part of a script that is quoted or escaped, or else an editor's reference to a folder.
var quotedOrFolder = lazy.Regexp(`'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\{(?:workspace(?:Folder|FolderBasename|Root)|userHome)\}`)

// quoteFolders puts quotes around each ${workspaceFolder} or the like that has none in a script, since the folder's name
// may have spaces in it.
func quoteFolders(script string) string {
	return quotedOrFolder().ReplaceAllStringFunc(script, func(text string) string {
		if strings.HasPrefix(text, "$") {
			return `"` + text + `"`
		}
		return text
	})
}
