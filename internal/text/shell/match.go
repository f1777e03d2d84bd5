package shell

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file matches one command against one rule from the table of programs. A rule is an effect and a pattern, which
// is a list of terms that must all match. For example, the rule "read get|describe" has one term, for the first operand.
// An operand is an argument that is neither an option nor an option's value. programs/README.md lists every term.

// chance is how likely a command is to match a pattern, once its variables have their values. Only a certain match gives
// the command its rule's effect. A possible match of a harmful rule makes it at least Unknown, and a contrived one at
// least Local.
type chance int

const (
	never chance = iota
	// contrived needs a value that was made to mislead, such as a file's name that looks like an option.
	contrived
	// possible needs only some ordinary value, as "git $VERB" does to match push.
	possible
	// certain holds whatever the values are.
	certain
)

// match is one try of a rule's pattern on a command.
type match struct {
	*invocation
	rule          rule
	chance        chance
	operandsTaken int // how many operands the pattern has taken
	// decidingWords holds the words that the pattern singled out, which are quoted as the reason for the effect.
	decidingWords []string
	// These are what the command runs in turn, such as make in "sudo make", or the script of sh -c.
	commands [][]word
	scripts  []word
	// throughOption is set if the commands follow an option such as -exec. Each then holds all the later words, and
	// commandIn finds where it ends. That is left until it is judged, since there may be thousands that overlap.
	throughOption bool
}

// try matches each term of a rule in turn. The chance of the match is the lowest of its terms' chances.
func (in *invocation) try(r rule) *match {
	m := &match{invocation: in, rule: r, chance: certain}
	for i, term := range r.terms {
		m.chance = min(m.chance, m.matchTerm(term, r.terms[i+1:]))
		if m.chance == never {
			break
		}
	}
	return m
}

// matchTerm matches one term of a rule's pattern. later holds the terms after it. These are the kinds of term:
//
//	$            the end of the operands
//	HELP         --help is the only option, and the last word
//	-x|--long    one of these options
//	...x         any later operand fits x
//	COMMAND      the remaining words are a command that the program runs
//	FED          the same, but the command gets more words from its input, as under xargs
//	SCRIPT       the next operand is a script that the program runs
//	INPUT        the here-document is such a script
//	TASK, TASKS  the next operand, or all the rest, name usual tasks such as test
//
// COMMAND=x also needs the command's name to fit x. Any other term is a regular expression for the next operand. To fit
// an expression, a word must match it whole.
func (m *match) matchTerm(term string, later []string) chance {
	name, expression, _ := strings.Cut(term, "=")
	rest := m.operands[m.operandsTaken:]
	switch {
	case term == "$":
		return certainIf(len(rest) == 0)
	case term == "HELP":
		onlyHelp := len(m.options) == 1 && m.words[len(m.words)-1].text == "--help"
		return certainIf(onlyHelp && !slices.ContainsFunc(m.words, varies))
	case term == "INPUT":
		if m.input == nil {
			return never
		}
		m.scripts = append(m.scripts, *m.input)
		return certain
	case strings.HasPrefix(term, "-"):
		beforeOperand := len(later) > 0 && takesOperand(later[0])
		return m.matchOption(strings.Split(name, "|"), term, beforeOperand)
	case strings.HasPrefix(term, "..."):
		return m.anyOperand(term[len("..."):])
	case len(rest) == 0:
		return never
	}
	first := m.words[rest[0]]
	m.operandsTaken++
	switch name {
	case "COMMAND":
		m.commands = append(m.commands, m.words[rest[0]:])
		return certainIf(expression == "" || matchesWhole(expression, first.text))
	case "FED":
		command := withPlaceholder(m.words[rest[0]:], m.placeholderBefore(rest[0]))
		m.commands = append(m.commands, append(command, wordsFromInput)) // one wholly unknown word stands for the input
		return certain
	case "SCRIPT":
		m.scripts = append(m.scripts, first)
		return certain
	case "TASK":
		return m.matchTasks(rest[:1])
	case "TASKS":
		return m.matchTasks(rest)
	}
	if term != ".*" { // an operand that could have been anything decided nothing
		m.decidingWords = append(m.decidingWords, first.text)
	}
	return first.chanceOf(term)
}

// takesOperand reports whether a term is neither "$", an option, nor "...x".
func takesOperand(term string) bool {
	return term != "$" && !strings.HasPrefix(term, "-") && !strings.HasPrefix(term, "...")
}

func varies(w word) bool { return w.varies }

func certainIf(holds bool) chance {
	if holds {
		return certain
	}
	return never
}

// chanceOf says whether a word matches a regular expression, which a leading "!" negates.
func (w word) chanceOf(expression string) chance {
	expression, negated := strings.CutPrefix(expression, "!")
	matches := matchesWhole(expression, w.text) != negated
	switch {
	case matches && (!negated || !w.mayBeAnything): // "$METHOD" is not the text GET, but that does not prove !GET
		return certain
	case w.mayBeAnything:
		return possible
	case w.varies:
		return contrived
	}
	return never
}

