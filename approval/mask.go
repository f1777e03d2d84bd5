package approval

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaskMark begins every masked value.
const MaskMark = "••••"

const (
	// A shorter secret is masked where its key names it, but not hunted elsewhere.
	minSecret = 4
	// A shorter secret is hunted only as a whole word.
	minEmbeddedSecret = 8
	// How many times a string inside a string is parsed in search of secrets.
	maxNesting = 3
)

// Mask hides secrets. It knows them by key, by shape, and by having met their
// value before. The zero Mask knows the built-in keys and shapes. Methods
// return a new Mask, so one can be shared.
type Mask struct {
	Keys   []string `json:"keys,omitempty"`   // secret key names besides the built-in ones
	Values []string `json:"values,omitempty"` // secrets met so far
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

// Learn returns a Mask that also knows the secrets in a JSON value.
func (m Mask) Learn(value any) Mask {
	l := learner{mask: m}
	l.walk(value, false, 0)
	if len(l.found) == 0 {
		return m
	}
	return m.With(Mask{Values: l.found})
}

// LearnArgs is Learn, helped by what the schema marks as secret.
func (m Mask) LearnArgs(args Args, schema *Schema) Mask {
	return m.With(Mask{Keys: schema.secretNames(schema.root, "", args)}).Learn(args)
}

type learner struct {
	mask  Mask
	found []string
}

func (l *learner) walk(value any, secret bool, nesting int) {
	switch v := value.(type) {
	case float64:
		if secret {
			l.add(JSON(v))
		}
	case string:
		if secret {
			l.add(v)
			return
		}
		for _, span := range l.mask.spotted(v) {
			if found := v[span.Start:span.End]; !plainWord.MatchString(found) {
				l.add(found)
			}
		}
		if nesting < maxNesting && l.mask.mayHideSecret(v) {
			documents, _ := ParseYAML(v)
			l.walk(documents, false, nesting+1)
		}
	default:
		for key, child := range children(value) {
			prose := nesting > 0 && !secret && strings.Contains(key, " ")
			l.walk(child, !prose && l.mask.secretIn(value, key, secret), nesting)
			if key == "data" && isKubernetesSecret(value) {
				l.addDecoded(child)
			}
		}
	}
}

// add notes a secret in the forms it takes when it is quoted, indented or encoded.
func (l *learner) add(secret string) {
	secret = strings.TrimSpace(secret)
	if len(secret) < minSecret || placeholder(secret) {
		return
	}
	quoted := JSON(secret)
	l.found = append(l.found, secret, quoted[1:len(quoted)-1])
	if len(secret) >= minEmbeddedSecret && len(secret) <= 512 {
		l.found = append(l.found, url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
		if plain, err := url.PathUnescape(secret); err == nil && len(plain) >= minSecret {
			l.found = append(l.found, plain)
		}
	}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= minEmbeddedSecret {
			l.found = append(l.found, line)
		}
	}
}

func (l *learner) addDecoded(data any) {
	for _, value := range children(data) {
		if plain, err := base64.StdEncoding.DecodeString(Text(value)); err == nil && utf8.Valid(plain) {
			l.add(string(plain))
		}
	}
}

// Span is a range of bytes in a text.
type Span struct{ Start, End int }

// Spans lists where the secrets in text are, in order and without overlap.
func (m Mask) Spans(text string) []Span {
	spans := m.spotted(text)
	for _, secret := range m.Values {
		for from := 0; secret != ""; {
			i := strings.Index(text[from:], secret)
			if i < 0 {
				break
			}
			span := Span{from + i, from + i + len(secret)}
			if len(secret) >= minEmbeddedSecret || wholeWord(text, span) {
				spans = append(spans, span)
			}
			from = span.End
		}
	}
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

func wholeWord(text string, span Span) bool {
	afterEscape := span.Start > 1 && text[span.Start-2] == '\\'
	return (span.Start == 0 || afterEscape || !alphanumeric(text[span.Start-1])) &&
		(span.End == len(text) || !alphanumeric(text[span.End]))
}

var masked = regexp.MustCompile(`^` + MaskMark + ` \(\d+ bytes\)$`)

// Masked is what stands in for a secret.
func Masked(secret string) string { return fmt.Sprintf("%s (%d bytes)", MaskMark, len(secret)) }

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

// Args returns a copy of a JSON object with its secrets masked.
func (m Mask) Args(args Args) Args {
	if args == nil {
		return nil
	}
	masked, _ := m.value(args, false).(Args)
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
		if text := JSON(v); secret || slices.Contains(m.Values, text) {
			return Masked(text)
		}
	case []any:
		list := make([]any, len(v))
		for i, child := range v {
			list[i] = m.value(child, secret)
		}
		return list
	case Args:
		object := make(Args, len(v))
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

// Within returns a Mask that keeps only the values which occur in text.
func (m Mask) Within(text string) Mask {
	m.Values = slices.DeleteFunc(slices.Clone(m.Values), func(secret string) bool {
		quoted := JSON(secret)
		return !strings.Contains(text, secret) && !strings.Contains(text, quoted[1:len(quoted)-1])
	})
	return m
}
