package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"mvdan.cc/sh/v3/syntax"
)

// mastbot expands ${VAR} in the arguments of an MCP server. But if an argument is a shell script, as in
// `sh -c 'd=/srv; run ${d}'`, some of those references are meant for the shell. This file finds such a script among the
// arguments, and says which variables to leave alone in it.

// VariablePrefix begins the names of the variables that `mastbot init` makes for servers, which keeps them apart from the bot's own.
const VariablePrefix = "MCP_"

var (
	// shellName matches sh, ash, bash, dash, ksh, mksh, zsh and fish.
	shellName = lazy.Regexp(`^(a|ba|da|k|mk|z|fi)?sh(\.exe)?$`)
	// scriptVariable matches ${VAR} and ${VAR:-default}, and none of a shell's other forms.
	scriptVariable = lazy.Regexp(`\$\{[A-Za-z_]\w*(:-[^${}` + "`" + `]*)?\}`)
	// shellVariable matches the variables that a shell has or sets by itself.
	shellVariable = lazy.Regexp(`^(_|HOME|PATH|PWD|OLDPWD|IFS|PPID|E?UID|RANDOM|SECONDS|LINENO|HOSTNAME|OSTYPE|OPTARG|REPLY|BASH\w*)$`)
	botVariable   = lazy.Regexp(`^(SLACK_BOT_TOKEN|SLACK_APP_TOKEN|SLACK_SIGNING_SECRET|REDIS_URL|MASTBOT_\w+)(_FILE)?$`)
)

// IsBotVariable reports whether a variable is mastbot's own. A server that had it could approve its own calls.
func IsBotVariable(name string) bool { return botVariable().MatchString(name) }

// scriptIndex returns the index of the argument that a shell runs as its -c script, or -1.
// The shell may be the command, or an argument of one such as env or docker.
func scriptIndex(command string, args []string) int {
	isShell := func(word string) bool { return shellName().MatchString(filepath.Base(word)) }
	inShellOptions := isShell(command) // only options have come since the name of a shell
	sawDashC := false
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case inShellOptions && strings.HasPrefix(arg, "--"): // a long option, such as --norc
		case inShellOptions && strings.HasPrefix(arg, "-"): // one or more short options, such as -lc
			sawDashC = sawDashC || strings.Contains(arg, "c")
			if strings.HasSuffix(arg, "o") { // skip its value, as in -o pipefail
				i++
			}
		case sawDashC:
			return i
		default:
			inShellOptions = isShell(arg)
		}
	}
	return -1
}

// script records which variables a shell script sets for itself. mastbot must not expand those.
type script struct {
	assigned  []string
	maySetAny bool // it runs source, eval or the like, which may set any variable
}

// parseScript finds the variables that a script sets. It finds none if the text does not parse as Bash.
func parseScript(text string) *script {
	s := &script{}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return s
	}
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Assign:
			s.addAssignment(node)
		case *syntax.WordIter: // as in for name in …
			s.assigned = append(s.assigned, node.Name.Value)
		case *syntax.CallExpr:
			s.addCall(node.Args)
		}
	}
	return s
}

// addAssignment records the variable that an assignment sets. It ignores one that reads that same variable, such as
// VAR=${VAR}, since the value then has to come from outside the script.
func (s *script) addAssignment(assign *syntax.Assign) {
	if assign.Name == nil { // as in export $(cat .env)
		s.maySetAny = true
		return
	}
	for node := range syntax.Preorder(assign) {
		if read, ok := node.(*syntax.ParamExp); ok && read.Param != nil && read.Param.Value == assign.Name.Value {
			return
		}
	}
	s.assigned = append(s.assigned, assign.Name.Value)
}

// addCall records the variables that a simple command sets, given its words.
func (s *script) addCall(words []*syntax.Word) {
	if len(words) == 0 {
		return
	}
	switch words[0].Lit() {
	case ".", "source", "eval":
		s.maySetAny = true
	case "read":
		for _, word := range words[1:] {
			s.assigned = append(s.assigned, word.Lit())
		}
	}
}

// leavesToShell reports whether a variable is left for the shell to expand. isSet says whether mastbot has a value for it.
// The bot's own variables are always left, so that their values never reach the script.
func (s *script) leavesToShell(name string, isSet bool) bool {
	// A variable that mastbot lacks may come from a sourced file, unless `mastbot init` made it.
	maybeSourced := s.maySetAny && !isSet && !strings.HasPrefix(name, VariablePrefix)
	return maybeSourced || slices.Contains(s.assigned, name) || shellVariable().MatchString(name) || IsBotVariable(name)
}
