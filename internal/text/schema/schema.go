// Package schema reads a tool's input schema, and checks arguments against it.
//
// A schema comes from a tool's server and may be faulty, so reading one never fails: what cannot be checked is
// left out. No reference outside the schema is followed.
//
// Start with [Parse] and [Schema.Validate].
package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Schema is a tool's input schema. It does not change after [Parse], which may give the same one to many
// callers.
type Schema struct {
	root       *jsonschema.Schema   // nil if the tool declares no schema
	resolved   *jsonschema.Resolved // nil exactly when unreadable is set
	unreadable error                // why values cannot be checked against the schema
	properties []Property
	// withRefs is the repaired schema as JSON values, if it has a $ref. Only a $ref can make checking take exponential time.
	withRefs jsonval.Object
}

// Parse reads a JSON Schema. It never fails. A keyword that cannot be checked is left out, and a schema of which nothing
// can be used says so through [Schema.Unusable].
func Parse(text json.RawMessage) *Schema {
	s, known := parsed.Get(string(text))
	if !known {
		s = compile(text)
		s.properties = s.listProperties()
		parsed.Add(string(text), s)
	}
	return s
}

// parsed holds recent schemas, each of which is needed several times for every call.
var parsed, _ = lru.New[string, *Schema](256)

func compile(text json.RawMessage) *Schema {
	s := &Schema{}
	if len(text) == 0 {
		s.unreadable = errors.New("the tool declares no schema")
		return s
	}
	var root jsonval.Object
	if json.Unmarshal(text, &root) == nil && root != nil {
		keepCheckable(root)
		s.root, s.resolved = resolve(root)
		if strings.Contains(jsonval.Compact(root), `"$ref"`) {
			s.withRefs = root
		}
	}
	if s.resolved == nil {
		s.root = namesOnly(text)
		s.unreadable = errors.New("the tool's schema cannot be read")
	}
	return s
}

// resolve prepares a schema for the validator. The second result is nil if the validator cannot use it.
func resolve(node jsonval.Object) (*jsonschema.Schema, *jsonschema.Resolved) {
	root := new(jsonschema.Schema)
	if json.Unmarshal([]byte(jsonval.Compact(node)), root) != nil {
		return nil, nil
	}
	resolved, _ := root.Resolve(nil)
	return root, resolved
}

// namesOnly salvages the names from a schema that does not parse, so that undeclared ones are still refused.
func namesOnly(text []byte) *jsonschema.Schema {
	var loose struct {
		Properties           map[string]json.RawMessage
		AdditionalProperties any
	}
	_ = json.Unmarshal(text, &loose) // take whatever can be read
	root := &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{}}
	for name := range loose.Properties {
		root.Properties[name] = &jsonschema.Schema{}
	}
	if loose.AdditionalProperties != nil && loose.AdditionalProperties != false {
		root.AdditionalProperties = &jsonschema.Schema{} // expressly allows undeclared names, which Validate otherwise refuses
	}
	return root
}

// Unusable says why values cannot be checked against the schema, or is nil.
func (s *Schema) Unusable() error { return s.unreadable }

// Property is one top-level argument that a schema declares, with references followed and "or null" taken out of its type.
type Property struct {
	Name        string
	Description string
	Type        string // "" when it may be one of several
	ItemType    string // the type of an array's items; "" when an item may be null, or one of several types
	Enum        []any  // the only values allowed, or nil if they are not limited to a list
	Required    bool
	Nullable    bool
}

// Properties lists the declared arguments: required ones first, then by name.
func (s *Schema) Properties() []Property { return slices.Clone(s.properties) }

func (s *Schema) listProperties() []Property {
	declared := map[string]*jsonschema.Schema{}
	var required []string
	for _, node := range s.withSubschemas(s.root) {
		for name, child := range node.Properties {
			if declared[name] == nil {
				declared[name] = child
			}
		}
	}
	// An argument counts as required only if the root, or what it refers to, says so. A branch of anyOf need not apply.
	// The loop relies on keepCheckable, which has dropped any reference that leads round in a circle.
	for node := s.root; node != nil && s.unreadable == nil; node = s.target(node.Ref) {
		required = append(required, node.Required...)
	}
	var requiredOnes, optionalOnes []Property
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		p, items := s.describe(declared[name])
		item, _ := s.describe(items)
		if !item.Nullable {
			p.ItemType = item.Type
		}
		p.Name = name
		p.Required = slices.Contains(required, name)
		if p.Required {
			requiredOnes = append(requiredOnes, p)
		} else {
			optionalOnes = append(optionalOnes, p)
		}
	}
	return append(requiredOnes, optionalOnes...)
}

