package mask

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file writes the lines that show a change on a card, such as "replicas 3 → 12". It compares the real values and
// masks only what it prints, so a change to a secret shows as a change.

// Diff describes how a value would change, in masked lines. Texts of several lines are compared by line, objects
// and lists by path, and anything else as "name from → to". Equal values give no lines.
//
// If partial is set, a key that only from has does not count as removed. Such keys are listed in one last line.
func (m Mask) Diff(name string, from, to any, partial bool) []string {
	return m.diffAt(jsonval.Object{}, name, name, from, to, partial)
}

// DiffOfCall is a partial Diff for the card of a call. It also hides each secret that is in the call's arguments.
// If to is one of those arguments, from is masked as if it were that argument.
func (m Mask) DiffOfCall(args jsonval.Object, name string, from, to any) []string {
	object, key := argumentFor(args, name, to)
	const partial = true
	return m.WithSecretsOf(args).diffAt(object, key, name, from, to, partial)
}

// DiffSinceCall is a Diff from what a call left to what is there now, masked as by DiffOfCall. It is not partial.
func (m Mask) DiffSinceCall(args jsonval.Object, name string, left, now any) []string {
	object, key := argumentFor(args, name, left)
	const partial = false
	return m.WithSecretsOf(args).diffAt(object, key, name, left, now, partial)
}

// argumentFor returns the object and the key under which to mask a value, since both affect what counts as a secret. If
// the value equals one of the arguments, they are args and that argument's key. Otherwise they are {} and name.
func argumentFor(args jsonval.Object, name string, value any) (jsonval.Object, string) {
	for _, key := range slices.Sorted(maps.Keys(args)) {
		if reflect.DeepEqual(args[key], value) {
			return args, key
		}
	}
	return jsonval.Object{}, name
}

// diffAt compares two values, and masks each as if it were object[key]. name begins each path in the lines.
func (m Mask) diffAt(object jsonval.Object, key, name string, from, to any, partial bool) []string {
	before, after := maps.Clone(object), maps.Clone(object)
	before[key] = from
	after[key] = to
	m = m.Learn([]any{before, after}) // what one side gives away is masked on the other too
	d := differ{partial: partial}
	d.compare(name, side{from, m.Find(before).Member(key)}, side{to, m.Find(after).Member(key)})
	if n := len(d.unmentioned); n > 0 {
		d.add("(not in the call: %s)", plaintext.Clip(strings.Join(d.unmentioned, ", "), 160))
	}
	return d.lines
}

// side is one of the two values that are compared, and what is hidden in it.
type side struct {
	value  any
	hidden *Hidden // where the secrets are in value; nil if it has none
}

// item returns the side for one item of a list. Its value is absent{} if there is no such item.
func (s side) item(i int) side {
	if list, _ := s.value.([]any); i < len(list) {
		return side{list[i], s.hidden.Item(i)}
	}
	return side{value: absent{}}
}

// member returns the side for one member of an object. Its value is absent{} if there is no such member.
func (s side) member(key string) side {
	object, _ := s.value.(jsonval.Object)
	if value, has := object[key]; has {
		return side{value, s.hidden.Member(key)}
	}
	return side{value: absent{}}
}

// differ collects the lines of one diff.
type differ struct {
	partial     bool
	lines       []string
	unmentioned []string // in a partial diff, the paths of the keys that only from has
}

// absent stands for a key or item that one side lacks.
type absent struct{}

// add writes one line. An empty path would leave a space at its start, which is dropped.
func (d *differ) add(format string, values ...any) {
	d.lines = append(d.lines, strings.TrimLeft(fmt.Sprintf(format, values...), " "))
}

// compare adds the lines for how the value at a path, such as spec.ports[0], changes.
func (d *differ) compare(path string, from, to side) {
	if reflect.DeepEqual(from.value, to.value) {
		return
	}
	fromObject, wasObject := from.value.(jsonval.Object)
	toObject, isObject := to.value.(jsonval.Object)
	fromList, wasList := from.value.([]any)
	toList, isList := to.value.([]any)
	fromText, wasText := from.value.(string)
	toText, isText := to.value.(string)
	isNew := from.value == nil || from.value == absent{}
	allSecret := from.hidden.Whole(from.value) || to.hidden.Whole(to.value)
	switch {
	case isObject && (wasObject || (isNew && len(toObject) > 0)):
		keys := slices.AppendSeq(slices.Collect(maps.Keys(fromObject)), maps.Keys(toObject))
		slices.Sort(keys)
		d.compareMembers(path, slices.Compact(keys), from, to)
	case isList && wasList:
		for i := range max(len(fromList), len(toList)) {
			d.compare(fmt.Sprintf("%s[%d]", path, i), from.item(i), to.item(i))
		}
	case isText && (wasText || isNew) && !allSecret && strings.Contains(fromText+toText, "\n"):
		d.compareLines(path, from, to)
	default:
		before, after := plaintext.TrimShared(from.shown(), to.shown())
		d.add("%s %s → %s", path, before, after)
	}
}

func (d *differ) compareMembers(path string, keys []string, from, to side) {
	for _, key := range keys {
		before, after := from.member(key), to.member(key)
		maskedKey := cmp.Or(after.hidden, before.hidden).Key(key) // a key can itself hold a secret
		child := strings.TrimPrefix(path+"."+cmp.Or(maskedKey, `""`), ".")
		if after.value == (absent{}) && d.partial {
			d.unmentioned = append(d.unmentioned, child)
		} else {
			d.compare(child, before, after)
		}
	}
}

// compareLines adds a heading for each run of changed lines in a text, then the old lines after "-" and the new ones
// after "+".
func (d *differ) compareLines(path string, from, to side) {
	fromText, toText := scalarText(from.value), scalarText(to.value)
	before, after := slices.Collect(strings.Lines(fromText)), slices.Collect(strings.Lines(toText))
	shownBefore, shownAfter := maskedLines(fromText, from.hidden.Spans()), maskedLines(toText, to.hidden.Spans())
	ending := plaintext.LineEnding(fromText + toText)
	// Each change replaces before[Start:End] with after[ReplStart:ReplEnd].
	for _, change := range lcs.DiffLines(before, after) {
		d.add("%s line %d:", path, change.ReplStart+1)
		for _, line := range shownBefore[change.Start:change.End] {
			d.add("- %s", strings.TrimSuffix(line, ending))
		}
		for _, line := range shownAfter[change.ReplStart:change.ReplEnd] {
			d.add("+ %s", strings.TrimSuffix(line, ending))
		}
	}
}

// maskedLines returns the lines of a text, each with its share of the spans masked. The spans must be in order and must
// not overlap.
func maskedLines(text string, spans []Span) (lines []string) {
	offset := 0
	for line := range strings.Lines(text) {
		var own []Span // the parts of spans that are on this line, as offsets in the line
		end := offset + len(strings.TrimRight(line, "\r\n"))
		for len(spans) > 0 && spans[0].End <= offset {
			spans = spans[1:]
		}
		for i := 0; i < len(spans) && spans[i].Start < end; i++ {
			own = append(own, Span{max(spans[i].Start, offset) - offset, min(spans[i].End, end) - offset})
		}
		lines = append(lines, cover(line, own))
		offset += len(line)
	}
	return lines
}

// shown is the value on one line, masked.
func (s side) shown() string {
	if s.value == (absent{}) {
		return "(not set)"
	}
	text := jsonval.Literal(s.hidden.Cover(s.value))
	if strings.Contains(text, "\n") {
		return jsonval.Compact(text)
	}
	return text
}
