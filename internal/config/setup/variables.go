package setup

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/text/mask"
)

// This file rewrites the values that `mastbot init` takes from an .mcp.json, so that mastbot.yaml holds no secret. For
// example, the header "Authorization: Bearer abc" of the server web becomes "Bearer ${MCP_WEB_AUTHORIZATION}". The secret
// goes into Draft.SecretValues, and words that say where it came from go into Draft.VariableSources.

var (
	// reference matches mastbot's ${NAME} and ${NAME:-default}, and editorReference an editor's ${kind} and ${kind:name}.
	reference       = lazy.Regexp(`\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}`)
	editorReference = lazy.Regexp(`\$\{(/|\w+)(?::([A-Za-z_][^}]*))?\}`)
	referenceStart  = lazy.Regexp(`\$\{\w+`)
	// environmentReference matches the start of ${NAME}, ${NAME:-default} or ${env:NAME}. Its group is the name.
	environmentReference = lazy.Regexp(`\$\{(?:env:)?(\w+)`)
	notInAVariable       = lazy.Regexp(`[^A-Z0-9]+`)
	alphanumeric         = lazy.Regexp(`[\pL\pN]`)
	schemeAtEnd          = lazy.Regexp(`(?i)\b` + authSchemes + ` +$`)
	// keyAtEnd finds the key that a text ends with, whose value would come next. Group 1 is the key of `--token `.
	// Group 2 is that of `token=`, `token: ` or `"token": "`.
	keyAtEnd = lazy.Regexp(`(?:(?:^|\s)--([A-Za-z][\w-]*) +|([A-Za-z][\w-]*)(?:=|: |": ?))["']?(?:Bearer |Basic )?$`)
)

// valueSite is where a value stands in a server's settings.
type valueSite struct {
	kind   siteKind
	key    string // the variable, header or flag that the value is given to, if any
	before string // the text that leads up to the value, such as "NAME=" or the command line so far
	// A variable that replaces the value is named after owner and name. owner is the server's name, or "". If a key comes
	// just before the secret, it is used in place of name.
	owner, name string
	origin      string // where the value is, in words for the user
}

type siteKind int

const (
	otherValue siteKind = iota
	argument            // one of the command's arguments
	header              // an HTTP header's value
)

// rewriteValues changes a server's values in place. It turns an editor's references into mastbot's, and replaces
// secrets with variables. root is the project's directory, for ${workspaceFolder}.
func (d *Draft) rewriteValues(server string, s *Server, root string) {
	rewrite := func(value string, at valueSite) string {
		at.origin += " of " + server
		return d.replaceSecrets(d.translateReferences(value, root), at)
	}
	s.Command = rewrite(s.Command, valueSite{owner: server, name: "command", origin: "the command"})
	s.Dir = rewrite(s.Dir, valueSite{owner: server, name: "cwd", origin: "the cwd"})
	s.URL = rewrite(s.URL, valueSite{owner: server, name: "url", origin: "the url"})
	for _, key := range slices.Sorted(maps.Keys(s.Env)) {
		s.Env[key] = rewrite(s.Env[key], valueSite{key: key, before: key + "=", name: key, origin: "env " + key})
	}
	for _, key := range slices.Sorted(maps.Keys(s.Headers)) {
		at := valueSite{kind: header, key: key, before: key + ": ", owner: server, name: key, origin: "the header " + key}
		s.Headers[key] = rewrite(s.Headers[key], at)
	}
	if oauth := s.OAuth; oauth != nil {
		oauth.ClientID = d.translateReferences(oauth.ClientID, root)
		at := valueSite{key: "client_secret", before: "client_secret=", owner: server, origin: "the client secret"}
		oauth.ClientSecret = rewrite(oauth.ClientSecret, at)
	}
	before := s.Command + " "
	flag := "" // the previous argument, if that is a flag whose value this one may be
	for i, arg := range slices.Clone(s.Args) {
		s.Args[i] = rewrite(arg, valueSite{
			kind:   argument,
			key:    flag,
			before: before,
			owner:  server,
			name:   fmt.Sprint("arg_", i+1),
			origin: fmt.Sprint("argument ", i+1),
		})
		before += s.Args[i] + " "
		flag = ""
		if strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") {
			flag = arg
		}
	}
}

// translateReferences turns an editor's references into what mastbot understands: ${env:X} becomes ${X}, and
// ${workspaceFolder} becomes root. It also renames the bot's own variables, which no server may have: ${REDIS_URL} becomes
// ${MCP_REDIS_URL}.
func (d *Draft) translateReferences(value, root string) string {
	value = editorReference().ReplaceAllStringFunc(value, func(text string) string {
		parts := editorReference().FindStringSubmatch(text)
		switch kind, name := parts[1], parts[2]; {
		case kind == "workspaceFolder", kind == "workspaceRoot":
			return root
		case kind == "workspaceFolderBasename":
			return filepath.Base(root)
		case kind == "userHome":
			return "${HOME}"
		case kind == "pathSeparator", kind == "/":
			return string(filepath.Separator)
		case name == "": // a plain ${VAR}
			return text
		case kind == "env":
			return "${" + name + "}"
		case kind == "input", kind == "config", kind == "command":
			// Only the editor knows the value, so the variable gets no entry in d.SecretValues, and the user must set it.
			variable := d.nameVariable(secretName(name), text)
			d.VariableSources[variable] = "what your editor fills in for " + text
			return "${" + variable + "}"
		}
		return text
	})
	return referenceStart().ReplaceAllStringFunc(value, func(text string) string {
		name := text[len("${"):]
		if !config.IsBotVariable(name) {
			return text
		}
		variable := d.nameVariable(config.VariablePrefix+name, "${"+name+"}")
		d.notef("A server reads %s, which is mastbot's own. Set %s for the server.", name, variable)
		return "${" + variable
	})
}

