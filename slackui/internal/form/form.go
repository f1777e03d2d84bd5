// Package form builds the Edit form from a tool's schema, and reads the submitted form back as arguments.
//
// A field that the person did not touch keeps its exact value, even if Slack rewrote its text or
// the value was masked. Start at [New], and then read parse.go.
package form

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// What the inputs may take of a modal's 100 blocks and 250 kB.
const (
	formBlocks = 95
	formBytes  = 240_000
)

// State is a submitted view's inputs, by block ID and action ID.
type State map[string]map[string]struct {
	Value    string   `json:"value"` // of a text or number input
	Selected struct { // of a menu
		Value string `json:"value"`
	} `json:"selected_option"`
	Ticked []struct { // of checkboxes
		Value string `json:"value"`
	} `json:"selected_options"`
}

// Form edits a request's arguments. One revision of a request always gives the same Form. So nothing is stored while
// the modal is open, and any replica can build the Form again to read a submit.
type Form struct {
	request *approval.Request
	fields  []*field
	inputs  map[*field][]slack.Block
	leftOut []string // the names of the arguments with no room in the form, which keep their values
}

// New lays out the form for a request. It has a field for each property of the tool's schema, and for each other
// argument of the call. An argument that does not fit Slack's limits is left out, and keeps its value.
func New(r *approval.Request) *Form {
	properties := propertiesOf(r)
	f := &Form{request: r, inputs: map[*field][]slack.Block{}}
	hidden := r.Mask.Find(r.Call.Args) // where the secrets are
	placeholders := newPlaceholders(r.Call.Args)
	for i, p := range properties {
		field := newField(fmt.Sprintf("arg%d", i), p, r.Call.Args, hidden.Member(p.Name), placeholders)
		f.fields = append(f.fields, field)
		f.inputs[field] = field.inputs()
	}
	f.sortFields()
	f.dropFieldsThatDoNotFit()
	return f
}

// propertiesOf returns the properties of the tool's schema, and then one for each argument that the schema does not name.
func propertiesOf(r *approval.Request) []schema.Property {
	properties := schema.Parse(r.Schema).Properties()
	for _, key := range slices.Sorted(maps.Keys(r.Call.Args)) {
		if !slices.ContainsFunc(properties, func(p schema.Property) bool { return p.Name == key }) {
			extra := schema.Property{Name: key}
			if _, isText := r.Call.Args[key].(string); isText {
				extra.Type = "string"
			}
			properties = append(properties, extra)
		}
	}
	return properties
}

