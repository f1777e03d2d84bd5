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

// This file compares the steps of a card that has too many to show one by one. Steps are compared with the others that
// call the same tool. The card can then show what they share once, and point out a step that is unlike the rest.

// comparison is the steps of a card, as what they have in common and what differs.
type comparison struct {
	// tools is in the order of first use.
	tools []string
	// common holds, by tool, the lines that hold for each of its steps unless that step's own line says otherwise.
	common map[string][]string
	// ownLines holds what is left to say of each step, such as "name: web-6, without force".
	ownLines []string
	// isOutlier says of each step whether it is unlike nearly all the others.
	isOutlier []bool
}

// fields holds each value that a step shows, by its path, such as "spec.replicas". A list is one value.
type fields map[string]string

func (f fields) has(path string) bool {
	_, has := f[path]
	return has
}

const (
	// previewField holds a step's preview. No argument can have this path, because a key with a space is quoted.
	previewField = "the change"
	// gap stands for the part of a long text that differs from step to step.
	gap = "⟨…⟩"
	// minSharedBytes is how many bytes the texts of a field must share for those to be shown only once.
	minSharedBytes = 24
)

// fieldsOf returns a step's arguments and its preview as fields.
func fieldsOf(r *approval.View) fields {
	f := fields{}
	var add func(path string, value any)
	add = func(path string, value any) {
		object, _ := value.(approval.Args)
		for key, child := range object {
			add(strings.TrimPrefix(path+"."+ShowKey(key), "."), child)
		}
		if len(object) == 0 && path != "" { // the value is not an object, or is an empty one
			f[path] = jsonval.Literal(value)
		}
	}
	add("", r.Args)
	if lines := previewLines(r.Preview); lines != nil {
		f[previewField] = strings.Join(lines, "\n")
	}
	return f
}

// compareSteps compares the steps of one card. A step is also an outlier if few of the others call its tool.
func compareSteps(steps []*approval.View) comparison {
	c := comparison{
		common:    map[string][]string{},
		ownLines:  make([]string, len(steps)),
		isOutlier: make([]bool, len(steps)),
	}
	byTool := map[string][]int{} // indexes into steps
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
		outliers := findOutliers(group)
		common, own := splitCommon(group)
		c.common[tool] = common
		for n, i := range indexes {
			c.ownLines[i] = strings.Join(own[n], ", ")
			c.isOutlier[i] = outliers[n] || isRare(len(indexes), len(steps))
		}
	}
	return c
}

// isRare reports whether some steps, out of all, are few enough to be the exceptions. That takes at least four steps
// in all. Then one step is rare, and so is any number up to an eighth of them.
func isRare(some, all int) bool { return some <= max(all/8, 1) && all >= 4 }

// findOutliers reports, for each step, whether it has a field that nearly all the others lack. A step is also an
// outlier if it lacks what nearly all the others have: a field, a word in a field, or a number of words there.
// A rare word does not make an outlier, since each step may name a target of its own.
func findOutliers(group []fields) []bool {
	// A feature is something that a step has. The field "cmd" with the value "ls -l" gives five: "cmd" for the field,
	// "cmd\nls" and "cmd\n-l" for its words, and "cmd\n\n2" for their number. The fifth, "cmd\n\n\n2", is their number
	// if only white space separates them, which tells "a/b" from "a /b".
	stepsWith := map[string]map[int]bool{} // by feature
	add := func(feature string, step int) {
		if stepsWith[feature] == nil {
			stepsWith[feature] = map[int]bool{}
		}
		stepsWith[feature][step] = true
	}
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`",;=/[]{}`, r) }
	for step, f := range group {
		for path, value := range f {
			words := strings.FieldsFunc(value, isSeparator)
			add(path, step)
			add(fmt.Sprint(path, "\n\n", len(words)), step)
			add(fmt.Sprint(path, "\n\n\n", len(strings.Fields(value))), step)
			for _, word := range words {
				add(path+"\n"+word, step)
			}
		}
	}
	outliers := make([]bool, len(group))
	for feature, hasIt := range stepsWith {
		isField := !strings.Contains(feature, "\n")
		switch {
		case isField && isRare(len(hasIt), len(group)):
			for step := range hasIt {
				outliers[step] = true
			}
		case isRare(len(group)-len(hasIt), len(group)):
			for step := range group {
				outliers[step] = outliers[step] || !hasIt[step]
			}
		}
	}
	return outliers
}

// splitCommon returns the lines that hold for most of a group's steps, and what is left to say of each step. If a
// field's texts differ only in the middle, the common line is like "command: kubectl rollout restart ⟨…⟩", and a
// step's own part is like "command: ⟨…⟩ = web-6".
func splitCommon(group []fields) (common []string, own [][]string) {
	own = make([][]string, len(group))
	all := fields{}
	for _, f := range group {
		maps.Copy(all, f)
	}
	for _, path := range slices.Sorted(maps.Keys(all)) {
		usual, hasUsual := usualValue(group, path)
		prefix, suffix := sharedEnds(group, path)
		switch {
		case hasUsual:
			common = append(common, labelledValue(path, usual))
			prefix, suffix = "", ""
		case prefix+suffix != "":
			common = append(common, labelledValue(path, prefix+gap+suffix))
		}
		mostHaveIt := countWithField(group, path) > len(group)/2
		for step, f := range group {
			value, has := f[path]
			switch {
			case has && hasUsual && value == usual, !has && !mostHaveIt:
				// The step is like most of the others here, so its line says nothing.
			case !has:
				own[step] = append(own[step], "without "+path)
			case prefix+suffix != "":
				middle := value[len(prefix) : len(value)-len(suffix)]
				own[step] = append(own[step], path+": "+gap+" = "+quoteIfAmbiguous(middle))
			default:
				own[step] = append(own[step], path+": "+quoteIfAmbiguous(value))
			}
		}
	}
	return common, own
}

func countWithField(group []fields, path string) (count int) {
	for _, f := range group {
		if f.has(path) {
			count++
		}
	}
	return count
}

// quoteIfAmbiguous quotes a text that could otherwise pass for several values or for none, or whose outer
// white space would not be seen.
func quoteIfAmbiguous(text string) string {
	if text == "" || text != strings.TrimSpace(text) || strings.Contains(text, ", ") || strings.Contains(text, "\n") {
		return jsonval.Compact(text)
	}
	return text
}

// usualValue returns the value that more than half of the steps, and at least two, have in a field.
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

// sharedEnds returns the whole words with which every step's text in a field begins and ends. The two never overlap.
// Both are "" if they are too short to be worth showing once.
func sharedEnds(group []fields, path string) (prefix, suffix string) {
	first := group[0][path]
	prefixLen, suffixLen := len(first), len(first)
	for _, f := range group {
		text := f[path]
		n := 0
		for n < min(prefixLen, len(text)) && text[n] == first[n] {
			n++
		}
		prefixLen = n
	}
	for _, f := range group {
		text := f[path]
		n := 0
		for n < min(suffixLen, len(text)-prefixLen) && text[len(text)-1-n] == first[len(first)-1-n] {
			n++
		}
		suffixLen = n
	}
	// Each end is cut back to a break between words.
	const breaks = " \n/"
	head, tail := first[:prefixLen], first[len(first)-suffixLen:]
	prefix = head[:strings.LastIndexAny(head, breaks)+1]
	if at := strings.IndexAny(tail, breaks); at >= 0 {
		suffix = tail[at:]
	}
	if len(group) < 2 || len(prefix)+len(suffix) < minSharedBytes {
		return "", ""
	}
	return prefix, suffix
}
