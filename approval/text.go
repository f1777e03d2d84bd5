package approval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"go.yaml.in/yaml/v4"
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

// ParseYAML returns the non-empty documents of a YAML or JSON text, in JSON's
// types. Duplicate keys are an error.
func ParseYAML(text string) ([]any, error) {
	loader, err := yaml.NewLoader(strings.NewReader(text), yaml.WithUniqueKeys(false))
	if err != nil {
		return nil, err
	}
	documents := []any{}
	for {
		var node yaml.Node
		if err := loader.Load(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		var document any
		if err := cmp.Or(checkKeys(&node), node.Load(&document, yaml.WithUniqueKeys(false))); err != nil {
			return nil, err
		}
		if document != nil {
			documents = append(documents, fromYAML(document))
		}
	}
}

// checkKeys finds a duplicate key in linear time, where the library's own check is quadratic.
func checkKeys(node *yaml.Node) error {
	seen := map[string]bool{}
	for i, child := range node.Content {
		if key := cmp.Or(child.Alias, child); node.Kind == yaml.MappingNode && i%2 == 0 {
			if seen[key.Value] {
				return fmt.Errorf("line %d: the key %q is given twice", child.Line, key.Value)
			}
			seen[key.Value] = true
		}
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

func fromYAML(value any) any {
	switch v := value.(type) {
	case nil, string, bool, float64:
		return v
	case int:
		return float64(v)
	case []any:
		for i := range v {
			v[i] = fromYAML(v[i])
		}
		return v
	case map[string]any:
		for key := range v {
			v[key] = fromYAML(v[key])
		}
		return v
	case map[any]any:
		object := make(Args, len(v))
		for key, child := range v {
			object[fmt.Sprint(key)] = fromYAML(child)
		}
		return object
	}
	var plain any // timestamps and very large integers
	_ = json.Unmarshal([]byte(JSON(value)), &plain)
	return plain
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
