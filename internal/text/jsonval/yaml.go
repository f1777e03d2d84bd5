package jsonval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxExpanded is how many bytes a text may grow to through aliases.
const maxExpanded = 8 << 20

// ParseYAML returns the non-empty documents of a YAML or JSON text, in JSON's types. Every number becomes a
// float64. A duplicate key is an error, and so is a text of over 8 MiB with its aliases expanded.
func ParseYAML(text string) ([]any, error) {
	loader, err := yaml.NewLoader(strings.NewReader(text), yaml.WithUniqueKeys(false)) // yamlCheck finds duplicates
	if err != nil {
		return nil, err
	}
	documents := []any{}
	check := yamlCheck{room: maxExpanded, sizes: map[*yaml.Node]int{}}
	for {
		var node yaml.Node
		err := loader.Load(&node)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		if err := check.visit(&node); err != nil {
			return nil, err
		}
		var document any
		if err := node.Load(&document, yaml.WithUniqueKeys(false)); err != nil {
			return nil, err
		}
		if document != nil {
			documents = append(documents, fromYAML(document))
		}
	}
}

// yamlCheck makes two checks that the YAML library does badly. It finds a duplicate key in linear time, where the
// library takes quadratic time. It counts the bytes that aliases repeat, where the library counts only nodes.
type yamlCheck struct {
	room  int                // the bytes that are left of maxExpanded
	sizes map[*yaml.Node]int // the expanded size of each node with an anchor, which an alias to it adds again
}

// visit checks a node and all that is beneath it, and takes their size from c.room.
func (c *yamlCheck) visit(node *yaml.Node) error {
	before := c.room
	seen := map[string]bool{}
	// Even an empty node counts as one byte. Alias is the node that an alias points to, and is nil for any other node.
	c.room -= 1 + len(node.Value) + c.sizes[node.Alias]
	if c.room < 0 {
		return fmt.Errorf("line %d: with its aliases, the text is over %d MiB", node.Line, maxExpanded>>20)
	}
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0 // a mapping's content is key, value, key, value
		if isKey {
			key := cmp.Or(child.Alias, child)
			if seen[key.Value] {
				return fmt.Errorf("line %d: the key %q is given twice", child.Line, key.Value)
			}
			seen[key.Value] = true
		}
		if err := c.visit(child); err != nil {
			return err
		}
	}
	if node.Anchor != "" {
		c.sizes[node] = before - c.room
	}
	return nil
}

// fromYAML converts what the YAML library decoded to JSON's types. It changes lists and objects in place.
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
		object := make(Object, len(v))
		for key, child := range v {
			object[fmt.Sprint(key)] = fromYAML(child)
		}
		return object
	}
	var plain any // timestamps and very large integers
	_ = json.Unmarshal([]byte(Compact(value)), &plain)
	return plain
}
