// Package shell reads shell scripts for policy, masks and hooks, so that all three see the same commands.
//
// It reads a script as Bash, and gives an error for one that does not parse. It never runs one.
//
// [ReadScript] gives a script's effect and commands, by the table in the folder programs. [ReadCall] does so for a
// coding agent's tool. [PlainCommands] gives each command's words, and refuses a script that could do more than those
// words say. [Parse] gives the syntax tree.
package shell

import (
	"errors"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxRepairs bounds how often Parse takes a backslash off a comment and parses the script again.
const maxRepairs = 20

// Parse reads a script. The positions in the tree are those of the script as it was given.
func Parse(script string) (*syntax.File, error) {
	for range maxRepairs {
		file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(script), "")
		if err != nil {
			return nil, err
		}
		at := commentBackslash(script, file)
		if at < 0 {
			return file, nil
		}
		// When a comment ends in a backslash, the parser joins the next line to the command before the comment. Shells
		// do not. A space in its stead keeps every position as it was.
		script = script[:at] + " " + script[at+1:]
	}
	return nil, errors.New("too many comments end in a backslash")
}

// commentBackslash returns the offset of the first backslash that ends a comment, or -1.
func commentBackslash(script string, file *syntax.File) int {
	first := -1
	syntax.Walk(file, func(node syntax.Node) bool {
		comment, isComment := node.(*syntax.Comment)
		if !isComment {
			return true
		}
		start := min(int(comment.Hash.Offset()), len(script))
		line, _, _ := strings.Cut(script[start:], "\n")
		line = strings.TrimSuffix(line, "\r")
		at := start + len(line) - 1
		if strings.HasSuffix(line, `\`) && (first < 0 || at < first) {
			first = at
		}
		return true
	})
	return first
}
