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
	Value    string `json:"value"`
	Selected struct {
		Value string `json:"value"`
	} `json:"selected_option"`
	Ticked []struct {
		Value string `json:"value"`
	} `json:"selected_options"`
}

// Form edits a request's arguments. It is a function of the request's revision
// alone, so any replica can rebuild it to read a submit.
type Form struct {
	request *approval.Request
	fields  []*field
	inputs  map[*field][]slack.Block
	kept    []string // arguments with no room in the form, which keep their values
}

// New lays out the form for a request. It has a field for each property of the tool's schema, and for each other
// argument of the call. An argument that does not fit Slack's limits is left out, and keeps its value.
func New(r *approval.Request) *Form {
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
	f := &Form{request: r, inputs: map[*field][]slack.Block{}}
	hidden := r.Mask.Find(r.Call.Args)
	weights := map[*field]int{} // bytes of JSON
	standIns := newStandIns()
	for i, p := range properties {
		field := newField(fmt.Sprintf("arg%d", i), p, r.Call.Args, hidden.Member(p.Name), standIns)
		f.fields = append(f.fields, field)
		f.inputs[field] = field.inputs()
		text, _ := json.Marshal(f.inputs[field])
		weights[field] = len(text)
	}
	// The arguments that the call has come first. Of those, the ones that fit one input lead, since they are the usual edits.
	rank := func(field *field) int {
		if !field.given {
			return 2
		}
		return min(len(f.inputs[field])-1, 1)
	}
	slices.SortStableFunc(f.fields, func(a, b *field) int { return rank(a) - rank(b) })
	blocks, bytes := 0, 0
	f.fields = slices.DeleteFunc(f.fields, func(field *field) bool {
		if blocks+len(f.inputs[field]) > formBlocks || bytes+weights[field] > formBytes {
			f.kept = append(f.kept, render.ShowKey(field.label))
			return true
		}
		blocks += len(f.inputs[field])
		bytes += weights[field]
		return false
	})
	return f
}

// View returns the Edit modal, which carries about back on submit.
func (f *Form) View(about render.Ref) slack.ModalViewRequest {
	blocks := []slack.Block{render.Heading(f.request.View())}
	if len(f.kept) > 0 {
		blocks = append(blocks, slack.NewContextBlock("", render.Plain("Too long for this form, and kept as they are: "+plaintext.Clip(strings.Join(f.kept, ", "), 1000))))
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
	return render.Modal("Edit call", render.FormEdit, "Review", about, append(blocks, slack.NewContextBlock(render.HelpBlock, render.Plain(help)))...)
}

const (
	exactLabel = "Take exactly as typed"
	exactBlock = "exact"
)

// exactInput returns checkboxes with which a person has a field taken exactly as typed. It lists only fields in
// which an edit could be mistaken for Slack's own rewriting, and returns nil if there are none.
func (f *Form) exactInput() []slack.Block {
	var options []*slack.OptionBlockObject
	for _, field := range f.fields {
		if field.notation == asText && field.ambiguous() && len(options) < render.ChoicesInList {
			options = append(options, slack.NewOptionBlockObject(field.id, render.Plain(render.Excerpt(cmp.Or(field.label, `""`), 70)), nil))
		}
	}
	if len(options) == 0 {
		return nil
	}
	hint := render.Plain("Tick a field to change its outer spaces, last line break, curly quotes or entities.")
	return []slack.Block{slack.NewInputBlock(exactBlock, render.Plain(exactLabel), hint, slack.NewCheckboxGroupsBlockElement(render.InputAction, options...)).WithOptional(true)}
}

// Overruled names the arguments in which Read kept the original outer spaces, curly quotes or entities, although
// they came back changed. Call it after Read.
func (f *Form) Overruled() (names []string) {
	for _, field := range f.fields {
		if field.overruled {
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
		switch value, given, err := field.read(inputs); {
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

// Complain returns the messages for an error, by the block ID of the input that each is about. An error about the
// whole call goes on the first field that was changed. It returns nil if the form has no fields.
func (f *Form) Complain(err error, edited approval.Args) map[string]string {
	if len(f.fields) == 0 {
		return nil
	}
	changed := slices.IndexFunc(f.fields, func(field *field) bool {
		value, given := edited[field.Name]
		return given != field.given || jsonval.Compact(value) != jsonval.Compact(field.value)
	})
	general := f.fields[max(changed, 0)].blockID(0)
	problems, ok := errors.AsType[schema.FieldErrors](err)
	if !ok {
		return map[string]string{general: render.Excerpt(render.Explain(err), 500)}
	}
	complaints := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(problems)) {
		block := general
		if i := slices.IndexFunc(f.fields, func(field *field) bool { return field.Name == key }); i >= 0 {
			block = f.fields[i].blockID(0)
		}
		complaints[block] = render.Excerpt(strings.TrimSpace(complaints[block]+" "+problems.Sentence(key)), 500)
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

// DropEmpty removes the inputs that hold nothing, which then count as untouched.
func (s State) DropEmpty() {
	for block, inputs := range s {
		if input := inputs[render.InputAction]; input.Value == "" && input.Selected.Value == "" && len(input.Ticked) == 0 {
			delete(s, block)
		}
	}
}
