package mask

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/plaintext"
)

// Diff describes how a value would change, one masked line per change: strings
// by line, objects and lists by path, anything else as "name from → to".
// With partial set, to need not repeat what it leaves alone, and the keys that
// only from has are summed up in a last line.
func (m Mask) Diff(name string, from, to any, partial bool) []string {
	d := differ{masker: m.Learn([]any{jsonval.Object{name: from}, jsonval.Object{name: to}}).masker(), partial: partial}
	d.compare(name, from, to, place{key: name, marked: m.strengthOf(name)})
	if n := len(d.unmentioned); n > 0 {
		d.add("(not in the call: %s)", plaintext.Clip(strings.Join(d.unmentioned, ", "), 160))
	}
	return d.lines
}

type differ struct {
	masker      *masker
	partial     bool
	lines       []string
	unmentioned []string
}

// absent stands for a key or item that one side lacks.
type absent struct{}

func (d *differ) add(format string, values ...any) {
	d.lines = append(d.lines, strings.TrimLeft(fmt.Sprintf(format, values...), " "))
}

func (d *differ) compare(path string, from, to any, at place) {
	if reflect.DeepEqual(from, to) {
		return
	}
	fromObject, wasObject := from.(jsonval.Object)
	toObject, isObject := to.(jsonval.Object)
	fromList, wasList := from.([]any)
	toList, isList := to.([]any)
	fromText, wasText := from.(string)
	toText, isText := to.(string)
	isNew := from == nil || from == absent{}
	switch {
	case isObject && (wasObject || isNew && len(toObject) > 0):
		d.compareObjects(path, fromObject, toObject, at)
	case isList && wasList:
		for i := range max(len(fromList), len(toList)) {
			d.compare(fmt.Sprintf("%s[%d]", path, i), item(fromList, i), item(toList, i), at)
		}
	case isText && (wasText || isNew) && at.marked < likely && strings.Contains(fromText+toText, "\n"):
		d.compareLines(path, fromText, toText)
	default:
		before, after := focus(d.show(from, at), d.show(to, at))
		d.add("%s %s → %s", path, before, after)
	}
}

// focus shortens the long start and end that two texts share, so that their difference shows.
func focus(from, to string) (string, string) {
	const context, worthCutting = 30, 120
	a, b := []rune(from), []rune(to)
	head, tail := 0, 0
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	for tail < min(len(a), len(b))-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	cut := func(text []rune) string {
		if tail > worthCutting {
			text = append(text[:len(text)-tail+context], '…')
		}
		if head > worthCutting {
			return "…" + string(text[head-context:])
		}
		return string(text)
	}
	return cut(a), cut(b)
}

func item(list []any, i int) any {
	if i < len(list) {
		return list[i]
	}
	return absent{}
}

func (d *differ) compareObjects(path string, from, to jsonval.Object, at place) {
	member := func(object jsonval.Object, key string) any {
		if value, ok := object[key]; ok {
			return value
		}
		return absent{}
	}
	for _, key := range slices.Sorted(slices.Values(union(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to))))) {
		child := strings.TrimPrefix(path+"."+d.masker.text(key, place{}, nil), ".")
		if _, kept := to[key]; !kept && d.partial {
			d.unmentioned = append(d.unmentioned, child)
			continue
		}
		marked := max(d.masker.mask.strengthIn(from, key, at.marked), d.masker.mask.strengthIn(to, key, at.marked))
		d.compare(child, member(from, key), member(to, key), place{key: key, marked: marked})
	}
}

func (d *differ) compareLines(path, from, to string) {
	before, after := slices.Collect(strings.Lines(from)), slices.Collect(strings.Lines(to))
	shownBefore, shownAfter := d.maskedLines(from), d.maskedLines(to)
	ending := plaintext.LineEnding(from + to)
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

// maskedLines masks a text as a whole, since a line alone may not show that it holds a secret, and returns its lines.
func (d *differ) maskedLines(text string) (lines []string) {
	spans, offset := spansOf(d.masker.find(d.masker.mask.scan(text, asData))), 0
	for line := range strings.Lines(text) {
		var own []Span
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

func (d *differ) show(value any, at place) string {
	if value == (absent{}) {
		return "(not set)"
	}
	text := jsonval.Literal(d.masker.value(value, at))
	if strings.Contains(text, "\n") {
		return jsonval.Compact(text)
	}
	return text
}
