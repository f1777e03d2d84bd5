package form

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/slackui/internal/render"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

// reviewOf is the review of an edit of r to args.
func reviewOf(r *approval.Request, args approval.Args) slack.ModalViewRequest {
	edited := *r
	edited.Call.Args = args
	return ReviewView(render.Ref{}, &requests.Review{Call: edited.View(), Diff: r.Mask.Diff("", r.Call.Args, args, false)}, nil)
}

func submit(t testing.TB, r *approval.Request, typed map[string]string, rewrites slacksim.Rewrites) (approval.Args, error) {
	t.Helper()
	state, err := rendertest.Shown(t, New(r).View(render.Ref{})).State(typed, rewrites)
	if err != nil {
		t.Fatal(err)
	}
	return New(r).Read(rendertest.Convert[State](state))
}

var everyRewrite = []slacksim.Rewrites{{}, {Trim: true}, {CurlQuotes: true, CRLF: true}, {Trim: true, CurlQuotes: true, CRLF: true, Entities: true}}

// checkCall holds a call to the promises of the card and the form. other has different values for some arguments.
func checkCall(t *testing.T, tool string, declared []byte, args, other approval.Args) (edits int) {
	t.Helper()
	r := rendertest.PendingRequest(tool, declared, args)
	rendertest.Posted(t, render.Card(rendertest.CardOf(r), "", false))
	rendertest.Shown(t, render.NewPages(rendertest.CardOf(r), render.Ref{}, nil).View(0))
	for _, rewrites := range everyRewrite {
		if got, err := submit(t, r, nil, rewrites); err != nil || !reflect.DeepEqual(got, args) {
			t.Fatalf("%s: untouched under %+v, %s became %s (%v)", tool, rewrites, jsonval.Compact(args), jsonval.Compact(got), err)
		}
	}
	before := rendertest.Shown(t, New(r).View(render.Ref{})).Values()
	for key, value := range other {
		want := maps.Clone(args)
		want[key] = value
		target := New(rendertest.PendingRequest(tool, declared, want))
		typed, fits := rendertest.Shown(t, target.View(render.Ref{})).Values()[key]
		was, single := before[key]
		if !fits || !single || !typeable(was, typed) || notationOf(target, key) != notationOf(New(r), key) || jsonval.Compact(value) == jsonval.Compact(args[key]) {
			continue
		}
		got, err := submit(t, r, map[string]string{key: typed}, slacksim.Rewrites{})
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s: typing %q into %s made %s of %s (%v)", tool, typed, key, jsonval.Compact(got), jsonval.Compact(args), err)
		}
		rendertest.Shown(t, reviewOf(r, got))
		record := r.Record(approval.EventEdited, time.Now(), approval.Person{SlackID: "U0ANA"})
		record.Args, record.ProposedArgs = r.Mask.Args(got), record.Args
		rendertest.Posted(t, render.AuditReply(&record, r.View()))
		edits++
	}
	return edits
}

func notationOf(f *Form, key string) notation {
	return f.fields[slices.IndexFunc(f.fields, func(field *field) bool { return field.Name == key })].notation
}

// typeable leaves out what a person cannot ask for by typing: stand-ins, and outer white space.
func typeable(was, typed string) bool {
	return !strings.Contains(typed, mask.Mark) && !strings.Contains(typed, "⟨") && typed == strings.TrimSpace(typed) &&
		(!strings.Contains(was, "\n") || was == strings.TrimSpace(was))
}

const formSchema = `{"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}, "note": {"type": ["string", "null"]},
"count": {"type": "integer"}, "ratio": {"type": "number"}, "on": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}, "password": {"type": "string"},
"ports": {"type": "array", "items": {"type": "integer"}}, "spec": {"type": "object"}}}`

