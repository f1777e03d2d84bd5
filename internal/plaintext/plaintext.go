// Package plaintext cuts, matches and spells out text that people will read.
package plaintext

import "strings"

// LineEnding is "\r\n" if every line of text that ends does so in that, and otherwise "\n".
func LineEnding(text string) string {
	if n := strings.Count(text, "\r\n"); n > 0 && n == strings.Count(text, "\n") {
		return "\r\n"
	}
	return "\n"
}

// Clip cuts text to at most limit characters, the last being an ellipsis.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	count, end := 0, 0
	for i := range text {
		if count == limit {
			return text[:end] + "…"
		}
		count, end = count+1, i
	}
	return text
}

// Glob reports whether the whole text fits a pattern in which * matches
// anything, line breaks included, and every other character is itself.
func Glob(pattern, text string) bool {
	pieces := strings.Split(pattern, "*")
	last := len(pieces) - 1
	text, ok := strings.CutPrefix(text, pieces[0])
	if !ok || last == 0 {
		return ok && text == ""
	}
	for _, piece := range pieces[1:last] {
		if _, text, ok = strings.Cut(text, piece); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, pieces[last])
}
