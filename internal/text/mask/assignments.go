package mask

import (
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

var (
	// In a URL's query these are credentials too.
	queryKeys = set("key sig signature code x-amz-signature x-goog-signature hmac sas")
	// After these, a key and its value are separate words.
	settingVerbs = set("set setx setenv env arg config --global")
	// A flag that begins with one of these is a switch, and takes no value.
	switchWords = set("no ask prompt use skip show with without allow enable disable generate random reset rotate force delete remove")
	// scheme matches a word such as Bearer or Basic before a credential, up to the credential's first byte.
	scheme = lazy.Regexp(`^[A-Za-z][\w-]{1,19} +[^\s"'\\;|&<>-]`)
	// code matches a call, an index or a field in a program's text, as in token = os.environ["T"].
	code = lazy.Regexp(`^(?:await |new )?[A-Za-z_][\w.:]*[(\[]|^[a-z_]+(?:\.[A-Za-z_]+\d?)+[,;]?(?:\s|$)`)
)

// assignment is a secret key, and the text that may give it a value.
type assignment struct {
	key     string
	secrecy strength
	start   int  // of the key, which is inside an SQL statement if this is before the scan's sqlEnd
	quoted  bool // the key is in quotes of its own
}

// readAssignment finds the value of the word between start and end, if that is a secret key. It returns where to go on.
func (s *scan) readAssignment(start, end int) int {
	a := assignment{key: s.text[start:end], start: start}
	a.secrecy = s.mask.strengthOf(a.key)
	if len(a.key) == len("key") && strings.EqualFold(a.key, "key") && credentialKinds[strings.ToLower(s.previous)] { // as in "API key"
		a.secrecy = likely
	}
	const nearby = 40 // characters from a name to its value, besides indentation
	switch {
	case s.inQuery(start) && queryKeys[strings.ToLower(a.key)]:
		a.secrecy = max(a.secrecy, possible)
	// In "name: DB_PASSWORD, value: x", the value takes the secret key that was just named. Another "name" ends that.
	case strings.EqualFold(a.key, "value") && s.named.secrecy > ordinary && start-s.named.end < nearby+min(start-s.lineStart, 200):
		a.key = s.named.key
		a.secrecy = s.named.secrecy
		s.named.secrecy = ordinary
	case strings.EqualFold(a.key, "name"):
		s.named.secrecy = ordinary
	}
	if a.secrecy == ordinary {
		return end
	}
	at := end
	if quote := s.quoteAt(at); quote != "" && strings.HasSuffix(s.text[:start], quote) {
		s.passQuote(at + len(quote) - 1)
		a.quoted = true
		at += len(quote)
	}
	found := len(s.findings)
	next := s.readValueOf(a, at)
	if len(s.findings) == found && a.secrecy >= ambiguous && a.start >= s.sqlEnd {
		inTable := s.readTable()
		if !inTable {
			s.readNearby(at)
		}
	}
	if next > 0 {
		return next
	}
	if !strings.HasPrefix(a.key, "-") {
		s.named.key = a.key
		s.named.secrecy = a.secrecy
		s.named.end = at
	}
	return at
}

// readValueOf reads what follows a key from at. It returns where to go on, or 0 if that gives the key no value.
func (s *scan) readValueOf(a assignment, at int) int {
	// Step over what closes the key in env["KEY"] or in Markdown's **KEY**.
	if a.quoted && s.has(at, "]") {
		at++
	} else if s.has(at, "**") {
		at += len("**")
	}
	sign := s.skipSpaces(at)
	spaced := sign > at
	switch before := s.byteBefore(a.start); {
	case s.has(sign, "=="), s.has(sign, "::"), s.has(sign, "://"): // a comparison, a scope or a URL
		return 0
	case s.has(sign, "=>") && !spaced && !a.quoted: // a shell reads a redirection there
		return 0
	case s.has(sign, "=>"), s.has(sign, ":="):
		return s.readSetting(a, s.skipSpaces(sign+2))
	case s.has(sign, "=") && (spaced || a.quoted):
		return s.readSetting(a, s.skipSpaces(sign+1))
	case s.has(sign, "="):
		return s.readVariable(a, sign+1)
	case s.has(sign, ":** "):
		return s.readSetting(a, s.skipSpaces(sign+len(":**")))
	case a.key == "PASS" && s.has(at, ": "): // a test's result
		return 0
	case s.has(sign, ":") && (a.quoted || s.has(sign+1, " ") || s.has(sign+1, "\t")):
		return s.readSetting(a, s.skipSpaces(sign+1))
	case s.has(at, ":") && before != '/' && before != ':': // and not a mount or an ARN
		a.secrecy = min(a.secrecy, likely)
		return s.readSetting(a, at+1)
	case s.has(sign, ",") && a.quoted && strings.HasSuffix(strings.TrimRight(s.text[max(0, a.start-8):a.start], `"'\ `), "("):
		return s.readQuoted(a, s.skipSpaces(sign+1)) // define('KEY', 'value')
	case s.has(at, ">") && before == '<':
		return s.readElement(a, at+1)
	case spaced && !a.quoted && before != '/':
		return s.readNextWord(a, sign)
	}
	return 0
}

// readVariable reads the value in KEY=value, as a shell, a query or a settings file would.
func (s *scan) readVariable(a assignment, at int) int {
	if s.quoteAt(at) != "" {
		return s.readQuoted(a, at)
	}
	stops := " ;|&<>()`"
	switch {
	case s.inQuery(a.start):
		stops += "#"
	case s.leadsLine(a.start) && s.settings():
		stops = " "
	case len(s.quotes) > 0 || s.byteBefore(a.start) == ';': // a connection string
		stops = " ;`" + s.sedDelimiter(a.start)
	}
	end := s.bareEnd(at, stops)
	inPattern := s.has(at, "|") && len(s.quotes) > 0                                                                       // as in grep -E 'password=|token='
	namesAKey := a.secrecy == possible && s.mask.SecretKey(s.text[at:end]) && lettersOnly(strings.ToLower(s.text[at:end])) // as in ParameterKey=DBPassword
	if inPattern || namesAKey || s.isVariable(at, end) {
		return at
	}
	if a.start < s.sqlEnd && len(s.quotes) == 0 { // in SQL, only a quoted literal is sure to be a value
		s.addValue(at, end, min(a.secrecy, possible), "").doubt()
	} else if !s.has(end, "(") { // a word before a bracket is a function that is called
		found := s.addValue(at, end, a.secrecy, a.key)
		if len(s.quotes) > 0 && strings.ContainsAny(s.text[at:end], "|&<>") { // a shell may be given what is quoted
			found.doubt()
		}
	}
	return max(end, at)
}

var (
	identifier = lazy.Regexp(`^[A-Za-z_][\w.]*$`)
	sedScript  = lazy.Regexp(`\bsed\s.*['";](?:s([/|#])|(/))[^'"]*$`)
)

// isVariable reports whether a bare value is a variable of a program, and not a literal.
func (s *scan) isVariable(start, end int) bool {
	value := s.text[start:end]
	isArgument := (s.has(end, ")") || s.has(end, ", ")) && s.mask.SecretKey(value) // as in login(password=old_password)
	return (s.reading == asSource || isArgument) && len(s.quotes) == 0 && lettersOnly(value) && identifier().MatchString(value)
}

// sedDelimiter returns the character that ends each part of a sed script, if a place is in one.
func (s *scan) sedDelimiter(at int) string {
	before := s.text[max(s.lineStart, at-200):at]
	if !strings.Contains(before, "sed ") {
		return ""
	}
	if match := sedScript().FindStringSubmatch(before); match != nil {
		return match[1] + match[2]
	}
	return ""
}

// readSetting reads the value in "key: value" or "key = value".
func (s *scan) readSetting(a assignment, at int) int {
	lower := strings.ToLower(a.key)
	switch rest := s.text[at:max(at, s.lineEnd)]; {
	case s.quoteAt(at) != "":
		return s.readQuoted(a, at)
	case s.has(at, "|") || s.has(at, ">"):
		s.readBlockScalar(a)
		return at
	case strings.HasSuffix(lower, "cookie"):
		return s.readCookies(at)
	case isStructure(rest[:min(len(rest), 200)]), s.isVariable(at, s.bareEnd(at, " ;,)}")):
		return at
	case a.start < s.sqlEnd && len(s.quotes) == 0:
		a.secrecy = min(a.secrecy, possible)
	case strings.HasSuffix(lower, "authorization") && scheme().MatchString(rest[:min(len(rest), 40)]):
		at = s.skipSpaces(at + strings.IndexByte(rest, ' '))
		a.secrecy = strong
	}
	leads := s.leadsLine(a.start) && len(s.quotes) == 0
	end := s.bareEnd(at, " ;|<>()`,}]")
	if leads && !a.quoted && a.secrecy >= strong && !placeholder(s.text[at:end]) && a.start >= s.sqlEnd {
		end = s.endOfSetting(at)
	}
	found := s.addValue(at, end, a.secrecy, "")
	// Elsewhere the key and the value may be two words of a command.
	opener := s.byteBefore(len(strings.TrimRight(s.text[:a.start], " ")))
	if !leads && !a.quoted && strings.ContainsRune(" \t", rune(s.byteBefore(at))) && !strings.ContainsRune(`{,"'`, rune(opener)) || a.start < s.sqlEnd {
		found.doubt()
	}
	return max(end, at)
}

// isStructure reports whether the rest of a line begins with a program's expression, or with YAML's collection, anchor, alias or tag.
func isStructure(rest string) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	switch {
	case first == "":
		return false
	case strings.ContainsAny(first[:1], "{["):
		return true
	case strings.ContainsAny(first[:1], "&*!"): // a password may begin with one of these too
		return !distinctive(strings.TrimLeft(first, "&*!")) || kindsOfCharacter(first) < 3
	}
	name := strings.TrimRight(code().FindString(rest), "([")
	return name != "" && (looksLikeName(name) || strings.ContainsAny(rest, ")]") || strings.Contains(name, "."))
}

