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

// A tool's schema may be faulty, or use what the validator does not support. This file repairs the decoded
// schema in place, so that the rest of it can still be checked. To loosen a schema is to make it accept more values.

const draft07 = "http://json-schema.org/draft-07/schema#"

var (
	// pointerEscapes undoes the escapes in one step of a JSON Pointer.
	pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")
	jsonTypes      = []any{"null", "boolean", "object", "array", "number", "integer", "string"}
)

// keepCheckable takes out of a schema each keyword that the validator cannot check. What is left is meant to accept
// every value that the whole schema would.
func keepCheckable(root jsonval.Object) {
	r := repair{root: root, following: map[string]bool{}}
	dialect, _ := root["$schema"].(string)
	r.tuples = dialect != "" && !strings.Contains(dialect, "2020-12")
	if r.repairSchema(root) {
		// A reference may lead to what was just loosened. Go through again, to repair each "not" or "oneOf" above one.
		r.refsAreLoose = true
		clear(r.following) // a repair may have moved a schema to where a reference points, and so closed a loop
		r.repairSchema(root)
	}
	if r.tuples { // the older drafts differ from draft-07 in little else
		root["$schema"] = draft07
	}
}

// repair holds what is needed throughout the repair of one schema.
type repair struct {
	root      jsonval.Object
	tuples    bool            // whether the draft is an older one, in which "items" may be a list of schemas
	following map[string]bool // for each $ref met: true while it is being followed, false afterwards
	// refsAreLoose makes every $ref count as loosened.
	refsAreLoose bool
}

// repairSchema repairs one schema and those within it, and reports whether it had to loosen any.
func (r repair) repairSchema(value any) (loosened bool) {
	node, _ := value.(jsonval.Object)
	for _, key := range []string{"$schema", "$id", "id", "$vocabulary", "default", "examples"} { // none of these checks anything
		delete(node, key)
	}
	for bound, limit := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if node[bound] == true && node[limit] != nil { // draft-04 writes {"minimum": 1, "exclusiveMinimum": true}
			node[bound] = node[limit]
		}
	}
	loosened = r.breakLoops(node)
	for _, key := range slices.Sorted(maps.Keys(node)) {
		if _, still := node[key]; !still { // a reference can lead breakLoops back here from a child, to drop this $ref
			continue
		}
		loosened = r.repairKeyword(node, key) || loosened
	}
	return loosened
}

// repairKeyword repairs one keyword of a schema, and reports whether it had to loosen that. A case that does not return
// has found a keyword that cannot be checked, which is dropped.
func (r repair) repairKeyword(node jsonval.Object, key string) (loosened bool) {
	value := node[key]
	_, isObject := value.(jsonval.Object)
	_, isList := value.([]any)
	_, isBool := value.(bool)
	switch key {
	case "$ref": // breakLoops has already dropped the bad ones
		return r.refsAreLoose
	case "not", "if": // a looser schema under these could refuse more, so they are dropped if they had to be loosened
		if isObject || isBool {
			loosened = r.repairSchema(value)
			if !loosened {
				return false
			}
		}
	case "then", "else", "contains", "propertyNames", "contentSchema",
		"additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems":
		if isObject || isBool {
			return r.repairSchema(value)
		}
	case "items":
		if isObject || isBool {
			return r.repairSchema(value)
		} else if isList && r.tuples {
			return r.repairEach(value)
		}
	case "allOf", "anyOf", "oneOf", "prefixItems":
		if isList {
			loosened = r.repairEach(value)
			if loosened && key == "oneOf" { // a value may now fit two branches, so oneOf becomes anyOf
				delete(node, key)
				all, _ := node["allOf"].([]any)
				node["allOf"] = append(all, jsonval.Object{"anyOf": value})
			}
			return loosened
		}
	case "properties", "$defs", "definitions", "dependentSchemas":
		if isObject {
			return r.repairEach(value)
		}
	case "dependencies":
		if members, _ := value.(jsonval.Object); isObject {
			for name, member := range members {
				if names, isNames := member.([]any); isNames { // a list of names is short for this schema
					members[name] = jsonval.Object{"required": names}
				}
			}
			return r.repairEach(value)
		}
	case "patternProperties":
		if isObject && patternsCompile(value) {
			return r.repairEach(value)
		}
		node["additionalProperties"] = true // the dropped patterns may have allowed any name
	default:
		// The validator ignores the case of a key, so it would take "$REF" or "AllOf" for a keyword and use it unrepaired.
		if (isObject || isList || strings.HasPrefix(key, "$")) && isNoKeyword(key, value) {
			delete(node, key)
			return false // such a key checks nothing
		}
		if checkable(key, value) {
			return false
		}
	}
	delete(node, key)
	return true
}

// repairEach repairs each schema in a list or an object. It replaces a member that is no schema at all with one that
// allows anything.
func (r repair) repairEach(value any) (loosened bool) {
	repaired := func(member any) any {
		switch member.(type) {
		case jsonval.Object, bool:
			loosened = r.repairSchema(member) || loosened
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

// isNoKeyword reports whether a key, exactly as it is spelt, is none of the validator's keywords.
func isNoKeyword(key string, value any) bool {
	decoded, _ := resolve(jsonval.Object{key: value})
	return decoded != nil && decoded.Extra != nil
}

// checkable reports whether the validator can use a keyword that holds no schema.
func checkable(key string, value any) bool {
	if key == "type" {
		types, isList := value.([]any)
		if !isList {
			types = []any{value}
		}
		isUnknown := func(t any) bool { return !slices.Contains(jsonTypes, any(jsonval.StringOrJSON(t))) }
		return !slices.ContainsFunc(types, isUnknown)
	}
	// Try the validator on a schema that has only this keyword. $dynamicRef is never kept, and breakLoops does not follow it.
	_, resolved := resolve(jsonval.Object{key: value})
	return resolved != nil && key != "$dynamicRef"
}

// breakLoops drops each reference that points outside the schema or at nothing. It also drops one that leads back to
// where it started without stepping into a member or an item of the value that is being checked. The validator would
// follow such a loop until the stack overflows, which ends the process.
func (r repair) breakLoops(value any) (dropped bool) {
	node, _ := value.(jsonval.Object)
	if _, refers := node["$ref"]; refers {
		ref, _ := node["$ref"].(string)
		looping, seen := r.following[ref]
		local := ref == "#" || strings.HasPrefix(ref, "#/")
		switch {
		case looping, !local, targetOf(r.root, ref) == nil:
			delete(node, "$ref")
			dropped = true
		case !seen:
			r.following[ref] = true
			dropped = r.breakLoops(targetOf(r.root, ref))
			r.following[ref] = false
		}
	}
	// These keywords apply their schemas to the same value, so a loop can pass through them.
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

// targetOf returns what a local reference such as #/$defs/name points to in node, or nil.
func targetOf(node any, ref string) any {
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
