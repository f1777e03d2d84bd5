package form

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// notation is how a field's value is written in the form.
type notation int

const (
	asJSON notation = iota
	asText
	asNumber
	asChoice // picked from a menu
	asLines  // a list, with one item a line
)

const (
	maxChoices    = 1000 // more are typed, and checked against the schema
	optionsInList = 100  // Slack's limit for a menu, or for one group of its options
	notSet        = "(not set)"
)

// field is one argument in the edit form.
type field struct {
	schema.Property
	id       string // begins the block IDs of the field's inputs
	value    any
	given    bool   // the call has this argument, even if its value is null
	label    string // its name, masked
	notation notation
	choices  []any
	editable
	overruled bool // read kept spaces, quotes or entities that came back changed
}

// newField lays out one argument. hidden is what the card masks in it, and the form masks the same.
func newField(id string, p schema.Property, args approval.Args, hidden *mask.Hidden, standIns *standIns) *field {
	f := &field{Property: p, id: id, label: hidden.Key(p.Name)}
	f.value, f.given = args[p.Name]
	f.choices = p.Enum
	if p.Type == "boolean" && p.Enum == nil {
		f.choices = []any{true, false}
	}
	if f.choices != nil && p.Nullable {
		f.choices = append(slices.Clone(f.choices), nil)
	}
	text, secrets := hidden.Pretty(f.value)
	lines, inLines, fitsLines := f.asLines(hidden)
	switch {
	case f.choices != nil && len(f.choices) <= maxChoices && secrets == nil && (!f.given || f.choice() >= 0):
		f.notation = asChoice
		return f
	case p.Type == "string":
		f.notation = asText
		if plain, isText := f.value.(string); isText && !f.needsQuotes(plain) {
			text, secrets = plain, hidden.Spans()
		}
	case p.Type == "integer", p.Type == "number":
		f.notation = asNumber
	case fitsLines:
		f.notation = asLines
		text, secrets = lines, inLines
	}
	if !f.given {
		text = ""
	}
	f.editable = newEditable(text, secrets, standIns)
	f.json = f.notation == asJSON
	return f
}

// needsQuotes reports whether text must be shown in quotes, because it would otherwise be read as something else.
// That holds for "", for "null" in a nullable field, and for either of those already in quotes.
func (f *field) needsQuotes(text string) bool {
	var inner string
	return text == "" || f.Nullable && text == "null" || text[0] == '"' && json.Unmarshal([]byte(text), &inner) == nil && f.needsQuotes(inner)
}

// choice returns the index of the field's value among its choices, or -1.
func (f *field) choice() int {
	return slices.IndexFunc(f.choices, func(c any) bool { return reflect.DeepEqual(c, f.value) })
}

// asLines writes a list of scalars one item a line, if that loses nothing, and says where its secrets then are.
func (f *field) asLines(hidden *mask.Hidden) (_ string, secrets []mask.Span, fits bool) {
	if f.Type != "array" || !slices.Contains([]string{"string", "integer", "number", "boolean"}, f.ItemType) {
		return "", nil, false
	}
	items, _ := f.value.([]any)
	if len(items) == 0 {
		// An empty list is written as [], and null as null. hidden is nil if nothing in the value is masked.
		return jsonval.Compact(f.value), nil, hidden == nil
	}
	var lines []string
	offset := 0
	for i, item := range items {
		text := jsonval.Text(item)
		if !render.IsScalar(item) || text == "" || text == "[]" || text == "null" || text != strings.TrimSpace(text) || strings.ContainsAny(text, "\r\n") {
			return "", nil, false
		}
		for _, span := range hidden.Item(i).Spans() {
			secrets = append(secrets, mask.Span{Start: offset + span.Start, End: offset + span.End})
		}
		lines = append(lines, text)
		offset += len(text) + len("\n")
	}
	return strings.Join(lines, "\n"), secrets, true
}

func (f *field) blockID(piece int) string { return fmt.Sprintf("%s.%d", f.id, piece) }

var plainNumber = lazy.Regexp(`^(-?\d+(\.\d+)?)?$`)

