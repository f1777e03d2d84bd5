package shell

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var errNotPlain = errors.New("shell: its words alone do not say what it does, as with a substitution, variable, pattern, assignment or redirection")

// expandingCharacters are those that a shell may expand or remove in an unquoted word.
const expandingCharacters = `*?[{~\`

// PlainCommands returns the words of each simple command in a script, as the programs would get them.
// It is strict: it gives an error for any script that could do more than those words say. For example,
// "git add . && git push" gives two commands, and "rm $DIR" or "ls > out" gives an error.
func PlainCommands(script string) (commands [][]string, _ error) {
	if hasControlCharacters(script) {
		return nil, errNotPlain
	}
	file, err := Parse(script)
	if err != nil {
		return nil, fmt.Errorf("shell: %w", err)
	}
	allPlain := len(file.Stmts) > 0
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case nil, *syntax.File, *syntax.BinaryCmd, *syntax.Comment: // these run nothing of their own
		case *syntax.Stmt:
			allPlain = allPlain && !n.Background && !n.Coprocess && n.Cmd != nil
		case *syntax.Redirect:
			allPlain = allPlain && isHarmlessRedirect(n)
			return false
		case *syntax.CallExpr:
			var words []string
			for _, word := range n.Args {
				text, plain := plainWord(word.Parts, expandingCharacters)
				words = append(words, text)
				allPlain = allPlain && plain
			}
			commands = append(commands, words)
			allPlain = allPlain && len(n.Assigns) == 0
			return false
		default:
			allPlain = false
		}
		return allPlain
	})
	if !allPlain {
		return nil, errNotPlain
	}
	return commands, nil
}

// plainWord returns a word's text without its quotes. plain is false if the word has a variable or a substitution, one
// of the special characters outside quotes, a backslash within double quotes, or quotes of the form $'...' or $"...".
func plainWord(parts []syntax.WordPart, special string) (word string, plain bool) {
	for _, part := range parts {
		var text string
		switch p := part.(type) {
		case *syntax.Lit:
			text = p.Value
			plain = !strings.ContainsAny(p.Value, special)
		case *syntax.SglQuoted:
			text = p.Value
			plain = !p.Dollar
		case *syntax.DblQuoted:
			text, plain = plainWord(p.Parts, `\`)
			plain = plain && !p.Dollar
		default:
			plain = false
		}
		if !plain {
			return "", false
		}
		word += text
	}
	return word, true
}

// isHarmlessRedirect reports whether a redirection only joins standard output and error, or uses /dev/null.
func isHarmlessRedirect(r *syntax.Redirect) bool {
	target, _ := plainWord(r.Word.Parts, "")
	if r.N != nil && !slices.Contains([]string{"0", "1", "2"}, r.N.Value) {
		return false
	}
	switch r.Op {
	case syntax.DplOut: // as in 2>&1
		return target == "1" || target == "2"
	case syntax.RdrIn, syntax.RdrOut, syntax.AppOut:
		return target == "/dev/null"
	}
	return false
}
