package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file turns the parser's words into the text that a program would be given, as far as that can be known without
// running the script. It notes which words depend on a variable, since those could turn out to be anything.

// word is one word of a command, as far as the script settles it.
type word struct {
	// text has no quotes. A variable or a substitution stands in it as it was written.
	text string
	// varies is set if some of the word is not known until it runs, as in logs/$NAME.
	varies bool
	// mayBeAnything is set if even its start is not known, as in $NAME or --$NAME.
	mayBeAnything bool
	// splits is set if it may turn into several words, or into the name of a file that looks like an option.
	// An unquoted $NAME may do the first, and * the second.
	splits bool
}

// wordsFromInput stands for the words that a program such as xargs adds to a command.
var wordsFromInput = word{varies: true, mayBeAnything: true, splits: true}

var (
	// braces fits a brace expansion, such as {a,b} or {1..3}.
	braces = lazy.Regexp(`\{.*(?:,|\.\.).*\}`)
	// optionGlob fits a pattern that could match a file named like an option, as *, ?rf and -r[f] match -rf.
	optionGlob = lazy.Regexp(`^(?:-[^=]*)?(?:[*?]|\[.*\])`)
	// escape fits a backslash and the character that it escapes, outside quotes.
	escape = lazy.Regexp(`(?s)\\(.)`)
	// escapeInQuote is the same within double quotes, where only four characters can be escaped.
	escapeInQuote = lazy.Regexp("\\\\([$`\"\\\\])")
)

// These are the values of a parameter named quoted.
const (
	outsideQuotes = false
	insideQuotes  = true
)

// readWord reads a word of a script. A nil word is empty.
func readWord(script string, from *syntax.Word) (w word) {
	if from == nil {
		return w
	}
	w.add(script, from.Parts, outsideQuotes)
	// Only a brace outside quotes can begin an expansion.
	hasBrace := func(part syntax.WordPart) bool {
		literal, isLiteral := part.(*syntax.Lit)
		return isLiteral && strings.Contains(literal.Value, "{")
	}
	for _, part := range from.Parts {
		if hasBrace(part) && braces().MatchString(w.text) {
			w.varies = true
			w.splits = true
			w.mayBeAnything = w.mayBeAnything || strings.HasPrefix(w.text, "{") || strings.HasPrefix(w.text, "-")
			break
		}
	}
	return w
}

// add appends parts of a script to the word. quoted says that they stand inside double quotes.
func (w *word) add(script string, parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			w.addLiteral(p.Value, quoted)
		case *syntax.DblQuoted:
			w.add(script, p.Parts, insideQuotes)
		case *syntax.SglQuoted:
			if p.Dollar && strings.Contains(p.Value, `\`) { // the escapes in $'...' are not decoded
				w.addUnknown(p.Value, insideQuotes)
			} else {
				w.text += p.Value
			}
		case *syntax.ArithmExp: // which number it gives makes no difference
			w.text += "1"
			w.varies = true
		case *syntax.ProcSubst: // Bash gives the program a path like this for <(...)
			w.text += "/dev/fd/63"
		default:
			w.addUnknown(sourceOf(script, part), quoted)
		}
	}
}

// addLiteral appends plain text, with its backslash escapes undone.
func (w *word) addLiteral(text string, quoted bool) {
	escapes := escape
	if quoted {
		escapes = escapeInQuote
	} else if optionGlob().MatchString(w.text + text) {
		w.splits = true
	}
	if strings.Contains(text, `\`) {
		text = escapes().ReplaceAllString(text, "$1")
	}
	w.text += text
}

// addUnknown appends a part whose value is not known until it runs. If it is quoted it stays one word, unless it
// is a list such as "$@".
func (w *word) addUnknown(source string, quoted bool) {
	w.mayBeAnything = w.mayBeAnything || strings.Trim(w.text, "-") == ""
	w.varies = true
	w.splits = w.splits || !quoted || strings.Contains(source, "@")
	w.text += source
}

// sourceOf returns a node's text as it was written, cut to 200 characters.
func sourceOf(script string, node syntax.Node) string {
	const longest = 200
	end := min(int(node.End().Offset()), len(script))
	return plaintext.Clip(script[min(int(node.Pos().Offset()), end):end], longest)
}

// textsOf returns the text of each word except wordsFromInput, which is not in the script.
func textsOf(words []word) []string {
	texts := make([]string, 0, len(words))
	for _, w := range words {
		if w != wordsFromInput {
			texts = append(texts, w.text)
		}
	}
	return texts
}

func readWords(script string, call *syntax.CallExpr) []word {
	words := make([]word, len(call.Args))
	for i, arg := range call.Args {
		words[i] = readWord(script, arg)
	}
	return words
}

// countAssignments counts the leading words that have the form NAME=value, as those after env do in env A=1 B=2 make.
func countAssignments(words []word) (count int) {
	for count < len(words) && strings.Contains(words[count].text, "=") && matchesWhole(`\w+=.*`, words[count].text) {
		count++
	}
	return count
}
