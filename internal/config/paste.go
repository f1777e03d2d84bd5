package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"go.yaml.in/yaml/v4"

	"github.com/mastbot/mastbot/policy"
)

// This file finds what copying from a web page or a chat leaves in a YAML file. PasteFault looks at the raw lines, before
// they are parsed. pastedValues looks at the parsed keys and values.

// pasteFaults match lines that YAML cannot read as they were meant. YAML's own errors for these point at something else.
var pasteFaults = []struct {
	pattern *regexp.Regexp
	problem string
}{
	{
		regexp.MustCompile("^\ufeff?(```|~~~)"),
		"this is a Markdown fence; remove it, and the one at the other end",
	},
	{
		// The special space is in the indentation, or just after a list's dash or a key's colon.
		regexp.MustCompile(`^ *(-|[\w-]+:)? *[\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}]`),
		"this has a non-breaking or other special space, which YAML takes for a letter; retype it as a plain space",
	},
}

// PasteFault returns an error for the first line of a YAML file that has a Markdown fence, or a special space
// before its value. It skips the text under | and >, and returns nil if it finds neither.
func PasteFault(path string, text []byte) error {
	proseIndent := -1 // the indentation of the key whose | or > text is being skipped, or -1
	for i, line := range strings.Split(string(text), "\n") {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if proseIndent >= 0 && (indent > proseIndent || strings.TrimSpace(line) == "") {
			continue
		}
		for _, fault := range pasteFaults {
			if fault.pattern.MatchString(line) {
				return fmt.Errorf("%s line %d: %s", path, i+1, fault.problem)
			}
		}
		proseIndent = -1
		if opensProse().MatchString(line) {
			proseIndent = indent
		}
	}
	return nil
}

// opensProse matches a line whose value is the block of text below it, such as `instruction: |` or `reason: >- # why`.
var opensProse = lazy.Regexp(`: +[|>][-+\d]*\s*(#.*)?$`)

var (
	// prosePath matches the paths of free text, where any character is allowed.
	prosePath = lazy.Regexp(`^agent\.instruction$|^policy\..*\.(reason|name)$`)
	// namePath matches the paths of tools' names and prefixes, and of secret keys' names, such as policy.deny[0].tools[1].
	// Every character of those is checked, even between quotes.
	namePath = lazy.Regexp(`(\.tools|^caller_tools|^policy\.(read_only|leave_to_agent|secrets))\[\d+\]$|\.(preview|postcheck|undo)\.tool$|^mcp_servers\.[^.]+\.prefix$`)
)

const (
	curlyQuote   = `[‘’‚“”„«»]`
	specialSpace = `[^\P{Z} ]|\p{Cf}` // any Unicode space but the plain one, or an invisible formatting character
	specialDash  = `[\x{2010}-\x{2015}\x{2212}]`
)

// pastedCharacters are look-alikes that YAML accepts in a value, so that a rule would silently match nothing.
var pastedCharacters = []struct {
	inName, inUnquoted *regexp.Regexp // for a value at a namePath, and for any other unquoted one
	problem            string         // a format, which is given the character
}{
	{
		regexp.MustCompile(curlyQuote),
		regexp.MustCompile(`^` + curlyQuote),
		`has a curly quote (%U), which YAML takes for a letter; retype it as "`,
	},
	{
		regexp.MustCompile(specialSpace),
		regexp.MustCompile(`^(` + specialSpace + `)|(` + specialSpace + `)$`),
		"has a non-breaking space or an invisible character (%U), which YAML takes for a letter; remove it",
	},
	{
		regexp.MustCompile(specialDash),
		regexp.MustCompile(`^` + specialDash),
		"has a typographic dash (%U); retype it as - or --",
	},
}

// pastedValues finds pasted characters anywhere in a tool's or a secret's name, and at the edge of any other unquoted key
// or value that is not prose. It searches from node, whose own path is given.
func pastedValues(node *yaml.Node, path string) (faults []error) {
	for i, child := range node.Content {
		childPath, isValue := pathOf(node, path, i)
		if !isValue { // a key is reported under the path of its value, which is the next child
			childPath, _ = pathOf(node, path, i+1)
		}
		faults = append(faults, pastedValues(child, childPath)...)
	}
	if node.Kind != yaml.ScalarNode || prosePath().MatchString(path) {
		return faults
	}
	for _, character := range pastedCharacters {
		var found string
		if namePath().MatchString(path) {
			found = character.inName.FindString(node.Value)
		} else if node.Style == 0 { // it is unquoted
			found = character.inUnquoted.FindString(node.Value)
		}
		if found != "" {
			faults = append(faults, &policy.Error{Path: path, Problem: fmt.Sprintf(character.problem, []rune(found)[0])})
		}
	}
	return faults
}