func TestWhatTypingMeans(t *testing.T) {
	const original = `{"count":1,"name":"a","note":"b","on":true,"password":"hunter2!","ports":[1],"spec":{"token":"t0ken-value","x":1}}`
	for _, c := range []struct{ key, typed, want string }{
		{"name", "007", `"007"`}, {"name", "null", `"null"`}, {"name", `""`, `""`}, {"name", "“”", `""`},
		{"note", "", "absent"}, {"note", "null", "null"}, {"note", `"null"`, `"null"`},
		{"count", "0", "0"}, {"count", " 12 ", "12"}, {"count", "", "absent"}, {"count", "1,5", "count must be a whole number, in digits only."},
		{"ratio", "-0.5", "-0.5"}, {"ratio", "NaN", "ratio must be a number, such as 4 or 2.5."},
		{"on", "false", "false"}, {"on", "null", "null"}, {"on", "(not set)", "absent"},
		{"ports", "80\n\n443\n", "[80,443]"}, {"ports", "[]", "[]"}, {"ports", "80\nhttp", "ports has item 2, which must be a whole number, in digits only."},
		{"password", "new one", `"new one"`}, {"password", "•••• (9 bytes)", "password " + errMaskEdited.Error() + "."},
		{"spec", "{}", "{}"}, {"spec", `{"token": "•••• (11 bytes)"}`, `{"token":"t0ken-value"}`},
		{"spec", "{“x”: 2}", "curly quotes"}, {"spec", "{\n\"x\": two}", "spec is not valid JSON near line 2; text needs double quotes."},
	} {
		args := rendertest.Convert[approval.Args](json.RawMessage(original))
		edited, err := submit(t, rendertest.PendingRequest("t", []byte(formSchema), args), map[string]string{c.key: c.typed}, slacksim.Rewrites{})
		value, given := edited[c.key]
		delete(edited, c.key)
		switch {
		case err != nil && strings.Contains(err.Error(), c.want):
		case err != nil, given == (c.want == "absent"), given && jsonval.Compact(value) != c.want:
			t.Errorf("typing %q into %s gave %s, %v", c.typed, c.key, jsonval.Compact(value), err)
		default:
			delete(args, c.key)
			if !reflect.DeepEqual(edited, args) {
				t.Errorf("typing into %s changed the rest to %v", c.key, edited)
			}
		}
	}
}

func TestManyAndLongChoices(t *testing.T) {
	for _, count := range []int{99, 100, 250, 1500} {
		var choices []any
		for i := range count {
			choices = append(choices, fmt.Sprintf("%s%04d%[1]s", strings.Repeat("long-", 10), i))
		}
		declared := jsonval.Compact(approval.Args{"properties": approval.Args{"zone": approval.Args{"type": "string", "enum": choices}}})
		if checkCall(t, "t", []byte(declared), approval.Args{"zone": choices[3]}, approval.Args{"zone": choices[count-1]}) != 1 {
			t.Errorf("one of %d choices could not be picked", count)
		}
	}
}

func TestWhatHasNoRoomIsKeptAndNamed(t *testing.T) {
	properties, args := approval.Args{"blob": approval.Args{"type": "string"}}, approval.Args{"blob": strings.Repeat("<", 900_000)}
	for i := range 150 {
		properties[fmt.Sprint("p", i)] = approval.Args{"type": "integer"}
	}
	args["p149"] = 1.0
	declared := []byte(jsonval.Compact(approval.Args{"properties": properties}))
	view := rendertest.Shown(t, New(rendertest.PendingRequest("t", declared, args)).View(render.Ref{}))
	if checkCall(t, "t", declared, args, approval.Args{"p149": 2.0}) != 1 || !strings.Contains(view.String(), "kept as they are: blob") {
		t.Fatalf("%.300s", view)
	}
}

func TestAToolWithNoSchemaHasNoEditAndSaysWhy(t *testing.T) {
	blocks := rendertest.Posted(t, render.Card(rendertest.CardOf(rendertest.PendingRequest("t", nil, approval.Args{"a": "x"})), "", false))
	if fmt.Sprint(blocks.Buttons()) != "[Approve Reject]" || !strings.Contains(blocks.String(), "Editing is off") {
		t.Fatal(blocks.Buttons(), blocks)
	}
}

