// Package plaintext cuts, matches and spells out text that people will read. It knows no markup and escapes
// none. Start with [SpellInvisible], which shows an approver the characters that they could not otherwise see.
package plaintext

import "strings"

// LineEnding returns "\r\n" if text has line breaks and all are of that kind, and otherwise "\n".
func LineEnding(text string) string {
	if n := strings.Count(text, "\r\n"); n > 0 && n == strings.Count(text, "\n") {
		return "\r\n"
	}
	return "\n"
}

// Clip cuts text to at most limit runes, where limit is at least 1. If it cuts, the last rune is an ellipsis.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	count := 0 // the runes before offset i
	end := 0   // where the last of them begins, which is where the ellipsis goes
	for i := range text {
		if count == limit {
			return text[:end] + "…"
		}
		count++
		end = i
	}
	return text
}

// Glob reports whether the whole text fits a pattern in which * matches anything, line breaks included, and every other
// character is itself.
func Glob(pattern, text string) bool {
	pieces := strings.Split(pattern, "*")
	last := len(pieces) - 1
	text, ok := strings.CutPrefix(text, pieces[0])
	if !ok || last == 0 {
		return ok && text == ""
	}
	for _, piece := range pieces[1:last] {
		_, text, ok = strings.Cut(text, piece)
		if !ok {
			return false
		}
	}
	return strings.HasSuffix(text, pieces[last])
}

// TrimShared shortens the long start and end that two texts share, so that their difference shows. It returns
// the two in the same order, with an ellipsis wherever it cut.
func TrimShared(from, to string) (string, string) {
	// A shared part of more than worthCutting runes is cut to the context runes that are nearest the difference.
	const context, worthCutting = 30, 120
	a, b := []rune(from), []rune(to)
	head, tail := 0, 0 // how many runes the two share at the start, and at the end
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	for tail < min(len(a), len(b))-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	cut := func(text []rune) string {
		if tail > worthCutting {
			text = append(text[:len(text)-tail+context], '…')
		}
		if head > worthCutting {
			return "…" + string(text[head-context:])
		}
		return string(text)
	}
	return cut(a), cut(b)
}
