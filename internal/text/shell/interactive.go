package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"mvdan.cc/sh/v3/syntax"
)

var (
	// shells and interpreters fit the names of the programs that can run what is typed at them.
	shells       = lazy.Regexp(`^(?:(?:ba|da|a|z|k|mk|c|tc|fi)?sh|su|\$SHELL)$`)
	interpreters = lazy.Regexp(`^(?:i?python|pypy|node|nodejs|deno|ts-node|tsx|ruby|irb|perl|php|lua|tclsh|pwsh|nu|jshell|iex|ghci|julia|R)[\d.]*$`)
	// startsShell fits an option with which sudo or doas starts a shell if it is given no command.
	startsShell = lazy.Regexp(`^(?:-[a-zA-Z]*[is]|--login|--shell)$`)
	// staysOpen fits Python's -i among other letters. Perl and Ruby mean something else by it.
	staysOpen = lazy.Regexp(`^-[a-zA-Z]*i[a-zA-Z]*$`)
	// givesProgram fits an option with which an interpreter is given code to run, or exits at once.
	givesProgram = lazy.Regexp(`^(?:-[a-zA-Z]*[cem]|-[pVh]|--(?:version|help|eval|print|test|command)(?:=.*)?)$`)
	// readsInput lists the arguments with which an interpreter reads standard input whatever else it is given.
	readsInput = []string{"-", "-i", "-s", "--interactive", "/dev/stdin", "/dev/tty", "repl"}
	// takesValue lists the options whose next word is not a script.
	takesValue = []string{"-o", "-O", "+o", "-W", "-X", "-r", "--require", "--rcfile", "--init-file"}
)

// InteractiveProgram names a shell or an interpreter that a script starts with no program of its own, so that it would
// run whatever is later typed at it. It is "" if there is none, or the script does not parse. For example,
// "cd app && python" gives "python", and "python app.py" gives "".
func InteractiveProgram(script string) (program string) {
	file, err := Parse(script)
	if err != nil {
		return ""
	}
	piped := map[*syntax.Stmt]bool{} // the statements that read from a pipe
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.BinaryCmd:
			piped[n.Y] = n.Op == syntax.Pipe || n.Op == syntax.PipeAll
		case *syntax.Stmt:
			call, isSimple := n.Cmd.(*syntax.CallExpr)
			if isSimple && !piped[n] && !slices.ContainsFunc(n.Redirs, givesInput) {
				const depth = 0
				program = cmp.Or(program, interactiveCommand(readWords(script, call), depth))
			}
		}
		return program == ""
	})
	return program
}

// givesInput reports whether a redirection takes standard input away from the terminal.
func givesInput(redirect *syntax.Redirect) bool {
	const noSpecialCharacters = ""
	target, _ := plainWord(redirect.Word.Parts, noSpecialCharacters) // the word without its quotes
	switch {
	case redirect.N != nil && redirect.N.Value != "0": // it is about another file descriptor
		return false
	case redirect.Op == syntax.RdrIn:
		return target != "/dev/tty" && target != "/dev/stdin"
	}
	return slices.Contains([]syntax.RedirOperator{syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc}, redirect.Op)
}

// interactiveCommand is InteractiveProgram for the words of one command, which stands inside depth wrappers.
func interactiveCommand(words []word, depth int) string {
	words = words[countAssignments(words):]
	if len(words) == 0 || depth > maxCommandDepth {
		return ""
	}
	name, args := path.Base(words[0].text), textsOf(words[1:])
	if strings.HasPrefix(name, "${SHELL") {
		name = "$SHELL"
	}
	if shells().MatchString(name) || interpreters().MatchString(name) {
		return interactiveInterpreter(name, args)
	}
	known := lookUp(name) // the program's entry in the table, which says whether it runs another command
	if known == nil {
		return ""
	}
	// A wrapper, such as env, is judged by what it wraps. But what xargs wraps gets more words from its input.
	var noHereDocument *word
	_, matched := known.judge(name, known.parseArgs(words[1:], noHereDocument))
	if matched != nil && len(matched.commands) > 0 && !slices.Contains(matched.commands[0], wordsFromInput) {
		return interactiveCommand(matched.commands[0], depth+1)
	}
	if (name == "sudo" || name == "doas") && slices.ContainsFunc(args, startsShell().MatchString) {
		return name
	}
	return ""
}

// interactiveInterpreter is InteractiveProgram for one shell or interpreter and its arguments.
func interactiveInterpreter(name string, args []string) string {
	isPython := strings.Contains(name, "py")
	editsInPlace := strings.HasPrefix(name, "perl") || strings.HasPrefix(name, "ruby")
	for i, arg := range args {
		switch {
		case arg == "-i" && editsInPlace: // to these, -i means editing files in place, and not reading input
		case slices.Contains(readsInput, arg), isPython && staysOpen().MatchString(arg):
			return name
		case shells().MatchString(name) && strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--"):
			if strings.Contains(arg, "c") && i+1 < len(args) { // as in bash -lc SCRIPT
				return InteractiveProgram(args[i+1])
			}
		case givesProgram().MatchString(arg), arg == "-v" && !isPython: // Python's -v means verbose, and not version
			return ""
		case strings.HasPrefix(arg, "-"), i > 0 && slices.Contains(takesValue, args[i-1]), name == "su":
			// Another option, an option's value, or the user that su is given. None of those is a script.
		default: // a script's name
			return ""
		}
	}
	return name
}
