package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// comparison is the steps of a card, as what they have in common and what differs.
type comparison struct {
	// tools lists the steps' tools, in the order of their first use.
	tools []string
	// common holds, by tool, the lines that hold for each of its steps unless that step's own line says otherwise.
	common map[string][]string
	// differs holds each step's own line, and isOdd whether it departs from nearly all the others.
	differs []string
	isOdd   []bool
}

// fields holds each value that a step shows, by its path.
type fields map[string]string

func (f fields) has(path string) bool {
	_, has := f[path]
	return has
}

const (
	// previewField holds a step's preview. It cannot be an argument's path, which would be quoted.
	previewField = "the change"
	// gap stands for the part of a long text that differs from step to step.
	gap = "⟨…⟩"
	// leastShared is how many bytes the texts of a field must share for those to be shown only once.
	leastShared = 24
)

func fieldsOf(r *approval.View) fields {
	f := fields{}
	var add func(path string, value any)
	add = func(path string, value any) {
		object, _ := value.(approval.Args)
		for key, child := range object {
			add(strings.TrimPrefix(path+"."+ShowKey(key), "."), child)
		}
		if len(object) == 0 && path != "" {
			f[path] = jsonval.Literal(value)
		}
	}
	add("", r.Args)
	if lines := previewLines(r.Preview); lines != nil {
		f[previewField] = strings.Join(lines, "\n")
	}
	return f
}

func compare(steps []*approval.View) comparison {
	c := comparison{common: map[string][]string{}, differs: make([]string, len(steps)), isOdd: make([]bool, len(steps))}
	byTool := map[string][]int{}
	for i, r := range steps {
		if byTool[r.Tool] == nil {
			c.tools = append(c.tools, r.Tool)
		}
		byTool[r.Tool] = append(byTool[r.Tool], i)
	}
	for tool, indexes := range byTool {
		group := make([]fields, len(indexes))
		for n, i := range indexes {
			group[n] = fieldsOf(steps[i])
		}
		odd := oddOnes(group)
		common, own := factor(group)
		c.common[tool] = common
		for n, i := range indexes {
			c.differs[i] = strings.Join(own[n], ", ")
			c.isOdd[i] = odd[n] || isRare(len(indexes), len(steps))
		}
	}
	return c
}

// isRare reports whether some steps are few enough among all to be the exceptions.
func isRare(some, all int) bool { return some <= max(all/8, 1) && all >= 4 }

// oddOnes reports, for each step, whether it has a field that nearly all the others lack. A step is also odd if it
// lacks what nearly all the others have: a field, a word in a field, or a number of words there.
func oddOnes(group []fields) []bool {
	// A feature is a path, a path with one of its words, or a path with its count of words. Only the first has no line break.
	holders := map[string]map[int]bool{} // the steps that have each feature
	note := func(feature string, step int) {
		if holders[feature] == nil {
			holders[feature] = map[int]bool{}
		}
		holders[feature][step] = true
	}
	for step, f := range group {
		for path, value := range f {
			words := strings.FieldsFunc(value, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`",;=/[]{}`, r) })
			note(path, step)
			note(fmt.Sprint(path, "\n\n", len(words)), step)
			for _, word := range words {
				note(path+"\n"+word, step)
			}
		}
	}
	odd := make([]bool, len(group))
	for feature, steps := range holders {
		isRareField := !strings.Contains(feature, "\n") && isRare(len(steps), len(group))
		isNearlyAll := isRare(len(group)-len(steps), len(group))
		for step := 0; (isRareField || isNearlyAll) && step < len(group); step++ {
			// The odd steps are those that have a rare field, or that lack what nearly all have.
			odd[step] = odd[step] || steps[step] == isRareField
		}
	}
	return odd
}

// factor returns the lines that hold for most of a group's steps, and what is left to say of each step.
func factor(group []fields) (common []string, own [][]string) {
	own = make([][]string, len(group))
	all := fields{}
	for _, f := range group {
		maps.Copy(all, f)
	}
	for _, path := range slices.Sorted(maps.Keys(all)) {
		usual, hasUsual := usualValue(group, path)
		before, after := sharedEnds(group, path)
		holders := len(slices.DeleteFunc(slices.Clone(group), func(f fields) bool { return !f.has(path) }))
		switch {
		case hasUsual:
			common = append(common, entry(path, usual))
			before, after = "", ""
		case before+after != "":
			common = append(common, entry(path, before+gap+after))
		}
		for step, f := range group {
			value, has := f[path]
			switch {
			case has && hasUsual && value == usual, !has && holders <= len(group)/2:
				// The step is like most of the others here, so its line says nothing.
			case !has:
				own[step] = append(own[step], "without "+path)
			case before+after != "":
				own[step] = append(own[step], path+": "+gap+" = "+onOneLine(value[len(before):len(value)-len(after)]))
			default:
				own[step] = append(own[step], path+": "+onOneLine(value))
			}
		}
	}
	return common, own
}

// onOneLine quotes a text that could otherwise pass for several values, or for none.
func onOneLine(text string) string {
	if text == "" || strings.Contains(text, ", ") || strings.Contains(text, "\n") {
		return jsonval.Compact(text)
	}
	return text
}

// usualValue returns the value that more than half of at least two steps have in a field.
func usualValue(group []fields, path string) (_ string, found bool) {
	counts := map[string]int{}
	for _, f := range group {
		if value, has := f[path]; has {
			counts[value]++
			if counts[value] > max(len(group)/2, 1) {
				return value, true
			}
		}
	}
	return "", false
}

// sharedEnds returns the whole words with which every step's text in a field begins and ends, if they are worth showing once.
func sharedEnds(group []fields, path string) (before, after string) {
	first := group[0][path]
	start, end := len(first), len(first) // how many bytes are shared at either end
	for _, f := range group {
		text := f[path]
		n := 0
		for n < min(start, len(text)) && text[n] == first[n] {
			n++
		}
		start = n
	}
	for _, f := range group {
		text := f[path]
		n := 0
		for n < min(end, len(text)-start) && text[len(text)-1-n] == first[len(first)-1-n] {
			n++
		}
		end = n
	}
	const breaks = " \n/"
	before = first[:strings.LastIndexAny(first[:start], breaks)+1]
	if at := strings.IndexAny(first[len(first)-end:], breaks); at >= 0 {
		after = first[len(first)-end+at:]
	}
	if len(group) < 2 || len(before)+len(after) < leastShared {
		return "", ""
	}
	return before, after
}
