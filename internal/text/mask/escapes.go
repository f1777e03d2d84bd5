package mask

import (
	"sort"
	"strconv"
	"strings"
	"unicode/utf16"
)

// JSON may write the secret a&b as a\u0026b. This file undoes such escapes, so that a search for a known secret finds
// it there too, and can say where it stands in the text as it was written.

// unescape undoes the escapes that JSON allows but does not need, such as \u0026 and \/, however often their
// backslash has been escaped in turn. plain is "" if text has none. offsetInText maps an offset in plain back.
func unescape(text string) (plain string, offsetInText func(int) int) {
	var out strings.Builder
	var ends []int   // for each escape, where its character ends in plain
	var shifts []int // for each escape, what to add to an offset in plain, from there on, to get the offset in text
	copied := 0      // how much of text has been written to out
	for at := 0; ; {
		next := strings.IndexByte(text[at:], '\\')
		if next < 0 {
			break
		}
		start := at + next
		at = len(text) - len(strings.TrimLeft(text[start:], `\`)) // past the whole run of backslashes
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
		passed := sort.SearchInts(ends, offset+1) // how many escapes end at or before offset
		if passed > 0 {
			return offset + shifts[passed-1]
		}
		return offset
	}
}

// escapeAt decodes the start of a text that follows a backslash, such as / or u0026. width is how many bytes that
// took. It is 0 for any other escape.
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
	// A character above U+FFFF is written as two escapes, such as \ud83d\ude00.
	rest := strings.TrimLeft(text[codePoint:], `\`)
	isHighSurrogate := 0xd800 <= r && r < 0xdc00
	if isHighSurrogate && strings.HasPrefix(strings.ToLower(rest[:min(len(rest), 2)]), "ud") {
		low, lowWidth := escapeAt(rest[:min(len(rest), codePoint)])
		return utf16.DecodeRune(r, low), len(text) - len(rest) + lowWidth
	}
	return r, codePoint
}
