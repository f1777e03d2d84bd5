package mask

import (
	"path"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"mvdan.cc/sh/v3/syntax"

	"github.com/mastbot/mastbot/internal/text/shell"
)

// This file splits a line of a scan's text into shell commands, and records the secrets that they are given. Which
// words of a command are secrets is decided by command.secrets, in programs.go.

const (
	// A longer command is split at spaces, and not parsed: the parser recurses once for each level of nesting.
	maxParsedCommand = 16 << 10
	// maxShellNesting is how deep a command line that is quoted inside another is still read.
	maxShellNesting = 3
	// maxOverlap is how many times its own length is read of the words in one command line.
	maxOverlap = 3
)

// word is one word of a command, as it is written, and where that is in the text.
type word struct {
	text  string
	start int
}

// unquoted is the word without quotes around all of it.
func (w word) unquoted() word {
	if n := len(w.text); n >= 2 && (w.text[0] == '"' || w.text[0] == '\'') && w.text[n-1] == w.text[0] {
		return word{w.text[1 : n-1], w.start + 1}
	}
	return w
}

// from is the rest of the word from an offset on, unquoted.
func (w word) from(offset int) word { return word{w.text[offset:], w.start + offset}.unquoted() }

// echoesToFile reports whether the word at an offset begins an echo whose output goes to a file. That counts only in
// a text that will be run as a script.
func (s *scan) echoesToFile(at int, word string) bool {
	const longestEcho = 300
	return word == "echo" && s.reading == asScript && strings.Contains(s.text[at:min(at+longestEcho, s.lineEnd)], ">")
}

// readCommand finds the secrets that the programs on this line are given. A line that ends in a backslash goes on.
func (s *scan) readCommand() {
	end := s.lineEnd
	for end < len(s.text) && s.continuesLine(end) {
		line, _, _ := strings.Cut(s.text[end:], "\n")
		end = min(end+len(line)+1, len(s.text))
	}
	start := max(s.lineStart, s.commandEnd) // skips what an earlier call has read
	s.commandEnd = end
	const nesting = 0
	s.readShell(word{text: s.text[start:end], start: start}, nesting)
}

// readShell finds the secrets in a command line, and in the command lines that are quoted inside it. nesting
// counts the command lines around this one.
func (s *scan) readShell(source word, nesting int) {
	var inner []word // the words that may be command lines, as in ssh host 'mysql -pX'
	for _, c := range parseShell(source) {
		wrapped := c.isWrapped()
		for _, secret := range c.secrets() {
			if strings.Contains(secret.text, "$(") { // something runs in there, and must be seen
				continue
			}
			found := s.addValue(secret.start, secret.start+len(secret.text), strong, noVariable)
			// A word that reads like a name may be no password at all, and what echo prints may be run by something else.
			isDoubtfulWord := s.beginsWord(secret.start) && trustOfWord(secret.text) == doubtful
			if isDoubtfulWord || (wrapped && looksLikeName(secret.text)) || c.echoes() {
				found.markDoubtful()
			}
		}
		for _, w := range c.words {
			if nesting < maxShellNesting && strings.Contains(w.text, " ") && len(w.text) < len(source.text) {
				inner = append(inner, w)
			}
		}
	}
	// Words overlap where substitutions nest, as in $(a $(b $(c))), so a budget of bytes keeps the work linear. The
	// longest words are the ones left out, since parseShell has already listed the commands that are nested in them.
	slices.SortStableFunc(inner, func(a, b word) int { return len(a.text) - len(b.text) })
	budget := maxOverlap * len(source.text)
	for _, w := range inner {
		budget -= len(w.text)
		if budget < 0 {
			break
		}
		s.readShell(w, nesting+1)
	}
}

// beginsWord reports whether only quotes stand between the start of a command's word and an offset.
func (s *scan) beginsWord(at int) bool {
	before := strings.TrimRight(s.text[:at], `"'\`)
	return strings.IndexByte(" \t\n<", s.byteBefore(len(before))) >= 0 // the < is that of a here-string
}

// command is one simple command.
type command struct {
	words  []word // unquoted
	input  []word // what echo, printf or a here-string gives it on standard input
	output string // the file that it writes to
}

// isWrapped reports whether the name of a program that takes secrets comes after the first word. There it may be run,
// as in "sudo mysql", or be only an argument, as in "docker rm mysql".
func (c command) isWrapped() bool {
	return len(c.words) > 1 && slices.ContainsFunc(c.words[1:], func(w word) bool { return isKnownProgram(path.Base(w.text)) })
}

// echoes reports whether the command only writes its words out, perhaps for something else to run.
func (c command) echoes() bool {
	return len(c.words) > 0 && (c.words[0].text == "echo" || c.words[0].text == "printf")
}

// parseShell lists the simple commands in a text. Prose, which does not parse, is split at its spaces.
func parseShell(source word) (commands []command) {
	var file *syntax.File
	if len(source.text) <= maxParsedCommand {
		file, _ = shell.Parse(source.text)
	}
	if file == nil {
		return splitAtSpaces(source)
	}
	wordOf := func(n syntax.Node) word {
		start, end := min(int(n.Pos().Offset()), len(source.text)), min(int(n.End().Offset()), len(source.text))
		return word{source.text[start:max(start, end)], source.start + start}.unquoted()
	}
	wordsOf := func(statement *syntax.Stmt) (words []word) {
		if call, simple := statement.Cmd.(*syntax.CallExpr); simple {
			for _, arg := range call.Args {
				words = append(words, wordOf(arg))
			}
		}
		return words
	}
	inputs := map[*syntax.Stmt][]word{} // for the right side of a pipe, the last word that echo or printf sends it
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.BinaryCmd:
			writer := command{words: wordsOf(n.X)}
			if n.Op == syntax.Pipe && len(writer.words) > 1 && writer.echoes() {
				inputs[n.Y] = writer.words[len(writer.words)-1:]
			}
		case *syntax.Stmt:
			c := command{words: wordsOf(n), input: inputs[n]}
			for _, redirect := range n.Redirs {
				switch redirect.Op {
				case syntax.WordHdoc: // <<<
					c.input = []word{wordOf(redirect.Word)}
				case syntax.RdrOut, syntax.AppOut: // > and >>
					c.output = wordOf(redirect.Word).text
				}
			}
			commands = append(commands, c)
		}
		return true
	})
	return commands
}

// plainWords fits a quoted word with no space in it, a bare word, or one character that separates commands.
var plainWords = lazy.Regexp("'[^' ]*'|\"[^\" ]*\"|[^\\s;|&`]+|[;|&`]")

// splitAtSpaces is a rough parseShell for text that the parser cannot take. Each of ; | & and ` ends a command.
func splitAtSpaces(source word) []command {
	commands := []command{{}}
	for _, match := range plainWords().FindAllStringIndex(source.text, -1) {
		w := word{text: source.text[match[0]:match[1]], start: source.start + match[0]}
		last := &commands[len(commands)-1]
		isSeparator := strings.ContainsAny(w.text[:1], ";|&`")
		if !isSeparator {
			last.words = append(last.words, w.unquoted())
		} else if last.words != nil {
			commands = append(commands, command{})
		}
	}
	return commands
}
