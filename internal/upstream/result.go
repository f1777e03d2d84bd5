package upstream

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
)

// Result is a tool's answer, as its server wrote it.
type Result struct {
	JSON json.RawMessage
	// Size is that of the whole reply. If Cut is set, JSON holds only its beginning.
	Size int
	Cut  bool
	// Typed is set if its server's revision of MCP gives a result a resultType.
	Typed  bool
	failed bool // says the part that was cut off
}

type content struct {
	Type, Text, URI, MimeType, Data string
	Resource                        *struct{ Text, URI, MimeType, Blob string }
}

// Value is the result as an agent is given it: {"output": the structured content, or else the text}.
// Text that says more than the structured content stands beside it. The error is the tool's own.
func (r Result) Value() (approval.Args, error) {
	var whole struct {
		Content           []content
		StructuredContent json.RawMessage
		IsError           bool
		ResultType        string
	}
	if err := json.Unmarshal(r.JSON, &whole); err != nil {
		return approval.Args{"unreadable": "The result was left out, as it is not in MCP's form: " + err.Error()}, nil
	}
	var texts []string
	for _, c := range whole.Content {
		texts = append(texts, c.words())
	}
	structured, _, _ := jsonval.Decode(whole.StructuredContent)
	value := approval.Args{"output": strings.Join(texts, "\n")}
	switch {
	case whole.ResultType == "input_required":
		return nil, errors.New("the server asked for further input, which mastbot does not give")
	case whole.IsError || r.failed:
		return nil, errors.New(cmp.Or(strings.Join(texts, "\n"), string(whole.StructuredContent), "the tool gave an error with no text"))
	case structured != nil && (!r.Cut || texts == nil):
		value["output"] = withoutMedia(structured)
		if more := slices.DeleteFunc(texts, func(text string) bool { return repeats(text, structured) }); len(more) > 0 {
			value["text"] = strings.Join(more, "\n")
		}
	}
	if r.Cut {
		value["truncated"] = fmt.Sprintf("The result was %d bytes and was cut to 256 KiB.", r.Size)
	}
	return value, nil
}

func (c content) words() string {
	switch {
	case c.Type == "text":
		return c.Text
	case c.Resource != nil && c.Resource.Blob != "":
		return c.Resource.URI + " " + leftOut(c.Resource.MimeType, c.Resource.Blob)
	case c.Resource != nil:
		return cmp.Or(c.Resource.Text, c.Resource.URI)
	case c.URI != "":
		return c.URI
	}
	return leftOut(cmp.Or(c.MimeType, c.Type), c.Data)
}

func leftOut(kind, encoded string) string {
	return fmt.Sprintf("(%s of about %d bytes was left out, as it is not text)", cmp.Or(kind, "data"), base64.StdEncoding.DecodedLen(len(encoded)))
}

// withoutMedia replaces, in place, the encoded bytes of images and the like that structured content holds.
func withoutMedia(value any) any {
	for _, child := range jsonval.Children(value) {
		withoutMedia(child)
	}
	object, _ := value.(jsonval.Object)
	kind, isTyped := object["mimeType"].(string)
	for _, key := range []string{"data", "blob"} {
		if encoded, isText := object[key].(string); isText && isTyped && !strings.HasPrefix(kind, "text/") && !strings.ContainsAny(encoded, " {") {
			object[key] = leftOut(kind, encoded)
		}
	}
	return value
}

// repeats reports whether a text only says again what the structured content, or a member of it, says.
func repeats(text string, structured any) bool {
	parsed, _, notJSON := jsonval.Decode([]byte(text))
	same := func(value any) bool { return value == any(text) || notJSON == nil && reflect.DeepEqual(parsed, value) }
	for _, member := range jsonval.Children(structured) {
		if same(member) {
			return true
		}
		for _, item := range jsonval.Children(member) { // a list is sent as a text for each item
			if same(item) {
				return true
			}
		}
	}
	return same(structured)
}
