package shell

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// This file walks the syntax tree of a whole script, and takes the worst effect of its nodes. It judges the shell's own
// syntax, such as redirections and assignments, and hands each simple command to judgeCommand. Start with ReadScript.

// Limits on a script that is read for its effect.
const (
	maxScriptBytes  = 128 << 10
	maxTreeDepth    = 1000
	maxCommandDepth = 16 // how many commands may run one inside another, as in sudo env make
	// maxJudgedBytes limits the text of all commands together. A word counts again for each command that it is part of.
	maxJudgedBytes = 4 * maxScriptBytes
)

var (
	errTooLarge  = errors.New("the script is longer than 128 KiB")
	errTooDeep   = errors.New("the script is nested too deeply")
	errNotText   = errors.New("the script has control characters, on which shells differ")
	errAmbiguous = errors.New("shells differ on what the script means")
)

// Reading is what a script does, as far as its text says.
type Reading struct {
	// Judgement is the worst of all that the script does.
	Judgement
	// Commands holds the words of each simple command, without its wrappers.
	Commands [][]string
	// Named lists the words that may name a file. Those of commands that are not harmless come first.
	Named []string
	// written lists the words that may name a file which the script changes.
	written []string
	// Uses lists the parts of a call's place that the programs depend on, such as "kube_context" or "branch".
	Uses []string
	// Sets lists the parts that the script overrides. "folder" stands for the working directory.
	Sets []string
	// Folder is set if the script has the form `cd FOLDER && ...`. That cd is not counted in Sets.
	Folder string
}

// Overrides reports whether the script may run with another value for a part of its place than it starts with.
func (r Reading) Overrides(part string) bool {
	goesByFolder := part == "repo" || part == "branch" || part == "terraform_workspace"
	return slices.Contains(r.Sets, part) || (goesByFolder && slices.Contains(r.Sets, "folder"))
}

// FileWords lists the texts that may name a file, as they were written. They are relative to Folder. It is empty if the
// script moves to a folder that is not known.
func (r Reading) FileWords() (words []string) {
	if r.Overrides("folder") {
		return nil
	}
	for _, text := range r.Named {
		afterOption := text[strings.LastIndexAny(text, "=@")+1:] // as in --values=prod.yaml, or curl's @body.json
		words = append(words, text, afterOption)
	}
	return slices.Compact(words)
}

// Paths is FileWords as seen from the folder that the script starts in.
func (r Reading) Paths() (paths []string) {
	for _, text := range r.FileWords() {
		paths = append(paths, resolvePath(r.Folder, text))
	}
	return paths
}

// MayRewrite reports whether the script's own words say that it may change one of its Paths. A switch of branch may
// change any file.
func (r Reading) MayRewrite(path string) bool {
	namesPath := func(text string) bool { return resolvePath(r.Folder, text) == path }
	return slices.Contains(r.Sets, "branch") || slices.ContainsFunc(r.written, namesPath)
}

// ReadScript reads a script, and never runs it. teamCommands may be nil. With an error, the effect is at least Unknown,
// and the folder counts as overridden.
func ReadScript(script string, teamCommands TeamCommands) (Reading, error) {
	return readScriptIn("", script, teamCommands)
}

// readScriptIn is ReadScript for a script that starts in dir, which is "" if it is not known.
func readScriptIn(dir, script string, teamCommands TeamCommands) (Reading, error) {
	r := reader{teamCommands: teamCommands, folders: startIn(dir)}
	r.Judgement = r.judgeScript(script)
	if r.err != nil {
		return Reading{Judgement: r.Worse(newJudgement(Unknown)), Sets: []string{"folder"}}, r.err
	}
	return r.Reading, nil
}

// reader collects the Reading of one script, and of the scripts within it.
type reader struct {
	Reading
	teamCommands TeamCommands
	commandDepth int // how many commands are being read, one inside another
	judgedBytes  int // the size of the commands that have been read so far
	// ranUnknown is set once a command has run that could have switched to another cluster or account.
	ranUnknown bool
	folders    folders
	err        error
}

// fail records why the script cannot be read, which stops the walk, and returns Unknown.
func (r *reader) fail(err error) Judgement {
	r.err = err
	return newJudgement(Unknown)
}

