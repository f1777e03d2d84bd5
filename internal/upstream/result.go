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

// This file turns the result of an MCP tool call into what an agent is given. MCP's result has a list of content
// blocks, and may also have structuredContent, which is a JSON value. Servers often say the same thing in both.

// Result is a tool's answer, as its server wrote it.
type Result struct {
	JSON json.RawMessage
	// Size is the length in bytes of the server's whole reply.
	Size int
	// Cut is set if the reply was too large to keep. JSON then holds the start of the result, with its brackets closed.
	Cut bool
	// HasResultType is set if its server speaks MCP 2026-07-28 or later. A result then has a field resultType, such as
	// "complete" or "input_required".
	HasResultType  bool
	endSaysIsError bool // the result was cut, and its end had "isError": true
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
	structured, _, _ := jsonval.Decode(whole.StructuredContent) // nil if there is none
	value := approval.Args{"output": strings.Join(texts, "\n")}
	// These compare raw JSON, in which "" is a field that is absent.
	isError := r.endSaysIsError || !slices.Contains([]string{"", "false", "null"}, string(whole.IsError))
	isComplete := slices.Contains([]string{"", `""`, `"complete"`, "null"}, string(whole.ResultType))
	switch {
	case string(whole.ResultType) == `"input_required"`:
		// OwnWords marks an error that quotes nothing from the server.
		return nil, calls.OwnWords{Err: errors.New("the server asked for further input, which mastbot does not give")}
	case isError:
		words := errorText(texts, structured)
		if r.Cut {
			words += "\n" + calls.CutNote(r.Size, len(words))
		}
		return nil, errors.New(words)
	case !isComplete:
		return nil, fmt.Errorf("%w: the server's answer has the type %s, and so the call may not have finished",
			approval.ErrOutcomeUnknown, whole.ResultType)
	case structured != nil && (!r.Cut || texts == nil): // a cut result is given as text, if it has any
		more := withoutRepeats(texts, structured)
		value["output"] = stripMedia(structured)
		more = withoutRepeats(more, structured) // the note for an image's block may now be in both
		if len(more) > 0 {
			value["text"] = strings.Join(more, "\n")
		}
	}
	if r.Cut {
		value["truncated"] = calls.CutNote(r.Size, len(jsonval.Compact(value)))
	}
	return value, nil
}

// textsOf gives each block of a result's content as text. Content that is not a list of blocks is given as it came.
func textsOf(raw json.RawMessage) (texts []string) {
	var blocks []content
	if raw != nil && json.Unmarshal(raw, &blocks) != nil {
		value, _, _ := jsonval.Decode(raw)
		return []string{jsonval.StringOrJSON(value)}
	}
	for _, block := range blocks {
		texts = append(texts, block.asText())
	}
	return texts
}

// errorText is all that an error result says: its texts, and its structured content unless one of those repeats it.
func errorText(texts []string, structured any) string {
	equalsStructured := func(text string) bool {
		parsed, _, _ := jsonval.Decode([]byte(text))
		return reflect.DeepEqual(parsed, structured)
	}
	if structured != nil {
		i := slices.IndexFunc(texts, equalsStructured)
		stripMedia(structured)
		switch {
		case i < 0:
			texts = append(texts, jsonval.Compact(structured))
		case !equalsStructured(texts[i]): // the text still has the binary data
			texts[i] = jsonval.Compact(structured)
		}
	}
	return cmp.Or(strings.Join(texts, "\n"), "the tool gave an error with no text")
}

// asText returns a block as text. Binary data is replaced by a note of its type and size.
func (c content) asText() string {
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

// leftOut returns the note that stands in place of some base64 data. kind is its MIME type, if that is known.
func leftOut(kind, encoded string) string {
	size := base64.StdEncoding.DecodedLen(len(encoded))
	return fmt.Sprintf("(%s of about %d bytes was left out, as it is not text)", cmp.Or(kind, "data"), size)
}

// stripMedia changes structured content in place, and returns it. In each object whose mimeType is not text, such as
// {"mimeType": "image/png", "data": "iVBOR…"}, it replaces the base64 under "data" or "blob" with a short note.
func stripMedia(value any) any {
	for _, child := range jsonval.Children(value) {
		stripMedia(child)
	}
	object, _ := value.(jsonval.Object)
	kind, hasKind := object["mimeType"].(string)
	if !hasKind || strings.HasPrefix(kind, "text/") {
		return value
	}
	for _, key := range []string{"data", "blob"} {
		if encoded, _ := object[key].(string); isBase64(encoded) {
			object[key] = leftOut(kind, encoded)
		}
	}
	return value
}

// isBase64 reports whether a text looks like base64, alone or in a data: URL. JSON such as 1234 or true does not count.
func isBase64(text string) bool {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_=\r\n"
	if strings.HasPrefix(text, "data:") {
		_, text, _ = strings.Cut(text, ";base64,")
	}
	return text != "" && strings.Trim(text, alphabet) == "" && !json.Valid([]byte(text))
}

// withoutRepeats deletes each text that only says again what the structured content, or a member of it, says.
func withoutRepeats(texts []string, structured any) []string {
	if len(texts) == 0 {
		return nil
	}
	said := map[string]bool{jsonval.Compact(structured): true} // as compact JSON
	for _, member := range jsonval.Children(structured) {
		said[jsonval.Compact(member)] = true
		for _, item := range jsonval.Children(member) { // a list is sent as a text for each item
			said[jsonval.Compact(item)] = true
		}
	}
	return slices.DeleteFunc(texts, func(text string) bool {
		parsed, _, err := jsonval.Decode([]byte(text))
		return (err == nil && said[jsonval.Compact(parsed)]) || said[jsonval.Compact(text)]
	})
}

// AsksForInput reports whether the result is a server's request for more input, and not the tool's answer. Only a
// server with HasResultType can make one.
func (r Result) AsksForInput() bool {
	// The search for the word saves decoding almost every result.
	if !r.HasResultType || !bytes.Contains(r.JSON, []byte(`"input_required"`)) {
		return false
	}
	var head struct{ ResultType string }
	err := json.Unmarshal(r.JSON, &head)
	return err == nil && head.ResultType == "input_required"
}
