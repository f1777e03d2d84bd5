package upstream

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Result is a tool's answer, as its server wrote it.
type Result struct {
	JSON json.RawMessage
	// Size is that of the whole reply. If Cut is set, JSON holds only its beginning.
	Size int
	Cut  bool
	// Typed is set if its server's revision of MCP gives a result a resultType.
	Typed  bool
	failed bool // the part that was cut off says isError
}

// content is one block of a result's content.
type content struct {
	Type, Text, URI, MimeType, Data string
	Resource                        *struct{ Text, URI, MimeType, Blob string }
}

// Value returns the result as an agent is given it. "output" holds the structured content, or else the text. Text
// that says more than the structured content is under "text".
//
// If the tool failed, the error holds its words. The error wraps approval.ErrOutcomeUnknown if the result is
// malformed, or has a type that mastbot does not know.
func (r Result) Value() (approval.Args, error) {
	var whole *struct{ Content, StructuredContent, IsError, ResultType json.RawMessage }
	if json.Unmarshal(r.JSON, &whole) != nil || whole == nil {
		return nil, fmt.Errorf("%w: the server's answer is not in MCP's form: %s", approval.ErrOutcomeUnknown, r.JSON)
	}
	texts := textsOf(whole.Content)
	structured, _, _ := jsonval.Decode(whole.StructuredContent)
	value := approval.Args{"output": strings.Join(texts, "\n")}
	switch {
	case string(whole.ResultType) == `"input_required"`:
		return nil, calls.OwnWords{Err: errors.New("the server asked for further input, which mastbot does not give")}
	case r.failed, !slices.Contains([]string{"", "false", "null"}, string(whole.IsError)):
		return nil, errors.New(errorText(texts, structured))
	case !slices.Contains([]string{"", `""`, `"complete"`, "null"}, string(whole.ResultType)):
		return nil, fmt.Errorf("%w: the server's answer has the type %s, and so the call may not have finished", approval.ErrOutcomeUnknown, whole.ResultType)
	case structured != nil && (!r.Cut || texts == nil): // a cut result is given as text, if it has any
		value["output"] = withoutMedia(structured)
		if more := slices.DeleteFunc(texts, func(text string) bool { return repeats(text, structured) }); len(more) > 0 {
			value["text"] = strings.Join(more, "\n")
		}
	}
	if r.Cut {
		// More than 256 KiB may be kept here, but calls.Bound cuts it to that before an agent sees it.
		value["truncated"] = fmt.Sprintf("The result was %d bytes and was cut to 256 KiB.", r.Size)
	}
	return value, nil
}

// textsOf gives each block of a result's content as text. Content that is not a list of blocks is given as it came.
func textsOf(raw json.RawMessage) (texts []string) {
	var blocks []content
	if raw != nil && json.Unmarshal(raw, &blocks) != nil {
		value, _, _ := jsonval.Decode(raw)
		return []string{jsonval.Text(value)}
	}
	for _, block := range blocks {
		texts = append(texts, block.words())
	}
	return texts
}

// errorText is all that an error result says: its texts, and its structured content unless one of those repeats it.
func errorText(texts []string, structured any) string {
	whole := func(text string) bool {
		parsed, _, _ := jsonval.Decode([]byte(text))
		return reflect.DeepEqual(parsed, structured)
	}
	if structured != nil && !slices.ContainsFunc(texts, whole) {
		texts = append(texts, jsonval.Compact(withoutMedia(structured)))
	}
	return cmp.Or(strings.Join(texts, "\n"), "the tool gave an error with no text")
}

// words returns a block as text. Binary data is replaced by a note of its type and size.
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
		// Base64 has no space or brace, so a value that has one is text, and stays.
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

// AsksForInput reports whether the result is a server's request for more input, and not the tool's answer.
func (r Result) AsksForInput() bool {
	var head struct{ ResultType string }
	return r.Typed && bytes.Contains(r.JSON, []byte(`"input_required"`)) && json.Unmarshal(r.JSON, &head) == nil && head.ResultType == "input_required"
}
