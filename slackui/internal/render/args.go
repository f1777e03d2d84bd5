package render

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file writes a call's arguments, or the lines of a diff, as plain text that fits a given space. Cards, replies
// and modals show the result in a [Listing]. Start at [ShowArgs].

// Room is how much space some text may take.
type Room struct{ Chars, Lines int }

var unlimited = Room{Chars: math.MaxInt, Lines: math.MaxInt}

func (r Room) holds(text string) bool {
	return utf8.RuneCountInString(text) <= r.Chars && strings.Count(text, "\n") < r.Lines
}

// cut spells out the invisible characters of a text, as in ⟨U+202E⟩, and cuts the result to fit. It reports whether
// nothing was cut.
func (r Room) cut(text string) (_ string, whole bool) {
	shown := VisibleExcerpt(text, r.Chars)
	// Spelling never shortens a text, so the test of the lengths only saves spelling out a huge one.
	whole = len(shown) >= len(text) && shown == plaintext.SpellInvisible(text)
	if strings.Count(shown, "\n") >= r.Lines {
		firstLines := strings.SplitN(shown, "\n", r.Lines+1)[:r.Lines]
		return strings.Join(firstLines, "\n") + "…", false
	}
	return shown, whole
}

// ShowArgs lists arguments as "name: value", and cuts the longest values until the list fits. It reports whether
// everything is shown. It masks nothing, so the caller must.
//
//	namespace: prod
//	note:
//	│ a text of
//	│ two lines
func ShowArgs(args approval.Args, space Room) (_ string, whole bool) {
	if len(args) == 0 {
		return "(no arguments)", true
	}
	// Two arguments such as old_string and new_string are shown as one diff. The first try shows every line of it,
	// and the second only the lines around its changes.
	if text, whole := listArgs(args, space, lineDiff); whole {
		return text, true
	}
	text, _ := listArgs(args, space, changedLines)
	return text, false
}

// listArgs does the work of ShowArgs, and uses diff to show each pair of an old and a new text.
func listArgs(args approval.Args, space Room, diff func(from, to string) string) (_ string, whole bool) {
	const (
		bulkyBytes = 120 // A value is bulky if it is this long, or has several lines.
		minChars   = 60  // Once each value has less room than this, the end of the list is cut off instead.
	)
	args, _ = withReplacements(args, diff).(approval.Args)
	names, values := map[string]string{}, map[string]string{}
	for key, value := range args {
		names[key], values[key] = showArgument(key, value)
	}
	// Bulky values go last, so that they cannot push the short ones off the screen.
	order := func(key string) int {
		if len(values[key]) >= bulkyBytes || strings.Contains(values[key], "\n") {
			return 1
		}
		return 0
	}
	keys := slices.Sorted(maps.Keys(args))
	slices.SortStableFunc(keys, func(a, b string) int { return order(a) - order(b) })

	perValue := space
	for {
		var lines []string
		whole = true
		for _, key := range keys {
			value, wholeValue := perValue.cut(values[key])
			if !wholeValue {
				value = fmt.Sprintf("%s (%s in all)", value, Size(len(values[key])))
				whole = false
			}
			lines = append(lines, labelledValue(names[key], value))
		}
		text := strings.Join(lines, "\n")
		if space.holds(text) {
			return text, whole
		}
		if perValue.Chars < minChars {
			text, _ = space.cut(text)
			return text, false
		}
		perValue = Room{Chars: perValue.Chars / 2, Lines: max(perValue.Lines/2, 1)}
	}
}

// showArgument returns the name and the text under which one argument is shown.
func showArgument(key string, value any) (name, text string) {
	const maxInlineBytes = 40 // of a list or an object that is shown as JSON, on one line
	if pair, is := value.(replacement); is {
		return pair.label, pair.diff
	}
	name = ShowKey(key)
	text = jsonval.Literal(value) // compact JSON, but a string is quoted only if it could be misread, as "12" could
	if IsScalar(value) {
		if plaintext.LineEnding(text) == "\r\n" { // Otherwise the \r would be spelled out on every line.
			return name + " (lines end in CRLF)", strings.ReplaceAll(text, "\r\n", "\n")
		}
		return name, text
	}
	leaves := flatten("", value, nil) // never empty, since an empty list or object is a leaf itself
	beginsWithMultiline := strings.Contains(leaves[0], "\n")
	isLong := len(text) > maxInlineBytes && len(leaves) > 1
	if beginsWithMultiline || isLong || holdsReplacement(value) {
		return name, strings.Join(leaves, "\n")
	}
	return name, text
}

