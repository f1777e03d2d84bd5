// Package mask finds secrets in calls, results and prose, and hides them. It goes by rules of thumb, so it can
// miss a secret that nothing gives away.
//
// Masking can itself mislead an approver, since whoever wrote a call may have disguised a command as a secret.
// So a masked part counts as sure only if it can be nothing but a value. Any other is doubtful, and
// [Mask.Inspect] names the arguments that have one.
//
// Start with [Mask] and [Mask.Find]. walk.go goes through a JSON value, scan.go reads one text, and keys.go and
// values.go decide what counts as a secret.
package mask

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Mark begins every masked value.
const Mark = "••••"

// Mask hides secrets. It recognises them by their key, by their shape, and by where they stand in a command
// or a statement. The zero Mask does all of that. A Mask also hides the Values that it has learnt, wherever they
// appear. No method changes its receiver, so a Mask can be shared.
type Mask struct {
	Keys   []string `json:"keys,omitempty"`   // secret key names besides the built-in ones
	Values []string `json:"values,omitempty"` // the secrets learnt so far, unmasked, with the latest at the end
}

// With returns a Mask that knows what both know.
func (m Mask) With(other Mask) Mask {
	return Mask{Keys: union(m.Keys, other.Keys), Values: union(m.Values, other.Values)}
}

// union joins two lists. It keeps only the last of each repeated item, and drops empty ones. If b is empty it
// returns a as it is.
func union(a, b []string) []string {
	if len(b) == 0 {
		return a
	}
	all := slices.Concat(a, b)
	seen := map[string]bool{"": true}
	slices.Reverse(all)
	all = slices.DeleteFunc(all, func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
	slices.Reverse(all)
	return all
}

// Masked returns what is shown in place of a secret, such as "•••• (12 bytes)".
func Masked(secret string) string { return Mark + " (" + strconv.Itoa(len(secret)) + " bytes)" }

// Span is the bytes of a text from Start up to, but not including, End.
type Span struct{ Start, End int }

// Spans lists where the secrets in text are, in order and without overlap.
func (m Mask) Spans(text string) []Span { return m.Find(text).Spans() }

// Text returns text with its secrets masked.
func (m Mask) Text(text string) string { return cover(text, m.Spans(text)) }

// cover masks the spans of a text. They must be in order and must not overlap.
func cover(text string, spans []Span) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	from := 0
	for _, span := range spans {
		out.WriteString(text[from:span.Start])
		out.WriteString(Masked(text[span.Start:span.End]))
		from = span.End
	}
	out.WriteString(text[from:])
	return out.String()
}

// mergeIntoSpans returns the spans that the secrets cover, in order. Those that overlap or touch become one. It sorts
// found in place.
func mergeIntoSpans(found []foundSecret) (spans []Span) {
	slices.SortFunc(found, func(a, b foundSecret) int { return a.start - b.start })
	for _, f := range found {
		if last := len(spans) - 1; last >= 0 && f.start <= spans[last].End {
			spans[last].End = max(spans[last].End, f.end)
		} else {
			spans = append(spans, Span{f.start, f.end})
		}
	}
	return spans
}

var escapedPunctuation = lazy.Regexp(`\\([[:punct:]])`)