// replaceSecrets puts a reference to a new variable in place of each secret part of a value. A reference that is there
// already is kept, but loses its default if that is secret.
func (d *Draft) replaceSecrets(value string, at valueSite) string {
	secrets := findSecrets(value, at) // in order, and without overlap
	var out strings.Builder
	done := 0 // how much of value has been dealt with
	// writePlain writes value[done:end], which holds no reference, with its secrets replaced.
	writePlain := func(end int) {
		for _, span := range secrets {
			from, to := max(span.Start, done), min(span.End, end)
			if from >= to {
				continue
			}
			// A reference can cut a span short. What is left of it is no secret if it is only punctuation.
			secret := value[from:to]
			clipped := len(secret) < span.End-span.Start
			if clipped && !alphanumeric().MatchString(secret) {
				continue
			}
			out.WriteString(value[done:from])
			name := at.variableName(out.String())
			out.WriteString(d.addVariable(name, secret, at.originOf(value, from, to)))
			done = to
		}
		out.WriteString(value[done:end])
	}
	for _, found := range reference().FindAllStringSubmatchIndex(value, -1) {
		// found holds the bounds of the whole reference, then of its name, and then of its default or -1.
		start, end := found[0], found[1]
		name := value[found[2]:found[3]]
		fallback := ""
		if found[4] >= 0 {
			fallback = value[found[4]:found[5]]
		}
		writePlain(start)
		done = end
		if isSecretDefault(value[:start], fallback, value[end:], at) {
			secret := cmp.Or(os.Getenv(name), fallback) // what the reference gives now
			if d.SecretValues[name] == "" {
				delete(d.meanings, name) // the secret is this variable's own value, so it may have the name
			}
			out.WriteString(d.addVariable(name, secret, "its default in "+at.origin))
		} else {
			out.WriteString(value[start:end])
		}
	}
	writePlain(len(value))
	return out.String()
}

// isSecretDefault reports whether any of a reference's default would be taken for a secret, if it were written out between
// the text before the reference and the text after it.
func isSecretDefault(before, fallback, after string, at valueSite) bool {
	return fallback != "" && slices.ContainsFunc(findSecrets(before+fallback+after, at), func(span mask.Span) bool {
		return span.Start < len(before)+len(fallback) && span.End > len(before)
	})
}

// originOf tells people where to find the secret value[from:to].
func (at valueSite) originOf(value string, from, to int) string {
	scheme := strings.TrimSpace(schemeAtEnd().FindString(value[:from]))
	switch {
	case scheme != "":
		return at.origin + ", without the word " + scheme
	case to-from < len(value):
		return "the secret part of " + at.origin
	}
	return at.origin
}

// variableName names a secret after the nearest key, given the part of its value that comes before it.
func (at valueSite) variableName(lead string) string {
	name := at.name
	if parts := keyAtEnd().FindStringSubmatch(at.before + lead); parts != nil {
		name = cmp.Or(parts[1], parts[2])
	}
	return secretName(at.owner + "_" + name)
}

// secretName makes a variable's name that package mask takes for a secret's, so that its value will be masked.
// For example, "github token" gives MCP_GITHUB_TOKEN, and "db url" gives MCP_DB_URL_SECRET.
func secretName(words string) string {
	name := config.VariablePrefix + strings.Trim(notInAVariable().ReplaceAllString(strings.ToUpper(words), "_"), "_")
	if !(mask.Mask{}).SecretKey(name) {
		name += "_SECRET"
	}
	return name
}

// reserveVariables keeps the names of the variables that a file reads from being given to anything else.
func (d *Draft) reserveVariables(text string) {
	d.meanings = map[string]string{}
	for _, parts := range environmentReference().FindAllStringSubmatch(text, -1) {
		d.meanings[parts[1]] = "${" + parts[1] + "}"
	}
}

// nameVariable returns the name of the variable that stands for meaning, which is a secret or a reference. If name stands
// for something else, a number is added, as in name_2. So no server is given a value that was meant for another.
func (d *Draft) nameVariable(name, meaning string) string {
	variable := name
	for n := 2; d.meanings[variable] != "" && d.meanings[variable] != meaning; n++ {
		variable = fmt.Sprint(name, "_", n)
	}
	d.meanings[variable] = meaning
	return variable
}

// addVariable records a secret and its origin under a name from nameVariable, and returns the reference to it.
func (d *Draft) addVariable(name, secret, origin string) string {
	variable := d.nameVariable(name, secret)
	d.SecretValues[variable] = secret
	d.VariableSources[variable] = cmp.Or(d.VariableSources[variable], origin)
	return "${" + variable + "}"
}