// holdsReplacement reports whether a value is a replacement, or has one at any depth.
func holdsReplacement(value any) bool {
	for _, child := range jsonval.Children(value) {
		if holdsReplacement(child) {
			return true
		}
	}
	_, is := value.(replacement)
	return is
}

// labelledValue writes "name: value". A value of several lines goes below its name, with a bar before each line, so
// that no line of it can pass for another argument.
func labelledValue(name, value string) string {
	if strings.Contains(value, "\n") {
		return name + ":" + strings.ReplaceAll("\n"+value, "\n", "\n│ ")
	}
	return name + ": " + value
}

// flatten appends to lines an entry for each leaf of a value, such as "spec.containers[0].image: nginx". path leads
// to the value, and is "" at the top. On a phone this is far shorter than indented JSON.
func flatten(path string, value any, lines []string) []string {
	object, _ := value.(approval.Args)
	list, _ := value.([]any)
	if isShortList(list) {
		list = nil // It is shown as one leaf, such as [80,443].
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if pair, is := object[key].(replacement); is {
			lines = append(lines, labelledValue(strings.TrimPrefix(path+"."+pair.label, "."), pair.diff))
		} else {
			lines = flatten(strings.TrimPrefix(path+"."+ShowKey(key), "."), object[key], lines)
		}
	}
	for i, item := range list {
		lines = flatten(fmt.Sprintf("%s[%d]", path, i), item, lines)
	}
	if len(object)+len(list) > 0 {
		return lines
	}
	return append(lines, labelledValue(path, jsonval.Literal(value)))
}

// isShortList reports whether a list holds only a few short scalars.
func isShortList(list []any) bool {
	const maxItems, maxItemBytes = 8, 24
	isLarge := func(item any) bool { return !IsScalar(item) || len(jsonval.Compact(item)) > maxItemBytes }
	return len(list) <= maxItems && !slices.ContainsFunc(list, isLarge)
}

// IsScalar reports whether a decoded JSON value is neither a list nor an object. Null is a scalar.
func IsScalar(value any) bool {
	switch value.(type) {
	case []any, approval.Args:
		return false
	}
	return true
}

var plainKey = lazy.Regexp(`^[\pL\pN_$-]+$`)

// ShowKey writes an argument's name. Anything but a plain word is quoted, so that it cannot pass for a path or a
// value.
func ShowKey(key string) string {
	if !plainKey().MatchString(key) {
		key = jsonval.Compact(key)
	}
	return plaintext.SpellInvisible(key)
}

// ShowLines fits the lines of a diff into space, giving each an equal share. It reports whether everything is
// shown. If it drops lines, it ends with "… and 3 more lines", which is not counted against space.
func ShowLines(lines []string, space Room) (_ string, whole bool) {
	const minLineChars = 160
	count := min(len(lines), space.Lines)
	room := space.Chars + len("\n") // every line is charged for a line break, and the last has none
	share := room/max(count, 1) - len("\n")
	perLine := Room{Chars: max(share, min(minLineChars, space.Chars)), Lines: 1}
	var shown []string
	whole = true
	for _, line := range lines[:count] {
		// A line break inside a line is spelled out, so that it cannot forge another line of the diff.
		line, wholeLine := perLine.cut(strings.ReplaceAll(line, "\n", plaintext.Spelling('\n')))
		room -= utf8.RuneCountInString(line) + len("\n")
		if room < 0 {
			break
		}
		shown = append(shown, line)
		whole = whole && wholeLine
	}
	if dropped := len(lines) - len(shown); dropped > 0 {
		shown = append(shown, fmt.Sprintf("… and %d more lines", dropped))
		whole = false
	}
	return strings.Join(shown, "\n"), whole
}
