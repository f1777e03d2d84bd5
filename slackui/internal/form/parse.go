package form

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file reads one field of a submitted Edit form back into a JSON value. [Form.Read] calls it for each field.

// read returns the field's value after a submit. given is false if the argument is to be left out of the call. An input
// that is missing from the submit counts as untouched.
func (f *field) read(inputs State) (value any, given bool, err error) {
	if f.notation == asChoice {
		value, given = f.readMenu(inputs)
		return value, given, nil
	}
	text, edited, err := f.readText(inputs)
	switch {
	case err != nil:
		return nil, false, err
	case !edited:
		return f.value, f.given, nil
	case text == "": // The person cleared the field.
		return nil, false, nil
	}
	value, err = f.parse(text)
	return value, true, err
}

// readMenu is read for a field that is shown as a menu.
func (f *field) readMenu(inputs State) (value any, given bool) {
	input, sent := inputs[f.blockID(0)][render.InputAction]
	if !sent {
		return f.value, f.given
	}
	i, err := strconv.Atoi(input.Selected.Value)
	if err != nil || i < 0 || i >= len(f.choices) { // "(not set)" was chosen, or nothing was.
		return nil, false
	}
	return f.choices[i], true
}

// readText joins the field's inputs, and puts the secrets back in place of their masks. A long text is split into
// f.pieces, with one input for each. readText reports whether the person edited any input.
//
// Slack may alter outer spaces, quotes and entities. Unless the field is ticked under "Take exactly as typed", readText
// keeps the originals. If the person could have meant the change, it sets f.keptOriginal for [Form.IgnoredChanges].
func (f *field) readText(inputs State) (_ string, edited bool, _ error) {
	var text strings.Builder
	exact := slices.Contains(inputs.Ticked(exactBlock), f.id)
	for i, p := range f.pieces {
		typed := p.shown()
		if input, sent := inputs[f.blockID(i)][render.InputAction]; sent {
			typed = input.Value
		}
		restored, changed, err := f.restore(p, typed)
		if exact && typed != p.shown() {
			restored, err = f.restoreExactly(i, typed)
			changed = true
		}
		if err != nil {
			return "", false, err
		}
		if !f.keptOriginal && !exact && f.notation == asText {
			f.keptOriginal = f.slackMayAlter() && f.overrodeTyping(p, typed, restored)
		}
		text.WriteString(restored)
		edited = edited || changed
	}
	return text.String(), edited, nil
}

// parse reads edited text in the field's notation. An error is worded to follow the argument's name.
func (f *field) parse(text string) (any, error) {
	word := straightenQuotes(strings.TrimSpace(text))
	switch {
	case f.Nullable && word == "null":
		return nil, nil
	case f.notation == asText:
		var inner string
		isQuoted := word != "null" && json.Unmarshal([]byte(word), &inner) == nil
		// Quotes are taken off only where the form would have put them on, as around "".
		if isQuoted && f.needsQuotes(inner) {
			return inner, nil
		}
		return text, nil
	case f.notation == asNumber:
		return parseScalar(word, f.Type)
	case f.notation == asLines && word != "[]":
		return f.parseLines(text)
	}
	return parseJSON(text)
}

// parseJSON decodes text, or says in a person's words what is wrong with it.
func parseJSON(text string) (any, error) {
	var value any
	err := json.Unmarshal([]byte(text), &value)
	if err == nil {
		return value, nil
	}
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	if !isSyntax { // Well-formed JSON fails only for a number beyond float64.
		return nil, errors.New("holds a number that is too large")
	}
	if strings.ContainsAny(text, curlyQuotes) {
		// encoding/json names only the first byte of a curly quote, which it prints as 'â'.
		stoppedAtQuote := strings.Contains(syntax.Error(), "'â'")
		if stoppedAtQuote || json.Valid([]byte(straightenQuotes(text))) {
			return nil, errors.New(`has curly quotes (“ ”), which JSON does not accept; retype them as straight quotes ("), or turn off smart punctuation`)
		}
	}
	lineNumber := 1 + strings.Count(text[:max(syntax.Offset-1, 0)], "\n")
	return nil, fmt.Errorf("is not valid JSON near line %d; text needs double quotes", lineNumber)
}

// parseLines reads a list with one item a line. It trims each line, and skips blank ones.
func (f *field) parseLines(text string) (any, error) {
	items := []any{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		item, err := parseScalar(line, f.ItemType)
		if err != nil {
			return nil, fmt.Errorf("has item %d, which %w", len(items)+1, err)
		}
		items = append(items, item)
	}
	return items, nil
}

// decimal matches numbers such as 4, -.5 and 1e3. It keeps out the others that ParseFloat takes, such as NaN and 0x1p4.
var decimal = lazy.Regexp(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

// parseScalar reads text as the JSON Schema type kind. Every number becomes a float64. It lets 2.5 through as an
// integer, since the edit is checked against the schema later.
func parseScalar(text, kind string) (any, error) {
	switch {
	case kind == "string":
		return text, nil
	case kind == "boolean" && (text == "true" || text == "false"):
		return text == "true", nil
	case kind == "boolean":
		return nil, errors.New("must be true or false")
	}
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case err == nil && decimal().MatchString(text):
		return n, nil
	case kind == "integer":
		return nil, errors.New("must be a whole number, in digits only")
	}
	return nil, errors.New("must be a number, such as 4 or 2.5")
}