// judgeScript gives the worst effect of a script, which is at least Read. It is also called for a script inside
// another, as in sh -c '…'.
func (r *reader) judgeScript(script string) Judgement {
	if len(script) > maxScriptBytes {
		return r.fail(errTooLarge)
	}
	if !utf8.ValidString(script) || hasControlCharacters(script) {
		return r.fail(errNotText)
	}
	file, err := Parse(script)
	if err != nil {
		return r.fail(err)
	}
	leadingCd := r.takeLeadingCd(script, file)
	found := Judgement{} // milder than any effect, so the first part that has one replaces it
	depth := 0
	syntax.Walk(file, func(node syntax.Node) bool {
		switch {
		case node == nil: // Walk is leaving a node
			depth--
			return true
		case depth > maxTreeDepth:
			r.fail(errTooDeep)
		case node == leadingCd: // it has been read already
			return false
		default:
			found = found.Worse(r.judgeNode(script, node))
		}
		if r.err == nil {
			depth++
		}
		return r.err == nil
	})
	return found.Worse(newJudgement(Read))
}

// hasControlCharacters does not count newlines and tabs.
func hasControlCharacters(script string) bool {
	return strings.ContainsFunc(script, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
}

// takeLeadingCd reads the cd in "cd FOLDER && ...", if the outermost script begins so. It sets r.Folder, and returns
// the statement of that cd. It returns nil if there is none, or if the cd needs judging like any other command.
func (r *reader) takeLeadingCd(script string, file *syntax.File) syntax.Node {
	if r.commandDepth > 0 || len(file.Stmts) != 1 {
		return nil
	}
	first := file.Stmts[0]
	for { // a && b && c is parsed as (a && b) && c, so go down the left side
		list, isList := first.Cmd.(*syntax.BinaryCmd)
		if !isList || list.Op != syntax.AndStmt {
			break
		}
		first = list.X
	}
	call, isCall := first.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) != 2 || call.Args[0].Lit() != "cd" {
		return nil
	}
	if len(call.Assigns)+len(first.Redirs) > 0 || first.Negated {
		return nil
	}
	folder, isPlain := plainWord(call.Args[1].Parts, expandingCharacters)
	// OfReading is worse than Read for a path that may hold credentials.
	if !isPlain || strings.HasPrefix(folder, "-") || OfReading(folder).Effect != Read || isPathOf("{settings}", folder) {
		return nil
	}
	r.Folder = readWord(script, call.Args[1]).text
	r.folders = startIn(resolvePath(r.folders.latest(), r.Folder)) // nothing after the && runs unless the cd works
	r.Commands = append(r.Commands, []string{"cd", r.Folder})
	return first
}

// judgeNode gives the effect of one node of a script, without that of the nodes beneath it.
func (r *reader) judgeNode(script string, node syntax.Node) Judgement {
	switch n := node.(type) {
	case *syntax.Stmt:
		return r.judgeStatement(script, n)
	case *syntax.Redirect:
		return r.judgeRedirect(n, readWord(script, n.Word))
	case *syntax.Assign:
		return r.judgeAssign(script, n)
	case *syntax.WordIter: // a loop sets its variable, and $1 stands for a value that is not known
		return r.judgeVariable(n.Name.Value + "=$1")
	case *syntax.DeclClause: // export, declare and the like
		if len(n.Args) == 0 { // it prints the environment
			return newJudgement(Local, n.Variant.Value)
		}
	case *syntax.ParamExp:
		return ofExpansion(sourceOf(script, n), n)
	case *syntax.ArithmCmd: // the dash shell would run what ((...)) holds as a command
		return newJudgement(Local, "((")
	case *syntax.ArithmExp, *syntax.LetClause, *syntax.CStyleLoop:
		// In arithmetic, Bash runs any substitution that it finds in a variable's value. A letter means a variable.
		if source := sourceOf(script, n); strings.ContainsFunc(source, unicode.IsLetter) {
			return newJudgement(Local, source)
		}
	case *syntax.TestClause:
		// In [[ ... ]], -eq and its like do arithmetic too. A shell without [[ would read < > & | as its own operators.
		if source := sourceOf(script, n); matchesWhole(`.*(?:[<>&|]|\s-(?:eq|ne|lt|le|gt|ge|v)\s).*`, source) {
			return newJudgement(Local, source)
		}
	case *syntax.SglQuoted:
		if n.Dollar && strings.Contains(n.Value, `\'`) { // a shell without $'...' would end the string at that quote
			return r.fail(errAmbiguous)
		}
	case *syntax.ExtGlob: // a pattern such as *(...), from which zsh can run a command
		return newJudgement(Unknown, sourceOf(script, n))
	}
	return Judgement{}
}

