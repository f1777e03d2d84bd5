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

// Room is how much space some text may take.
type Room struct{ Chars, Lines int }

var unlimited = Room{math.MaxInt, math.MaxInt}

func (r Room) holds(text string) bool {
	return utf8.RuneCountInString(text) <= r.Chars && strings.Count(text, "\n") < r.Lines
}

// cut writes out a text's invisible characters and cuts it to fit, reporting whether all of it did.
func (r Room) cut(text string) (_ string, whole bool) {
	shown := Excerpt(text, r.Chars)
	whole = len(shown) >= len(text) && shown == plaintext.Spell(text)
	if strings.Count(shown, "\n") >= r.Lines {
		return strings.Join(strings.SplitN(shown, "\n", r.Lines+1)[:r.Lines], "\n") + "…", false
	}
	return shown, whole
}

// ShowArgs lists arguments that are masked already, one a line, cutting the longest values until
// the list fits. It reports whether everything is shown.
func ShowArgs(args approval.Args, space Room) (_ string, whole bool) {
	if len(args) == 0 {
		return "(no arguments)", true
	}
	// A pair of an old and a new text is shown as a whole diff if all fits, and otherwise only around its changes.
	if text, whole := listArgs(args, space, lineDiff); whole {
		return text, true
	}
	text, _ := listArgs(args, space, changedLines)
	return text, false
}

// listArgs does the work of ShowArgs, and uses diff to show each pair of an old and a new text.
func listArgs(args approval.Args, space Room, diff func(from, to string) string) (_ string, whole bool) {
	args, _ = withReplacements(args, diff).(approval.Args)
	names, values := map[string]string{}, map[string]string{}
	for key, value := range args {
		names[key], values[key] = showMember(key, value)
	}
	// Short values first, so that a long one cannot push them off the screen.
	isBulky := func(key string) int { return min(len(values[key])/120+strings.Count(values[key], "\n"), 1) }
	keys := slices.Sorted(maps.Keys(args))
	slices.SortStableFunc(keys, func(a, b string) int { return isBulky(a) - isBulky(b) })
	for each := space; ; each = (Room{each.Chars / 2, max(each.Lines/2, 1)}) {
		var lines []string
		whole = true
		for _, key := range keys {
			value, all := each.cut(values[key])
			if !all {
				value = fmt.Sprintf("%s (%s in all)", value, Size(len(values[key])))
				whole = false
			}
			lines = append(lines, entry(names[key], value))
		}
		if text := strings.Join(lines, "\n"); space.holds(text) {
			return text, whole
		} else if each.Chars < 60 {
			text, _ = space.cut(text)
			return text, false
		}
	}
}

// showMember returns the name and the text under which one argument is shown.
func showMember(key string, value any) (name, text string) {
	// A replacement is an old text and its new one, which are shown as one diff.
	if pair, is := value.(replacement); is {
		return pair.keys, pair.lines
	}
	name = ShowKey(key)
	text = jsonval.Literal(value)
	if !IsScalar(value) {
		if lines := flatten("", value, nil); strings.Contains(lines[0], "\n") || len(text) > 40 && len(lines) > 1 || holdsReplacement(value) {
			return name, strings.Join(lines, "\n")
		}
	} else if plaintext.LineEnding(text) == "\r\n" { // said once, not on every line
		return name + " (lines end in CRLF)", strings.ReplaceAll(text, "\r\n", "\n")
	}
	return name, text
}

func holdsReplacement(value any) bool {
	for _, child := range jsonval.Children(value) {
		if holdsReplacement(child) {
			return true
		}
	}
	_, is := value.(replacement)
	return is
}

// entry shows a named value. The bar keeps a value's lines from passing for other entries.
func entry(name, value string) string {
	if strings.Contains(value, "\n") {
		return name + ":" + strings.ReplaceAll("\n"+value, "\n", "\n│ ")
	}
	return name + ": " + value
}

// flatten adds a line for each leaf of a value, by its path. On a phone that is far shorter than indented JSON.
// A short list of short scalars counts as one leaf.
func flatten(path string, value any, lines []string) []string {
	object, _ := value.(approval.Args)
	list, _ := value.([]any)
	if len(list) <= 8 && !slices.ContainsFunc(list, func(item any) bool { return !IsScalar(item) || len(jsonval.Compact(item)) > 24 }) {
		list = nil
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if pair, is := object[key].(replacement); is {
			lines = append(lines, entry(strings.TrimPrefix(path+"."+pair.keys, "."), pair.lines))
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
	return append(lines, entry(path, jsonval.Literal(value)))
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
	return plaintext.Spell(key)
}

// ShowLines fits the lines of a diff into space, giving each an equal share. It reports whether everything is
// shown. If it drops lines, it adds one beyond space that counts them.
func ShowLines(lines []string, space Room) (_ string, whole bool) {
	each := Room{max(space.Chars/max(min(len(lines), space.Lines), 1), 160), 1}
	shown := make([]string, min(len(lines), space.Lines))
	whole = len(shown) == len(lines)
	for i := range shown {
		var all bool
		shown[i], all = each.cut(strings.ReplaceAll(lines[i], "\n", plaintext.Spelling('\n')))
		whole = whole && all
	}
	text, all := space.cut(strings.Join(shown, "\n"))
	if left := len(lines) - len(shown); left > 0 {
		text += fmt.Sprintf("\n… and %d more lines", left)
	}
	return text, whole && all
}