// sortFields puts first the arguments that fit one input, since they are the usual edits. The longer ones follow, and
// then those that the call does not have.
func (f *Form) sortFields() {
	rank := func(field *field) int {
		switch {
		case !field.given:
			return 2
		case len(f.inputs[field]) > 1:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(f.fields, func(a, b *field) int { return rank(a) - rank(b) })
}

// dropFieldsThatDoNotFit goes through the fields in order. It removes each one that would take the form past Slack's
// limits, and names it in f.leftOut.
func (f *Form) dropFieldsThatDoNotFit() {
	blocks, bytes := 0, 0
	f.fields = slices.DeleteFunc(f.fields, func(field *field) bool {
		inputs := f.inputs[field]
		encoded, _ := json.Marshal(inputs)
		if blocks+len(inputs) > formBlocks || bytes+len(encoded) > formBytes {
			f.leftOut = append(f.leftOut, render.ShowKey(field.label))
			return true
		}
		blocks += len(inputs)
		bytes += len(encoded)
		return false
	})
}

// View returns the Edit modal. about says which request is edited, and Slack sends it back with the submit.
func (f *Form) View(about render.Ref) slack.ModalViewRequest {
	blocks := []slack.Block{render.Heading(f.request.View())}
	if len(f.leftOut) > 0 {
		names := plaintext.Clip(strings.Join(f.leftOut, ", "), 1000)
		blocks = append(blocks, slack.NewContextBlock("", render.Plain("Too long for this form, and kept as they are: "+names)))
	}
	for _, field := range f.fields {
		blocks = append(blocks, f.inputs[field]...)
	}
	blocks = append(blocks, f.exactInput()...)
	help := "Nothing runs until you confirm, on the next screen."
	if slices.ContainsFunc(f.fields, func(field *field) bool { return !field.Required && field.notation != asChoice }) {
		help += ` Clear an optional field to leave it out. Type "" for empty text, or [] for an empty list.`
	} else if len(f.fields) == 0 {
		help = "This call has no arguments that can be edited here."
	}
	blocks = append(blocks, slack.NewContextBlock(render.HelpBlock, render.Plain(help)))
	return render.Modal("Edit call", render.FormEdit, "Review", about, blocks...)
}

const (
	exactLabel = "Take exactly as typed"
	exactBlock = "exact"
)

// exactInput returns checkboxes with which a person has a field taken exactly as typed. Slack may alter outer spaces,
// curly quotes and entities by itself, so Read otherwise ignores changes to those. Only text fields that hold some
// get a checkbox. It returns nil if there are none.
func (f *Form) exactInput() []slack.Block {
	var options []*slack.OptionBlockObject
	for _, field := range f.fields {
		if field.notation == asText && field.slackMayAlter() && len(options) < render.ChoicesInList {
			label := render.VisibleExcerpt(cmp.Or(field.label, `""`), 70)
			options = append(options, slack.NewOptionBlockObject(field.id, render.Plain(label), nil))
		}
	}
	if len(options) == 0 {
		return nil
	}
	hint := render.Plain("Tick a field to change its outer spaces, last line break, curly quotes or entities.")
	boxes := slack.NewCheckboxGroupsBlockElement(render.InputAction, options...)
	return []slack.Block{slack.NewInputBlock(exactBlock, render.Plain(exactLabel), hint, boxes).WithOptional(true)}
}

// IgnoredChanges names the arguments in which Read kept the original outer spaces, curly quotes or entities, although
// they came back changed. Call it after Read.
func (f *Form) IgnoredChanges() (names []string) {
	for _, field := range f.fields {
		if field.keptOriginal {
			names = append(names, field.label)
		}
	}
	return names
}

// Read returns all of the call's arguments, with the submitted edits applied. A cleared field is left out. If any
// field cannot be parsed, it returns nil and schema.FieldErrors. It does not check values against the schema.
func (f *Form) Read(inputs State) (approval.Args, error) {
	args := approval.Args{}
	problems := schema.FieldErrors{}
	maps.Copy(args, f.request.Call.Args)
	for _, field := range f.fields {
		value, given, err := field.read(inputs)
		switch {
		case err != nil:
			problems[field.Name] = err.Error()
		case given:
			args[field.Name] = value
		default:
			delete(args, field.Name)
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return args, nil
}

// ErrorsByBlock returns the messages that Slack is to show under the inputs when an edit is refused, by block ID.
// edited is what Read returned. An error about the whole call goes under the first field that was changed, or else under
// the first field. It returns nil if the form has no fields.
func (f *Form) ErrorsByBlock(err error, edited approval.Args) map[string]string {
	const maxChars = 500
	if len(f.fields) == 0 {
		return nil
	}
	firstChanged := slices.IndexFunc(f.fields, func(field *field) bool {
		value, given := edited[field.Name]
		return given != field.given || jsonval.Compact(value) != jsonval.Compact(field.value)
	})
	const firstInput = 0 // a long value is split over several inputs
	defaultBlock := f.fields[max(firstChanged, 0)].blockID(firstInput)
	problems, ok := errors.AsType[schema.FieldErrors](err)
	if !ok {
		return map[string]string{defaultBlock: render.VisibleExcerpt(render.Explain(err), maxChars)}
	}
	complaints := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(problems)) {
		block := defaultBlock
		if i := slices.IndexFunc(f.fields, func(field *field) bool { return field.Name == key }); i >= 0 {
			block = f.fields[i].blockID(firstInput)
		}
		complaints[block] = render.VisibleExcerpt(strings.TrimSpace(complaints[block]+" "+problems.Sentence(key)), maxChars)
	}
	return complaints
}

// Ticked lists the values of the ticked boxes in the inputs whose block IDs begin with prefix. The order of the
// inputs is not defined.
func (s State) Ticked(prefix string) (values []string) {
	for block, input := range s {
		for _, option := range input[render.InputAction].Ticked {
			if strings.HasPrefix(block, prefix) {
				values = append(values, option.Value)
			}
		}
	}
	return values
}

// DropEmpty removes the inputs that hold nothing, which then count as untouched. It is for a form that replaced
// another view, since Slack may submit the untouched inputs of such a form as empty.
func (s State) DropEmpty() {
	for block, inputs := range s {
		if input := inputs[render.InputAction]; input.Value == "" && input.Selected.Value == "" && len(input.Ticked) == 0 {
			delete(s, block)
		}
	}
}