// inputs returns a menu for a choice, and otherwise one input for each piece of the text.
func (f *field) inputs() (blocks []slack.Block) {
	label := render.Excerpt(cmp.Or(f.label, `""`), 200)
	if f.notation == asChoice {
		input := slack.NewInputBlock(f.blockID(0), render.Plain(label), f.hint(), f.menu())
		return []slack.Block{input.WithOptional(!f.Required)}
	}
	for i, p := range f.pieces {
		shown := p.shown()
		var element slack.BlockElement = slack.NewPlainTextInputBlockElement(nil, render.InputAction).WithInitialValue(shown).
			WithMultiline(f.notation == asJSON || f.notation == asLines || len(shown) > 40 || strings.Contains(shown, "\n") || !f.given && wordy(f.Name))
		if f.notation == asNumber && !f.Nullable && plainNumber().MatchString(shown) {
			element = slack.NewNumberInputBlockElement(nil, render.InputAction, f.Type == "number").WithInitialValue(shown)
		}
		input := slack.NewInputBlock(f.blockID(i), render.Plain(label), nil, element)
		input.Optional = !f.Required || strings.TrimSpace(shown) == ""
		if len(f.pieces) > 1 {
			input.Label = render.Plain(fmt.Sprintf("%s (part %d of %d)", label, i+1, len(f.pieces)))
		}
		if i == 0 {
			input.Hint = f.hint()
		}
		blocks = append(blocks, input)
	}
	return blocks
}

// wordy reports whether an argument's name suggests a long text.
func wordy(name string) bool {
	return slices.Contains([]string{"body", "content", "description", "message", "query", "text"}, name)
}

func (f *field) menu() *slack.SelectBlockElement {
	menu := &slack.SelectBlockElement{Type: slack.OptTypeStatic, ActionID: render.InputAction, Placeholder: render.Plain(notSet)}
	var options []*slack.OptionBlockObject
	for i, choice := range f.choices {
		label := []rune(plaintext.Spell(strings.ReplaceAll(jsonval.Literal(choice), "\n", " ")))
		if len(label) > 75 { // long choices tend to differ at an end, and the number tells the rest apart
			label = []rune(fmt.Sprintf("%d. %s…%s", i+1, string(label[:30]), string(label[len(label)-36:])))
		}
		options = append(options, slack.NewOptionBlockObject(strconv.Itoa(i), render.Plain(string(label)), nil))
	}
	if f.given {
		menu.InitialOption = options[f.choice()]
	}
	if !f.Required {
		options = append(options, slack.NewOptionBlockObject("unset", render.Plain(notSet), nil))
	}
	if len(options) <= optionsInList {
		menu.Options = options
		return menu
	}
	for group := range slices.Chunk(options, optionsInList) {
		from := len(menu.OptionGroups) * optionsInList
		menu.OptionGroups = append(menu.OptionGroups, slack.NewOptionGroupBlockElement(render.Plain(fmt.Sprintf("%d to %d", from+1, from+len(group))), group...))
	}
	return menu
}

// hint returns the text under the field's first input, or nil if there is nothing to say.
func (f *field) hint() *slack.TextBlockObject {
	hints := []string{render.Excerpt(strings.Join(strings.Fields(f.Description), " "), 240)}
	if hints[0] != "" && !strings.ContainsAny(hints[0][len(hints[0])-1:], ".?!:") && !strings.HasSuffix(hints[0], "…") {
		hints[0] += "."
	}
	hints = append(hints, map[notation]string{asJSON: "Written as JSON.", asLines: "One item a line."}[f.notation])
	if f.Nullable && f.notation != asChoice {
		hints = append(hints, "Type null for null.")
	}
	if slices.ContainsFunc(f.pieces, func(p piece) bool { return strings.Contains(p.shown(), mask.Mark) }) {
		hints = append(hints, "A mask that you leave keeps its secret.")
	}
	if text := strings.Join(strings.Fields(strings.Join(hints, " ")), " "); text != "" {
		return render.Plain(text)
	}
	return nil
}
