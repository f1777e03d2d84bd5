package mask

import (
	"bytes"
	"strings"
	"sync"
	"unicode"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// trust is how sure it is that a mask hides only a value.
type trust int

const (
	doubtful   trust = iota // it may hide part of a command
	sureAsData              // it is sure, unless the text is run as a command or a statement
	sure                    // it can be nothing but a value
)

// finding is one secret in a text.
type finding struct {
	start, end int
	trust      trust
	variable   string // the name that it is assigned to, if any
	certain    bool   // [Mask.Learn] may remember it, to mask it elsewhere, even if it reads like an ordinary word
}

// scanned is what a scan found.
type scanned struct {
	findings []finding
	// safeUses are the places where a variable stands for a secret, as in "Bearer $TOKEN".
	safeUses map[int]bool
}

// scan finds the secrets that one text gives away by itself. It reads the text once, word
// by word, so that it works on prose and broken files too. Where a word begins a shell
// command or an SQL statement that it knows, it has a parser read that.
type scan struct {
	mask    Mask
	text    string
	reading reading
	scanned

	lineStart, lineEnd  int
	quotes              []byte // those that are open on this line, innermost last
	previous            string // the word before, on this line
	afterDashes         int    // where a lone -- on this line ends, or 0
	commandEnd, sqlEnd  int    // how far a parser has read
	tableEnd, headerEnd int    // how far a table has been read, and a header looked for
	// named is the last secret key that had no value of its own, as in "name: DB_PASSWORD".
	named struct {
		key     string
		secrecy strength
		end     int
	}
	guesses  []finding   // what readNearby found, which counts only where nothing else is found
	settings func() bool // whether the whole text is a settings file
}

// read goes through the whole text.
func (s *scan) read() {
	text := s.text
	s.settings = sync.OnceValue(func() bool { return s.reading == asData && isSettingsFile(text) })
	s.findShapes()
	s.findKubernetesData()
	for i := 0; i < len(text); {
		if i >= s.lineEnd {
			s.beginLine(i)
		}
		i = s.next(i)
	}
	s.addGuesses()
}

func (s *scan) beginLine(i int) {
	s.lineStart = strings.LastIndexByte(s.text[s.lineEnd:i], '\n') + 1 + s.lineEnd
	s.lineEnd = len(s.text)
	if n := strings.IndexByte(s.text[i:], '\n'); n >= 0 {
		s.lineEnd = i + n + 1
	}
	line := s.text[s.lineStart:s.lineEnd]
	s.quotes = s.quotes[:0]
	s.previous = ""
	if !strings.HasSuffix(strings.TrimRight(s.text[max(0, s.lineStart-3):s.lineStart], "\r\n"), `\`) {
		s.afterDashes = 0
	}
	if n := strings.Index(line, " -- "); n >= 0 && s.afterDashes == 0 {
		s.afterDashes = s.lineStart + n + len(" --")
	}
	s.findInPgpass(s.lineStart, line)
}

// next reads what begins at i, and returns where to go on.
func (s *scan) next(i int) int {
	c := s.text[i]
	switch {
	case c == '\\' && i+1 < len(s.text) && (s.text[i+1] == 'n' || s.text[i+1] == 't'): // an escape begins no word
		return i + 2
	case c == '"' || c == '\'':
		s.passQuote(i)
		return i + 1
	case !inWord(c):
		return i + 1
	}
	end := i + 1
	for end < len(s.text) && inWord(s.text[end]) {
		end++
	}
	word := s.text[i:end]
	if i >= s.commandEnd && (isKnownProgram(word) || word == "--password-stdin" || s.echoesToFile(i, word)) {
		s.readCommand()
	}
	if i >= s.sqlEnd && s.beginsStatement(i, word) {
		s.readStatement(i)
	}
	end = s.readAssignment(i, end)
	s.previous = word
	return end
}

func inWord(c byte) bool { return alphanumeric(c) || c == '_' || c == '-' || c == '.' }

// passQuote keeps track of the open quotes. An apostrophe within a word opens nothing.
func (s *scan) passQuote(i int) {
	c := s.text[i]
	open := bytes.LastIndexByte(s.quotes, c)
	switch {
	case open >= 0:
		s.quotes = s.quotes[:open]
	case c == '"' || i == 0 || i+1 == len(s.text) || !isLower(s.text[i-1]) || !isLower(s.text[i+1]):
		s.quotes = append(s.quotes, c)
	}
}

// closes reports whether the character at i ends a quotation that is open.
func (s *scan) closes(i int) bool { return bytes.IndexByte(s.quotes, s.text[i]) >= 0 }

func (s *scan) add(f finding) {
	if f.end > f.start {
		s.findings = append(s.findings, f)
	}
}

// addValue records the text from start to end, if it is a secret under a key of that strength. It returns the
// finding, or nil. The pointer is good only until the next finding is added. variable is the name that the
// value is assigned to, or "".
func (s *scan) addValue(start, end int, secrecy strength, variable string) *finding {
	value := s.text[start:end]
	if strings.HasPrefix(value, "$") {
		if s.safeUses == nil {
			s.safeUses = map[int]bool{}
		}
		s.safeUses[start] = true
	}
	if !isSecret(value, secrecy) || s.standsForAValue(start, value) {
		return nil
	}
	f := finding{start: start, end: end, trust: trustOf(value), variable: variable}
	if f.trust == sureAsData && s.byteBefore(start) == '\'' && s.has(end, "'") && inertInQuotes().MatchString(value) {
		f.trust = sure
	}
	if s.afterDashes > 0 && start >= s.afterDashes { // what follows -- is often a command that another program runs
		f.trust = doubtful
	}
	s.findings = append(s.findings, f)
	return &s.findings[len(s.findings)-1]
}

// standsForAValue reports whether what looks like a literal in a script is a variable such as $newToken, or a pattern such as .*
func (s *scan) standsForAValue(start int, value string) bool {
	if name, isVariable := strings.CutPrefix(value, "$"); isVariable {
		return s.reading != asData && s.byteBefore(start) != '\'' && lettersOnly(name)
	}
	return s.reading == asScript && anyText().MatchString(value)
}

// doubt makes a finding doubtful. It does nothing to nil.
func (f *finding) doubt() {
	if f != nil {
		f.trust = doubtful
	}
}

// trustOf judges a literal by what it holds. It is sure only if no shell or database could read it as more than one value.
func trustOf(literal string) trust {
	hidden := func(r rune) bool { return unicode.IsSpace(r) || plaintext.Invisible(r) }
	switch {
	case strings.ContainsFunc(literal, hidden), strings.ContainsAny(literal, "\"'`\\"), strings.Contains(literal, "$("),
		looksLikePath(literal), strings.HasPrefix(literal, "-"):
		return doubtful
	case strings.ContainsAny(literal, ";|&<>(){}[]$,*?#"), strings.Contains(literal, "--"),
		strings.Contains(strings.TrimRight(literal, "="), "="):
		return sureAsData
	}
	return sure
}

var (
	// inertInQuotes fits what stays one word between single quotes, even if a second shell reads it without them.
	inertInQuotes = lazy.Regexp(`^\w(?:[\w#*?!@%^+.:~]|-\w|\$(?:[a-z0-9]|[A-Z][a-z]|$))*$`)
	anyText       = lazy.Regexp(`^(?:\.|\[\^[^\]]*\])[*+](?:\W|$)`)
	variableUse   = lazy.Regexp(`\$\{?(!?\w+)`)
	settingLine   = lazy.Regexp(`^\s*(?:$|[#;\[]|[\w.:/@-]+\s*[=:])`)
)

// usedVariables adds the variables that the text uses other than as a secret. "!" stands for any.
func (s *scan) usedVariables(used map[string]bool) {
	s.matches(variableUse, func(begin, start, end int) {
		switch {
		case s.text[start] == '!':
			used["!"] = true
		case !s.safeUses[begin]:
			used[s.text[start:end]] = true
		}
	})
}

// isSettingsFile reports whether a text is whole lines, each of them a setting, a comment or a section's name.
func isSettingsFile(text string) bool {
	for line := range strings.Lines(text) {
		if !settingLine().MatchString(line) || strings.HasPrefix(line, "#!") {
			return false
		}
	}
	return strings.Contains(text, "\n")
}
