package shell

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// Effect says how far a command's changes reach.
type Effect string

// The effects, from the least severe to the most.
const (
	Read    Effect = "read"    // changes nothing
	Local   Effect = "local"   // changes only this machine, or runs the project's usual build or tests
	Unknown Effect = "unknown" // the text does not settle it
	Outside Effect = "outside" // changes something beyond this machine
)

func (e Effect) severity() int { return slices.Index([]Effect{Read, Local, Unknown, Outside}, e) }

func (e Effect) isHarmless() bool { return e == Read || e == Local }

// Judgement is an effect, and the words that decided it. Those may hold a secret. The zero Judgement says
// nothing, and is less severe than Read.
type Judgement struct {
	Effect Effect
	Words  string
}

func finding(effect Effect, words ...string) Judgement {
	const longest = 80
	return Judgement{effect, plaintext.Clip(strings.Join(words, " "), longest)}
}

// Worse returns the more severe of two judgements, or f if they are level.
func (f Judgement) Worse(other Judgement) Judgement {
	if other.Effect.severity() > f.Effect.severity() {
		return other
	}
	return f
}

// Own holds the commands to which a team's configuration gives an effect. Each entry is a command's leading words.
type Own map[Effect][][]string

// settle applies the most severe of the team's entries that matches a command. That replaces Unknown, and
// otherwise can only make the judgement worse. An Outside entry that a variable might match gives Unknown.
func (own Own) settle(words []word, found Judgement) Judgement {
	for _, effect := range []Effect{Outside, Local, Read} {
		for _, leading := range own[effect] {
			switch chance := beginsWith(words, leading); {
			case chance == certain && found.Effect == Unknown:
				return finding(effect, leading...)
			case chance == certain:
				return found.Worse(finding(effect, leading...))
			case chance == possible && effect == Outside:
				return found.Worse(finding(Unknown, words[0].text))
			}
		}
	}
	return found
}

func beginsWith(words []word, leading []string) chance {
	for i, text := range leading {
		switch {
		case i < len(words) && words[i].anything:
			return possible
		case i == len(words) || words[i].varies || words[i].text != text:
			return never
		}
	}
	return certain
}

// judge gives the effect of a program's own arguments. It also returns the rule that matched, which may be nil.
func (e *entry) judge(program string, in *invocation) (Judgement, *match) {
	if len(in.words) == 1 && (in.words[0].text == "--version" || in.words[0].text == "--help") {
		return finding(Read, program), nil
	}
	var doubt Judgement // the worst that the earlier rules could mean, if a variable made one of them match
	for _, r := range e.rules {
		m := in.try(r)
		found := finding(r.effect, append([]string{program}, m.said...)...)
		switch {
		case m.chance == certain:
			return found.Worse(m.doubtOfOptions(program)).Worse(doubt), m
		case m.chance == possible && !r.effect.isHarmless():
			doubt = doubt.Worse(finding(Unknown, program, in.firstVarying()))
		case m.chance != never && r.effect != Read:
			doubt = doubt.Worse(finding(Local, program, in.firstVarying()))
		}
	}
	words := []string{program}
	for _, at := range in.operands[:min(len(in.operands), 2)] {
		words = append(words, in.words[at].text)
	}
	return finding(Unknown, words...), nil
}

// doubtOfOptions is Unknown if the operands that were matched follow an option that the table does not list, since
// one of them might be that option's value.
func (m *match) doubtOfOptions(program string) Judgement {
	end := 0
	if m.next > 0 {
		end = m.operands[m.next-1]
	}
	if name := m.unlistedBefore(end); name != "" {
		return finding(Unknown, program, name)
	}
	return Judgement{}
}

func (in *invocation) firstVarying() string {
	if i := slices.IndexFunc(in.words, varies); i >= 0 {
		return in.words[i].text
	}
	return ""
}

// byText gives the effect of one text under an entry of the table that is no program. Those are ">" for a file that
// is written, "<" for one that is read, and "=" for an assignment.
func byText(name, text string) Judgement {
	for _, r := range lookUp(name).rules {
		if len(r.terms) == 0 || fits(r.terms[0], text) {
			return finding(r.effect, text)
		}
	}
	return finding(Unknown, text)
}

// OfWriting gives the effect of changing a file.
func OfWriting(path string) Judgement { return finding(Local, path).Worse(byText(">", path)) }

// OfReading gives the effect of reading a file. It is not Read for one that holds keys or variables.
func OfReading(path string) Judgement { return byText("<", path) }

// HoldsKeys reports whether a file's name says that it holds keys or variables.
func HoldsKeys(path string) bool {
	// The table's pattern for credentials takes no spaces in a path.
	return fits("{credentials}", strings.ReplaceAll(path, " ", "_"))
}