// endOfSetting is where a value that has its line to itself ends.
func (s *scan) endOfSetting(at int) int {
	value, _, _ := strings.Cut(s.text[at:s.lineEnd], " #")
	return at + len(strings.TrimRight(value, " \t\r\n,;"))
}

// readQuoted reads a value in quotes, if one begins at at. A quote that closes an earlier one opens nothing.
func (s *scan) readQuoted(a assignment, at int) int {
	quote := s.quoteAt(at)
	if quote == "" || len(quote) == 1 && s.closes(at) {
		return at
	}
	start := at + len(quote)
	end := start
	for end < s.lineEnd && !s.has(end, quote) {
		if quote == `"` && s.text[end] == '\\' {
			end++
		}
		end++
	}
	if end >= s.lineEnd {
		return at
	}
	if strings.Contains(s.text[start:end], "$(") && quote != "'" {
		return at // something runs in there, and must be seen
	}
	if prefix := scheme().FindString(s.text[start:end]); prefix != "" && strings.HasSuffix(strings.ToLower(a.key), "authorization") {
		start += len(prefix) - 1
	}
	found := s.addValue(start, end, a.secrecy, a.key)
	if found == nil {
		return at
	}
	const becomes = " -> " // in Terraform's plan
	end += len(quote)
	if s.has(end, becomes) {
		return s.readQuoted(a, end+len(becomes))
	}
	return end
}

