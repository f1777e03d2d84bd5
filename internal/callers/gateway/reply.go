package gateway

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// reply writes the HTTP response to one tool call. That is one JSON-RPC message, unless the call has to wait. Then
// keepAlive turns the response into a stream of server-sent events, and the message is the last of them.
type reply struct {
	w      http.ResponseWriter
	rpc    rpc         // the call that is being answered
	header http.Header // of the HTTP request, so that it can be compared with rpc
	// wantsResultType is set if the caller speaks MCP's revision 2026-07-28 or later, where each result has a resultType.
	wantsResultType bool
	streaming       bool // keepAlive has begun a stream
	progress        int  // how many progress notifications have been sent
}

const writeTimeout = time.Minute

// write sends parts to the caller at once, and gives up after writeTimeout.
func (r *reply) write(parts ...[]byte) error {
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	for _, part := range parts {
		if _, err := r.w.Write(part); err != nil {
			return err
		}
	}
	return control.Flush()
}

// keepAlive shows the caller that its call still waits, and turns the reply into a stream. It sends words in a progress
// notification if the caller asked for those. Otherwise it sends a comment line, which clients ignore.
func (r *reply) keepAlive(words string) {
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("Cache-Control", "no-cache")
		r.w.Header().Set("X-Accel-Buffering", "no")
	}
	event := []byte(": waiting\n\n")
	if token := r.rpc.Params.Meta.ProgressToken; token != nil {
		r.progress++
		notification := jsonval.Object{
			"jsonrpc": "2.0",
			"method":  "notifications/progress",
			"params":  jsonval.Object{"progressToken": token, "progress": r.progress, "message": words},
		}
		event = fmt.Appendf(nil, "event: message\ndata: %s\n\n", jsonval.Compact(notification))
	}
	_ = r.write(event)
}

// send ends the reply with a result, which is JSON. If the caller wants a resultType and the result has none, send adds
// one without decoding the result: {"content":[]} becomes {"resultType":"complete","content":[]}.
// In a stream, result must have no line break, since it goes on one data line.
func (r *reply) send(result []byte, hasResultType bool) error {
	head := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":`, r.rpc.ID)
	tail := []byte("}")
	members, isObject := bytes.CutPrefix(result, []byte("{"))
	if isObject && r.wantsResultType && !hasResultType {
		head = append(head, `{"resultType":"complete"`...)
		result = members
		isEmpty := bytes.HasPrefix(bytes.TrimSpace(members), []byte("}"))
		if !isEmpty {
			head = append(head, ',')
		}
	}
	if r.streaming {
		return r.write([]byte("event: message\ndata: "), head, result, []byte("}\n\n"))
	}
	r.w.Header().Set("Content-Type", "application/json")
	r.w.Header().Set("Content-Length", strconv.Itoa(len(head)+len(result)+len(tail)))
	return r.write(head, result, tail)
}

type textBlock struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// blockOf returns a text as one item of a result's content.
func blockOf(text string) json.RawMessage {
	return json.RawMessage(jsonval.Compact(textBlock{"text", text}))
}

// toolResult is an MCP result, with what its server wrote left as it is.
type toolResult struct {
	Content    []json.RawMessage `json:"content"`
	Structured json.RawMessage   `json:"structuredContent,omitempty"`
	IsError    bool              `json:"isError,omitempty"`
}

// allAsContent returns a result's content, for an answer that can have no structured content. That is added as a last
// text, unless one of the texts already says it.
func (t toolResult) allAsContent() []json.RawMessage {
	structured, _, _ := jsonval.Decode(t.Structured) // nil if it is absent or null
	if structured == nil {
		return t.Content
	}
	forms := []string{jsonval.Compact(structured)}
	// Many servers wrap what they also send as text in an object with one member, as in {"result": "ok"}.
	if object, _ := structured.(jsonval.Object); len(object) == 1 {
		for _, member := range object {
			forms = append(forms, jsonval.StringOrJSON(member))
		}
	}
	saysIt := func(item json.RawMessage) bool {
		var block textBlock
		_ = json.Unmarshal(item, &block) // anything but a text stays empty
		parsed, _, err := jsonval.Decode([]byte(block.Text))
		return slices.Contains(forms, block.Text) || (err == nil && slices.Contains(forms, jsonval.Compact(parsed)))
	}
	if slices.ContainsFunc(t.Content, saysIt) {
		return t.Content
	}
	return append(t.Content, blockOf(string(t.Structured)))
}

func (r *reply) sendResult(result toolResult) error {
	const hasResultType = false // toolResult has no such field
	return r.send([]byte(jsonval.Compact(result)), hasResultType)
}

// sendError ends the reply with an error result in text alone, which is the one form that every client shows its model whole.
func (r *reply) sendError(words string) {
	_ = r.sendResult(toolResult{Content: []json.RawMessage{blockOf(words)}, IsError: true})
}

// sendHeaderMismatch ends the reply with a protocol error, which says that the named header does not match the body.
// MCP repeats parts of a call, such as its tool's name, in headers. This sets the HTTP status, so it cannot follow keepAlive.
func (r *reply) sendHeaderMismatch(name string) {
	failure := jsonval.Object{"code": mcp.CodeHeaderMismatch, "message": "the header " + name + " is missing, or differs from the body"}
	r.w.Header().Set("Content-Type", "application/json")
	r.w.WriteHeader(http.StatusBadRequest)
	_ = r.write([]byte(jsonval.Compact(jsonval.Object{"jsonrpc": "2.0", "id": r.rpc.ID, "error": failure})))
}
