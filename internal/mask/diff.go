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
	d := differ{mask: m.Learn([]any{jsonval.Object{name: from}, jsonval.Object{name: to}}), partial: partial}
	d.compare(name, from, to, m.SecretKey(name))
	if n := len(d.unmentioned); n > 0 {
		d.add("(not in the call: %s)", plaintext.Clip(strings.Join(d.unmentioned, ", "), 160))
	}
	return d.lines
}

type differ struct {
	mask        Mask
	partial     bool
	lines       []string
	unmentioned []string
}

// absent stands for a key or item that one side lacks.
type absent struct{}

func (d *differ) add(format string, values ...any) {
	d.lines = append(d.lines, strings.TrimLeft(fmt.Sprintf(format, values...), " "))
}

func (d *differ) compare(path string, from, to any, secret bool) {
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
		d.compareObjects(path, fromObject, toObject, secret)
	case isList && wasList:
		for i := range max(len(fromList), len(toList)) {
			d.compare(fmt.Sprintf("%s[%d]", path, i), item(fromList, i), item(toList, i), secret)
		}
	case isText && (wasText || isNew) && !secret && strings.Contains(fromText+toText, "\n"):
		d.compareLines(path, fromText, toText)
	default:
		before, after := focus(d.show(from, secret), d.show(to, secret))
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

func (d *differ) compareObjects(path string, from, to jsonval.Object, secret bool) {
	member := func(object jsonval.Object, key string) any {
		if value, ok := object[key]; ok {
			return value
		}
		return absent{}
	}
	for _, key := range union(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to))) {
		child := strings.TrimPrefix(path+"."+d.mask.Text(key), ".")
		if _, kept := to[key]; !kept && d.partial {
			d.unmentioned = append(d.unmentioned, child)
			continue
		}
		d.compare(child, member(from, key), member(to, key), d.mask.secretIn(from, key, secret) || d.mask.secretIn(to, key, secret))
	}
}

func (d *differ) compareLines(path, from, to string) {
	before, after := slices.Collect(strings.Lines(from)), slices.Collect(strings.Lines(to))
	ending := plaintext.LineEnding(from + to)
	for _, change := range lcs.DiffLines(before, after) {
		d.add("%s line %d:", path, change.ReplStart+1)
		for _, line := range before[change.Start:change.End] {
			d.add("- %s", d.mask.Text(strings.TrimSuffix(line, ending)))
		}
		for _, line := range after[change.ReplStart:change.ReplEnd] {
			d.add("+ %s", d.mask.Text(strings.TrimSuffix(line, ending)))
		}
	}
}

func (d *differ) show(value any, secret bool) string {
	if value == (absent{}) {
		return "(not set)"
	}
	text := jsonval.Literal(d.mask.value(value, secret))
	if strings.Contains(text, "\n") {
		return jsonval.Compact(text)
	}
	return text
}
