package mask

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Hidden says where the secrets are in a JSON value. It is a tree with the value's own shape, which has only the
// branches that lead to a secret. A nil Hidden hides nothing.
//
// Get one from [Mask.Find], and give its methods only the value that it was found in.
type Hidden struct {
	spans    []Span // ranges of bytes in the text of a string or a number, as scalarText gives it: unquoted and unescaped
	keySpans []Span // in the key under which the value stands
	members  map[string]*Hidden
	items    map[int]*Hidden
}

// Find says what to hide in a JSON value. It returns nil if there is nothing.
func (m Mask) Find(value any) *Hidden { return m.newWalker().findInValue(value, surroundings{}) }

// Spans lists what to hide in a string or a number, in order and without overlap.
func (h *Hidden) Spans() []Span {
	if h == nil {
		return nil
	}
	return h.spans
}

// Member says what to hide in one member of an object.
func (h *Hidden) Member(key string) *Hidden {
	if h == nil {
		return nil
	}
	return h.members[key]
}

// Item says what to hide in one item of a list.
func (h *Hidden) Item(i int) *Hidden {
	if h == nil {
		return nil
	}
	return h.items[i]
}

// Whole reports whether all of a string or a number is hidden.
func (h *Hidden) Whole(value any) bool {
	return len(h.Spans()) == 1 && h.spans[0] == Span{Start: 0, End: len(scalarText(value))}
}

// Key returns the key under which the value stands, with any secret in the key itself masked.
func (h *Hidden) Key(key string) string {
	if h == nil {
		return key
	}
	return cover(key, h.keySpans)
}

// Cover returns the value with each secret masked. The parts that hold none are shared with the value. If two
// keys look the same once masked, the later one gets a ′ at its end.
func (h *Hidden) Cover(value any) any {
	if h == nil {
		return value
	}
	switch v := value.(type) {
	case []any:
		list := slices.Clone(v)
		for i, item := range h.items {
			list[i] = item.Cover(v[i])
		}
		return list
	case jsonval.Object:
		object := make(jsonval.Object, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			shown := h.Member(key).Key(key)
			for _, taken := object[shown]; taken; _, taken = object[shown] {
				shown += "′"
			}
			object[shown] = h.Member(key).Cover(v[key])
		}
		return object
	}
	if len(h.spans) == 0 {
		return value
	}
	return cover(scalarText(value), h.spans)
}

// eachSecret visits each text that is hidden in the value, except those in its keys.
func (h *Hidden) eachSecret(value any, visit func(secret string)) {
	if h == nil {
		return
	}
	for _, span := range h.spans {
		visit(scalarText(value)[span.Start:span.End])
	}
	list, _ := value.([]any)
	for _, i := range slices.Sorted(maps.Keys(h.items)) {
		h.items[i].eachSecret(list[i], visit)
	}
	object, _ := value.(jsonval.Object)
	for _, key := range slices.Sorted(maps.Keys(h.members)) {
		h.members[key].eachSecret(object[key], visit)
	}
}

// Pretty writes the value as indented JSON, unmasked, and says where its secrets are in that text.
func (h *Hidden) Pretty(value any) (string, []Span) {
	var out prettyWriter
	out.write(value, h, "\n")
	return out.String(), out.spans
}

// prettyWriter writes indented JSON, and collects the spans of what it has written that hold a secret.
type prettyWriter struct {
	strings.Builder
	spans []Span
}

// write adds a value. newline is a line break with the value's own indentation.
func (w *prettyWriter) write(value any, hidden *Hidden, newline string) {
	const indent = "  "
	list, _ := value.([]any)
	object, _ := value.(jsonval.Object)
	text, isText := value.(string)
	switch {
	case len(list) > 0:
		separator := "["
		for i, item := range list {
			w.WriteString(separator + newline + indent)
			w.write(item, hidden.Item(i), newline+indent)
			separator = ","
		}
		w.WriteString(newline + "]")
	case len(object) > 0:
		separator := "{"
		for _, key := range slices.Sorted(maps.Keys(object)) {
			member := cmp.Or(hidden.Member(key), &Hidden{})
			w.WriteString(separator + newline + indent)
			w.writeString(key, member.keySpans)
			w.WriteString(": ")
			w.write(object[key], member, newline+indent)
			separator = ","
		}
		w.WriteString(newline + "}")
	case isText:
		w.writeString(text, hidden.Spans())
	default: // a number, true, false, null, or an empty list or object
		for _, span := range hidden.Spans() {
			w.spans = append(w.spans, Span{w.Len() + span.Start, w.Len() + span.End})
		}
		w.WriteString(jsonval.Compact(value))
	}
}

// writeString adds text as a JSON string. spans are the secrets in text. Escapes move them, so it records where each
// one lands.
func (w *prettyWriter) writeString(text string, spans []Span) {
	w.WriteString(`"`)
	from := 0
	for _, span := range spans {
		w.WriteString(jsonEscaped(text[from:span.Start]))
		start := w.Len()
		w.WriteString(jsonEscaped(text[span.Start:span.End]))
		w.spans = append(w.spans, Span{start, w.Len()})
		from = span.End
	}
	w.WriteString(jsonEscaped(text[from:]) + `"`)
}

// jsonEscaped is text as it stands inside a JSON string.
func jsonEscaped(text string) string {
	literal := jsonval.Compact(text)
	return literal[1 : len(literal)-1]
}

// hiddenSpans returns a Hidden that hides these spans of a text, or nil if there are none.
func hiddenSpans(spans []Span) *Hidden {
	if len(spans) == 0 {
		return nil
	}
	return &Hidden{spans: spans}
}

// withItem records in h what is hidden in item i of a list, and returns h. If h is nil and there is something to
// record, it makes a new Hidden.
func (h *Hidden) withItem(i int, item *Hidden) *Hidden {
	if item == nil {
		return h
	}
	if h == nil {
		h = &Hidden{items: map[int]*Hidden{}}
	}
	h.items[i] = item
	return h
}

// withMember is withItem for a member, and for what is hidden in its key.
func (h *Hidden) withMember(key string, keySpans []Span, member *Hidden) *Hidden {
	if member == nil && keySpans == nil {
		return h
	}
	if h == nil {
		h = &Hidden{members: map[string]*Hidden{}}
	}
	h.members[key] = cmp.Or(member, &Hidden{})
	h.members[key].keySpans = keySpans
	return h
}
