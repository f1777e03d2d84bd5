package mask

import (
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// The methods in this file look at a scan's text around a byte offset, at. None of them changes the scan.

// hasAt reports whether the text has prefix at an offset.
func (s *scan) hasAt(at int, prefix string) bool {
	return at <= len(s.text) && strings.HasPrefix(s.text[at:], prefix)
}

// byteBefore returns the byte before an offset. The start of the text counts as following a line break.
func (s *scan) byteBefore(at int) byte {
	if at == 0 {
		return '\n'
	}
	return s.text[at-1]
}

// skipSpaces returns the first offset, from at on, that holds neither a space nor a tab.
func (s *scan) skipSpaces(at int) int {
	for s.hasAt(at, " ") || s.hasAt(at, "\t") {
		at++
	}
	return at
}

// quoteAt returns the quote that stands at an offset, with its backslash if it is escaped, or "".
func (s *scan) quoteAt(at int) string {
	for _, quote := range []string{`"`, `'`, `\"`} {
		if s.hasAt(at, quote) {
			return quote
		}
	}
	return ""
}

// isFirstOnLine reports whether only indentation, quotes, a list's dash, a diff's sign, a $ or a byte order mark come
// before an offset on its line. The offset must be on the line that the scan has reached.
func (s *scan) isFirstOnLine(at int) bool {
	const deepestIndent = 200
	return at-s.lineStart < deepestIndent && strings.Trim(s.text[s.lineStart:at], " \t-+\"'$\ufeff") == ""
}

// inQuery reports whether a key that begins at an offset is a parameter in a URL's query.
func (s *scan) inQuery(at int) bool {
	before := s.byteBefore(at)
	return before == '?' || (before == '&' && s.byteBefore(at-1) != '&') // && joins two commands
}

// nextSetting fits a comma or an ampersand that ends a value in a list, as at the start of ", b", ",b=2" or "&page=2".
var nextSetting = lazy.Regexp(`^(?:,(?:\s|$|[\w.\[\]-]+\s*=)|&[a-z_]{2,}=[^=])`)

// unquotedEnd returns the end of the unquoted value that begins at an offset. The value ends at white space, a quote, any
// byte in stops, an escaped line break or quote, what would run another command, or the next setting in a list.
func (s *scan) unquotedEnd(at int, stops string) int {
	for ; at < len(s.text); at++ {
		c := s.text[at]
		if alphanumeric(c) {
			continue
		}
		endsWord := c <= ' ' || c == '"' || c == '\'' || strings.IndexByte(stops, c) >= 0
		isEscape := c == '\\' && at+1 < len(s.text) && strings.IndexByte("nr\"\n\r", s.text[at+1]) >= 0
		runsCommand := s.hasAt(at, "$(") || s.hasAt(at, "&&") || s.hasAt(at, "||")
		beginsSetting := (c == ',' || c == '&') && nextSetting().MatchString(s.text[at:min(at+maxKeyLength, len(s.text))])
		if endsWord || isEscape || runsCommand || beginsSetting {
			break
		}
	}
	return at
}
