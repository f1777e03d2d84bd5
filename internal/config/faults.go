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

// This file turns what is wrong with mastbot.yaml into messages for its author, each with a line number.
//
// A path, such as policy.rules[2].when, names a value in the file. In the YAML library's tree, a mapping's Content holds its
// keys and values in turn: key, value, key, value. A sequence's Content holds its items. File.root is that tree.
//
// The file is decoded into the struct type named document. Its nested structs, such as agentSection, are its sections.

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
		return fmt.Errorf("%s line %d: %w", f.path, lineOf(&f.root, fault.Path), fault)
	}
	return err
}

// lineOf finds the line of a path, or of as much of it as exists.
func lineOf(root *yaml.Node, path string) int {
	node := root
	line := max(root.Line, 1)
	isSeparator := func(r rune) bool { return strings.ContainsRune(".[]", r) }
	for step := range strings.FieldsFuncSeq(path, isSeparator) {
		child, childLine := childAt(resolve(node), step)
		if child == nil {
			break
		}
		node, line = child, childLine
	}
	return line
}

// resolve returns the node that a document holds, or that an alias refers to. Any other node is returned as it is.
func resolve(node *yaml.Node) *yaml.Node {
	for node.Kind == yaml.DocumentNode || node.Kind == yaml.AliasNode {
		if node.Alias != nil {
			node = node.Alias
		} else {
			node = node.Content[0]
		}
	}
	return node
}

// childAt follows one step of a path, which is a mapping's key or a sequence's index. It returns nil if there is no such
// child. For a mapping, line is that of the key, since the value may begin further down.
func childAt(node *yaml.Node, step string) (child *yaml.Node, line int) {
	if node.Kind == yaml.MappingNode {
		for i := 0; i < len(node.Content); i += 2 {
			if key := node.Content[i]; key.Value == step {
				return node.Content[i+1], key.Line
			}
		}
		return nil, 0
	}
	index, err := strconv.Atoi(step)
	if err != nil || index < 0 || index >= len(node.Content) {
		return nil, 0
	}
	item := node.Content[index]
	return item, item.Line
}

// blankFaults finds the values under a node that YAML would silently read as empty, and so as "no condition" or "the
// default". These are an unquoted value that begins with !, a key that needs a value and has none, and an empty list
// item. path is the node's own.
func blankFaults(node *yaml.Node, path string) (faults []error) {
	for i, child := range node.Content {
		childPath, isValue := pathOf(node, path, i)
		if !isValue {
			continue
		}
		var problem string
		switch {
		case hasCustomTag(child):
			problem = "begins with !, which YAML reads as a tag; put the value in quotes"
		case node.Kind == yaml.MappingNode && isBlank(child) && needsValue(node.Content[i-1].Value, childPath):
			problem = "has no value; give it one, or remove the key"
		case node.Kind == yaml.SequenceNode && child.ShortTag() == "!!null":
			problem = "is empty; fill it in, or remove it"
		}
		if problem != "" {
			faults = append(faults, &policy.Error{Path: childPath, Problem: problem})
		}
		faults = append(faults, blankFaults(child, childPath)...)
	}
	return faults
}

// hasCustomTag reports whether YAML took the start of a value for a tag, as in `when: !args.dry_run`. YAML's own tags
// begin with !!.
func hasCustomTag(node *yaml.Node) bool {
	return strings.HasPrefix(node.Tag, "!") && !strings.HasPrefix(node.Tag, "!!")
}

// isBlank reports whether a value is null, or a text of nothing but white space.
func isBlank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && (node.ShortTag() == "!!null" || strings.TrimSpace(node.Value) == "")
}

// needsValue reports whether it is a fault to leave a key blank. path is the key's whole path.
func needsValue(key, path string) bool {
	if path == "policy.channel" { // policy.New reports that with a better message
		return false
	}
	switch key {
	case "tools", "servers": // a blank one would mean all of them
		return true
	case "read_only", "secrets", "deny", "rules": // a blank one is just an empty list
		return false
	}
	return strings.HasPrefix(path, "policy.")
}