// describe sums up what node and its alternatives allow. For an array, it also returns the schema of the items.
func (s *Schema) describe(node *jsonschema.Schema) (p Property, items *jsonschema.Schema) {
	types := map[string]bool{}
	allowsUnlisted := false // whether some alternative allows values that no enum lists
	for _, n := range s.withSubschemas(node) {
		if p.Description == "" {
			p.Description = n.Description
		}
		if items == nil {
			items = n.Items
		}
		values := n.Enum
		if n.Const != nil {
			values = []any{*n.Const}
		}
		// The library puts a single type in Type, and a list of them in Types.
		declaredTypes := slices.DeleteFunc(append(slices.Clone(n.Types), n.Type), func(t string) bool { return t == "" })
		for _, t := range declaredTypes {
			types[t] = true
			allowsUnlisted = allowsUnlisted || (t != "null" && values == nil && s.branches(n) == nil)
		}
		for _, value := range values {
			if value == nil {
				types["null"] = true
				continue
			}
			p.Enum = append(p.Enum, value)
			if len(declaredTypes) > 0 {
				continue
			}
			// With no declared type, the values tell it. "" stands for any type but text.
			if _, isText := value.(string); isText {
				types["string"] = true
			} else {
				types[""] = true
			}
		}
	}
	if allowsUnlisted {
		p.Enum = nil
	}
	p.Nullable = types["null"]
	delete(types, "null")
	if len(types) == 1 {
		p.Type = slices.Collect(maps.Keys(types))[0]
	}
	return p, items
}

// withSubschemas lists nodes and every schema that describes the same value, through $ref, allOf, anyOf or oneOf. It
// lists each once, and leaves out nil.
func (s *Schema) withSubschemas(nodes ...*jsonschema.Schema) (all []*jsonschema.Schema) {
	add := func(found []*jsonschema.Schema) {
		for _, next := range found {
			if next != nil && !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
	}
	add(nodes)
	for i := 0; i < len(all); i++ {
		add(s.branches(all[i]))
	}
	return all
}

// branches lists the schemas that node combines or refers to directly. It is nil if there are none.
func (s *Schema) branches(node *jsonschema.Schema) []*jsonschema.Schema {
	next := slices.Concat(node.AllOf, node.AnyOf, node.OneOf)
	if target := s.target(node.Ref); target != nil {
		next = append(next, target)
	}
	return next
}

// target follows a local reference, such as #/$defs/Port, through $defs, definitions and properties. It returns nil
// for any other.
func (s *Schema) target(ref string) *jsonschema.Schema {
	ref, _ = url.PathUnescape(ref)
	pointer, local := strings.CutPrefix(ref, "#")
	if !local {
		return nil
	}
	node := s.root
	path := strings.Split(pointer, "/")[1:]
	for ; node != nil && len(path) > 1; path = path[2:] { // each pair of steps is a keyword and a name under it
		name := pointerEscapes.Replace(path[1]) // ~1 stands for /, and ~0 for ~
		switch path[0] {
		case "$defs":
			node = node.Defs[name]
		case "definitions":
			node = node.Definitions[name]
		case "properties":
			node = node.Properties[name]
		default:
			return nil
		}
	}
	isAnchor := pointer != "" && pointer[0] != '/' // as in #name
	if len(path) > 0 || isAnchor {
		return nil
	}
	return node
}

// SecretNames lists the keys in args, at any depth, that the schema declares as writeOnly or with the format
// password.
func (s *Schema) SecretNames(args jsonval.Object) []string {
	return s.secretNames([]*jsonschema.Schema{s.root}, "", args)
}

// secretNames is SecretNames for one value, which any of nodes may describe. name is the key above the value, or "" at
// the top. It visits each part of the value once, however many ways through the schema lead there.
func (s *Schema) secretNames(nodes []*jsonschema.Schema, name string, value any) (names []string) {
	nodes = s.withSubschemas(nodes...)
	if len(nodes) == 0 {
		return nil
	}
	if slices.ContainsFunc(nodes, func(n *jsonschema.Schema) bool { return n.WriteOnly || n.Format == "password" }) {
		return []string{name}
	}
	for key, child := range jsonval.Children(value) {
		var below []*jsonschema.Schema
		for _, n := range nodes {
			if key == "" { // an item of an array, which goes by the array's name
				below = append(below, n.Items)
			} else {
				below = append(below, cmp.Or(n.Properties[key], n.AdditionalProperties))
			}
		}
		names = append(names, s.secretNames(below, cmp.Or(key, name), child)...)
	}
	return names
}
