package mask

import (
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file reads the value in "key: value" or "key = value", once a scan has met a secret key and its sign. YAML,
// JSON, HTTP headers and source code all have that form.

// codeExpression matches a call, an index or a field in a program's text, as in token = os.environ["T"].
var codeExpression = lazy.Regexp(`^(?:await |new )?[A-Za-z_][\w.:]*[(\[]|^[a-z_]+(?:\.[A-Za-z_]+\d?)+[,;]?(?:\s|$)`)

// readSetting reads a key's value, which begins at an offset. It returns the offset at which the scan goes on.
func (s *scan) readSetting(a assignment, at int) int {
	lower := strings.ToLower(a.key)
	rest := s.text[at:max(at, s.lineEnd)]
	inQuotes := len(s.openQuotes) > 0
	switch {
	case s.quoteAt(at) != "":
		return s.readQuoted(a, at)
	case s.hasAt(at, "|") || s.hasAt(at, ">"):
		s.readBlockScalar(a)
		return at
	case strings.HasSuffix(lower, "cookie"):
		return s.readCookies(at)
	case isStructure(rest[:min(len(rest), 200)]), s.beginsVariable(at):
		return at
	case s.inSQL(a) && !inQuotes: // in SQL, only a quoted literal is sure to be a value
		a.secrecy = min(a.secrecy, possible)
	case strings.HasSuffix(lower, "authorization") && scheme().MatchString(rest[:min(len(rest), 40)]):
		at = s.skipSpaces(at + strings.IndexByte(rest, ' ')) // leave a word such as Bearer visible
		a.secrecy = strong
	}
	keyBeginsLine := s.isFirstOnLine(a.start) && !inQuotes
	const stops = " ;|<>()`,}]" // any of these bytes ends the value
	end := s.unquotedEnd(at, stops)
	if keyBeginsLine && !a.quoted && a.secrecy >= strong && !isPlaceholder(s.text[at:end]) && !s.inSQL(a) {
		end = s.endOfSetting(at) // as in YAML, the value may hold spaces and punctuation
	}
	found := s.addValue(at, end, a.secrecy, noVariable)
	// The mask is doubtful where the key and the value could be two words of a command, as in "rm password: data".
	opener := s.byteBefore(len(strings.TrimRight(s.text[:a.start], " ")))
	opensMember := strings.ContainsRune(`{,"'`, rune(opener)) // as in {password: x} or "password: x"
	spaceBeforeValue := strings.ContainsRune(" \t", rune(s.byteBefore(at)))
	mayBeTwoWords := !keyBeginsLine && !a.quoted && spaceBeforeValue && !opensMember
	if mayBeTwoWords || s.inSQL(a) {
		found.markDoubtful()
	}
	return max(end, at)
}

// isStructure reports whether the rest of a line holds no literal, because it begins with a program's expression or
// with YAML's collection, anchor, alias or tag.
func isStructure(rest string) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	switch {
	case first == "":
		return false
	case strings.ContainsAny(first[:1], "{["):
		return true
	case strings.ContainsAny(first[:1], "&*!"): // a password may begin with one of these too
		const allKinds = 3 // lower case, upper case and digits
		looksLikePassword := isDistinctive(strings.TrimLeft(first, "&*!")) && kindsOfCharacter(first) >= allKinds
		return !looksLikePassword
	}
	name := strings.TrimRight(codeExpression().FindString(rest), "([")
	return name != "" && (looksLikeName(name) || strings.ContainsAny(rest, ")]") || strings.Contains(name, "."))
}

// endOfSetting returns the end of a value that runs to the end of its line, less any comment, comma or semicolon.
func (s *scan) endOfSetting(at int) int {
	value, _, _ := strings.Cut(s.text[at:s.lineEnd], " #")
	return at + len(strings.TrimRight(value, " \t\r\n,;"))
}

// readCookies reads the values in "a=b; c=d", and returns the offset at which the last one ends.
func (s *scan) readCookies(at int) int {
	for {
		end := s.unquotedEnd(at, " ;")
		start := at + strings.IndexByte(s.text[at:end], '=') + 1
		s.addValue(start, end, likely, noVariable)
		if !s.hasAt(end, "; ") || !strings.Contains(s.text[end+2:s.unquotedEnd(end+2, " ;")], "=") {
			return end
		}
		at = end + 2
	}
}

// readBlockScalar reads the lines that are indented under "key: |".
func (s *scan) readBlockScalar(a assignment) {
	if !s.isFirstOnLine(a.start) || a.secrecy < ambiguous {
		return
	}
	// A secret that was found beyond the key may mean that these lines have been read already.
	if len(s.found) > 0 && s.found[len(s.found)-1].start > a.start {
		return
	}
	at := s.lineEnd
	for line := range strings.Lines(s.text[at:]) {
		if strings.TrimSpace(line) == "" { // a blank line belongs to the value, however it is indented
			at += len(line)
			continue
		}
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if indent <= a.start-s.lineStart {
			return
		}
		end := at + len(strings.TrimRight(line, " \r\n"))
		found := s.addValue(at+indent, end, a.secrecy, noVariable)
		if found != nil {
			// The mask is at best sure while the text is only data. If the text is run, this line is a command.
			found.trust = min(found.trust, sureAsData)
		}
		at += len(line)
	}
}
