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

// source is an .mcp.json, or another client's file of that kind.
type source struct {
	path   string
	text   []byte // without comments, and with each line in its place
	faults []error
}

// object is a JSON object in a source. Reading a key removes it, so those that remain were not carried over.
type object struct {
	source  *source
	path    []string
	members map[string]any
}

// readSource returns the object at the top of a JSON file, which may have comments and trailing commas.
func readSource(path string) (object, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return object{}, err
	}
	s := &source{path: path, text: pretty.Spec(bytes.TrimPrefix(text, []byte("\ufeff")))}
	if fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(s.text, new(any))); ok {
		before := s.text[:max(fault.Offset-1, 0)]
		return object{}, fmt.Errorf("%s line %d: this is not JSON; look for a missing comma, colon, bracket or straight quote", path, lastLine(before))
	}
	top := object{source: s}
	decoder := json.NewDecoder(bytes.NewReader(s.text))
	decoder.UseNumber()
	if decoder.Decode(&top.members) != nil {
		return object{}, fmt.Errorf("%s line 1: the file must be an object that holds mcpServers", path)
	}
	return top, nil
}

func lastLine(text []byte) int { return bytes.Count(text, []byte("\n")) + 1 }

// fault records that a key has the wrong type, without its value, which may be a secret.
func (o object) fault(key, want string) {
	s := o.source
	path := append(slices.Clone(o.path), key)
	at := 0
	for _, step := range path {
		at += max(bytes.Index(s.text[at:], []byte(`"`+step+`"`)), 0)
	}
	s.faults = append(s.faults, fmt.Errorf("%s line %d: %s must be %s", s.path, lastLine(s.text[:at]), strings.Join(path, "."), want))
}

func (o object) keys() []string { return slices.Sorted(maps.Keys(o.members)) }

func (o object) take(key string) any {
	value := o.members[key]
	delete(o.members, key)
	return value
}

// text reads a string, a number or a boolean. It is "" for a missing key.
func (o object) text(key string) string { return o.textOf(key, o.take(key)) }

func (o object) textOf(key string, value any) string {
	switch value.(type) {
	case nil:
		return ""
	case string, json.Number, bool:
		return fmt.Sprint(value)
	}
	o.fault(key, "text")
	return ""
}

// list reads a list of texts. It returns nil only if the key is missing or null.
func (o object) list(key string) []string {
	value := o.take(key)
	if value == nil {
		return nil
	}
	items, ok := value.([]any)
	if !ok {
		o.fault(key, `a list, such as ["a", "b"]`)
	}
	texts := []string{}
	for _, item := range items {
		texts = append(texts, o.textOf(key, item))
	}
	return texts
}

// object reads a nested object. A missing key gives an empty one, so calls can be chained.
func (o object) object(key string) object {
	value := o.take(key)
	members, ok := value.(map[string]any)
	if !ok && value != nil {
		o.fault(key, `an object, such as {"key": "value"}`)
	}
	return object{source: o.source, path: append(slices.Clone(o.path), key), members: members}
}

// texts reads an object of texts, without the members that are null.
func (o object) texts(key string) map[string]string {
	child := o.object(key)
	texts := map[string]string{}
	for _, name := range child.keys() {
		if child.members[name] != nil {
			texts[name] = child.text(name)
		}
	}
	return texts
}
