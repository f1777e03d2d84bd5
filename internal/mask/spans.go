package mask

import (
	"slices"
	"strings"
)

const (
	// A shorter secret is masked where its key names it, but not hunted elsewhere.
	minSecret = 4
	// A shorter secret is hunted only as a whole word.
	minEmbeddedSecret = 8
	// A longer secret is hunted by itself: comparing it at every place in a text could take
	// quadratic time. The many lines of a key or certificate must count as short.
	maxShortSecret = 128
)

// Span is a range of bytes in a text.
type Span struct{ Start, End int }

// Spans lists where the secrets in text are, in order and without overlap.
func (m Mask) Spans(text string) []Span {
	spans := m.spotted(text)
	var last Span
	m.eachKnown(text, func(span Span) {
		covered := last.Start <= span.Start && span.End <= last.End
		if !covered && (span.End-span.Start >= minEmbeddedSecret || wholeWord(text, span)) {
			spans, last = append(spans, span), span
		}
	})
	slices.SortFunc(spans, func(a, b Span) int { return a.Start - b.Start })
	var merged []Span
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && span.Start < merged[last].End {
			merged[last].End = max(merged[last].End, span.End)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

// eachKnown visits the places in text that hold one of the Values, also those inside another.
func (m Mask) eachKnown(text string, visit func(Span)) {
	for i := 0; i < len(text) && len(m.Values) > 0; i++ {
		for n := m.longestValue(text[i:min(i+maxShortSecret, len(text))]); n > 0; n = m.longestValue(text[i : i+n-1]) {
			visit(Span{i, i + n})
		}
	}
	if len(text) <= maxShortSecret {
		return
	}
	for _, value := range m.Values {
		for end := 0; len(value) > maxShortSecret; {
			skipped := strings.Index(text[end:], value)
			if skipped < 0 {
				break
			}
			end += skipped + len(value)
			visit(Span{end - len(value), end})
		}
	}
}

// longestValue is the length of the longest known secret that text begins with.
// It searches the sorted Values, so that many secrets cost little more than few.
func (m Mask) longestValue(text string) int {
	for len(text) >= minSecret {
		i, exact := slices.BinarySearch(m.Values, text)
		if exact {
			return len(text)
		}
		if i == 0 {
			break
		}
		// Any secret that text begins with also begins the one sorted just before it.
		before, shared := m.Values[i-1], 0
		for shared < min(len(before), len(text)) && before[shared] == text[shared] {
			shared++
		}
		text = text[:shared]
	}
	return 0
}

func wholeWord(text string, span Span) bool {
	afterEscape := span.Start > 1 && text[span.Start-2] == '\\'
	return (span.Start == 0 || afterEscape || !alphanumeric(text[span.Start-1])) &&
		(span.End == len(text) || !alphanumeric(text[span.End]))
}
