package shell

import (
	"embed"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file loads the table of programs, which says what effect each program's commands have. An entry looks like this:
//
//	[kubectl oc]
//	values   -n --namespace
//	outside  apply|delete
//	read     get|describe

// programs/README.md describes the format.
//
//go:embed programs/*.txt
var tableFiles embed.FS

// entry is what the table says about a program.
type entry struct {
	rules           []rule   // the first that matches gives the effect
	valueOptions    []string // the options that take a value
	flags           []string // the options that take none
	variableOptions []string // the options whose value sets a variable for the command that the program runs
	singleDashWords bool     // an option such as -name is one option, and not a run of letters
	optionsFirst    bool     // its options end at its first operand
	assigns         bool     // words such as NAME=value may come before the command that it runs
	means           []string // the words that the program is short for, such as "docker compose" for docker-compose
	uses            []string // the parts of a call's place that it depends on
	overrideRules   []rule   // its commands that override parts of the place
}

// rule is a pattern, with the effect of the commands that match it or the parts of their place that they override.
type rule struct {
	effect Effect   // set in an entry's rules
	parts  []string // set in an entry's overrideRules, such as "branch"
	terms  []string // the words of the pattern, such as "apply|delete", all of which must match
}

// table is the whole table. An entry is parsed when it is first needed, since a hook needs only a few.
type table struct {
	entries     map[string]func() *entry // by the name of each of its programs
	definitions map[string]string        // the regular expression that each name, such as "settings", stands for
}

var theTable = sync.OnceValue(func() table {
	t := table{entries: map[string]func() *entry{}, definitions: map[string]string{}}
	for _, section := range sections() {
		header, body, _ := strings.Cut(section, "]\n")
		if header == "definitions" {
			t.define(body)
			continue
		}
		parsed := sync.OnceValue(func() *entry { return parseEntry(body) })
		for name := range strings.FieldsSeq(header) {
			t.entries[name] = parsed
		}
	}
	return t
})

// sections returns the text of each entry, from after its opening bracket.
func sections() (all []string) {
	names, _ := fs.Glob(tableFiles, "programs/*.txt") // embedded files can always be read
	for _, name := range names {
		text, _ := tableFiles.ReadFile(name)
		all = append(all, strings.Split("\n"+string(text), "\n[")[1:]...)
	}
	return all
}

// define stores each line of the form "define NAME EXPRESSION".
func (t table) define(body string) {
	for line := range strings.Lines(body) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "define" {
			t.definitions[fields[1]] = fields[2]
		}
	}
}

// parseEntry reads the lines under an entry's header. It skips comments and examples.
func parseEntry(body string) *entry {
	e := &entry{}
	for line := range strings.Lines(body) {
		keyword, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		fields := strings.Fields(rest)
		switch keyword {
		case "values":
			e.valueOptions = fields
		case "flags":
			e.flags = fields
		case "exports":
			e.variableOptions = fields
		case "long":
			e.singleDashWords = true
		case "ordered":
			e.optionsFirst = true
		case "assigns":
			e.assigns = true
		case "means":
			e.means = fields
		case "uses":
			e.uses = fields
		case "sets":
			e.overrideRules = append(e.overrideRules, rule{parts: strings.Split(fields[0], ","), terms: fields[1:]})
		case string(Read), string(Local), string(Unknown), string(Outside):
			e.rules = append(e.rules, rule{effect: Effect(keyword), terms: fields})
		}
	}
	return e
}

// lookUp returns a program's entry, or nil. It finds python3.12 and wrangler@3 under their plain names.
func lookUp(program string) *entry {
	unpinned, _, _ := strings.Cut(program, "@")
	for _, name := range []string{program, unpinned, strings.TrimRight(program, "0123456789.")} {
		if parsed := theTable().entries[name]; parsed != nil {
			return parsed()
		}
	}
	return nil
}

var (
	definedName = lazy.Regexp(`\{[a-z]+\}`)
	compiled    sync.Map // a *regexp.Regexp for each expression of the table that has been used
)

// matchesWhole reports whether a regular expression of the table matches the whole of a text. A name in braces, such as
// {settings}, stands for the expression that programs/common.txt defines under it.
func matchesWhole(expression, text string) bool {
	if !strings.ContainsAny(expression, `\.*+?()[]{}$`) { // plain words, such as get|describe, need no compiling
		return slices.Contains(strings.Split(expression, "|"), text)
	}
	found, known := compiled.Load(expression)
	if !known {
		found, _ = compiled.LoadOrStore(expression, regexp.MustCompile(`(?s)^(?:`+expand(expression)+`)$`))
	}
	pattern, _ := found.(*regexp.Regexp)
	return pattern.MatchString(text)
}

// expand puts each definition in the place of its name.
func expand(expression string) string {
	return definedName().ReplaceAllStringFunc(expression, func(name string) string {
		return "(?:" + expand(theTable().definitions[strings.Trim(name, "{}")]) + ")"
	})
}