func TestEditingALineLeavesTheOthersAlone(t *testing.T) {
	for _, c := range []struct{ stored, old, replacement, want string }{
		{"  a: 1\r\n  b: 'x' \r\n", "a: 1", "a: 2", "  a: 2\r\n  b: 'x' \r\n"},
		{"a:\n  b: 1\n  c: 2\n\n", "a:\n", "", "  b: 1\n  c: 2\n\n"},
		{"a: 1\npassword: s3cret-one\nb: 2\npassword: s3cret-two\n", "b: 2", "b: 3", "a: 1\npassword: s3cret-one\nb: 3\npassword: s3cret-two\n"},
		{"x\u202ey 1\nz", " 1", " 2", "x\u202ey 2\nz"},
		{"a\r\nb\nc\n", "b", "B", "a\r\nB\nc\n"},
		{"A_TOKEN=s3cret-one\nB_TOKEN=s3cret-two", "A_TOKEN=•••• (10 bytes)\nB", "C", "C_TOKEN=s3cret-two"},
		{"if x:\n    stop()\nstop()\nend\n", "if x:\n    stop()\n", "", "stop()\nend\n"},
		{"  a\nb", "  a\nb", "x", "x"},
		{"<b>\nx", "<b>\nx", "&lt;b&gt;\ny", "&lt;b&gt;\ny"},
		{`sh -c "a" 1 'b'`, "1", "2", `sh -c "a" 2 'b'`},
	} {
		r := rendertest.PendingRequest("t", []byte(formSchema), approval.Args{"name": c.stored})
		typed := strings.Replace(rendertest.Shown(t, New(r).View(render.Ref{})).Values()["name"], c.old, c.replacement, 1)
		if got, err := submit(t, r, map[string]string{"name": typed}, slacksim.Rewrites{Trim: true, CurlQuotes: true, CRLF: true}); err != nil || got["name"] != c.want {
			t.Errorf("%q became %q (%v)", c.stored, got["name"], err)
		}
	}
}

func TestTheFormShowsNothingThatTheCardMasks(t *testing.T) {
	args := approval.Args{"name": "a", "spec": approval.Args{"credentials": approval.Args{"pin": "731", "n": 5252525.0}, "x": 1.0}}
	r := rendertest.PendingRequest("t", []byte(formSchema), args)
	spec := rendertest.Shown(t, New(r).View(render.Ref{})).Values()["spec"]
	got, err := submit(t, r, map[string]string{"spec": strings.Replace(spec, `"x": 1`, `"x": 2`, 1)}, slacksim.Rewrites{})
	if strings.Contains(spec, "731") || strings.Contains(spec, "52") || jsonval.Compact(got["spec"]) != `{"credentials":{"n":5252525,"pin":"731"},"x":2}` {
		t.Fatal(spec, got, err)
	}
}

func TestAListsSecretIsMaskedAndMasksDifferAcrossFields(t *testing.T) {
	const declared = `{"properties": {"argv": {"type": "array", "items": {"type": "string"}}, "a_token": {"type": "string"}, "b_token": {"type": "string"}}}`
	r := rendertest.PendingRequest("t", []byte(declared), approval.Args{"argv": []any{"--password", "abc", "go"}, "a_token": "first-1", "b_token": "other-2"})
	values := rendertest.Shown(t, New(r).View(render.Ref{})).Values()
	got, err := submit(t, r, map[string]string{"argv": values["argv"] + "\nnow", "b_token": values["a_token"]}, slacksim.Rewrites{})
	if strings.Contains(values["argv"], "abc") || jsonval.Compact(got) != `{"a_token":"first-1","argv":["--password","abc","go","now"],"b_token":"first-1"}` {
		t.Fatal(values, got, err)
	}
}

func FuzzForm(f *testing.F) {
	f.Add("a\r\n b ", "a\n c")
	f.Add("password: hunter22\n\u200b", "password: •••• (8 bytes)x")
	f.Add(`{"a":"&amp;"}`, "[1,")
	f.Fuzz(func(t *testing.T, stored, typed string) {
		args, err := approval.Normalize(approval.Args{"name": stored, "spec": approval.Args{stored: stored}, "count": 1})
		if err != nil {
			return
		}
		checkCall(t, stored, []byte(formSchema), args, nil)
		r := rendertest.PendingRequest("t", []byte(formSchema), args)
		for _, field := range New(r).fields {
			inputs := rendertest.Convert[State](approval.Args{field.blockID(0): approval.Args{render.InputAction: approval.Args{"value": typed}}})
			got, err := New(r).Read(inputs)
			rest := maps.Clone(args)
			delete(got, field.Name)
			delete(rest, field.Name)
			if err == nil && !reflect.DeepEqual(got, rest) {
				t.Fatalf("typing into %s changed the rest to %v", field.Name, got)
			}
		}
	})
}

