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

var (
	// reference matches mastbot's ${NAME} and ${NAME:-default}, and editorReference an editor's ${kind} and ${kind:name}.
	reference       = lazy.Regexp(`\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}`)
	editorReference = lazy.Regexp(`\$\{(/|\w+)(?::([A-Za-z_][^}]*))?\}`)
	referenceStart  = lazy.Regexp(`\$\{\w+`)
	notInAVariable  = lazy.Regexp(`[^A-Z0-9]+`)
	alphanumeric    = lazy.Regexp(`[\pL\pN]`)
	schemeAtEnd     = lazy.Regexp(`(?i)\b` + authSchemes + ` +$`)
	// keyAtEnd finds the flag or key that the text after it is the value of.
	keyAtEnd = lazy.Regexp(`(?:(?:^|\s)--([A-Za-z][\w-]*) +|([A-Za-z][\w-]*)(?:=|: |": ?))["']?(?:Bearer |Basic )?$`)
)

// place is where a value stands in a server's settings.
type place struct {
	kind   placeKind
	key    string // the variable, header or flag that the value is given to, if any
	before string // the text that leads up to the value
	owner  string // the start of the name of a variable that replaces the value: the server's name, or ""
	name   string // the end of that name, unless a key comes just before the secret
	origin string // where the value is, in words for the user
}

type placeKind int

const (
	otherValue placeKind = iota
	argument
	header
)

// rewriteValues changes a server's values in place. It turns an editor's references into mastbot's, and replaces
// secrets with variables. root is the project's directory, for ${workspaceFolder}.
func (d *Draft) rewriteValues(server string, s *Server, root string) {
	rewrite := func(value string, at place) string {
		at.origin += " of " + server
		return d.liftSecrets(d.translate(value, root), at)
	}
	s.Command = rewrite(s.Command, place{owner: server, name: "command", origin: "the command"})
	s.Dir = rewrite(s.Dir, place{owner: server, name: "cwd", origin: "the cwd"})
	s.URL = rewrite(s.URL, place{owner: server, name: "url", origin: "the url"})
	for _, key := range slices.Sorted(maps.Keys(s.Env)) {
		s.Env[key] = rewrite(s.Env[key], place{key: key, before: key + "=", name: key, origin: "env " + key})
	}
	for _, key := range slices.Sorted(maps.Keys(s.Headers)) {
		s.Headers[key] = rewrite(s.Headers[key], place{kind: header, key: key, before: key + ": ", owner: server, name: key, origin: "the header " + key})
	}
	if oauth := s.OAuth; oauth != nil {
		oauth.ClientID = d.translate(oauth.ClientID, root)
		oauth.ClientSecret = rewrite(oauth.ClientSecret, place{key: "client_secret", before: "client_secret=", owner: server, origin: "the client secret"})
	}
	before := s.Command + " "
	flag := ""
	for i, arg := range slices.Clone(s.Args) {
		s.Args[i] = rewrite(arg, place{kind: argument, key: flag, before: before, owner: server, name: fmt.Sprint("arg_", i+1), origin: fmt.Sprint("argument ", i+1)})
		before += s.Args[i] + " "
		flag = ""
		if strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") {
			flag = arg
		}
	}
}

// translate replaces an editor's references, and those to the bot's own variables.
func (d *Draft) translate(value, root string) string {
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
		case name == "":
			return text
		case kind == "env":
			return "${" + name + "}"
		case kind == "input", kind == "config", kind == "command":
			variable := secretName(name)
			d.Origins[variable] = "what your editor fills in for " + text
			return "${" + variable + "}"
		}
		return text
	})
	return referenceStart().ReplaceAllStringFunc(value, func(text string) string {
		name := text[len("${"):]
		if !config.IsBotVariable(name) {
			return text
		}
		d.notef("A server reads %s, which is mastbot's own. Set %s%[1]s for the server.", name, config.VariablePrefix)
		return "${" + config.VariablePrefix + name
	})
}

// liftSecrets replaces the secret parts of a value. A reference is kept, and loses its default if that is secret.
func (d *Draft) liftSecrets(value string, at place) string {
	spans := findSecrets(value, at)
	var out strings.Builder
	done := 0 // how much of value has been dealt with
	copyUpTo := func(end int) {
		for _, span := range spans {
			from, to := max(span.Start, done), min(span.End, end)
			// A reference can cut a span short. What is left of it is no secret if it is only punctuation.
			clipped := to-from < span.End-span.Start
			if from >= to || clipped && !alphanumeric().MatchString(value[from:to]) {
				continue
			}
			out.WriteString(value[done:from])
			out.WriteString(d.addVariable(at.variableName(out.String()), value[from:to], at.originOf(value, from, to)))
			done = to
		}
		out.WriteString(value[done:end])
	}
	for _, found := range reference().FindAllStringSubmatchIndex(value, -1) {
		copyUpTo(found[0])
		done = found[1]
		// found[2:4] bounds the variable's name, and found[4:6] its default, if it has one.
		if found[4] >= 0 && isSecretDefault(value[:found[0]], value[found[4]:found[5]], value[done:], at) {
			name, fallback := value[found[2]:found[3]], value[found[4]:found[5]]
			out.WriteString(d.addVariable(name, cmp.Or(os.Getenv(name), fallback), "its default in "+at.origin))
		} else {
			out.WriteString(value[found[0]:done])
		}
	}
	copyUpTo(len(value))
	return out.String()
}

func isSecretDefault(before, fallback, after string, at place) bool {
	return fallback != "" && slices.ContainsFunc(findSecrets(before+fallback+after, at), func(span mask.Span) bool {
		return span.Start < len(before)+len(fallback) && span.End > len(before)
	})
}

// originOf tells people where to find the secret that is one part of a value.
func (at place) originOf(value string, from, to int) string {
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
func (at place) variableName(lead string) string {
	name := at.name
	if parts := keyAtEnd().FindStringSubmatch(at.before + lead); parts != nil {
		name = cmp.Or(parts[1], parts[2])
	}
	return secretName(at.owner + "_" + name)
}

// secretName makes a variable's name that package mask takes for a secret's, so that its value will be masked.
func secretName(words string) string {
	name := config.VariablePrefix + strings.Trim(notInAVariable().ReplaceAllString(strings.ToUpper(words), "_"), "_")
	if !(mask.Mask{}).SecretKey(name) {
		name += "_SECRET"
	}
	return name
}

// addVariable returns a reference to a secret, numbering the name if another value has it.
func (d *Draft) addVariable(name, secret, origin string) string {
	variable := name
	for n := 2; d.Origins[variable] != "" && d.Variables[variable] != secret; n++ {
		variable = fmt.Sprint(name, "_", n)
	}
	d.Variables[variable] = secret
	d.Origins[variable] = cmp.Or(d.Origins[variable], origin)
	return "${" + variable + "}"
}
