package setup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/pretty"
)

// This file reads JSON whose keys are not all known. A value of the wrong type does not stop the reading: it is recorded
// in source.faults, and an empty value is used in its place.

// source is an .mcp.json, or another client's file of that kind.
type source struct {
	path   string
	text   []byte // with comments blanked out, so that line numbers still hold
	faults []error
}

// object is a JSON object in a source. Each take method removes the key that it reads, so the keys that remain are
// those that nothing used.
type object struct {
	source  *source
	path    []string // the keys that lead to it from the top
	members map[string]any
}

// readSource returns the object at the top of a JSON file, which may have comments and trailing commas.
func readSource(path string) (object, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return object{}, err
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	s := &source{path: path, text: pretty.Spec(text)} // Spec turns comments and trailing commas into spaces
	err = json.Unmarshal(s.text, new(any))            // only to check the syntax
	if fault, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := s.text[:max(fault.Offset-1, 0)]
		return object{}, fmt.Errorf("%s line %d: this is not JSON; look for a missing comma, colon, bracket or straight quote",
			path, lastLine(before))
	}
	top := object{source: s}
	decoder := json.NewDecoder(bytes.NewReader(s.text))
	decoder.UseNumber()
	if err := decoder.Decode(&top.members); err != nil {
		return object{}, fmt.Errorf("%s line 1: the file must be an object that holds mcpServers", path)
	}
	return top, nil
}

// lastLine is the number of the line on which a text ends, counting from 1.
func lastLine(text []byte) int { return bytes.Count(text, []byte("\n")) + 1 }

// addFault records that a key has the wrong type, without its value, which may be a secret.
func (o object) addFault(key, want string) {
	s := o.source
	path := append(slices.Clone(o.path), key)
	// The decoder keeps no positions, so the line is found by searching the text for each key of the path in turn.
	at := 0
	for _, step := range path {
		at += max(bytes.Index(s.text[at:], []byte(`"`+step+`"`)), 0)
	}
	line := lastLine(s.text[:at])
	s.faults = append(s.faults, fmt.Errorf("%s line %d: %s must be %s", s.path, line, strings.Join(path, "."), want))
}

func (o object) keys() []string { return slices.Sorted(maps.Keys(o.members)) }

func (o object) take(key string) any {
	value := o.members[key]
	delete(o.members, key)
	return value
}

// takeText reads a string, a number or a boolean. It is "" for a missing key.
func (o object) takeText(key string) string { return o.textOf(key, o.take(key)) }

// textOf converts the value of a key, or an item of its list, to text.
func (o object) textOf(key string, value any) string {
	switch value.(type) {
	case nil:
		return ""
	case string, json.Number, bool:
		return fmt.Sprint(value)
	}
	o.addFault(key, "text")
	return ""
}

// takeList reads a list of texts. It returns nil only if the key is missing or null.
func (o object) takeList(key string) []string {
	value := o.take(key)
	if value == nil {
		return nil
	}
	items, ok := value.([]any)
	if !ok {
		o.addFault(key, `a list, such as ["a", "b"]`)
	}
	texts := []string{}
	for _, item := range items {
		texts = append(texts, o.textOf(key, item))
	}
	return texts
}

// takeObject reads a nested object. A missing key gives an empty one, so calls can be chained.
func (o object) takeObject(key string) object {
	value := o.take(key)
	members, ok := value.(map[string]any)
	if !ok && value != nil {
		o.addFault(key, `an object, such as {"key": "value"}`)
	}
	return object{source: o.source, path: append(slices.Clone(o.path), key), members: members}
}

// takeTexts reads an object of texts, without the members that are null.
func (o object) takeTexts(key string) map[string]string {
	child := o.takeObject(key)
	texts := map[string]string{}
	for _, name := range child.keys() {
		if child.members[name] != nil {
			texts[name] = child.takeText(name)
		}
	}
	return texts
}
