package slackui

import (
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/mastbot/mastbot/approval"
)

// replacement is an old text and its new one, shown as one value. It holds every line of both.
type replacement struct {
	keys  string // such as "oldText → newText"
	lines string
}

// counterpart returns the key of the new text that goes with the key of an old one, or "".
func counterpart(key string) string {
	for _, pair := range [][2]string{{"old", "new"}, {"Old", "New"}, {"before", "after"}, {"search", "replace"}, {"find", "replace"}} {
		if rest, begins := strings.CutPrefix(key, pair[0]); begins {
			return pair[1] + rest
		} else if rest, ends := strings.CutSuffix(key, "_"+pair[0]); ends {
			return rest + "_" + pair[1]
		}
	}
	return ""
}

// withReplacements returns a copy of a value in which each pair of an old and a new text is a replacement.
func withReplacements(value any) any {
	switch v := value.(type) {
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = withReplacements(item)
		}
		return list
	case approval.Args:
		object := approval.Args{}
		for key, child := range v {
			object[key] = withReplacements(child)
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			other := counterpart(key)
			before, wasText := object[key].(string)
			after, isText := object[other].(string)
			if other != "" && wasText && isText && before != after {
				object[key] = replacement{showKey(key) + " → " + showKey(other), lineDiff(before, after)}
				delete(object, other)
			}
		}
		return object
	}
	return value
}

// lineDiff marks each line of two texts as kept, removed or added.
func lineDiff(from, to string) string {
	before, after := strings.Split(from, "\n"), strings.Split(to, "\n")
	if strings.HasSuffix(from, "\n") && strings.HasSuffix(to, "\n") {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	var lines []string
	add := func(sign string, texts []string) {
		for _, text := range texts {
			lines = append(lines, sign+text)
		}
	}
	kept := 0
	for _, change := range lcs.DiffLines(before, after) {
		add("  ", before[kept:change.Start])
		add("- ", before[change.Start:change.End])
		add("+ ", after[change.ReplStart:change.ReplEnd])
		kept = change.End
	}
	add("  ", before[kept:])
	return strings.Join(lines, "\n")
}