// These match messages of the YAML library.
var (
	// The groups of unknownKey are the key, and the Go type of the section that holds it.
	unknownKey = lazy.Regexp(`^field (.*) not found in type config\.(\w+)$`)
	// The groups of wrongType are the YAML type that was found, and the Go type that was wanted.
	wrongType = lazy.Regexp(`(?s)^cannot (?:construct|unmarshal) !!(\w+).* into (\S+)$`)
)

// explainYAMLError rewrites the YAML library's errors for the file's author. It leaves out Go's type names, and a value
// of the wrong type, which may be a secret.
func (f *File) explainYAMLError(err error) error {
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
		all = append(all, fmt.Errorf("%s line %d: %s", f.path, max(fault.Mark.Line, 1), f.reword(fault)))
	}
	return errors.Join(all...)
}

// reword returns the message for one of the YAML library's errors.
func (f *File) reword(fault *yaml.LoadError) string {
	message := fault.Message
	if groups := unknownKey().FindStringSubmatch(message); groups != nil {
		key, sectionType := groups[1], groups[2]
		return fmt.Sprintf("unknown key %q; %s", key, keyAdvice(key, sectionType))
	}
	if groups := wrongType().FindStringSubmatch(message); groups != nil {
		wantedType := groups[2]
		subject := cmp.Or(pathAt(&f.root, "", fault.Mark), "this")
		return subject + " must be " + typeWords(wantedType)
	}
	if strings.Contains(message, "no documents") {
		return "the file is empty; it needs agent.model, approvers and policy.channel"
	}
	// The library's constructor stage makes Go values from parsed YAML. A fault at any other stage is in the syntax.
	if fault.Stage != "constructor" {
		return message + "; indent with spaces, not tabs, and put quotes around a value that begins with @ * ! & { [ or holds \": \""
	}
	return message
}

// keyAdvice helps with an unknown key. sectionType is the name of the Go type, in file.go, of the section that holds it.
// If a top-level key belongs further in, the advice says where. Otherwise it lists the section's keys.
func keyAdvice(key, sectionType string) string {
	root := reflect.TypeFor[document]()
	if sectionType == "document" { // the key is at the top level
		homes := []struct{ sectionType, words string }{
			{"agentSection", "agent"},
			{"policySection", "policy"},
			{"serverSection", "a server in mcp_servers"},
		}
		for _, home := range homes {
			if slices.Contains(keysOf(root, home.sectionType), key) {
				return "indent it under " + home.words
			}
		}
	}
	return "the keys here are " + strings.Join(keysOf(root, sectionType), ", ")
}

// pathAt returns the path of the value that begins at a line and column, or "" if none does. It searches from node, whose
// own path is given.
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

// pathOf returns the path of a node's ith child, given the node's own. isValue is false if that child is a mapping's key.
func pathOf(node *yaml.Node, path string, i int) (_ string, isValue bool) {
	switch {
	case node.Kind == yaml.SequenceNode:
		return fmt.Sprintf("%s[%d]", path, i), true
	case node.Kind != yaml.MappingNode: // a document, which adds nothing to the path
		return path, true
	case i%2 == 0:
		return "", false
	}
	return strings.TrimPrefix(path+"."+node.Content[i-1].Value, "."), true
}

// typeWords describes a value of a Go type to someone who writes YAML.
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

// keysOf lists the YAML keys of the struct type with a given name. It looks for that type in t, and in all that t holds.
func keysOf(t reflect.Type, name string) (keys []string) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return keysOf(t.Elem(), name)
	case reflect.Struct:
		// An entry of read_only or leave_to_agent is decoded through the type named match, so YAML's errors give that name.
		isWanted := t.Name() == name || (name == "match" && t == reflect.TypeFor[readOnlyEntry]())
		for _, field := range fields(t) {
			if isWanted {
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
