package form

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file chooses how one argument is shown in the Edit form, and draws its inputs. parse.go reads them back.

// notation is how a field's value is written in the form.
type notation int

const (
	asJSON notation = iota // for any value that no other notation suits
	asText
	asNumber
	asChoice // picked from a menu
	asLines  // a list, with one item a line
)

const (
	maxChoices    = 1000 // A field with more choices gets a text input in place of a menu.
	optionsInList = 100  // Slack's limit for a menu, or for one group of its options
	notSet        = "(not set)"
)

// field is one argument in the edit form.
type field struct {
	schema.Property        // what the tool's schema says of the argument
	id              string // begins the block IDs of the field's inputs
	value           any    // before the edit, and not masked
	given           bool   // the call has this argument, even if its value is null
	label           string // its name, masked
	notation        notation
	choices         []any // the only values that the schema allows, or nil if it does not list them
	editable              // the value as text, in pieces that each fit one of Slack's inputs; unset for asChoice
	// keptOriginal is set by read if outer spaces, curly quotes or HTML entities came back changed. Slack may have
	// changed them, and not the person, so the old ones were kept.
	keptOriginal bool
}

// newField lays out one argument. hidden is what the card masks in it, and the form masks the same.
func newField(id string, p schema.Property, args approval.Args, hidden *mask.Hidden, placeholders *placeholders) *field {
	f := &field{Property: p, id: id, label: hidden.Key(p.Name)}
	f.value, f.given = args[p.Name]
	f.choices = p.Enum
	if p.Type == "boolean" && p.Enum == nil {
		f.choices = []any{true, false}
	}
	if f.choices != nil && p.Nullable {
		f.choices = append(slices.Clone(f.choices), nil)
	}
	text, secrets := hidden.Pretty(f.value) // indented JSON, and where the secrets are in it
	lines, secretsInLines, fitsLines := f.listAsLines(hidden)
	// A menu cannot mask a secret, or show a value that is not one of its choices.
	fitsMenu := f.choices != nil && len(f.choices) <= maxChoices && secrets == nil
	switch {
	case fitsMenu && (!f.given || f.choiceIndex() >= 0):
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
		text, secrets = lines, secretsInLines
	}
	if !f.given {
		text = ""
	}
	f.editable = newEditable(text, secrets, placeholders)
	f.isJSON = f.notation == asJSON
	return f
}

// needsQuotes reports whether text must be shown in quotes, because it would otherwise be read as something else.
// That holds for "", for "null" in a nullable field, and for either of those already in quotes.
func (f *field) needsQuotes(text string) bool {
	if text == "" || f.Nullable && text == "null" {
		return true
	}
	var inner string
	isQuoted := text[0] == '"' && json.Unmarshal([]byte(text), &inner) == nil
	return isQuoted && f.needsQuotes(inner)
}

// choiceIndex returns the index of the field's value among its choices, or -1.
func (f *field) choiceIndex() int {
	return slices.IndexFunc(f.choices, func(c any) bool { return reflect.DeepEqual(c, f.value) })
}

