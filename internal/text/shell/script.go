package shell

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// Limits on a script that is read for its effect.
const (
	maxScriptBytes = 128 << 10
	maxTreeDepth   = 1000
	maxWrappers    = 16 // how many commands may run one inside another, as in sudo env make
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
	// Uses lists the parts of a call's place that the programs depend on, and Sets those that the script overrides.
	Uses, Sets []string
	// Folder is where a cd at the script's very start goes, if it has one. That cd is not counted in Sets.
	Folder string
}

// Overrides reports whether the script may run with another value for a part of its place than it starts with.
func (r Reading) Overrides(part string) bool {
	goesByFolder := part == "repo" || part == "branch" || part == "terraform_workspace"
	return slices.Contains(r.Sets, part) || goesByFolder && slices.Contains(r.Sets, "folder")
}

// Paths lists the files that the script's words may name, as seen from the folder that it starts in. It is empty if
// the script moves to a folder that is not known.
func (r Reading) Paths() (paths []string) {
	if r.Overrides("folder") {
		return nil
	}
	for _, text := range r.Named {
		afterOption := text[strings.LastIndexAny(text, "=@")+1:] // as in --values=prod.yaml, or curl's @body.json
		paths = append(paths, within(r.Folder, text), within(r.Folder, afterOption))
	}
	return slices.Compact(paths)
}

// MayRewrite reports whether the script's own words say that it may change one of its Paths. A switch of branch may
// change any file.
func (r Reading) MayRewrite(path string) bool {
	return slices.Contains(r.Sets, "branch") || slices.ContainsFunc(r.written, func(text string) bool { return within(r.Folder, text) == path })
}

// ReadScript reads a script, and never runs it. With an error, the effect is at least Unknown, and the folder
// counts as overridden.
func ReadScript(script string, own Own) (Reading, error) {
	r := reader{own: own}
	r.Judgement = r.script(script)
	if r.err != nil {
		return Reading{Judgement: r.Worse(finding(Unknown)), Sets: []string{"folder"}}, r.err
	}
	return r.Reading, nil
}

// reader collects the Reading of one script, and of the scripts within it.
type reader struct {
	// ranUnknown is set once a command has run that could have switched to another cluster or account.
	ranUnknown bool
	Reading
	own      Own
	wrappers int // how many commands are being read, one inside another
	// inSettings is set once the script has moved into a folder of an agent's settings.
	inSettings bool
	err        error
}

func (r *reader) fail(err error) Judgement {
	r.err = err
	return finding(Unknown)
}

func (r *reader) script(script string) Judgement {
	if len(script) > maxScriptBytes {
		return r.fail(errTooLarge)
	}
	if !utf8.ValidString(script) || hasControls(script) {
		return r.fail(errNotText)
	}
	file, err := Parse(script)
	if err != nil {
		return r.fail(err)
	}
	first := r.leadingCd(script, file)
	found := Judgement{}
	depth := 0
	syntax.Walk(file, func(node syntax.Node) bool {
		switch {
		case node == nil: // Walk is leaving a node
			depth--
			return true
		case depth > maxTreeDepth:
			r.fail(errTooDeep)
		case node == first: // leadingCd has read it
			return false
		default:
			found = found.Worse(r.node(script, node))
		}
		if r.err == nil {
			depth++
		}
		return r.err == nil
	})
	return found.Worse(finding(Read))
}

