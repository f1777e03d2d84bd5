package schema

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const draft07 = "http://json-schema.org/draft-07/schema#"

var (
	pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")
	jsonTypes      = []any{"null", "boolean", "object", "array", "number", "integer", "string"}
)

// keepCheckable takes out of a schema each keyword that the validator cannot check, and no
// more. What is left accepts every value that the whole schema would.
func keepCheckable(root jsonval.Object) {
	r := repair{root: root, onChain: map[string]bool{}}
	dialect, _ := root["$schema"].(string)
	r.tuples = dialect != "" && !strings.Contains(dialect, "2020-12")
	r.node(root)
	if r.tuples { // the older drafts differ from draft-07 in little else
		root["$schema"] = draft07
	}
}

type repair struct {
	root    jsonval.Object
	tuples  bool            // whether the draft is an older one, in which "items" may be a list of schemas
	onChain map[string]bool // for each $ref met: true while it is being followed, false afterwards
}

// node repairs one schema and those within it, and reports whether it had to loosen any.
func (r repair) node(value any) (loosened bool) {
	node, _ := value.(jsonval.Object)
	for _, key := range []string{"$schema", "$id", "id", "$vocabulary", "default", "examples"} { // none of these checks anything
		delete(node, key)
	}
	for bound, limit := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if node[bound] == true && node[limit] != nil { // as draft-04 writes it
			node[bound] = node[limit]
		}
	}
	loosened = r.breakLoops(node)
	for _, key := range slices.Sorted(maps.Keys(node)) {
		if _, still := node[key]; still && r.keyword(node, key) {
			loosened = true
		}
	}
	return loosened
}

// keyword repairs one keyword of a schema, and reports whether it had to loosen that. A case that does not return
// has found a keyword that cannot be checked, which is dropped.
func (r repair) keyword(node jsonval.Object, key string) (loosened bool) {
	value := node[key]
	_, isObject := value.(jsonval.Object)
	_, isList := value.([]any)
	_, isBool := value.(bool)
	switch key {
	case "$ref": // breakLoops has already dropped the bad ones
		return false
	case "not", "if": // loosening these would refuse more
		if (isObject || isBool) && !r.node(value) {
			return false
		}
	case "then", "else", "contains", "propertyNames", "additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems":
		if isObject || isBool {
			return r.node(value)
		}
	case "items":
		if isObject || isBool {
			return r.node(value)
		} else if isList && r.tuples {
			return r.members(value)
		}
	case "allOf", "anyOf", "oneOf", "prefixItems":
		if isList {
			loosened = r.members(value)
			if loosened && key == "oneOf" { // a value may now fit two branches
				delete(node, key)
				all, _ := node["allOf"].([]any)
				node["allOf"] = append(all, jsonval.Object{"anyOf": value})
			}
			return loosened
		}
	case "properties", "$defs", "definitions", "dependentSchemas":
		if isObject {
			return r.members(value)
		}
	case "patternProperties":
		if isObject && patternsCompile(value) {
			return r.members(value)
		}
		node["additionalProperties"] = true // the dropped patterns may have allowed any name
	default:
		if checkable(key, value) {
			return false
		}
	}
	delete(node, key)
	return true
}

// members repairs each schema in a list or an object. One that is no schema at all comes to allow anything.
func (r repair) members(value any) (loosened bool) {
	repaired := func(member any) any {
		switch member.(type) {
		case jsonval.Object, bool:
			loosened = r.node(member) || loosened
			return member
		}
		loosened = true
		return true // the schema that allows anything
	}
	list, _ := value.([]any)
	for i := range list {
		list[i] = repaired(list[i])
	}
	object, _ := value.(jsonval.Object)
	for name := range object {
		object[name] = repaired(object[name])
	}
	return loosened
}

func patternsCompile(patterns any) bool {
	for pattern := range jsonval.Children(patterns) {
		if _, err := regexp.Compile(pattern); err != nil {
			return false
		}
	}
	return true
}

// checkable reports whether the validator can use a keyword that holds no schema.
func checkable(key string, value any) bool {
	if key == "type" {
		types, isList := value.([]any)
		if !isList {
			types = []any{value}
		}
		return !slices.ContainsFunc(types, func(t any) bool { return !slices.Contains(jsonTypes, any(jsonval.Text(t))) })
	}
	_, resolved := resolve(jsonval.Object{key: value})
	return resolved != nil && key != "$dynamicRef"
}

// breakLoops drops each reference that points outside the schema, or leads back to where it started without
// stepping into the value. The validator would follow such a loop until the stack overflows, which ends the process.
func (r repair) breakLoops(value any) (dropped bool) {
	node, _ := value.(jsonval.Object)
	if _, refers := node["$ref"]; refers {
		ref, _ := node["$ref"].(string)
		looping, seen := r.onChain[ref]
		switch local := ref == "#" || strings.HasPrefix(ref, "#/"); {
		case looping, !local, pointTo(r.root, ref) == nil:
			delete(node, "$ref")
			dropped = true
		case !seen:
			r.onChain[ref] = true
			dropped = r.breakLoops(pointTo(r.root, ref))
			r.onChain[ref] = false
		}
	}
	for key, child := range node {
		switch key {
		case "not", "if", "then", "else":
			dropped = r.breakLoops(child) || dropped
		case "allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies":
			for _, branch := range jsonval.Children(child) {
				dropped = r.breakLoops(branch) || dropped
			}
		}
	}
	return dropped
}

// pointTo returns what a local reference such as #/$defs/name points to in node, or nil.
func pointTo(node any, ref string) any {
	ref, _ = url.PathUnescape(ref)
	for _, step := range strings.Split(ref, "/")[1:] {
		object, _ := node.(jsonval.Object)
		list, _ := node.([]any)
		node = object[pointerEscapes.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			node = list[i]
		}
	}
	return node
}
