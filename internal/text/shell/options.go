package shell

import (
	"slices"
	"strings"
)

// This file sorts a command's arguments into options and operands, so that the rules in the table of programs can be
// matched against them. The program's entry in that table says which options take a value. An operand is an argument
// that is neither an option nor an option's value, as get and pods are in "kubectl -n shop get pods".

// invocation is the arguments of one command, sorted into options and operands.
type invocation struct {
	words    []word
	options  []option
	operands []int // indexes of words
	// input is the here-document or here-string that the command reads, if it has one.
	input *word
}

// option is one option of a command. A word such as -rf gives several.
type option struct {
	name  string
	value word
	at    int // the index of its word
	// listed is set if the table says whether it takes a value.
	listed bool
	// mayBeValue is set if it follows an option that is not listed, and so could be that one's value.
	mayBeValue bool
}

// parseArgs sorts a program's arguments into options and operands.
func (e *entry) parseArgs(words []word, input *word) *invocation {
	in := &invocation{words: words, input: input}
	optionsEnded := false  // past a lone --, or past an operand of a program whose options come first
	afterUnlisted := false // the word before is an option that may or may not take a value
	for i := 0; i < len(words); i++ {
		text := words[i].text
		switch {
		case optionsEnded, text == "-", !strings.HasPrefix(text, "-"), words[i].mayBeAnything:
			in.operands = append(in.operands, i)
			afterUnlisted = false
			optionsEnded = optionsEnded || e.optionsFirst
		case text == "--":
			in.options = append(in.options, option{name: text, at: i, listed: true})
			optionsEnded = true
		default:
			found, takesNext := e.optionsIn(words[i])
			for _, o := range found {
				o.at = i
				o.mayBeValue = afterUnlisted
				in.options = append(in.options, o)
			}
			last := &in.options[len(in.options)-1]
			if takesNext && i+1 < len(words) {
				i++
				last.value = words[i]
			}
			afterUnlisted = !last.listed && !strings.Contains(text, "=")
		}
	}
	return in
}

// optionsIn returns the options in one word, of which there is at least one. It reports whether the last of them
// takes the next word as its value.
func (e *entry) optionsIn(w word) (found []option, takesNext bool) {
	// newOption makes an option whose value is text, which is the end of w.
	newOption := func(name, text string) option {
		value := word{text: text, varies: w.varies, mayBeAnything: w.varies && strings.HasPrefix(text, "$"), splits: w.splits}
		return option{name: name, value: value, listed: slices.Contains(e.valueOptions, name) || slices.Contains(e.flags, name)}
	}
	name, text, hasValue := strings.Cut(w.text, "=")
	whole := newOption(name, text)
	if e.singleDashWords || whole.listed || strings.HasPrefix(name, "--") {
		return []option{whole}, !hasValue && slices.Contains(e.valueOptions, name)
	}
	// The word is a run of letters, as in -rf. The first that takes a value gets the rest of the word, as in -ofile.
	for i, letter := range w.text[1:] {
		name := "-" + string(letter)
		rest := w.text[min(i+len(name), len(w.text)):]
		switch {
		case slices.Contains(e.valueOptions, name):
			return append(found, newOption(name, rest)), rest == ""
		case i > 0 && strings.Trim(w.text[1+i:], "0123456789") == "": // an amount, as in -j4
			return found, false
		}
		found = append(found, newOption(name, ""))
	}
	return found, false
}

// unlistedBefore returns the name of an option that stands before in.words[at] and that the table does not list, or "".
func (in *invocation) unlistedBefore(at int) string {
	for _, o := range in.options {
		if !o.listed && o.at < at {
			return o.name
		}
	}
	return ""
}
