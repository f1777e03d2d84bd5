// Package jsonval reads, renders and walks values in the types that encoding/json decodes to.
//
// It renders an object with its keys sorted and without HTML escapes, so equal values give equal text. Start
// with [Decode] and [Compact].
package jsonval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"strings"
)

// Object is a JSON object.
type Object = map[string]any

// Compact renders a value as compact JSON with sorted keys. A value that JSON cannot hold, such as NaN, is
// rendered by fmt.Sprint. Use [Encode] to get an error for it.
func Compact(value any) string { return render(value, "") }

// Pretty renders a value as indented JSON with sorted keys.
func Pretty(value any) string { return render(value, "  ") }

func encode(value any, indent string) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

func render(value any, indent string) string {
	text, err := encode(value, indent)
	if err != nil {
		return fmt.Sprint(value)
	}
	return text
}

// StringOrJSON renders a string as itself and any other value as compact JSON.
func StringOrJSON(value any) string {
	if s, ok := value.(string); ok {
		return s
	}
	return Compact(value)
}

// Literal is [StringOrJSON], except that a string is quoted if it is empty, has outer spaces, or could be taken for
// another type, as "12" or "true" could. A string with a line break is never quoted.
func Literal(value any) string {
	s, ok := value.(string)
	if !ok {
		return Compact(value)
	}
	if !strings.Contains(s, "\n") && (s == "" || s != strings.TrimSpace(s) || json.Valid([]byte(s))) {
		return Compact(s)
	}
	return s
}

// Children yields the members of an object, in no fixed order, or the items of an array, with the key "". Any
// other value has no children.
func Children(value any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		switch v := value.(type) {
		case Object:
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

// Encode is [Compact], except that it returns an error for a value that JSON cannot hold.
func Encode(value any) (string, error) { return encode(value, "") }

// MapStrings returns a copy of a value in which f has replaced each string, keys included.
func MapStrings(value any, f func(string) string) any {
	switch v := value.(type) {
	case string:
		return f(v)
	case []any:
		list := make([]any, len(v))
		for i, child := range v {
			list[i] = MapStrings(child, f)
		}
		return list
	case Object:
		object := make(Object, len(v))
		for key, child := range v {
			object[f(key)] = MapStrings(child, f)
		}
		return object
	}
	return value
}

// Decode reads exactly one JSON value. An integer that a float64 could round, such as a 64-bit ID, becomes a
// string of its digits, since all later code holds numbers as floats. So does a number too large for a float64.
// quoted reports whether that happened.
func Decode(text []byte) (value any, quoted bool, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, false, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, false, errors.New("there is more after the JSON value")
	}
	value = convertNumbers(value, &quoted)
	return value, quoted, nil
}

// convertNumbers replaces each json.Number in a value, in place, with a float64 or a string as [Decode] describes. It
// sets *quoted if it makes a string.
func convertNumbers(value any, quoted *bool) any {
	switch v := value.(type) {
	case json.Number:
		n, err := v.Float64()
		if err == nil && (math.Abs(n) < 1<<53 || strings.ContainsAny(string(v), ".eE")) {
			return n
		}
		*quoted = true
		return string(v)
	case []any:
		for i, child := range v {
			v[i] = convertNumbers(child, quoted)
		}
	case Object:
		for key, child := range v {
			v[key] = convertNumbers(child, quoted)
		}
	}
	return value
}
