package shell

import (
	"path"
	"slices"
	"strings"
)

// command gives the effect of one simple command, and of those that it runs in turn. input is the here-document or
// here-string that it reads, or nil.
func (r *reader) command(words []word, input *word) (found Judgement) {
	if r.wrappers > 0 { // as in env A=1 make; the parser finds assignments only before the outermost command
		for _, assignment := range words[:countAssignments(words)] {
			found = found.Worse(r.variable(assignment.text))
			words = words[1:]
		}
	}
	if len(words) == 0 { // as in env A=1, which prints the environment
		return found.Worse(finding(Local, "env"))
	}
	if r.wrappers >= maxWrappers {
		return r.fail(errTooDeep)
	}
	r.wrappers++
	defer func() { r.wrappers-- }()
	own := r.own.settle(words, r.program(words, input))
	r.ranUnknown = r.ranUnknown || own.Effect == Unknown
	return found.Worse(own).Worse(r.ofWords(words, own.Effect))
}

// program gives the effect of a command whose first word is its program. It goes by the table, and leaves the
// team's own entries to its caller.
func (r *reader) program(words []word, input *word) Judgement {
	name := path.Base(words[0].text)
	found := ofLocation(words[0])
	e := lookUp(name)
	if e == nil {
		r.Commands = append(r.Commands, textsOf(words))
		if name == "apply_patch" && len(words) == 1 && input != nil && !input.varies && !r.inSettings { // Codex's own tool, through its shell
			return ReadCall(name, map[string]any{"command": input.text}, "", nil).Worse(found)
		}
		return finding(Unknown, words[0].text)
	}
	arguments := words[1:]
	if e.means != nil {
		for _, text := range slices.Backward(e.means[1:]) {
			arguments = append([]word{{text: text}}, arguments...)
		}
		e = lookUp(e.means[0])
	}
	in := e.parseArgs(arguments, input)
	r.notePlace(e, in)
	own, m := e.judge(name, in)
	found = own.Worse(found)
	for _, o := range in.options {
		if slices.Contains(e.exports, o.name) && m != nil && m.commands != nil {
			found = found.Worse(r.variable(o.value.text))
		}
	}
	// A mere wrapper, such as env, is not listed. A program is more than that if it runs no other command, runs one
	// only through an option such as find's -exec, or itself reaches outside.
	if m == nil || len(m.commands)+len(m.scripts) == 0 || m.next == 0 && m.scripts == nil || own.Effect == Outside {
		r.Commands = append(r.Commands, textsOf(words))
	}
	if m == nil {
		return found
	}
	for _, command := range m.commands {
		if len(command) > 0 && strings.Contains(command[0].text, "=") && !e.assigns {
			found = found.Worse(finding(Unknown, name)) // to this wrapper, A=b/c is the path of a program
		}
		found = r.command(command, input).Worse(found)
	}
	for _, script := range m.scripts {
		if script.varies {
			found = found.Worse(finding(Unknown, name, script.text))
		}
		found = r.script(script.text).Worse(found)
	}
	return found
}

// ofLocation gives the effect of the path by which a program is named. A bare name or a system folder adds none.
// A project's installed tool is Local. Any other file could hold anything, and so is Unknown.
func ofLocation(program word) Judgement {
	switch {
	case program.varies: // Unknown, whatever its text looks like
	case !strings.Contains(program.text, "/"), fits(`(?:/usr(?:/local)?|/opt/homebrew)?/s?bin/[^/]+`, program.text):
		return Judgement{}
	case fits(`(?:.*/)?(?:(?:node_modules/\.bin|vendor/bin|\.?(?:venv|env)[\w.-]*/bin)/[^/]+|gradlew|mvnw)`, program.text):
		return finding(Local, program.text)
	}
	return finding(Unknown, program.text)
}

// ofWords gives the effect of the files that a command names: credentials that it prints, or an agent's settings
// that it changes. effect is that of the command itself.
func (r *reader) ofWords(words []word, effect Effect) (found Judgement) {
	texts := textsOf(words)
	if effect.isHarmless() {
		r.Named = append(r.Named, texts...)
	} else {
		r.Named = append(texts, r.Named...)
	}
	if effect == Local && texts[0] != "chmod" { // chmod leaves a file's content as it is
		r.written = append(r.written, texts...)
	}
	for _, text := range texts {
		switch {
		case effect == Read:
			found = found.Worse(OfReading(text))
			r.inSettings = r.inSettings || texts[0] == "cd" && fits("{settings}", text)
		case effect == Local && (r.inSettings || fits("{settings}", text)):
			return finding(Unknown, text)
		}
	}
	return found
}

// notePlace records the parts of the call's place, such as its cluster, that a command depends on or may override.
func (r *reader) notePlace(e *entry, in *invocation) {
	r.Uses = append(r.Uses, e.uses...)
	if r.ranUnknown {
		r.Sets = append(r.Sets, e.uses...)
	}
	for _, s := range e.sets {
		if in.try(s).chance >= possible {
			r.Sets = append(r.Sets, s.parts...)
		}
	}
}
