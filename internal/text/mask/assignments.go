package mask

import (
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file finds the value that follows a secret key in a text, as in DB_PASSWORD=x, "token": "x" or --password x.
// A scan calls readAssignment for each word. Each read method records what it finds in s.found, and returns the
// offset at which the scan goes on.

var (
	// In a URL's query these are credentials too.
	queryKeys = wordSet("key sig signature code x-amz-signature x-goog-signature hmac sas")
	// After these, a key and its value are separate words.
	settingVerbs = wordSet("set setx setenv env arg config --global")
	// A flag that begins with one of these is a switch, and takes no value.
	switchWords = wordSet("no ask prompt use skip show with without allow enable disable generate random reset rotate force delete remove")
	// scheme matches a word such as Bearer or Basic before a credential, up to the credential's first byte.
	scheme = lazy.Regexp(`^[A-Za-z][\w-]{1,19} +[^\s"'\\;|&<>-]`)
)

// assignment is a secret key, and the text that may give it a value.
type assignment struct {
	key     string
	secrecy strength
	start   int  // the offset of the key
	quoted  bool // the key is in quotes of its own
}

// noValue is returned in place of an offset when the text gives a key no value.
const noValue = 0

// inSQL reports whether a key is inside an SQL statement that the scan has already read.
func (s *scan) inSQL(a assignment) bool { return a.start < s.sqlEnd }

// readAssignment finds the value of the word between start and end, if that word is a secret key.
func (s *scan) readAssignment(start, end int) int {
	a := s.takeKey(start, end)
	if a.secrecy == ordinary {
		return end
	}
	at := end
	if quote := s.quoteAt(at); quote != "" && strings.HasSuffix(s.text[:start], quote) {
		s.trackQuote(at + len(quote) - 1) // closes the key's quote, which is two bytes long if it is escaped
		a.quoted = true
		at += len(quote)
	}
	countBefore := len(s.found)
	next := s.readValueOf(a, at)
	if len(s.found) == countBefore && a.secrecy >= ambiguous && !s.inSQL(a) {
		// The key may head a table's column of secrets. If not, a random-looking word soon after it may be its value.
		inTable := s.readTable()
		if !inTable {
			s.readNearby(at)
		}
	}
	if next != noValue {
		return next
	}
	// The key may be a name whose value comes later, as in "name: DB_PASSWORD, value: x". A flag is no such name.
	if !strings.HasPrefix(a.key, "-") {
		s.named.key = a.key
		s.named.secrecy = a.secrecy
		s.named.end = at
	}
	return at
}

// takeKey treats the word between start and end as a key, and works out its strength from the word and from what came
// before it. The words "value" and "name" also clear s.named, the secret key that is still waiting for its value.
func (s *scan) takeKey(start, end int) assignment {
	a := assignment{key: s.text[start:end], start: start}
	a.secrecy = s.mask.strengthOf(a.key)
	isWordKey := len(a.key) == len("key") && strings.EqualFold(a.key, "key")
	if isWordKey && credentialKinds[strings.ToLower(s.previousWord)] { // as in "API key"
		a.secrecy = likely
	}
	const nearby, deepestIndent = 40, 200 // a value may be nearby bytes from its name, besides its indentation
	followsName := s.named.secrecy > ordinary && start-s.named.end < nearby+min(start-s.lineStart, deepestIndent)
	switch {
	case s.inQuery(start) && queryKeys[strings.ToLower(a.key)]:
		a.secrecy = max(a.secrecy, possible)
	// In "name: DB_PASSWORD, value: x", the value takes the secret key that was just named. Another "name" ends that.
	case strings.EqualFold(a.key, "value") && followsName:
		a.key = s.named.key
		a.secrecy = s.named.secrecy
		s.named.secrecy = ordinary
	case strings.EqualFold(a.key, "name"):
		s.named.secrecy = ordinary
	}
	return a
}

// readValueOf looks at the sign that follows a key, and has the right method read the value. at is where the key ends.
// It may return noValue.
func (s *scan) readValueOf(a assignment, at int) int {
	// Step over what closes the key in env["KEY"] or in Markdown's **KEY**.
	if a.quoted && s.hasAt(at, "]") {
		at++
	} else if s.hasAt(at, "**") {
		at += len("**")
	}
	sign := s.skipSpaces(at)
	spaced := sign > at // there is space between the key and the sign
	before := s.byteBefore(a.start)
	switch {
	case s.hasAt(sign, "=="), s.hasAt(sign, "::"), s.hasAt(sign, "://"): // a comparison, a scope or a URL
		return noValue
	case s.hasAt(sign, "=>") && !spaced && !a.quoted: // a shell reads a redirection there
		return noValue
	case s.hasAt(sign, "=>"), s.hasAt(sign, ":="):
		return s.readSetting(a, s.skipSpaces(sign+2))
	case s.hasAt(sign, "=") && (spaced || a.quoted):
		return s.readSetting(a, s.skipSpaces(sign+1))
	case s.hasAt(sign, "="):
		return s.readVariable(a, sign+1)
	case s.hasAt(sign, ":** "): // Markdown's **Key:** value
		return s.readSetting(a, s.skipSpaces(sign+len(":**")))
	case a.key == "PASS" && s.hasAt(at, ": "): // a test's result
		return noValue
	case s.hasAt(sign, ":") && (a.quoted || s.hasAt(sign+1, " ") || s.hasAt(sign+1, "\t")):
		return s.readSetting(a, s.skipSpaces(sign+1))
	case s.hasAt(at, ":") && before != '/' && before != ':': // key:value, but not /secret:/mnt or an ARN's :secret:name
		a.secrecy = min(a.secrecy, likely)
		return s.readSetting(a, at+1)
	case s.hasAt(sign, ",") && a.quoted && s.isFirstArgument(a):
		return s.readQuoted(a, s.skipSpaces(sign+1)) // define('KEY', 'value')
	case s.hasAt(at, ">") && before == '<': // <key>value</key>
		return s.readElement(a, at+1)
	case spaced && !a.quoted && before != '/':
		return s.readNextWord(a, sign)
	}
	return noValue
}

// isFirstArgument reports whether a quoted key directly follows the opening bracket of a function's call.
func (s *scan) isFirstArgument(a assignment) bool {
	before := s.text[max(0, a.start-8):a.start]
	return strings.HasSuffix(strings.TrimRight(before, `"'\ `), "(")
}

// readVariable reads the value in KEY=value, as a shell, a query or a settings file would.
func (s *scan) readVariable(a assignment, at int) int {
	if s.quoteAt(at) != "" {
		return s.readQuoted(a, at)
	}
	stops := " ;|&<>()`" // the bytes that end the value
	switch {
	case s.inQuery(a.start):
		stops += "#"
	case s.isFirstOnLine(a.start) && s.isSettingsFile():
		stops = " "
	case len(s.openQuotes) > 0 || s.byteBefore(a.start) == ';': // a connection string
		stops = " ;`" + s.sedDelimiter(a.start)
	}
	// In grep -E 'password=|token=', what follows the = is the rest of a pattern.
	if s.hasAt(at, "|") && len(s.openQuotes) > 0 {
		return at
	}
	end := s.unquotedEnd(at, stops)
	value := s.text[at:end]
	// In ParameterKey=DBPassword, the value is only the name of a secret.
	namesAKey := a.secrecy == possible && s.mask.SecretKey(value) && isNameWithoutDigits(strings.ToLower(value))
	if namesAKey || s.isVariable(at, end) {
		return at
	}
	if s.inSQL(a) && len(s.openQuotes) == 0 { // in SQL, only a quoted literal is sure to be a value
		s.addValue(at, end, min(a.secrecy, possible), noVariable).markDoubtful()
	} else if !s.hasAt(end, "(") { // a word before a bracket is a function that is called
		found := s.addValue(at, end, a.secrecy, a.key)
		if len(s.openQuotes) > 0 && strings.ContainsAny(value, "|&<>") { // a shell may be given what is quoted
			found.markDoubtful()
		}
	}
	return max(end, at)
}

var (
	identifier = lazy.Regexp(`^[A-Za-z_][\w.]*$`)
	// sedScript fits a sed command up to some point inside its quoted script. One of its two groups is the delimiter:
	// the first in s|a|b|, and the second in an address such as /a/.
	sedScript = lazy.Regexp(`\bsed\s.*['";](?:s([/|#])|(/))[^'"]*$`)
)

// isVariable reports whether a bare value is a variable of a program, and not a literal.
func (s *scan) isVariable(start, end int) bool {
	value := s.text[start:end]
	isArgument := (s.hasAt(end, ")") || s.hasAt(end, ", ")) && s.mask.SecretKey(value) // as in login(password=old_password)
	inSourceCode := s.reading == asSource
	return (inSourceCode || isArgument) && len(s.openQuotes) == 0 && isNameWithoutDigits(value) && identifier().MatchString(value)
}

// beginsVariable is isVariable for the value of a setting that begins at an offset. It looks no further than the next
// : or =, which no variable's name has, so that a line of many keys is not read again for each.
func (s *scan) beginsVariable(at int) bool {
	end := s.unquotedEnd(at, " ;,)}:=")
	return !s.hasAt(end, ":") && !s.hasAt(end, "=") && s.isVariable(at, end)
}

// sedDelimiter returns the character that ends each part of a sed script, or "" if the offset is not in such a script.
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

// readQuoted reads a value in quotes that begins at an offset and ends on the same line. If it finds no secret it
// returns at, so that the scan goes on to read inside the quotes. A quote that closes an earlier one opens nothing.
func (s *scan) readQuoted(a assignment, at int) int {
	quote := s.quoteAt(at)
	if quote == "" || (len(quote) == 1 && s.closesQuote(at)) {
		return at
	}
	start := at + len(quote)
	end := start
	for end < s.lineEnd && !s.hasAt(end, quote) {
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
	prefix := scheme().FindString(s.text[start:end])
	if prefix != "" && strings.HasSuffix(strings.ToLower(a.key), "authorization") {
		start += len(prefix) - 1 // leave "Bearer " visible; the prefix ends with the credential's first byte
	}
	found := s.addValue(start, end, a.secrecy, a.key)
	if found == nil {
		return at
	}
	const becomes = " -> " // Terraform's plan shows a change as "old" -> "new", and both are secret
	end += len(quote)
	if s.hasAt(end, becomes) {
		return s.readQuoted(a, end+len(becomes))
	}
	return end
}

// readNextWord reads the value in "--key value", "set key value", a line of "key value", or prose such as
// "the password is value". It may return noValue.
func (s *scan) readNextWord(a assignment, at int) int {
	isFlag := strings.HasPrefix(a.key, "-")
	if (isFlag && isSwitch(a.key)) || s.hasAt(at, "-") || s.inSQL(a) {
		return noValue
	}
	for _, link := range []string{"is now ", "is ", "was ", "to "} {
		if !isFlag && s.hasAt(at, link) {
			at += len(link)
			break
		}
	}
	start, end := at, s.unquotedEnd(at, " ;|&<>()`")
	if quote := s.quoteAt(at); quote != "" && !s.closesQuote(at) {
		if n := strings.Index(s.text[at+len(quote):s.lineEnd], quote); n >= 0 {
			start, end = at+len(quote), at+len(quote)+n
		}
	}
	value := s.text[start:end]
	// The line holds nothing but the key and the value.
	fillsLine := s.isFirstOnLine(a.start) && len(strings.TrimRight(s.text[end:min(end+40, s.lineEnd)], "\"'; \r\n")) == 0
	inNetrc := a.key == "password" && strings.Contains(s.text[max(s.lineStart, a.start-200):a.start], "login ")
	var found *foundSecret
	switch {
	case strings.Contains(value, "$("): // something runs in there, and must be seen
	case isFlag, inNetrc, settingVerbs[strings.ToLower(s.previousWord)],
		fillsLine && a.secrecy >= strong && !looksLikeName(value):
		found = s.addValue(start, end, a.secrecy, a.key)
		if trustOfWord(value) == doubtful {
			found.markDoubtful()
		}
	// In prose, only a word that looks generated is taken for the value.
	case a.secrecy >= ambiguous && standsOutInProse(value):
		end = start + len(strings.TrimRight(value, "."))
		found = s.addValue(start, end, a.secrecy, noVariable)
		found.markDoubtful()
	}
	if found == nil {
		return noValue
	}
	if start > at {
		return end + start - at // past the closing quote
	}
	return end
}

// standsOutInProse reports whether a word in a sentence looks generated, and is neither a path nor an assignment.
func standsOutInProse(value string) bool {
	generated := isDistinctive(value) && kindsOfCharacter(value) > 1 && randomText().MatchString(value)
	return generated && !looksLikePath(value) && !strings.Contains(value, "=")
}

// isSwitch reports whether a flag takes no value, as --no-password does.
func isSwitch(flag string) bool {
	words := keyWords(flag)
	return len(words) > 0 && switchWords[words[0]]
}

// trustOfWord says how sure it is that masking a whole word of a command hides only a value. A word that looks like a
// name is doubtful. The flag before it may take no value, and the word may be what the command acts on.
func trustOfWord(value string) trust {
	if looksLikeName(value) {
		return doubtful
	}
	return trustOfLiteral(value)
}

// readElement reads the value in <key>value</key>. It may return noValue.
func (s *scan) readElement(a assignment, at int) int {
	const cdata = "<![CDATA["
	closing := "</"
	if s.hasAt(at, cdata) {
		at += len(cdata)
		closing = "]]>"
	}
	n := strings.Index(s.text[at:min(at+2000, s.lineEnd)], closing)
	if n < 0 {
		return noValue
	}
	s.addValue(at, at+n, a.secrecy, noVariable)
	return at + n
}
