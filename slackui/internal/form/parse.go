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

// read returns the field's value after a submit, and whether it has one. An input that is missing from the submit
// counts as untouched.
//
// Slack may alter outer spaces, quotes and entities. Unless the field is ticked under "Take exactly as typed", read
// keeps the originals and sets f.overruled.
func (f *field) read(inputs State) (value any, given bool, err error) {
	if f.notation == asChoice {
		input, sent := inputs[f.blockID(0)][render.InputAction]
		i, err := strconv.Atoi(input.Selected.Value)
		switch {
		case !sent:
			return f.value, f.given, nil
		case err != nil || i < 0 || i >= len(f.choices): // "(not set)" was chosen, or nothing was.
			return nil, false, nil
		}
		return f.choices[i], true, nil
	}
	var text strings.Builder
	edited := false
	exact := slices.Contains(inputs.Ticked(exactBlock), f.id)
	for i, p := range f.pieces {
		typed := p.shown()
		if input, sent := inputs[f.blockID(i)][render.InputAction]; sent {
			typed = input.Value
		}
		restored, changed, err := f.restore(p, typed)
		if exact && typed != p.shown() {
			restored, err = f.standIns.resolve(p.shown(), strings.ReplaceAll(typed, "\r\n", "\n"), f.ending)
			changed = true
		}
		if err != nil {
			return nil, false, err
		}
		f.overruled = f.overruled || !exact && f.notation == asText && f.ambiguous() && f.differs(p, typed, restored)
		text.WriteString(restored)
		edited = edited || changed
	}
	if !edited {
		return f.value, f.given, nil
	}
	if text.Len() == 0 {
		return nil, false, nil
	}
	value, err = f.parse(text.String())
	return value, true, err
}

// parse reads edited text in the field's notation. An error is worded to follow the argument's name.
func (f *field) parse(text string) (any, error) {
	var inner string
	switch word := uncurl(strings.TrimSpace(text)); {
	case f.Nullable && word == "null":
		return nil, nil
	// Quotes are taken off only where the form would have put them on, as around "".
	case f.notation == asText && word != "null" && json.Unmarshal([]byte(word), &inner) == nil && f.needsQuotes(inner):
		return inner, nil
	case f.notation == asText:
		return text, nil
	case f.notation == asNumber:
		return parseScalar(word, f.Type)
	case f.notation == asLines && word != "[]":
		return f.parseLines(text)
	}
	var value any
	err := json.Unmarshal([]byte(text), &value)
	syntax, _ := errors.AsType[*json.SyntaxError](err)
	switch {
	case err == nil:
		return value, nil
	case syntax == nil: // Well-formed JSON fails only for a number beyond float64.
		return nil, errors.New("holds a number that is too large")
	// encoding/json names only the first byte of a curly quote, which it prints as 'â'.
	case strings.ContainsAny(text, curlyQuotes) && json.Valid([]byte(uncurl(text))), strings.Contains(syntax.Error(), "'â'") && strings.ContainsAny(text, curlyQuotes):
		return nil, errors.New(`has curly quotes (“ ”), which JSON does not accept; retype them as straight quotes ("), or turn off smart punctuation`)
	}
	return nil, fmt.Errorf("is not valid JSON near line %d; text needs double quotes", 1+strings.Count(text[:max(syntax.Offset-1, 0)], "\n"))
}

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

var decimal = lazy.Regexp(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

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