// readNextWord reads the value in "--key value", "set key value", a line of "key value", or prose.
func (s *scan) readNextWord(a assignment, at int) int {
	isFlag := strings.HasPrefix(a.key, "-")
	if isFlag && isSwitch(a.key) || s.has(at, "-") || a.start < s.sqlEnd {
		return 0
	}
	for _, link := range []string{"is now ", "is ", "was ", "to "} {
		if !isFlag && s.has(at, link) {
			at += len(link)
			break
		}
	}
	start, end := at, s.bareEnd(at, " ;|&<>()`")
	if quote := s.quoteAt(at); quote != "" && !s.closes(at) {
		if n := strings.Index(s.text[at+len(quote):s.lineEnd], quote); n >= 0 {
			start, end = at+len(quote), at+len(quote)+n
		}
	}
	value := s.text[start:end]
	ownsLine := s.leadsLine(a.start) && len(strings.TrimRight(s.text[end:min(end+40, s.lineEnd)], "\"'; \r\n")) == 0
	inNetrc := a.key == "password" && strings.Contains(s.text[max(s.lineStart, a.start-200):a.start], "login ")
	var found *finding
	switch {
	case strings.Contains(value, "$("): // something runs in there, and must be seen
	case isFlag, inNetrc, settingVerbs[strings.ToLower(s.previous)], ownsLine && a.secrecy >= strong && !looksLikeName(value):
		found = s.addValue(start, end, a.secrecy, "")
		if trustOfWord(value) == doubtful {
			found.doubt()
		}
	// In prose, only a word that looks generated is taken for the value.
	case a.secrecy >= ambiguous && distinctive(value) && kindsOfCharacter(value) > 1 && randomText().MatchString(value) && !looksLikePath(value) && !strings.Contains(value, "="):
		end = start + len(strings.TrimRight(value, "."))
		found = s.addValue(start, end, a.secrecy, "")
		found.doubt()
	}
	if found == nil {
		return 0
	}
	if start > at {
		return end + start - at // past the closing quote
	}
	return end
}

