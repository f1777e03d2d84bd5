package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// A tool that edits a file often takes a pair of arguments, such as old_string and new_string. This file finds such
// pairs, so that [ShowArgs] can show each as one diff in place of two texts that look alike.

// replacement is an old text and its new one, shown as one value.
type replacement struct {
	label string // such as "oldText → newText"
	diff  string
}

// pairWords are the words that tell the key of an old text from that of its new one.
var pairWords = []struct {
	from, to string
	// needsLines is set if the words also name the two ends of a range, such as of dates. Those have one line each.
	needsLines bool
}{
	{from: "old", to: "new"},
	{from: "Old", to: "New"},
	{from: "before", to: "after", needsLines: true},
	{from: "search", to: "replace"},
	{from: "find", to: "replace"},
}

// counterpart returns the key of the new text that goes with an old text and its key, or "". For example, "oldText"
// gives "newText", and "text_old" gives "text_new".
func counterpart(key, oldText string) string {
	for _, pair := range pairWords {
		if pair.needsLines && !strings.Contains(oldText, "\n") {
			continue
		}
		rest, begins := strings.CutPrefix(key, pair.from)
		wordGoesOn := rest != "" && unicode.IsLower(rune(rest[0])) // as in "older_than"
		if begins && !wordGoesOn {
			return pair.to + rest
		}
		if rest, ends := strings.CutSuffix(key, "_"+pair.from); ends {
			return rest + "_" + pair.to
		}
	}
	return ""
}

// withReplacements returns a copy of a JSON value in which each pair of an old and a new text, at any depth, has become
// one replacement under the old text's key. A pair of equal texts is left as it is.
func withReplacements(value any, diff func(from, to string) string) any {
	switch v := value.(type) {
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = withReplacements(item, diff)
		}
		return list
	case approval.Args: // any JSON object, since Args is an alias of map[string]any
		object := approval.Args{}
		for key, child := range v {
			object[key] = withReplacements(child, diff)
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			before, wasText := object[key].(string)
			other := counterpart(key, before)
			after, isText := object[other].(string)
			if other != "" && wasText && isText && before != after {
				object[key] = replacement{label: ShowKey(key) + " → " + ShowKey(other), diff: diff(before, after)}
				delete(object, other)
			}
		}
		return object
	}
	return value
}

// lineDiff returns every line of two texts, each after two characters: "  " if it is kept, "- " if it is removed and
// "+ " if it is added. The texts are masked already, and two secrets of one length look alike. So a line that seems to
// be kept has "? " if it holds a mask.
func lineDiff(from, to string) string {
	before, after := strings.Split(from, "\n"), strings.Split(to, "\n")
	if strings.HasSuffix(from, "\n") && strings.HasSuffix(to, "\n") { // Split gave both an empty last line.
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	var lines []string
	add := func(sign string, texts []string) {
		for _, text := range texts {
			if sign == "  " && strings.Contains(text, mask.Mark) {
				lines = append(lines, "? "+text+" (the masked part may change)")
			} else {
				lines = append(lines, sign+text)
			}
		}
	}
	kept := 0 // the first line of before that is not written yet
	for _, change := range lcs.DiffLines(before, after) {
		add("  ", before[kept:change.Start])
		add("- ", before[change.Start:change.End])
		add("+ ", after[change.ReplStart:change.ReplEnd])
		kept = change.End
	}
	add("  ", before[kept:])
	return strings.Join(lines, "\n")
}

// changedLines is lineDiff for a small space. It keeps one line on each side of a change, and writes "…" for the other
// unchanged lines. Where an added line follows a removed one, the long start and end that they share are shortened.
// The "?" lines that are not beside a change become one last line, so that they leave room for the changes.
func changedLines(from, to string) string {
	lines := strings.Split(lineDiff(from, to), "\n")
	isChange := func(i int) bool { return i >= 0 && i < len(lines) && (lines[i][0] == '-' || lines[i][0] == '+') }
	var shown, uncertain []string
	for i, line := range lines {
		isBesideChange := isChange(i-1) || isChange(i+1)
		if line[0] == '?' && !isBesideChange {
			uncertain = append(uncertain, line)
		}
		switch {
		case line[0] == '-' && isChange(i+1) && lines[i+1][0] == '+':
			removed, added := plaintext.TrimShared(line[2:], lines[i+1][2:])
			shown = append(shown, "- "+removed)
			lines[i+1] = "+ " + added // The next turn of the loop shows it.
		case isChange(i), line[0] == '?' && isBesideChange:
			shown = append(shown, line)
		case isBesideChange:
			const longestKeptLine = 80
			shown = append(shown, plaintext.Clip(line, longestKeptLine))
		case len(shown) == 0 || shown[len(shown)-1] != "  …":
			shown = append(shown, "  …")
		}
	}
	if len(uncertain) > 1 {
		uncertain = []string{fmt.Sprintf("? %d more lines hold a masked part, which may change", len(uncertain))}
	}
	return strings.Join(append(shown, uncertain...), "\n")
}
