// Package mask finds secrets in calls, results and prose, and hides them.
package mask

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/jsonval"
)

// Mark begins every masked value.
const Mark = "••••"

// Mask hides secrets. It knows them by key, by shape, and by having met their
// value before. The zero Mask knows the built-in keys and shapes. Methods
// return a new Mask, so one can be shared.
type Mask struct {
	Keys   []string `json:"keys,omitempty"`   // secret key names besides the built-in ones
	Values []string `json:"values,omitempty"` // secrets met so far, sorted
}

// With returns a Mask that knows what both know.
func (m Mask) With(other Mask) Mask {
	return Mask{Keys: union(m.Keys, other.Keys), Values: union(m.Values, other.Values)}
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(s string) bool { return s == "" })
}

var masked = regexp.MustCompile(`^` + Mark + ` \(\d+ bytes\)$`)

// Masked is what stands in for a secret.
func Masked(secret string) string { return fmt.Sprintf("%s (%d bytes)", Mark, len(secret)) }

// Text returns text with its secrets masked.
func (m Mask) Text(text string) string {
	spans := m.Spans(text)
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

var escapedPunctuation = regexp.MustCompile(`\\([[:punct:]])`)

// Markdown is Text for what a model wrote, which may have backslashes inside a secret.
func (m Mask) Markdown(text string) string {
	hidden := func(text string) (bytes int) {
		for _, span := range m.Spans(text) {
			bytes += span.End - span.Start - strings.Count(text[span.Start:span.End], `\`)
		}
		return bytes
	}
	if plain := escapedPunctuation.ReplaceAllString(text, "$1"); hidden(plain) > hidden(text) {
		text = plain
	}
	return m.Text(text)
}

// Args returns a copy of a JSON object with its secrets masked.
func (m Mask) Args(args jsonval.Object) jsonval.Object {
	if args == nil {
		return nil
	}
	masked, _ := m.value(args, false).(jsonval.Object)
	return masked
}

// Value returns a copy of any JSON value with its secrets masked.
func (m Mask) Value(value any) any { return m.value(value, false) }

func (m Mask) value(value any, secret bool) any {
	switch v := value.(type) {
	case string:
		if secret && v != "" && !masked.MatchString(v) {
			return Masked(v)
		}
		return m.Text(v)
	case float64:
		if text := jsonval.Compact(v); secret || slices.Contains(m.Values, text) {
			return Masked(text)
		}
	case []any:
		list := make([]any, len(v))
		for i, child := range v {
			list[i] = m.value(child, secret || i > 0 && m.secretFlag(v[i-1]))
		}
		return list
	case jsonval.Object:
		object := make(jsonval.Object, len(v))
		for key, child := range v {
			shown := m.Text(key)
			for _, taken := object[shown]; taken; _, taken = object[shown] {
				shown += "′"
			}
			object[shown] = m.value(child, m.secretIn(v, key, secret))
		}
		return object
	}
	return value
}

// Within returns a Mask that keeps only the values which occur in a JSON value.
func (m Mask) Within(value any) Mask {
	used := map[string]bool{}
	var search func(value any)
	search = func(value any) {
		for key, child := range jsonval.Children(value) {
			search(key)
			search(child)
		}
		text := scalarText(value)
		m.eachKnown(text, func(span Span) { used[text[span.Start:span.End]] = true })
	}
	search(value)
	var values []string
	for secret := range used {
		values = append(values, withQuoted(secret)...)
	}
	return Mask{Keys: m.Keys}.With(Mask{Values: values})
}

func scalarText(value any) string {
	switch value.(type) {
	case string, float64:
		return jsonval.Text(value)
	}
	return ""
}

// Obscured lists the arguments in which a mask may hide more than a secret: it
// covers spaces or shell characters, or text that only repeats a secret from
// elsewhere. Whoever writes a call can dress a command up as a secret.
func (m Mask) Obscured(args jsonval.Object) (names []string) {
	var obscures func(value any) bool
	obscures = func(value any) bool {
		for key, child := range jsonval.Children(value) {
			if !m.secretIn(value, key, false) && obscures(child) {
				return true
			}
		}
		text, _ := value.(string)
		spans := m.Spans(text)
		return len(spans) > 0 && (len(spans) > len(Mask{Keys: m.Keys}.Spans(text)) || slices.ContainsFunc(spans, func(s Span) bool {
			return strings.ContainsAny(text[s.Start:s.End], " \t\n;|&`<>(") && !strings.HasPrefix(text[s.Start:], "-----BEGIN")
		}))
	}
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if !m.secretIn(args, name, false) && obscures(args[name]) {
			names = append(names, name)
		}
	}
	return names
}
