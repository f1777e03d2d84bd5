package shell

import (
	"path"
	"slices"
	"strings"
)

// This file judges one simple command of a script, such as "sudo kubectl delete pod web". It looks the program up in
// the table of programs, and follows a wrapper such as sudo to the command inside. Besides returning a Judgement, the
// methods add to the reader's Reading: the commands seen, the files named, and the parts of the place that they touch.

// judgeCommand gives the effect of one simple command, and of those that it runs in turn. input is the here-document or
// here-string that it reads, or nil.
func (r *reader) judgeCommand(words []word, input *word) (found Judgement) {
	r.judgedBytes += sizeOf(words, input)
	if r.commandDepth >= maxCommandDepth || r.judgedBytes > maxJudgedBytes {
		return r.fail(errTooDeep)
	}
	isNested := r.commandDepth > 0
	if isNested { // as in env A=1 make; the parser finds assignments only before the outermost command
		for _, assignment := range words[:countAssignments(words)] {
			found = found.Worse(r.judgeVariable(assignment.text))
			words = words[1:]
		}
	}
	if len(words) == 0 { // as in env A=1, which prints the environment
		return found.Worse(newJudgement(Local, "env"))
	}
	r.commandDepth++
	defer func() { r.commandDepth-- }()
	byTable := r.judgeByTable(words, input)
	ofCommand := r.teamCommands.apply(words, byTable)
	r.ranUnknown = r.ranUnknown || ofCommand.Effect == Unknown
	ofFiles := r.judgeFiles(words, ofCommand.Effect)
	return found.Worse(ofCommand).Worse(ofFiles)
}

// sizeOf counts the bytes of a command and of its input, which may be nil.
func sizeOf(words []word, input *word) (size int) {
	for _, w := range words {
		size += len(w.text) + len(" ")
	}
	if input != nil {
		size += len(input.text)
	}
	return size
}

// judgeByTable gives the effect of a command whose first word is its program. It goes by the table alone, and leaves the
// team's own entries to its caller.
func (r *reader) judgeByTable(words []word, input *word) Judgement {
	name := path.Base(words[0].text)
	found := ofLocation(words[0])
	program := lookUp(name)
	if program == nil {
		r.Commands = append(r.Commands, textsOf(words))
		// Codex may call its own tool apply_patch through its shell, with the patch as a here-document.
		isPatch := name == "apply_patch" && len(words) == 1 && input != nil && !input.varies
		if isPatch && !r.folders.inSettings && r.folders.mayJoin(strings.Count(input.text, "*** ")) { // that begins each file's line
			for _, dir := range r.folders.paths {
				found = ReadCall(name, map[string]any{"command": input.text}, dir, nil).Worse(found)
			}
			return found
		}
		return newJudgement(Unknown, words[0].text)
	}
	arguments := words[1:]
	if program.means != nil { // the program is short for another, with some first arguments
		for _, text := range slices.Backward(program.means[1:]) {
			arguments = append([]word{{text: text}}, arguments...)
		}
		program = lookUp(program.means[0])
	}
	in := program.parseArgs(arguments, input)
	r.notePlace(program, in)
	if program == lookUp("cd") && len(in.operands) > 0 { // pushd has the same entry
		r.folders.moveTo(in.words[in.operands[0]].text)
		// With several operands, the folder depends on which of them are empty variables. So it may be any.
		r.folders.inSettings = r.folders.inSettings || len(in.operands) > 1
	}
	ofProgram, matched := program.judge(name, in) // matched is nil unless one of the program's rules surely matches
	found = ofProgram.Worse(found)
	for _, o := range in.options { // an option may set a variable for the command that the program runs
		if slices.Contains(program.variableOptions, o.name) && matched != nil && matched.commands != nil {
			found = found.Worse(r.judgeVariable(o.value.text))
		}
	}
	// A mere wrapper, such as env, is not listed. One that itself reaches outside is more than that.
	if !isWrapper(matched) || ofProgram.Effect == Outside {
		r.Commands = append(r.Commands, textsOf(words))
	}
	if matched == nil {
		return found
	}
	for _, command := range matched.commands {
		if r.err != nil {
			break
		}
		if matched.throughOption {
			command = commandIn(command)
		}
		if len(command) > 0 && strings.Contains(command[0].text, "=") && !program.assigns {
			found = found.Worse(newJudgement(Unknown, name)) // to this wrapper, A=b/c is the path of a program
		}
		found = r.judgeCommand(command, input).Worse(found)
	}
	for _, script := range matched.scripts {
		if script.varies {
			found = found.Worse(newJudgement(Unknown, name, script.text))
		}
		found = r.judgeScript(script.text).Worse(found)
	}
	return found
}

// isWrapper reports whether the rule that matched, which may be nil, has its program run another command or a script.
// A command that is given through an option, as with find's -exec, does not count.
func isWrapper(matched *match) bool {
	return matched != nil && len(matched.commands)+len(matched.scripts) > 0 && !matched.throughOption
}

// ofLocation gives the effect of the path by which a program is named. A bare name or a system folder adds none.
// A project's installed tool is Local. Any other file could hold anything, and so is Unknown.
func ofLocation(program word) Judgement {
	switch {
	case program.varies: // Unknown, whatever its text looks like
	case !strings.Contains(program.text, "/"), matchesWhole(`(?:/usr(?:/local)?|/opt/homebrew)?/s?bin/[^/]+`, program.text):
		return Judgement{}
	case matchesWhole(`(?:.*/)?(?:(?:node_modules/\.bin|vendor/bin|\.?(?:venv|env)[\w.-]*/bin)/[^/]+|gradlew|mvnw)`, program.text):
		return newJudgement(Local, program.text)
	}
	return newJudgement(Unknown, program.text)
}

// judgeFiles gives the effect of the files that a command names: credentials that it prints, or an agent's settings
// that it changes. effect is that of the command itself. It also adds the words to r.Named, and to r.written if the
// command may change them.
func (r *reader) judgeFiles(words []word, effect Effect) (found Judgement) {
	texts := textsOf(words)
	if effect.isHarmless() {
		r.Named = append(r.Named, texts...)
	} else {
		r.Named = append(texts, r.Named...) // the files of a risky command are listed first
	}
	if effect == Local && texts[0] != "chmod" { // chmod leaves a file's content as it is
		r.written = append(r.written, texts...)
	}
	for _, text := range texts {
		switch {
		case effect == Read:
			found = found.Worse(OfReading(text))
		case effect == Local && r.folders.mayChangeSettings(text):
			return newJudgement(Unknown, text)
		}
	}
	return found
}

// notePlace records the parts of the call's place, such as its cluster, that a command depends on or may override.
// The former go in r.Uses, and the latter in r.Sets. e is the table's entry for the command's program.
func (r *reader) notePlace(e *entry, in *invocation) {
	r.Uses = append(r.Uses, e.uses...)
	if r.ranUnknown { // an earlier command could have switched any of them
		r.Sets = append(r.Sets, e.uses...)
	}
	for _, override := range e.overrideRules {
		if in.try(override).chance >= possible { // it matches, or would with some ordinary value of a variable
			r.Sets = append(r.Sets, override.parts...)
		}
	}
}
