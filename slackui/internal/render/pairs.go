package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// replacement is an old text and its new one, shown as one value.
type replacement struct {
	keys  string // such as "oldText → newText"
	lines string // the diff of the two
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

// withReplacements returns a copy of a value in which each pair of an old and a new text is a replacement, as diff writes it.
func withReplacements(value any, diff func(from, to string) string) any {
	switch v := value.(type) {
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = withReplacements(item, diff)
		}
		return list
	case approval.Args:
		object := approval.Args{}
		for key, child := range v {
			object[key] = withReplacements(child, diff)
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			other := counterpart(key)
			before, wasText := object[key].(string)
			after, isText := object[other].(string)
			if other != "" && wasText && isText && before != after {
				object[key] = replacement{ShowKey(key) + " → " + ShowKey(other), diff(before, after)}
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

// changedLines is lineDiff for a small space. It keeps one line around each change, and of a long line the part that differs.
func changedLines(from, to string) string {
	lines := strings.Split(lineDiff(from, to), "\n")
	isChange := func(i int) bool { return i >= 0 && i < len(lines) && lines[i][0] != ' ' }
	var shown []string
	for i, line := range lines {
		switch {
		case line[0] == '-' && isChange(i+1) && lines[i+1][0] == '+':
			removed, added := plaintext.Focus(line[2:], lines[i+1][2:])
			shown = append(shown, "- "+removed)
			lines[i+1] = "+ " + added
		case isChange(i):
			shown = append(shown, line)
		case isChange(i - 1), isChange(i + 1):
			shown = append(shown, plaintext.Clip(line, 80))
		case len(shown) == 0 || shown[len(shown)-1] != "  …":
			shown = append(shown, "  …")
		}
	}
	return strings.Join(shown, "\n")
}