// Markdown is [Mask.Text] for Markdown, in which a model may have escaped the punctuation inside a secret. If
// removing the escapes reveals more secret text, they are removed from the whole result.
func (m Mask) Markdown(text string) string {
	// Backslashes are not counted, so that the text can be compared with and without its escapes.
	hiddenBytes := func(text string) (count int) {
		for _, span := range m.Spans(text) {
			count += span.End - span.Start - strings.Count(text[span.Start:span.End], `\`)
		}
		return count
	}
	plain := escapedPunctuation().ReplaceAllString(text, "$1")
	if plain != text && hiddenBytes(plain) > hiddenBytes(text) {
		text = plain
	}
	return m.Text(text)
}

// Args returns a JSON object with its secrets masked, or nil for nil. It does not change args, but the result
// may share memory with it.
func (m Mask) Args(args jsonval.Object) jsonval.Object {
	if args == nil {
		return nil
	}
	masked, _ := m.Value(args).(jsonval.Object)
	return masked
}

// Value returns any JSON value with its secrets masked.
func (m Mask) Value(value any) any { return m.Find(value).Cover(value) }

// Inspection is a call's arguments as an approver sees them.
type Inspection struct {
	Args jsonval.Object // masked
	// Hides reports whether anything is masked.
	Hides bool
	// Doubtful names the arguments in which a mask may hide more than a secret.
	Doubtful []string
}

// Inspect masks a call's arguments, and finds those in which that may hide more than a secret. One such case is
// a masked value that is given to a variable which the call then uses other than as a secret. For example, in
// "TOKEN=reboot; $TOKEN" the mask hides the command that will run.
func (m Mask) Inspect(args jsonval.Object) Inspection {
	notes := &inspectionNotes{
		doubtful: map[string]bool{},
		assigned: map[string][]string{},
		used:     map[string]bool{},
		sources:  map[string][]string{},
	}
	walk := m.newWalker()
	walk.notes = notes
	hidden := walk.findInValue(args, surroundings{})
	masked, _ := hidden.Cover(args).(jsonval.Object)
	for variable, arguments := range notes.assigned {
		isUsed := notes.used[variable] || notes.used[anyVariable]
		for _, argument := range arguments {
			notes.doubtful[argument] = notes.doubtful[argument] || isUsed
		}
	}
	maps.DeleteFunc(notes.doubtful, func(_ string, doubted bool) bool { return !doubted })
	return Inspection{Args: masked, Hides: notes.hides, Doubtful: slices.Sorted(maps.Keys(notes.doubtful))}
}

// HideKnownValues masks only the Mask's own Values in a JSON value, for when all the rest is needed as it is. A short
// secret that reads like an ordinary word or name stays, as it may well mean something else.
func (m Mask) HideKnownValues(value any) any {
	const longerThanAWord = 16
	mayBeAWord := func(v string) bool { return len(v) < longerThanAWord && !isDistinctive(v) }
	values := slices.DeleteFunc(slices.Clone(m.Values), mayBeAWord)
	if len(values) == 0 {
		return value
	}
	known := newSecretIndex(values)
	return jsonval.MapStrings(value, func(text string) string {
		var found []foundSecret
		known.each(text, func(start, end int) { found = append(found, foundSecret{start: start, end: end}) })
		return cover(text, mergeIntoSpans(found))
	})
}

// HideKnownValuesInJSON is [Mask.HideKnownValues] for JSON text. Text that holds none of the Values is returned byte for
// byte. Any other is decoded and written again as compact JSON, and becomes null if it was not valid.
func (m Mask) HideKnownValuesInJSON(text []byte) []byte {
	plain, _ := unescape(string(text)) // the text with escapes such as \u0026 undone, or "" if it has none
	m.Values = slices.DeleteFunc(slices.Clone(m.Values), func(value string) bool {
		return !bytes.Contains(text, []byte(value)) && !strings.Contains(plain, value)
	})
	if len(m.Values) == 0 {
		return text
	}
	decoded, _, _ := jsonval.Decode(text)
	return []byte(jsonval.Compact(m.HideKnownValues(decoded)))
}

// OnlyValuesIn returns a Mask that keeps all the Keys, and only those Values which occur in a JSON value.
func (m Mask) OnlyValuesIn(value any) Mask {
	known := newSecretIndex(m.Values)
	if known == nil { // the Mask has no Values
		return m
	}
	used := map[string]bool{}
	var search func(value any)
	search = func(value any) {
		for key, child := range jsonval.Children(value) {
			search(key)
			search(child)
		}
		text := scalarText(value)
		known.each(text, func(start, end int) { used[text[start:end]] = true })
	}
	search(value)
	var values []string
	for _, secret := range slices.Sorted(maps.Keys(used)) {
		values = append(values, plainAndEscaped(secret)...)
	}
	return Mask{Keys: m.Keys}.With(Mask{Values: values}) // With drops the repeats
}

// scalarText returns the text of a string or a number, and "" for any other value.
func scalarText(value any) string {
	switch value.(type) {
	case string, float64, json.Number:
		return jsonval.StringOrJSON(value)
	}
	return ""
}
