package setup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/mask"
)

// Server is an entry of an .mcp.json, and of mcp_servers.
type Server struct {
	Type    string            `json:"type" yaml:"-"`
	Command string            `json:"command" yaml:"command,omitempty"`
	Args    []string          `json:"args" yaml:"args,omitempty,flow"`
	Dir     string            `json:"cwd" yaml:"cwd,omitempty"`
	Env     map[string]string `json:"env" yaml:"env,omitempty"`
	URL     string            `json:"url" yaml:"url,omitempty"`
	Headers map[string]string `json:"headers" yaml:"headers,omitempty"`
	Prefix  string            `json:"-" yaml:"prefix,omitempty"`
}

// ReadServers takes the servers of an .mcp.json into the draft. Each secret that is written out there becomes a variable.
func (d *Draft) ReadServers(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	d.Servers, d.Variables = map[string]*Server{}, map[string]string{}
	for _, match := range botsVariable.FindAllSubmatch(text, -1) {
		d.Notes = append(d.Notes, fmt.Sprintf("A server reads %s, which is mastbot's own. Set %s%[1]s for the server.", match[1], variablePrefix))
	}
	text = botsVariable.ReplaceAll(text, []byte("$${"+variablePrefix+"${1}"))
	var file struct{ MCPServers, Servers map[string]*Server } // VS Code's has the second name
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &file); err != nil {
		return fmt.Errorf("%s is not an .mcp.json: %w", path, err)
	}
	maps.Copy(d.Servers, file.MCPServers)
	maps.Copy(d.Servers, file.Servers)
	for _, name := range slices.Sorted(maps.Keys(d.Servers)) {
		switch s := d.Servers[name]; {
		case s == nil || name == "mastbot":
			delete(d.Servers, name)
		case s.Type == "sse" || (s.Command == "") == (s.URL == ""):
			d.Notes = append(d.Notes, fmt.Sprintf("The server %s was left out: mastbot speaks only to a command, or to streamable HTTP.", name))
			delete(d.Servers, name)
		default:
			d.liftSecrets(name, s)
		}
	}
	if len(d.Servers) == 0 {
		d.Notes = append(d.Notes, path+" names no server that mastbot can use.")
	}
	return nil
}

// variablePrefix keeps a server's variables apart from the bot's, whose Slack and Redis it must not be given.
const variablePrefix = "MCP_"

var (
	botsVariable   = regexp.MustCompile(`\$\{(SLACK_BOT_TOKEN|SLACK_APP_TOKEN|SLACK_SIGNING_SECRET|REDIS_URL|MASTBOT_\w+)\b`)
	notInAVariable = regexp.MustCompile(`[^A-Z0-9]+`)
	// Only a reference, with at most a word such as Bearer before it, is sure to hold no secret.
	onlyReference = regexp.MustCompile(`^(\w+ )?\$\{\w+(:-)?\}$`)
	fallback      = regexp.MustCompile(`\$\{\w+:-([^}]*)\}`)
)

func (d *Draft) liftSecrets(server string, s *Server) {
	lift := func(name, value string) string {
		variable := variablePrefix + strings.Trim(notInAVariable.ReplaceAllString(strings.ToUpper(name), "_"), "_")
		for d.Variables[variable] != "" && d.Variables[variable] != value {
			variable += "_2"
		}
		d.Variables[variable] = value
		return "${" + variable + "}"
	}
	// holdsSecret looks at a value in its place, with each default standing in for its variable.
	holdsSecret := func(before, value string) bool {
		line := before + fallback.ReplaceAllString(value, "$1")
		return !onlyReference.MatchString(value) && slices.ContainsFunc(mask.Mask{}.Spans(line), func(span mask.Span) bool { return span.End > len(before) })
	}
	for key, value := range s.Env {
		if holdsSecret(key+"=", value) || (mask.Mask{}).SecretKey(key) && !onlyReference.MatchString(value) && value != "" {
			s.Env[key] = lift(key, value)
		}
	}
	for key, value := range s.Headers {
		if !onlyReference.MatchString(value) && value != "" {
			s.Headers[key] = lift(server+"_"+key, value)
		}
	}
	before := s.Command + " "
	for i, arg := range slices.Clone(s.Args) {
		if holdsSecret(before, arg) {
			s.Args[i] = lift(fmt.Sprint(server, "_SECRET_", i+1), arg)
		}
		before += arg + " "
	}
	if holdsSecret("", s.URL) {
		s.URL = lift(server+"_URL", s.URL)
	}
}
