package gateway

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// reply is the answer to one tool call: JSON, or a stream of events once it is held.
type reply struct {
	w      http.ResponseWriter
	rpc    rpc
	header http.Header // of the request
	// typed is set if the caller's revision of MCP wants a resultType.
	typed     bool
	streaming bool
	progress  int // how many progress notifications have been sent
}

const writeTimeout = time.Minute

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

// keepAlive shows the caller that its call is still held, and turns the reply into a stream. It sends a progress
// notification if the caller asked for those, and otherwise a comment.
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
		event = fmt.Appendf(nil, "event: message\ndata: %s\n\n", jsonval.Compact(jsonval.Object{
			"jsonrpc": "2.0", "method": "notifications/progress", "params": jsonval.Object{"progressToken": token, "progress": r.progress, "message": words},
		}))
	}
	_ = r.write(event)
}

// send ends the reply with a result. typed says that the result has a resultType already. If it has none and the
// caller needs one, send adds it.
func (r *reply) send(result []byte, typed bool) error {
	head := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":`, r.rpc.ID)
	tail := []byte("}")
	if members, isObject := bytes.CutPrefix(result, []byte("{")); isObject && r.typed && !typed {
		head = append(head, `{"resultType":"complete"`...)
		result = members
		if !bytes.HasPrefix(bytes.TrimSpace(members), []byte("}")) {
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

func blockOf(text string) json.RawMessage {
	return json.RawMessage(jsonval.Compact(textBlock{"text", text}))
}

// toolResult is an MCP result, with what its server wrote left as it is.
type toolResult struct {
	Content    []json.RawMessage `json:"content"`
	Structured json.RawMessage   `json:"structuredContent,omitempty"`
	IsError    bool              `json:"isError,omitempty"`
}

func (r *reply) sendResult(result toolResult) error {
	// A toolResult has no resultType of its own.
	return r.send([]byte(jsonval.Compact(result)), false)
}

// refuse ends the reply with an error in text alone, which is the one form that every client shows its model whole.
func (r *reply) refuse(words string) {
	_ = r.sendResult(toolResult{Content: []json.RawMessage{blockOf(words)}, IsError: true})
}

// failHeader refuses a call for breaking the protocol with one of its headers.
func (r *reply) failHeader(name string) {
	failure := jsonval.Object{"code": mcp.CodeHeaderMismatch, "message": "the header " + name + " is missing, or differs from the body"}
	r.w.Header().Set("Content-Type", "application/json")
	r.w.WriteHeader(http.StatusBadRequest)
	_ = r.write([]byte(jsonval.Compact(jsonval.Object{"jsonrpc": "2.0", "id": r.rpc.ID, "error": failure})))
}
