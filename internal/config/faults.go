package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"go.yaml.in/yaml/v4"

	"github.com/mastbot/mastbot/policy"
)

// Locate puts the file's name and line before each *policy.Error in err, which may join several. Other errors
// are left as they are, and nil gives nil.
func (f *File) Locate(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all []error
		for _, err := range joined.Unwrap() {
			all = append(all, f.Locate(err))
		}
		return errors.Join(all...)
	}
	if fault, ok := errors.AsType[*policy.Error](err); ok {
		return fmt.Errorf("%s line %d: %w", f.path, line(&f.root, fault.Path), fault)
	}
	return err
}

// line finds the line of a path such as policy.rules[2].when, or of as much of it as exists.
func line(node *yaml.Node, path string) int {
	at := max(node.Line, 1)
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		for node.Kind == yaml.DocumentNode || node.Kind == yaml.AliasNode {
			if node.Alias != nil {
				node = node.Alias
			} else {
				node = node.Content[0]
			}
		}
		i, err := strconv.Atoi(step)
		if node.Kind == yaml.MappingNode {
			i = 0
			for i < len(node.Content) && node.Content[i].Value != step {
				i += 2
			}
		} else if err != nil {
			break
		}
		if i >= len(node.Content) {
			break
		}
		at = node.Content[i].Line
		if node.Kind == yaml.MappingNode {
			i++
		}
		node = node.Content[i]
	}
	return at
}

// blanks finds values that YAML would silently read as empty, and so as "no condition" or "the default". These
// are policy, tools and servers keys with no value, empty list items, and unquoted values that begin with !.
func (f *File) blanks(node *yaml.Node, path string) (faults []error) {
	for i, child := range node.Content {
		at, isValue := pathOf(node, path, i)
		if !isValue {
			continue
		}
		switch node.Kind {
		case yaml.MappingNode:
			key := node.Content[i-1].Value
			// A blank read_only, secrets, deny or rules is just an empty list. A blank policy.channel has a fault of its own.
			blank := child.Kind == yaml.ScalarNode && (child.ShortTag() == "!!null" || strings.TrimSpace(child.Value) == "")
			if strings.HasPrefix(child.Tag, "!") && !strings.HasPrefix(child.Tag, "!!") {
				faults = append(faults, &policy.Error{Path: at, Problem: "begins with !, which YAML reads as a tag; put the value in quotes"})
			} else if blank && at != "policy.channel" && (key == "tools" || key == "servers" || strings.HasPrefix(at, "policy.") && !slices.Contains([]string{"read_only", "secrets", "deny", "rules"}, key)) {
				faults = append(faults, &policy.Error{Path: at, Problem: "has no value; give it one, or remove the key"})
			}
		case yaml.SequenceNode:
			if child.ShortTag() == "!!null" {
				faults = append(faults, &policy.Error{Path: at, Problem: "is empty; fill it in, or remove it"})
			}
		}
		faults = append(faults, f.blanks(child, at)...)
	}
	return faults
}

var (
	unknownKey = lazy.Regexp(`^field (.*) not found in type config\.(\w+)$`)
	wrongType  = lazy.Regexp(`(?s)^cannot (?:construct|unmarshal) !!(\w+).* into (\S+)$`)
)

// explain rewrites the YAML library's errors for the file's author. It leaves out Go's type names, and a value
// of the wrong type, which may be a secret.
func (f *File) explain(err error) error {
	faults := []*yaml.LoadError{}
	if many, ok := errors.AsType[*yaml.LoadErrors](err); ok {
		faults = many.Errors
	} else if one, ok := errors.AsType[*yaml.LoadError](err); ok {
		faults = append(faults, one)
	} else {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	var all []error
	for _, fault := range faults {
		problem := fault.Message
		if m := unknownKey().FindStringSubmatch(problem); m != nil {
			problem = fmt.Sprintf("unknown key %q; %s", m[1], keyAdvice(m[1], m[2]))
		} else if m := wrongType().FindStringSubmatch(problem); m != nil {
			problem = cmp.Or(pathAt(&f.root, "", fault.Mark), "this") + " must be " + typeWords(m[2])
		} else if strings.Contains(problem, "no documents") {
			problem = "the file is empty; it needs agent.model, approvers and policy.channel"
		} else if fault.Stage != "constructor" { // the fault is in the syntax, and not in a value
			problem += "; indent with spaces, not tabs, and put quotes around a value that begins with @ * ! & { [ or holds \": \""
		}
		all = append(all, fmt.Errorf("%s line %d: %s", f.path, max(fault.Mark.Line, 1), problem))
	}
	return errors.Join(all...)
}

// keyAdvice helps with an unknown key in the section whose Go type is named. If a top-level key belongs further
// in, it says where. Otherwise it lists the section's keys.
func keyAdvice(key, section string) string {
	keys := func(section string) []string { return keysOf(reflect.TypeFor[document](), section) }
	for _, home := range [][2]string{{"agentSection", "agent"}, {"policySection", "policy"}, {"serverSection", "a server in mcp_servers"}} {
		if section == "document" && slices.Contains(keys(home[0]), key) {
			return "indent it under " + home[1]
		}
	}
	return "the keys here are " + strings.Join(keys(section), ", ")
}

// pathAt returns the path of the value that begins at a line and column, or "" if none does.
func pathAt(node *yaml.Node, path string, at yaml.Mark) string {
	if path != "" && node.Line == at.Line && node.Column == at.Column {
		return path
	}
	for i, child := range node.Content {
		if childPath, isValue := pathOf(node, path, i); isValue {
			if found := pathAt(child, childPath, at); found != "" {
				return found
			}
		}
	}
	return ""
}

// pathOf returns the path of a node's ith child. isValue is false if that child is a mapping's key.
func pathOf(node *yaml.Node, path string, i int) (_ string, isValue bool) {
	switch {
	case node.Kind == yaml.SequenceNode:
		return fmt.Sprintf("%s[%d]", path, i), true
	case node.Kind != yaml.MappingNode:
		return path, true
	case i%2 == 0:
		return "", false
	}
	return strings.TrimPrefix(path+"."+node.Content[i-1].Value, "."), true
}

func typeWords(goType string) string {
	switch {
	case strings.HasPrefix(goType, "[]"):
		return "a list, such as [a, b]"
	case goType == "string":
		return "text; put it in quotes if it begins with { or ["
	case goType == "int":
		return "a whole number"
	case goType == "bool":
		return "true or false"
	}
	return "a map, such as {key: value}"
}

// keysOf lists the keys of the section type with a given name, searching from t.
func keysOf(t reflect.Type, name string) (keys []string) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return keysOf(t.Elem(), name)
	case reflect.Struct:
		for _, field := range fields(t) {
			// A readOnlyEntry is decoded as a match, so YAML's errors give it that name.
			if t.Name() == name || name == "match" && t == reflect.TypeFor[readOnlyEntry]() {
				keys = append(keys, field.Tag.Get("yaml"))
			} else if found := keysOf(field.Type, name); found != nil {
				return found
			}
		}
	}
	return keys
}

// fields lists a section's fields, with those of inlined sections in their place.
func fields(t reflect.Type) (all []reflect.StructField) {
	for field := range t.Fields() {
		if field.Tag.Get("yaml") == ",inline" {
			all = append(all, fields(field.Type)...)
		} else {
			all = append(all, field)
		}
	}
	return all
}
