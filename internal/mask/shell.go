package mask

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// A longer command is split at spaces, and not parsed: the parser recurses once for each level of nesting.
	maxParsedCommand = 16 << 10
	maxShellNesting  = 3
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

// readCommand finds the secrets that the programs on this line are given. A line that ends in a backslash goes on.
func (s *scan) readCommand() {
	end := s.lineEnd
	for end < len(s.text) && strings.HasSuffix(strings.TrimRight(s.text[max(0, end-3):end], "\r\n"), `\`) {
		line, _, _ := strings.Cut(s.text[end:], "\n")
		end = min(end+len(line)+1, len(s.text))
	}
	start := max(s.lineStart, s.commandEnd)
	s.commandEnd = end
	s.readShell(word{s.text[start:end], start}, 0)
}

func (s *scan) readShell(source word, nesting int) {
	for _, c := range parseShell(source) {
		for _, secret := range c.secrets() {
			if strings.Contains(secret.text, "$(") { // something runs in there, and must be seen
				continue
			}
			found := s.addValue(secret.start, secret.start+len(secret.text), strong, "")
			if s.byteBefore(secret.start) == ' ' && trustOfWord(secret.text) == doubtful {
				found.doubt()
			}
		}
		for _, w := range c.words { // as in ssh host 'mysql -pX'
			if nesting < maxShellNesting && strings.Contains(w.text, " ") && len(w.text) < len(source.text) {
				s.readShell(w, nesting+1)
			}
		}
	}
}

// command is one simple command.
type command struct {
	words []word // unquoted
	input []word // what echo, printf or a here-string gives it on standard input
}

// parseShell lists the simple commands in a text. Prose, which does not parse, is split at its spaces.
func parseShell(source word) (commands []command) {
	var file *syntax.File
	if len(source.text) <= maxParsedCommand {
		var err error
		if file, err = syntax.NewParser().Parse(strings.NewReader(source.text), ""); err != nil {
			file = nil
		}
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
	inputs := map[*syntax.Stmt][]word{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.BinaryCmd:
			if writer := wordsOf(n.X); n.Op == syntax.Pipe && len(writer) > 1 && (writer[0].text == "echo" || writer[0].text == "printf") {
				inputs[n.Y] = writer[len(writer)-1:]
			}
		case *syntax.Stmt:
			for _, redirect := range n.Redirs {
				if redirect.Op == syntax.WordHdoc {
					inputs[n] = []word{wordOf(redirect.Word)}
				}
			}
			commands = append(commands, command{wordsOf(n), inputs[n]})
		}
		return true
	})
	return commands
}

var plainWords = regexp.MustCompile("'[^' ]*'|\"[^\" ]*\"|[^\\s;|&`]+|[;|&`]")

func splitAtSpaces(source word) []command {
	commands := []command{{}}
	for _, place := range plainWords.FindAllStringIndex(source.text, -1) {
		w := word{source.text[place[0]:place[1]], source.start + place[0]}
		if last := &commands[len(commands)-1]; !strings.ContainsAny(w.text[:1], ";|&`") {
			last.words = append(last.words, w.unquoted())
		} else if last.words != nil {
			commands = append(commands, command{})
		}
	}
	return commands
}
