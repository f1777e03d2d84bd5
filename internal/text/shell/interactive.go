package shell

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	shells       = regexp.MustCompile(`^(?:(?:ba|da|a|z|k|mk|c|tc|fi)?sh|su)$`)
	interpreters = regexp.MustCompile(`^(?:i?python|pypy|node|nodejs|deno|ts-node|tsx|ruby|irb|perl|php|lua|tclsh|pwsh|nu|jshell|iex|ghci|julia|R)[\d.]*$`)
	// wrappers run the command that follows their own options.
	wrappers = []string{"env", "sudo", "doas", "exec", "command", "nohup", "nice", "timeout", "stdbuf", "setsid", "busybox", "npx", "uv", "poetry"}
	// givesProgram fits an option with which an interpreter has its program, or exits at once.
	givesProgram = regexp.MustCompile(`^(?:-[a-zA-Z]*[cem]|-[pvVh]|--(?:version|help|eval|print|test|command)(?:=.*)?)$`)
	// readsInput fits an argument with which an interpreter reads standard input whatever else it is given.
	readsInput = []string{"-", "-i", "-s", "--interactive", "/dev/stdin", "/dev/tty", "repl"}
	// takesValue lists the options whose next word is not a script.
	takesValue = []string{"-o", "-O", "+o", "-W", "-X", "-r", "--require", "--rcfile", "--init-file"}
)

// InteractiveProgram names a shell or an interpreter that a script starts with no program of its own,
// so that it would run whatever is later typed at it. It is "" if there is none, or the script does not parse.
func InteractiveProgram(script string) (program string) {
	file, err := Parse(script)
	if err != nil {
		return ""
	}
	piped := map[*syntax.Stmt]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.BinaryCmd:
			piped[n.Y] = n.Op == syntax.Pipe || n.Op == syntax.PipeAll
		case *syntax.Stmt:
			if call, isSimple := n.Cmd.(*syntax.CallExpr); isSimple && !piped[n] && !slices.ContainsFunc(n.Redirs, givesInput) {
				program = cmp.Or(program, interactiveIn(call))
			}
		}
		return program == ""
	})
	return program
}

func givesInput(redirect *syntax.Redirect) bool {
	return slices.Contains([]syntax.RedirOperator{syntax.RdrIn, syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc}, redirect.Op)
}

func interactiveIn(call *syntax.CallExpr) string {
	wrapped := false
	words := make([]string, len(call.Args))
	for i, arg := range call.Args {
		words[i], _ = plainWord(arg.Parts, "")
	}
	for i, word := range words {
		name := path.Base(word)
		switch {
		case shells.MatchString(name), interpreters.MatchString(name):
			return interactiveWith(name, words[i+1:])
		case name == "command" && slices.Contains(words, "-v"):
			return ""
		case slices.Contains(wrappers, name):
			wrapped = true
		case !wrapped:
			return ""
		}
	}
	return ""
}

// interactiveWith is InteractiveProgram for one shell or interpreter and its arguments.
func interactiveWith(name string, args []string) string {
	for i, arg := range args {
		switch {
		case slices.Contains(readsInput, arg):
			return name
		case shells.MatchString(name) && strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--"):
			if strings.Contains(arg, "c") && i+1 < len(args) {
				return InteractiveProgram(args[i+1])
			}
		case givesProgram.MatchString(arg):
			return ""
		case strings.HasPrefix(arg, "-"), i > 0 && slices.Contains(takesValue, args[i-1]), name == "su":
		default: // a script's name
			return ""
		}
	}
	return name
}
