package mask

import (
	"bytes"
	"cmp"
	"strings"
	"sync"
	"unicode"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file holds the loop that reads one text for secrets, and the rules for how far each one's mask can be trusted.
// The readers that the loop calls, for assignments, commands, SQL and tables, have files of their own. Every position
// is a byte offset in the text. A key is the name that a value is given under.

// trust is how sure it is that a mask hides only a value.
type trust int

const (
	doubtful   trust = iota // it may hide part of a command
	sureAsData              // it is sure, unless the text is run as a command or a statement
	sure                    // it can be nothing but a value
)

// foundSecret is one secret in a text.
type foundSecret struct {
	start, end int
	trust      trust  // doubtful unless it is set
	variable   string // the name that it is assigned to, if any
	certain    bool   // [Mask.Learn] may remember it, to mask it elsewhere, even if it reads like an ordinary word
}

// scanned is what a scan found.
type scanned struct {
	found []foundSecret
	// safeUses holds the offset of each $ that begins a variable which stands for a secret, as in "Bearer $TOKEN".
	// Its value is the variable that the secret is copied to there, or noVariable.
	safeUses map[int]string
}

// scan finds the secrets that one text gives away by itself. It reads the text once, word
// by word, so that it works on prose and broken files too. Where a word begins a shell
// command or an SQL statement that it knows, it has a parser read that.
type scan struct {
	mask    Mask
	text    string
	reading reading
	scanned

	// These describe the line that is being read.
	lineStart    int
	lineEnd      int    // just past the line break
	openQuotes   []byte // the quotes that are open, innermost last
	previousWord string // the word before this one
	afterDashes  int    // where a lone -- ends, on this line or one that it continues, or 0

	// These say how far each reader has got, so that none reads the same text twice.
	commandEnd int // the end of the last shell command
	sqlEnd     int // the end of the last SQL statement
	tableEnd   int // the end of the last table
	headerEnd  int // the end of the last line that was tried as a table's header

	// named is the last secret key that had no value of its own, as in "name: DB_PASSWORD".
	named struct {
		key     string
		secrecy strength
		end     int
	}
	guesses        []foundSecret // random-looking words soon after a secret key, which count only where nothing else is found
	isSettingsFile func() bool
}

// read goes through the whole text, and fills in s.found.
func (s *scan) read() {
	text := s.text
	s.isSettingsFile = sync.OnceValue(func() bool { return s.reading == asData && isSettingsFile(text) })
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

// beginLine moves the scan to the line that holds offset i. If that is a line of a .pgpass file, it records the
// password.
func (s *scan) beginLine(i int) {
	s.lineStart = strings.LastIndexByte(s.text[s.lineEnd:i], '\n') + 1 + s.lineEnd
	s.lineEnd = len(s.text)
	if n := strings.IndexByte(s.text[i:], '\n'); n >= 0 {
		s.lineEnd = i + n + 1
	}
	line := s.text[s.lineStart:s.lineEnd]
	s.openQuotes = s.openQuotes[:0]
	s.previousWord = ""
	if !s.continuesLine(s.lineStart) {
		s.afterDashes = 0
	}
	if n := strings.Index(line, " -- "); n >= 0 && s.afterDashes == 0 {
		s.afterDashes = s.lineStart + n + len(" --")
	}
	s.findInPgpass(s.lineStart, line)
}

// continuesLine reports whether the line before lineStart ends in a backslash, which joins the two lines.
func (s *scan) continuesLine(lineStart int) bool {
	ending := s.text[max(0, lineStart-len("\\\r\n")):lineStart]
	return strings.HasSuffix(strings.TrimRight(ending, "\r\n"), `\`)
}

// next reads the word or the character that begins at i, and records the secrets that it leads to. It returns the
// offset at which to go on.
func (s *scan) next(i int) int {
	c := s.text[i]
	switch {
	case c == '\\' && i+1 < len(s.text) && (s.text[i+1] == 'n' || s.text[i+1] == 't'): // the n of \n is not part of the next word
		return i + 2
	case c == '"' || c == '\'':
		s.trackQuote(i)
		return i + 1
	case !isWordByte(c):
		return i + 1
	}
	end := i + 1
	for end < len(s.text) && isWordByte(s.text[end]) {
		end++
	}
	word := s.text[i:end]
	// readCommand reads the line as a whole, so --password-stdin leads to it even where the program is not known.
	if i >= s.commandEnd && (isKnownProgram(word) || word == "--password-stdin" || s.echoesToFile(i, word)) {
		s.readCommand()
	}
	if i >= s.sqlEnd && s.beginsStatement(i, word) {
		s.readStatement(i)
	}
	end = s.readAssignment(i, end)
	s.previousWord = word
	return end
}

func isWordByte(c byte) bool { return alphanumeric(c) || c == '_' || c == '-' || c == '.' }

// trackQuote updates s.openQuotes for the quote at i. An apostrophe within a word, as in "don't", opens nothing.
func (s *scan) trackQuote(i int) {
	quote := s.text[i]
	if open := bytes.LastIndexByte(s.openQuotes, quote); open >= 0 {
		s.openQuotes = s.openQuotes[:open]
		return
	}
	isApostrophe := quote != '"' && i > 0 && i+1 < len(s.text) && isLower(s.text[i-1]) && isLower(s.text[i+1])
	if !isApostrophe {
		s.openQuotes = append(s.openQuotes, quote)
	}
}

// closesQuote reports whether the character at i ends a quotation that is open.
func (s *scan) closesQuote(i int) bool { return bytes.IndexByte(s.openQuotes, s.text[i]) >= 0 }

// add records a secret, unless it is empty.
func (s *scan) add(f foundSecret) {
	if f.end > f.start {
		s.found = append(s.found, f)
	}
}

// noVariable tells addValue that a value is not assigned to a variable.
const noVariable = ""

// addValue records the text from start to end, if it is a secret under a key of that strength. It returns the record,
// or nil. The pointer is good only until the next secret is added. variable is the name that the value is assigned to,
// or noVariable.
func (s *scan) addValue(start, end int, secrecy strength, variable string) *foundSecret {
	value := s.text[start:end]
	if strings.HasPrefix(value, "$") && secrecy > ordinary {
		if s.safeUses == nil {
			s.safeUses = map[int]string{}
		}
		s.safeUses[start] = cmp.Or(strings.Clone(variable), s.safeUses[start]) // a clone, since scanCache keeps no text
	}
	if !isSecret(value, secrecy) || s.standsForAValue(start, value) {
		return nil
	}
	f := foundSecret{start: start, end: end, trust: trustOfLiteral(value), variable: variable}
	inSingleQuotes := s.byteBefore(start) == '\'' && s.hasAt(end, "'")
	if f.trust == sureAsData && inSingleQuotes && inertInQuotes().MatchString(value) {
		f.trust = sure
	}
	if s.afterDashes > 0 && start >= s.afterDashes { // what follows -- is often a command that another program runs
		f.trust = doubtful
	}
	s.found = append(s.found, f)
	return &s.found[len(s.found)-1]
}

// standsForAValue reports whether a value that begins at start is no literal. In code it may be a variable, such as
// $newToken. In a script it may also be a pattern, such as the .* in sed 's/password=.*//'.
func (s *scan) standsForAValue(start int, value string) bool {
	if name, isVariable := strings.CutPrefix(value, "$"); isVariable {
		return s.reading != asData && s.byteBefore(start) != '\'' && isNameWithoutDigits(name)
	}
	return s.reading == asScript && anyText().MatchString(value)
}

// markDoubtful does nothing to nil, so it can be called on whatever addValue returns.
func (f *foundSecret) markDoubtful() {
	if f != nil {
		f.trust = doubtful
	}
}

// trustOfLiteral judges a literal by what it holds. It is sure only if no shell or database could read it as more than one value.
func trustOfLiteral(literal string) trust {
	isBlank := func(r rune) bool { return unicode.IsSpace(r) || plaintext.Invisible(r) }
	switch {
	case strings.ContainsFunc(literal, isBlank), strings.ContainsAny(literal, "\"'`\\"), strings.Contains(literal, "$("):
		return doubtful // it may be several words, or run something
	case looksLikePath(literal), strings.HasPrefix(literal, "-"):
		return doubtful // it may be a file or an option
	case strings.ContainsAny(literal, ";|&<>(){}[]$,*?#"), strings.Contains(literal, "--"):
		return sureAsData // these mean something to a shell or a database
	case strings.Contains(strings.TrimRight(literal, "="), "="):
		return sureAsData // it may be an assignment, since only an = at the end is base64's padding
	}
	return sure
}

var (
	// inertInQuotes fits what stays one word between single quotes, even if a second shell reads it without them.
	inertInQuotes = lazy.Regexp(`^\w(?:[\w#*?!@%^+.:~]|-\w|\$(?:[a-z0-9]|[A-Z][a-z]|$))*$`)
	// anyText fits a regular expression that begins with a wildcard, such as .* or [^&]+.
	anyText = lazy.Regexp(`^(?:\.|\[\^[^\]]*\])[*+](?:\W|$)`)
	// variableUse fits $NAME, ${NAME and ${!NAME. Its group is the name, with any ! before it.
	variableUse = lazy.Regexp(`\$\{?(!?\w+)`)
	// settingLine fits a blank line, a comment, a [section], or a line that begins "key =" or "key:".
	settingLine = lazy.Regexp(`^\s*(?:$|[#;\[]|[\w.:/@-]+\s*[=:])`)
)

// anyVariable takes the place of a variable's name for an indirect use, such as ${!name}, which could read any.
const anyVariable = "!"

// addUsedVariables notes the variables that the text uses other than as a secret, and those that it copies to others.
// A masked value that reaches such a use could be run, so its mask is doubtful. Call it after read, which fills in
// s.safeUses.
func (s *scan) addUsedVariables(notes *inspectionNotes) {
	s.matches(variableUse, func(dollar, start, end int) { // start and end bound the name
		name := s.text[start:end]
		copiedTo, isSafe := s.safeUses[dollar]
		switch {
		case name[0] == '!':
			notes.addUse(anyVariable)
		case !isSafe:
			notes.addUse(name)
		case copiedTo != noVariable:
			notes.addCopy(name, copiedTo)
		}
	})
}

// isSettingsFile reports whether a text has a line break, and each of its lines is blank, a setting, a comment or a
// section's name.
func isSettingsFile(text string) bool {
	for line := range strings.Lines(text) {
		if !settingLine().MatchString(line) || strings.HasPrefix(line, "#!") {
			return false
		}
	}
	return strings.Contains(text, "\n")
}
