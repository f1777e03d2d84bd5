package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// word is one word of a command, as far as the script settles it.
type word struct {
	// text has no quotes. A variable or a substitution stands in it as it was written.
	text string
	// varies is set if some of the word is not known until it runs. anything is set if even its start is not known.
	varies, anything bool
	// splits is set if it may turn into several words, or into the name of a file that looks like an option.
	splits bool
}

// fedWord stands for the words that a program such as xargs adds to a command.
var fedWord = word{varies: true, anything: true, splits: true}

var (
	braces        = lazy.Regexp(`\{.*(?:,|\.\.).*\}`)
	escape        = lazy.Regexp(`(?s)\\(.)`)
	escapeInQuote = lazy.Regexp("\\\\([$`\"\\\\])")
)

// readWord reads a word of a script. A nil word is empty.
func readWord(script string, from *syntax.Word) (w word) {
	if from == nil {
		return w
	}
	w.add(script, from.Parts, false)
	hasBrace := func(part syntax.WordPart) bool {
		literal, isLiteral := part.(*syntax.Lit)
		return isLiteral && strings.Contains(literal.Value, "{")
	}
	for _, part := range from.Parts {
		if hasBrace(part) && braces().MatchString(w.text) { // a brace expansion, such as {a,b} or {1..3}
			w.varies = true
			w.splits = true
			w.anything = w.anything || strings.HasPrefix(w.text, "{") || strings.HasPrefix(w.text, "-")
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
			w.add(script, p.Parts, true)
		case *syntax.SglQuoted:
			if p.Dollar && strings.Contains(p.Value, `\`) { // the escapes in $'...' are not decoded
				w.addUnknown(p.Value, true)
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

func (w *word) addLiteral(text string, quoted bool) {
	escapes := escape
	if quoted {
		escapes = escapeInQuote
	} else if w.text == "" && strings.HasPrefix(text, "*") {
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
	w.anything = w.anything || strings.Trim(w.text, "-") == ""
	w.varies = true
	w.splits = w.splits || !quoted || strings.Contains(source, "@")
	w.text += source
}

// sourceOf returns the start of a node as it was written.
func sourceOf(script string, node syntax.Node) string {
	const longest = 200
	end := min(int(node.End().Offset()), len(script))
	return plaintext.Clip(script[min(int(node.Pos().Offset()), end):end], longest)
}

// textsOf returns the text of each word except fedWord, which is not in the script.
func textsOf(words []word) []string {
	texts := make([]string, 0, len(words))
	for _, w := range words {
		if w != fedWord {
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

// countAssignments counts the words of the form NAME=value that begin a wrapped command.
func countAssignments(words []word) (count int) {
	for count < len(words) && strings.Contains(words[count].text, "=") && fits(`\w+=.*`, words[count].text) {
		count++
	}
	return count
}
