package mask

import (
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// These read a scan's text around one place in it.

func (s *scan) has(at int, prefix string) bool {
	return at <= len(s.text) && strings.HasPrefix(s.text[at:], prefix)
}

func (s *scan) byteBefore(at int) byte {
	if at == 0 {
		return '\n'
	}
	return s.text[at-1]
}

func (s *scan) skipSpaces(at int) int {
	for s.has(at, " ") || s.has(at, "\t") {
		at++
	}
	return at
}

// quoteAt returns the quote that stands at a place, with its backslash if it is escaped, or "".
func (s *scan) quoteAt(at int) string {
	for _, quote := range []string{`"`, `'`, `\"`} {
		if s.has(at, quote) {
			return quote
		}
	}
	return ""
}

// leadsLine reports whether only indentation, quotes, a list's dash, a diff's sign or a $ come before a place on
// its line.
func (s *scan) leadsLine(at int) bool {
	const deepestIndent = 200
	return at-s.lineStart < deepestIndent && strings.Trim(s.text[s.lineStart:at], " \t-+\"'$\ufeff") == ""
}

// inQuery reports whether a key that begins at a place is a parameter in a URL's query.
func (s *scan) inQuery(at int) bool {
	before := s.byteBefore(at)
	return before == '?' || before == '&' && s.byteBefore(at-1) != '&'
}

var nextSetting = lazy.Regexp(`^(?:,(?:\s|$|[\w.\[\]-]+\s*=)|&[a-z_]{2,}=[^=])`)

// bareEnd is where an unquoted value ends: at white space, a quote, one of stops, what would
// run another command, or a comma or an ampersand before the next setting.
func (s *scan) bareEnd(at int, stops string) int {
	for ; at < len(s.text); at++ {
		c := s.text[at]
		if alphanumeric(c) {
			continue
		}
		escape := c == '\\' && at+1 < len(s.text) && strings.IndexByte("nr\"\n\r", s.text[at+1]) >= 0
		runs := s.has(at, "$(") || s.has(at, "&&") || s.has(at, "||")
		listed := (c == ',' || c == '&') && nextSetting().MatchString(s.text[at:min(at+maxKeyLength, len(s.text))])
		if c <= ' ' || c == '"' || c == '\'' || strings.IndexByte(stops, c) >= 0 || escape || runs || listed {
			break
		}
	}
	return at
}
