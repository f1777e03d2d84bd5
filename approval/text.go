package approval

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
)

func encoder(w io.Writer) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}

// JSON renders a value as compact JSON with sorted keys.
func JSON(value any) string { return render(value, "") }

// PrettyJSON renders a value as indented JSON with sorted keys.
func PrettyJSON(value any) string { return render(value, "  ") }

func render(value any, indent string) string {
	var text strings.Builder
	e := encoder(&text)
	e.SetIndent("", indent)
	if err := e.Encode(value); err != nil {
		return fmt.Sprint(value)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// Text renders a string as itself and any other value as compact JSON.
func Text(value any) string {
	if s, ok := value.(string); ok {
		return s
	}
	return JSON(value)
}

// Literal is Text, except that a string is quoted when a reader could take it
// for another type or miss its outer spaces.
func Literal(value any) string {
	s, ok := value.(string)
	if !ok {
		return JSON(value)
	}
	if !strings.Contains(s, "\n") && (s == "" || s != strings.TrimSpace(s) || json.Valid([]byte(s))) {
		return JSON(s)
	}
	return s
}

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

// children yields the members of an object with their keys, or of an array with none.
func children(value any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		switch v := value.(type) {
		case Args:
			for key, child := range v {
				if !yield(key, child) {
					return
				}
			}
		case []any:
			for _, child := range v {
				if !yield("", child) {
					return
				}
			}
		}
	}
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