// anyOperand gives the best chance that one of the operands which no term has taken fits an expression.
func (m *match) anyOperand(expression string) (best chance) {
	for _, at := range m.operands[m.operandsTaken:] {
		best = max(best, m.words[at].chanceOf(expression))
		if best == certain {
			m.decidingWords = append(m.decidingWords, m.words[at].text)
			break
		}
	}
	return best
}

// matchOption matches a term such as -o|--output or -X=POST. names holds the options that the term lists. If
// beforeOperand is set, only those before the next operand count.
func (m *match) matchOption(names []string, term string, beforeOperand bool) (best chance) {
	_, expression, hasValue := strings.Cut(term, "=")
	end := len(m.words)
	if beforeOperand && m.operandsTaken < len(m.operands) {
		end = m.operands[m.operandsTaken]
	}
	for _, o := range m.options {
		found := o.chanceOf(names)
		if o.at >= end || found == never {
			continue
		}
		if expression == "COMMAND" { // as in -exec=COMMAND
			m.commands = append(m.commands, m.words[o.at+1:])
			m.throughOption = true
		} else if hasValue {
			found = min(found, o.value.chanceOf(expression))
		}
		// After an option that the table does not list, this word may be only that option's value. So it cannot prove
		// that a command is harmless.
		if o.mayBeValue && m.rule.effect.isHarmless() && expression != "COMMAND" {
			found = min(found, possible)
		}
		if found == certain && best != certain {
			m.decidingWords = append(m.decidingWords, o.name)
		}
		best = max(best, found)
	}
	return max(best, m.chanceOfHiddenOption(end))
}

// chanceOf says whether an option is one of some names. Many programs take the start of a long name for all of it,
// so --forc is possibly --force.
func (o option) chanceOf(names []string) (best chance) {
	for _, name := range names {
		if plaintext.Glob(name, o.name) {
			return certain
		}
		// An option that the table lists for the program is a whole name, and so is short for no other.
		if !o.listed && len(o.name) > len("--") && strings.HasPrefix(name, "--") && strings.HasPrefix(name, o.name) {
			best = possible
		}
	}
	return best
}

// chanceOfHiddenOption says whether a variable among the words before end could stand for an option. That
// counts as possible under a rule whose effect is Outside, to be safe. Otherwise it is at most contrived.
func (m *match) chanceOfHiddenOption(end int) (best chance) {
	for i, w := range m.words[:end] {
		isOperand := w.mayBeAnything && slices.Contains(m.operands, i)
		if isOperand && m.rule.effect == Outside {
			return possible
		}
		if isOperand || w.splits {
			best = contrived
		}
	}
	return best
}

// matchTasks matches operands of a runner such as make. Each must name a usual task, such as test:unit, or set a
// variable. No operand or long option may have a word such as deploy, which the table defines as {shipping}. Only a
// build task may have a word such as prod, which it defines as {faraway}.
func (m *match) matchTasks(operands []int) chance {
	for _, at := range operands {
		w := m.words[at]
		isTask := matchesWhole("{task}", w.text) && (strings.HasPrefix(w.text, "build") || !matchesWhole("{faraway}", w.text))
		isSetting := strings.Contains(w.text, "=") && !w.mayBeAnything && !matchesWhole("{faraway}|.*://.*", w.text)
		if (!isTask && !isSetting) || matchesWhole("{shipping}", w.text) {
			return never
		}
	}
	isShippingOption := func(w word) bool { return strings.HasPrefix(w.text, "--") && matchesWhole("{shipping}", w.text) }
	return certainIf(!slices.ContainsFunc(m.words, isShippingOption))
}

// commandIn returns the command in the words that follow an option such as find's -exec. It ends before ";", or
// at "{} +".
func commandIn(words []word) []word {
	for i, w := range words {
		if w.text == ";" || (w.text == "+" && i > 0 && words[i-1].text == "{}") {
			return withPlaceholder(words[:i], "{}")
		}
	}
	return withPlaceholder(words, "{}")
}

// placeholderBefore returns the text that xargs replaces with its input, in the command that begins at in.words[at].
// The last -I decides. If its value is not known, the result is "", which every word holds.
func (in *invocation) placeholderBefore(at int) string {
	for _, o := range slices.Backward(in.options) {
		if o.name == "-I" && o.at < at {
			if o.value.varies || o.value.splits {
				return ""
			}
			return o.value.text
		}
	}
	return "{}"
}

// withPlaceholder returns a copy of words in which each that holds a placeholder, such as {}, is marked as not known
// until it runs.
func withPlaceholder(words []word, placeholder string) []word {
	words = slices.Clone(words)
	for i, w := range words {
		words[i].varies = w.varies || strings.Contains(w.text, placeholder)
		words[i].mayBeAnything = w.mayBeAnything || strings.HasPrefix(w.text, placeholder)
	}
	return words
}