// isSwitch reports whether a flag takes no value, as --no-password does.
func isSwitch(flag string) bool {
	words := keyWords(flag)
	return len(words) > 0 && switchWords[words[0]]
}

// trustOfWord is trustOf for a value that is a word of its own. If that looks like a
// name, its flag may take no value, and the word be something else.
func trustOfWord(value string) trust {
	if looksLikeName(value) {
		return doubtful
	}
	return trustOf(value)
}

// readElement reads the value in <key>value</key>.
func (s *scan) readElement(a assignment, at int) int {
	const cdata = "<![CDATA["
	closing := "</"
	if s.has(at, cdata) {
		at += len(cdata)
		closing = "]]>"
	}
	n := strings.Index(s.text[at:min(at+2000, s.lineEnd)], closing)
	if n < 0 {
		return 0
	}
	s.addValue(at, at+n, a.secrecy, "")
	return at + n
}

// readCookies reads the values in "a=b; c=d".
func (s *scan) readCookies(at int) int {
	for {
		end := s.bareEnd(at, " ;")
		start := at + strings.IndexByte(s.text[at:end], '=') + 1
		s.addValue(start, end, likely, "")
		if !s.has(end, "; ") || !strings.Contains(s.text[end+2:s.bareEnd(end+2, " ;")], "=") {
			return end
		}
		at = end + 2
	}
}

// readBlockScalar reads the lines that are indented under "key: |".
func (s *scan) readBlockScalar(a assignment) {
	if !s.leadsLine(a.start) || a.secrecy < ambiguous || len(s.findings) > 0 && s.findings[len(s.findings)-1].start > a.start {
		return
	}
	at := s.lineEnd
	for line := range strings.Lines(s.text[at:]) {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if indent <= a.start-s.lineStart {
			return
		}
		if found := s.addValue(at+indent, at+len(strings.TrimRight(line, " \r\n")), a.secrecy, ""); found != nil {
			found.trust = min(found.trust, sureAsData)
		}
		at += len(line)
	}
}