func hasControls(script string) bool {
	return strings.ContainsFunc(script, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
}

// leadingCd reads the cd in "cd FOLDER && ...", if the outermost script begins so, and returns its statement.
func (r *reader) leadingCd(script string, file *syntax.File) syntax.Node {
	if r.wrappers > 0 || len(file.Stmts) != 1 {
		return nil
	}
	first := file.Stmts[0]
	for {
		list, isList := first.Cmd.(*syntax.BinaryCmd)
		if !isList || list.Op != syntax.AndStmt {
			break
		}
		first = list.X
	}
	call, isCall := first.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) != 2 || call.Args[0].Lit() != "cd" || len(call.Assigns)+len(first.Redirs) > 0 || first.Negated {
		return nil
	}
	folder, isPlain := plainWord(call.Args[1].Parts, `*?[{~\`)
	if !isPlain || strings.HasPrefix(folder, "-") || OfReading(folder).Effect != Read || fits("{settings}", folder) {
		return nil
	}
	r.Folder = readWord(script, call.Args[1]).text
	r.Commands = append(r.Commands, []string{"cd", r.Folder})
	return first
}

// node gives the effect of one node of a script, without that of the nodes beneath it.
func (r *reader) node(script string, node syntax.Node) Judgement {
	switch n := node.(type) {
	case *syntax.Stmt:
		return r.statement(script, n)
	case *syntax.Redirect:
		return r.redirect(n, readWord(script, n.Word))
	case *syntax.Assign:
		return r.assign(script, n)
	case *syntax.WordIter: // a loop sets its variable, and $1 stands for a value that is not known
		return r.variable(n.Name.Value + "=$1")
	case *syntax.DeclClause:
		if len(n.Args) == 0 { // it prints the environment
			return finding(Local, n.Variant.Value)
		}
	case *syntax.ParamExp:
		return ofExpansion(sourceOf(script, n), n)
	case *syntax.ArithmCmd: // the dash shell would run what ((...)) holds as a command
		return finding(Local, "((")
	case *syntax.ArithmExp, *syntax.LetClause, *syntax.CStyleLoop:
		// Bash runs a substitution that it finds in the value of a variable here.
		if source := sourceOf(script, n); strings.ContainsFunc(source, unicode.IsLetter) {
			return finding(Local, source)
		}
	case *syntax.TestClause: // the same, and another shell would read it as commands and redirections
		if source := sourceOf(script, n); fits(`.*(?:[<>&|]|\s-(?:eq|ne|lt|le|gt|ge|v)\s).*`, source) {
			return finding(Local, source)
		}
	case *syntax.SglQuoted:
		if n.Dollar && strings.Contains(n.Value, `\'`) { // a shell without $'...' would end the string at that quote
			return r.fail(errAmbiguous)
		}
	case *syntax.ExtGlob: // zsh can run a command from one
		return finding(Unknown, sourceOf(script, n))
	}
	return Judgement{}
}

// ofExpansion gives the effect of ${...}, some forms of which run the text of a variable, or set one.
func ofExpansion(source string, p *syntax.ParamExp) Judgement {
	sets := p.Exp != nil && (p.Exp.Op == syntax.AssignUnset || p.Exp.Op == syntax.AssignUnsetOrNull)
	switch {
	case p.Exp != nil && p.Exp.Op == syntax.OtherParamOps:
		return finding(Unknown, source)
	case sets, p.Excl, p.Slice != nil, p.Index != nil && !strings.Contains(source, "[@]"):
		return finding(Local, source)
	}
	return Judgement{}
}

func (r *reader) statement(script string, s *syntax.Stmt) Judgement {
	call, isCall := s.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) == 0 {
		return Judgement{}
	}
	var input *word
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
	return r.command(readWords(script, call), input)
}

// hereDocument returns the text that a here-document gives. It varies if the shell would change any of it.
func hereDocument(redirect *syntax.Redirect) word {
	text := redirect.Hdoc.Lit() // "" if it holds an expansion
	isQuoted := redirect.Word.Lit() == "" || strings.Contains(redirect.Word.Lit(), `\`)
	return word{text: text, varies: text == "" || !isQuoted && strings.Contains(text, `\`)}
}

func (r *reader) redirect(redirect *syntax.Redirect, target word) Judgement {
	switch redirect.Op {
	case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc, syntax.DplIn:
		return Judgement{}
	case syntax.RdrIn:
		r.Named = append(r.Named, target.text)
		return OfReading(target.text)
	case syntax.DplOut:
		if fits(`\d+|-`, target.text) {
			return Judgement{}
		}
	}
	r.written = append(r.written, target.text)
	found := byText(">", target.text)
	if r.inSettings && found.Effect == Local {
		found.Effect = Unknown
	}
	return found
}

func (r *reader) assign(script string, a *syntax.Assign) Judgement {
	value := readWord(script, a.Value)
	switch {
	case a.Name == nil && value.varies: // as in export $(cat .env)
		// It could set any variable, so it overrides all that sourcing a file does.
		r.Sets = append(r.Sets, lookUp("source").sets[0].parts...)
		return finding(Unknown, value.text)
	case a.Name == nil, a.Index != nil: // an option of declare, or an index, which Bash evaluates
		return finding(Local, sourceOf(script, a))
	}
	return r.variable(a.Name.Value + "=" + value.text)
}

// variable gives the effect of an assignment, which is written as NAME=value.
func (r *reader) variable(assignment string) Judgement {
	for _, s := range lookUp("=").sets {
		if fits(s.terms[0], assignment) {
			r.Sets = append(r.Sets, s.parts...)
		}
	}
	name, _, _ := strings.Cut(assignment, "=")
	return finding(byText("=", assignment).Worse(OfReading(assignment)).Effect, name+"=")
}