func TestAnEditThatSlackCouldHaveMadeIsNamedOrTakenExactly(t *testing.T) {
	for stored, typed := range map[string]string{"a &amp;&amp; b": "a && b", "last line\n": "last line", "one\ntwo\n": "one\n2"} {
		r := rendertest.PendingRequest("t", []byte(formSchema), approval.Args{"name": stored, "count": 1.0})
		for _, exact := range []string{"", "name"} {
			f := New(r)
			state, err := rendertest.Shown(t, f.View(render.Ref{})).State(map[string]string{"name": typed, "count": "2", exactLabel: exact}, slacksim.Rewrites{})
			if err != nil {
				t.Fatal(err)
			}
			got, err := f.Read(rendertest.Convert[State](state))
			if applied, named := got["name"] == typed, f.IgnoredChanges() != nil; err != nil || applied != (exact != "") || named == applied {
				t.Errorf("%q typed as %q became %q, and the review names %v (%v)", stored, typed, got["name"], f.IgnoredChanges(), err)
			}
		}
	}
}

func TestTheLargestCardAndReviewFit(t *testing.T) {
	huge, args := strings.Repeat("<\u200b", 5000), approval.Args{}
	for i := range 40 {
		args[fmt.Sprint(huge[:400], i)] = huge
	}
	r := rendertest.PendingRequest(huge, nil, args)
	r.Purpose, r.Preview = huge, &approval.Preview{Diff: strings.Split(strings.Repeat(huge+"\n", 30), "\n"), Failure: huge, Pinned: true}
	for range 19 {
		r.Steps = append(r.Steps, approval.Step{Tool: huge})
	}
	rendertest.Posted(t, render.Card(rendertest.CardOf(r), "", false))
	review := reviewOf(r, approval.Args{"a": huge})
	if text, _ := json.Marshal(rendertest.Shown(t, review).Node); len(text) > maxAckBytes {
		t.Fatalf("the review is %d bytes", len(text))
	}
	r.Proposed = args
	r.State, r.Ending = approval.Failed, &approval.Ending{State: approval.Failed, Reason: huge, Result: args}
	record := r.EndRecord()
	record.Note = huge
	rendertest.Posted(t, render.Card(rendertest.CardOf(r), "", false))
	rendertest.Posted(t, render.AuditReply(&record, r.View()))
	rendertest.Posted(t, render.ThreadReport(&record))
}

// An agent could otherwise write a mask into a harmless argument, and have an approver's edit fill in the secret unseen.
func TestTextThatLooksLikeAStandInStaysTextInAnEdit(t *testing.T) {
	const declared = `{"properties": {"password": {"type": "string"}, "body": {"type": "string"}, "title": {"type": "string"}}}`
	for _, body := range []string{
		"see •••• (8 bytes)",
		"see •••• (8 bytes), •••• (8 bytes #1) and •••• (8 bytes #2)",
		"see ⟨U+200B⟩",
		"see ⟨U+200B⟩ and \u200b",
	} {
		r := rendertest.PendingRequest("t", []byte(declared), approval.Args{"password": "hunter22", "title": "a\u200bb v1", "body": body + " v1"})
		typed := rendertest.Shown(t, New(r).View(render.Ref{})).Values()
		for name, value := range typed {
			typed[name] = strings.Replace(value, "v1", "v2", 1)
		}
		got, err := submit(t, r, typed, slacksim.Rewrites{})
		want := approval.Args{"password": "hunter22", "title": "a\u200bb v2", "body": body + " v2"}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("the edit gave %q, %v", got, err)
		}
	}
}