// ofExpansion gives the effect of ${...}, some forms of which run the text of a variable, or set one.
func ofExpansion(source string, p *syntax.ParamExp) Judgement {
	sets := p.Exp != nil && (p.Exp.Op == syntax.AssignUnset || p.Exp.Op == syntax.AssignUnsetOrNull)
	switch {
	case p.Exp != nil && p.Exp.Op == syntax.OtherParamOps: // ${name@P} runs what the value holds
		return newJudgement(Unknown, source)
	case sets, // ${name:=value}
		p.Excl,         // ${!name}
		p.Slice != nil, // ${name:offset}, which does arithmetic
		p.Index != nil && !strings.Contains(source, "[@]"): // ${name[i]}, which does too
		return newJudgement(Local, source)
	}
	return Judgement{}
}

// judgeStatement gives the effect of a statement that is a simple command. It first works out what the command reads on
// standard input, since a here-document may be a script for it to run.
func (r *reader) judgeStatement(script string, s *syntax.Stmt) Judgement {
	call, isCall := s.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) == 0 {
		return Judgement{}
	}
	var input *word // the here-document or here-string, unless a later redirection replaces it
	for _, redirect := range s.Redirs {
		switch {
		case (redirect.Op == syntax.RdrAll || redirect.Op == syntax.AppAll) && call.End().After(redirect.End()):
			return r.fail(errAmbiguous) // to dash, the words after "&>file" are another command
		case redirect.N != nil && redirect.N.Value != "0": // this one is not about standard input
		case redirect.Op == syntax.WordHdoc:
			input = new(readWord(script, redirect.Word))
		case redirect.Hdoc != nil:
			input = new(hereDocument(redirect))
		case givesInput(redirect), redirect.Op == syntax.DplIn, redirect.Op == syntax.RdrInOut:
			input = nil
		}
	}
	return r.judgeCommand(readWords(script, call), input)
}

// hereDocument returns the text that a here-document gives. The word's varies is set if the shell would change any of it.
func hereDocument(redirect *syntax.Redirect) word {
	text := redirect.Hdoc.Lit() // "" if it holds an expansion
	// The shell leaves the text alone if the delimiter is quoted, as in <<'END' or <<\END.
	isQuoted := redirect.Word.Lit() == "" || strings.Contains(redirect.Word.Lit(), `\`)
	return word{text: text, varies: text == "" || (!isQuoted && strings.Contains(text, `\`))}
}

// judgeRedirect gives the effect of a redirection to or from target, and records the file that it names.
func (r *reader) judgeRedirect(redirect *syntax.Redirect, target word) Judgement {
	switch redirect.Op {
	case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc, syntax.DplIn: // <<, <<-, <<< and <& name no file
		return Judgement{}
	case syntax.RdrIn:
		r.Named = append(r.Named, target.text)
		return OfReading(target.text)
	case syntax.DplOut: // >&2 and >&- name no file, but >&name does
		if matchesWhole(`\d+|-`, target.text) {
			return Judgement{}
		}
	}
	r.written = append(r.written, target.text)
	found := judgePathByEntry(writtenFileEntry, target.text)
	if found.Effect == Local && r.folders.mayChangeSettings(target.text) {
		found.Effect = Unknown
	}
	return found
}

// judgeAssign gives the effect of an assignment, or of an argument of export or declare, which the parser treats as one.
func (r *reader) judgeAssign(script string, a *syntax.Assign) Judgement {
	value := readWord(script, a.Value)
	switch {
	case a.Name == nil && value.varies: // as in export $(cat .env)
		// It could set any variable, so it overrides all that sourcing a file does, which is the one rule for source.
		r.Sets = append(r.Sets, lookUp("source").overrideRules[0].parts...)
		return newJudgement(Unknown, value.text)
	case a.Name == nil, a.Index != nil: // an option of declare, or an index, which Bash evaluates
		return newJudgement(Local, sourceOf(script, a))
	}
	return r.judgeVariable(a.Name.Value + "=" + value.text)
}

// judgeVariable gives the effect of setting a variable, which is written as NAME=value. It also records the parts of the
// place that this overrides, as KUBECONFIG does the cluster.
func (r *reader) judgeVariable(assignment string) Judgement {
	// Each rule has one pattern, and the parts of the place that a matching assignment overrides.
	for _, s := range lookUp(assignmentEntry).overrideRules {
		if matchesWhole(s.terms[0], assignment) {
			r.Sets = append(r.Sets, s.parts...)
		}
	}
	name, _, _ := strings.Cut(assignment, "=")
	// The value may name a file of credentials, which some command then reads.
	effect := judgeTextByEntry(assignmentEntry, assignment).Worse(OfReading(assignment)).Effect
	return newJudgement(effect, name+"=") // the value is left out, since it may be a secret
}
