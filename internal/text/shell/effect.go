package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file defines effects, and finds the effect of a program's arguments or of a file's name. It goes by the table in
// the folder programs, in which each program has an entry with a list of rules.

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

// newJudgement makes a Judgement that quotes some words, cut to 80 characters.
func newJudgement(effect Effect, words ...string) Judgement {
	const longest = 80
	return Judgement{effect, plaintext.Clip(strings.Join(words, " "), longest)}
}

// Worse returns the more severe of two judgements, or j if they are level.
func (j Judgement) Worse(other Judgement) Judgement {
	if other.Effect.severity() > j.Effect.severity() {
		return other
	}
	return j
}

// TeamCommands holds the commands to which a team's configuration gives an effect. Each entry is a command's leading words.
// For example, "local: [npm run dev]" in policy.commands gives TeamCommands{Local: {{"npm", "run", "dev"}}}.
type TeamCommands map[Effect][][]string

// apply adjusts found, which is what the table says of a command. It uses the most severe of the team's entries that
// matches. That entry replaces Unknown, and otherwise can only make the judgement worse. An Outside entry that a
// variable might match gives Unknown.
func (team TeamCommands) apply(words []word, found Judgement) Judgement {
	for _, effect := range []Effect{Outside, Local, Read} {
		for _, leading := range team[effect] {
			switch chance := beginsWith(words, leading); {
			case chance == certain && found.Effect == Unknown:
				return newJudgement(effect, leading...)
			case chance == certain:
				return found.Worse(newJudgement(effect, leading...))
			case chance == possible && effect == Outside:
				return found.Worse(newJudgement(Unknown, words[0].text))
			}
		}
	}
	return found
}

// beginsWith gives the chance that a command begins with these leading words.
func beginsWith(words []word, leading []string) chance {
	for i, text := range leading {
		switch {
		case i < len(words) && words[i].mayBeAnything: // even its start is unknown, as in $NAME, unlike logs/$NAME
			return possible
		case i == len(words) || words[i].varies || words[i].text != text:
			return never
		}
	}
	return certain
}

// judge gives the effect of a program's own arguments. The first rule that is certain to match decides, and its
// match is returned too. If there is no such rule, the effect is Unknown and the match is nil. A lone --version or
// --help is Read, with no match. in holds the words after the program's name.
func (e *entry) judge(program string, in *invocation) (Judgement, *match) {
	if len(in.words) == 1 && (in.words[0].text == "--version" || in.words[0].text == "--help") {
		return newJudgement(Read, program), nil
	}
	var doubt Judgement // the worst that the earlier rules could mean, if a variable made one of them match
	for _, r := range e.rules {
		m := in.try(r)
		found := newJudgement(r.effect, append([]string{program}, m.decidingWords...)...)
		switch {
		case m.chance == certain:
			return found.Worse(m.doubtOfOptions(program)).Worse(doubt), m
		case m.chance == possible && !r.effect.isHarmless():
			doubt = doubt.Worse(newJudgement(Unknown, program, in.firstVarying()))
		case m.chance != never && r.effect != Read:
			doubt = doubt.Worse(newJudgement(Local, program, in.firstVarying()))
		}
	}
	// Quote the program and its first two operands, which usually name its subcommand.
	words := []string{program}
	for _, at := range in.operands[:min(len(in.operands), 2)] {
		words = append(words, in.words[at].text)
	}
	return newJudgement(Unknown, words...), nil
}

// doubtOfOptions is Unknown if the operands that were matched follow an option that the table does not list, since
// one of them might be that option's value.
func (m *match) doubtOfOptions(program string) Judgement {
	end := 0 // the index of the last word that the rule took as an operand
	if m.operandsTaken > 0 {
		end = m.operands[m.operandsTaken-1]
	}
	if name := m.unlistedBefore(end); name != "" {
		return newJudgement(Unknown, program, name)
	}
	return Judgement{}
}

// firstVarying returns the first argument that is not known until the command runs, or "".
func (in *invocation) firstVarying() string {
	if i := slices.IndexFunc(in.words, varies); i >= 0 {
		return in.words[i].text
	}
	return ""
}

// These name the entries of the table that are no program.
const (
	writtenFileEntry = ">" // its rules match the path of a file that is written
	readFileEntry    = "<" // its rules match the path of a file that is read
	assignmentEntry  = "=" // its rules match NAME=value
)

// judgeTextByEntry gives the effect of one text under one of those entries. The first rule that fits the text decides.
// Such a rule has one term, which is a regular expression, or has none and fits every text.
func judgeTextByEntry(name, text string) Judgement {
	for _, r := range lookUp(name).rules {
		if len(r.terms) == 0 || matchesWhole(r.terms[0], text) {
			return newJudgement(r.effect, text)
		}
	}
	return newJudgement(Unknown, text)
}

// judgePathByEntry is judgeTextByEntry for a path, which it judges both as written and as cleaned. Cleaning alone is not
// enough, since ".." after a link or a variable need not lead back.
func judgePathByEntry(name, file string) Judgement {
	found := judgeTextByEntry(name, file)
	if cleaned := path.Clean(file); cleaned != file {
		found = found.Worse(judgeTextByEntry(name, cleaned))
	}
	return found
}

// isPathOf reports whether a path, as written or as cleaned, fits an expression such as {settings}.
func isPathOf(expression, file string) bool {
	cleaned := path.Clean(file)
	return matchesWhole(expression, file) || (cleaned != file && matchesWhole(expression, cleaned))
}

// OfWriting gives the effect of changing a file, which is at least Local.
func OfWriting(path string) Judgement {
	return newJudgement(Local, path).Worse(judgePathByEntry(writtenFileEntry, path))
}

// OfReading gives the effect of reading a file. It is not Read for one that holds keys or variables.
func OfReading(path string) Judgement { return judgePathByEntry(readFileEntry, path) }

// HoldsKeys reports whether a file's name says that it holds keys or variables.
func HoldsKeys(path string) bool {
	return isPathOf("{credentials}", strings.ReplaceAll(path, " ", "_"))
}