// listAsLines writes a list of scalars one item a line, and says where its secrets are in that text. fits is false if
// the field is no such list, or if the lines would not read back as the same items.
func (f *field) listAsLines(hidden *mask.Hidden) (_ string, secrets []mask.Span, fits bool) {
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
		text := jsonval.StringOrJSON(item)
		if !render.IsScalar(item) || !canStandAsLine(text) {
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

// canStandAsLine reports whether a list's item would read back unchanged from a line of its own. Lines are trimmed,
// blank ones are skipped, and [] or null can stand for the whole list.
func canStandAsLine(item string) bool {
	if item == "" || item == "[]" || item == "null" {
		return false
	}
	return item == strings.TrimSpace(item) && !strings.ContainsAny(item, "\r\n")
}

// blockID returns the ID of the input for one piece of the field, such as "arg2.0". A menu counts as piece 0.
func (f *field) blockID(piece int) string { return fmt.Sprintf("%s.%d", f.id, piece) }

// plainNumber matches what Slack's number input can start with: nothing, or a number such as -2.5. It does not match
// 1e-7 or a mask.
var plainNumber = lazy.Regexp(`^(-?\d+(\.\d+)?)?$`)

// inputs returns a menu for a choice, and otherwise one input for each piece of the text.
func (f *field) inputs() (blocks []slack.Block) {
	label := render.VisibleExcerpt(cmp.Or(f.label, `""`), 200)
	if f.notation == asChoice {
		input := slack.NewInputBlock(f.blockID(0), render.Plain(label), f.hint(), f.menu())
		return []slack.Block{input.WithOptional(!f.Required)}
	}
	for i, p := range f.pieces {
		shown := p.shown()
		input := slack.NewInputBlock(f.blockID(i), render.Plain(label), nil, f.textBox(shown))
		// Slack will not submit a required input that is blank, so one that starts out blank must be optional.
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

// textBox returns the box in which a piece of the field is typed. It starts out holding shown.
func (f *field) textBox(shown string) slack.BlockElement {
	const maxSingleLineBytes = 40
	// A number input would not take the word null.
	if f.notation == asNumber && !f.Nullable && plainNumber().MatchString(shown) {
		allowsDecimals := f.Type == "number"
		return slack.NewNumberInputBlockElement(nil, render.InputAction, allowsDecimals).WithInitialValue(shown)
	}
	isLong := len(shown) > maxSingleLineBytes || strings.Contains(shown, "\n")
	mayGrowLong := f.notation == asJSON || f.notation == asLines || !f.given && suggestsLongText(f.Name)
	return slack.NewPlainTextInputBlockElement(nil, render.InputAction).WithInitialValue(shown).WithMultiline(isLong || mayGrowLong)
}

func suggestsLongText(name string) bool {
	return slices.Contains([]string{"body", "content", "description", "message", "query", "text"}, name)
}

// menu returns a menu of the field's choices. An option's value is its index in f.choices, or "unset" for the option
// that leaves the argument out.
func (f *field) menu() *slack.SelectBlockElement {
	menu := &slack.SelectBlockElement{Type: slack.OptTypeStatic, ActionID: render.InputAction, Placeholder: render.Plain(notSet)}
	var options []*slack.OptionBlockObject
	for i, choice := range f.choices {
		label := []rune(plaintext.SpellInvisible(strings.ReplaceAll(jsonval.Literal(choice), "\n", " ")))
		// Slack allows 75 characters. Long choices tend to differ at one end, and the number tells the others apart.
		if len(label) > 75 {
			label = []rune(fmt.Sprintf("%d. %s…%s", i+1, string(label[:30]), string(label[len(label)-36:])))
		}
		options = append(options, slack.NewOptionBlockObject(strconv.Itoa(i), render.Plain(string(label)), nil))
	}
	if f.given { // newField chose a menu only if the value is among the choices
		menu.InitialOption = options[f.choiceIndex()]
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
		label := render.Plain(fmt.Sprintf("%d to %d", from+1, from+len(group)))
		menu.OptionGroups = append(menu.OptionGroups, slack.NewOptionGroupBlockElement(label, group...))
	}
	return menu
}

// hint returns the text under the field's first input, or nil if there is nothing to say.
func (f *field) hint() *slack.TextBlockObject {
	description := render.VisibleExcerpt(strings.Join(strings.Fields(f.Description), " "), 240)
	last, _ := utf8.DecodeLastRuneInString(description)
	if description != "" && !strings.ContainsRune(".?!:…", last) {
		description += "."
	}
	hints := []string{description}
	switch f.notation {
	case asJSON:
		hints = append(hints, "Written as JSON.")
	case asLines:
		hints = append(hints, "One item a line.")
	}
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
