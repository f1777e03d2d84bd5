package mask

import (
	"sort"
	"strconv"
	"strings"
	"unicode/utf16"
)

// unescape undoes the escapes that JSON allows but does not need, such as \u0026 and \/, however often their
// backslash has been escaped in turn. plain is "" if text has none. offsetInText maps an offset in plain back.
func unescape(text string) (plain string, offsetInText func(int) int) {
	var out strings.Builder
	var ends, shifts []int // after each escape: the offset in plain, and how far text is ahead by then
	copied := 0
	for at := 0; ; {
		next := strings.IndexByte(text[at:], '\\')
		if next < 0 {
			break
		}
		start := at + next
		at = len(text) - len(strings.TrimLeft(text[start:], `\`))
		r, width := escapeAt(text[at:])
		if width == 0 {
			continue
		}
		at += width
		out.WriteString(text[copied:start])
		out.WriteRune(r)
		copied = at
		ends = append(ends, out.Len())
		shifts = append(shifts, at-out.Len())
	}
	if ends == nil {
		return "", nil
	}
	out.WriteString(text[copied:])
	return out.String(), func(offset int) int {
		if passed := sort.SearchInts(ends, offset+1); passed > 0 {
			return offset + shifts[passed-1]
		}
		return offset
	}
}

// escapeAt reads what follows a backslash. Its width is 0 unless that is a slash or a code point.
func escapeAt(text string) (r rune, width int) {
	const codePoint = len("u0026")
	if strings.HasPrefix(text, "/") {
		return '/', 1
	}
	if len(text) < codePoint || text[0] != 'u' {
		return 0, 0
	}
	code, err := strconv.ParseUint(text[1:codePoint], 16, 16)
	if err != nil {
		return 0, 0
	}
	r = rune(code)
	if rest := strings.TrimLeft(text[codePoint:], `\`); 0xd800 <= r && r < 0xdc00 && strings.HasPrefix(strings.ToLower(rest[:min(len(rest), 2)]), "ud") {
		low, lowWidth := escapeAt(rest[:min(len(rest), codePoint)])
		return utf16.DecodeRune(r, low), len(text) - len(rest) + lowWidth
	}
	return r, codePoint
}
