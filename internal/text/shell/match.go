package shell

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// chance is how likely a command is to match a pattern, once its variables have their values.
type chance int

const (
	never chance = iota
	// contrived needs a value that was made to mislead, such as a file's name that looks like an option.
	contrived
	possible
	certain
)

// match is one try of a rule's pattern on a command.
type match struct {
	*invocation
	rule   rule
	chance chance
	next   int // how many operands the pattern has taken
	// said holds the words that the pattern singled out, which a Judgement quotes.
	said []string
	// These are what the command runs in turn.
	commands [][]word
	scripts  []word
}

// try matches each term of a rule in turn.
func (in *invocation) try(r rule) *match {
	m := &match{invocation: in, rule: r, chance: certain}
	for i, term := range r.terms {
		m.chance = min(m.chance, m.term(term, r.terms[i+1:]))
		if m.chance == never {
			break
		}
	}
	return m
}

// term matches one term of a rule's pattern. later holds the terms after it.
//
// "$" is the end of the operands, "-x" is an option, and "...x" is any later operand. COMMAND, FED, SCRIPT and INPUT
// collect what the program runs in turn. FED is a command that gets more words from its input, as under xargs, and
// INPUT is a here-document. A term with no special meaning is a regular expression for the next operand.
func (m *match) term(term string, later []string) chance {
	name, expression, _ := strings.Cut(term, "=")
	rest := m.operands[m.next:]
	switch {
	case term == "$":
		return sure(len(rest) == 0)
	case term == "HELP":
		return sure(len(m.options) == 1 && m.words[len(m.words)-1].text == "--help" && !slices.ContainsFunc(m.words, varies))
	case term == "INPUT":
		if m.input == nil {
			return never
		}
		m.scripts = append(m.scripts, *m.input)
		return certain
	case strings.HasPrefix(term, "-"):
		return m.option(strings.Split(name, "|"), term, len(later) > 0 && takesOperand(later[0]))
	case strings.HasPrefix(term, "..."):
		return m.anyOperand(term[len("..."):])
	case len(rest) == 0:
		return never
	}
	first := m.words[rest[0]]
	m.next++
	switch name {
	case "COMMAND":
		m.commands = append(m.commands, m.words[rest[0]:])
		return sure(expression == "" || fits(expression, first.text))
	case "FED":
		m.commands = append(m.commands, append(withPlaceholder(m.words[rest[0]:], cmp.Or(m.valueOf("-I"), "{}")), fedWord))
		return certain
	case "SCRIPT":
		m.scripts = append(m.scripts, first)
		return certain
	case "TASK":
		return m.tasks(rest[:1])
	case "TASKS":
		return m.tasks(rest)
	}
	if term != ".*" {
		m.said = append(m.said, first.text)
	}
	return first.chanceOf(term)
}

func takesOperand(term string) bool {
	return term != "$" && !strings.HasPrefix(term, "-") && !strings.HasPrefix(term, "...")
}

func varies(w word) bool { return w.varies }

func sure(holds bool) chance {
	if holds {
		return certain
	}
	return never
}

// chanceOf says whether a word matches a regular expression, which a leading "!" negates.
func (w word) chanceOf(expression string) chance {
	expression, negated := strings.CutPrefix(expression, "!")
	matches := fits(expression, w.text) != negated
	switch {
	case matches && (!negated || !w.anything):
		return certain
	case w.anything:
		return possible
	case w.varies:
		return contrived
	}
	return never
}

func (m *match) anyOperand(expression string) (best chance) {
	for _, at := range m.operands[m.next:] {
		best = max(best, m.words[at].chanceOf(expression))
		if best == certain {
			m.said = append(m.said, m.words[at].text)
			break
		}
	}
	return best
}

// option looks for one of some options. With leading, only those before the next operand count.
func (m *match) option(names []string, term string, leading bool) (best chance) {
	_, expression, hasValue := strings.Cut(term, "=")
	end := len(m.words)
	if leading && m.next < len(m.operands) {
		end = m.operands[m.next]
	}
	for _, o := range m.options {
		found := o.chanceOf(names)
		if o.at >= end || found == never {
			continue
		}
		if expression == "COMMAND" {
			m.commands = append(m.commands, commandAfter(m.words, o.at))
		} else if hasValue {
			found = min(found, o.value.chanceOf(expression))
		}
		// What may be only another option's value cannot prove that a command is harmless.
		if o.mayBeValue && m.rule.effect.isHarmless() && expression != "COMMAND" {
			found = min(found, possible)
		}
		if found == certain && best != certain {
			m.said = append(m.said, o.name)
		}
		best = max(best, found)
	}
	return max(best, m.chanceOfHiddenOption(end))
}

// chanceOf says whether an option is one of some names. Many programs take the start of a long name for all of it.
func (o option) chanceOf(names []string) (best chance) {
	for _, name := range names {
		if plaintext.Glob(name, o.name) {
			return certain
		}
		if !o.listed && len(o.name) > len("--") && strings.HasPrefix(name, "--") && strings.HasPrefix(name, o.name) {
			best = possible
		}
	}
	return best
}

// chanceOfHiddenOption says whether a variable among the words before end could stand for an option.
func (m *match) chanceOfHiddenOption(end int) (best chance) {
	for i, w := range m.words[:end] {
		isOperand := w.anything && slices.Contains(m.operands, i)
		if isOperand && m.rule.effect == Outside {
			return possible
		}
		if isOperand || w.splits {
			best = contrived
		}
	}
	return best
}

// tasks matches operands that name usual tasks, such as test:unit, or set variables. It does not match if one of them
// or a long option has a {shipping} word, such as deploy. Only a build may have a {faraway} word, such as prod.
func (m *match) tasks(operands []int) chance {
	for _, at := range operands {
		w := m.words[at]
		isTask := fits("{task}", w.text) && (strings.HasPrefix(w.text, "build") || !fits("{faraway}", w.text))
		isSetting := strings.Contains(w.text, "=") && !w.anything && !fits("{faraway}|.*://.*", w.text)
		if !isTask && !isSetting || fits("{shipping}", w.text) {
			return never
		}
	}
	isShippingOption := func(w word) bool { return strings.HasPrefix(w.text, "--") && fits("{shipping}", w.text) }
	return sure(!slices.ContainsFunc(m.words, isShippingOption))
}

// commandAfter returns the command that follows an option such as find's -exec.
func commandAfter(words []word, at int) []word {
	command := words[at+1:]
	for i, w := range command {
		if w.text == ";" || w.text == "+" && i > 0 && command[i-1].text == "{}" {
			return withPlaceholder(command[:i], "{}")
		}
	}
	return withPlaceholder(command, "{}")
}

// withPlaceholder returns a copy of words in which those that hold a placeholder vary.
func withPlaceholder(words []word, placeholder string) []word {
	words = slices.Clone(words)
	for i, w := range words {
		words[i].varies = w.varies || strings.Contains(w.text, placeholder)
		words[i].anything = w.anything || strings.HasPrefix(w.text, placeholder)
	}
	return words
}
