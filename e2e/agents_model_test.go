//go:build unix

package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// puppet is a model for a real coding agent, which makes each call that a test gives it, and hands back what it then hears.
type puppet struct {
	wire    agentWire
	calls   chan puppetCall
	results chan string
	// finish has the model end its turn.
	finish func()

	mu   sync.Mutex
	made int
	// offered is the first request that had tools.
	offered string
}

func newPuppet(wire agentWire) *puppet {
	calls := make(chan puppetCall)
	return &puppet{wire: wire, calls: calls, results: make(chan string, 1), finish: sync.OnceFunc(func() { close(calls) })}
}

type puppetCall struct {
	tool string
	args rig.Args
}

// agentWire is one provider's streaming protocol.
type agentWire struct {
	// result marks each tool result in a request.
	result string
	// events answers with a call or, given none, with a last word.
	events func(id string, call *puppetCall) []rig.Args
}

func (p *puppet) call(tool string, args rig.Args) string {
	const gone = "the agent has stopped asking its model"
	select {
	case p.calls <- puppetCall{tool, args}:
	case <-time.After(rig.Patience):
		return gone
	}
	select {
	case result := <-p.results:
		return result
	case <-time.After(rig.Patience):
		return gone
	}
}

// tools lists the names of the tools that the agent offered its model. Call it only between calls.
func (p *puppet) tools() (names []string) {
	type tool struct {
		Name                        string
		Tools, FunctionDeclarations []tool
	}
	var request tool
	_ = json.Unmarshal([]byte(p.offered), &request)
	for _, group := range request.Tools {
		for _, t := range slices.Concat([]tool{group}, group.Tools, group.FunctionDeclarations) {
			if t.Name != "" && t.Tools == nil {
				names = append(names, t.Name)
			}
		}
	}
	return names
}

func (p *puppet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	text, _ := io.ReadAll(r.Body)
	body := string(text)
	var call *puppetCall
	if strings.Contains(body, "mastbot_wait") && !strings.Contains(r.URL.Path, "count_tokens") { // and not a request for a title or the like
		p.mu.Lock()
		defer p.mu.Unlock()
		p.offered = cmp.Or(p.offered, body)
		if p.made > 0 {
			result := plaintext.Clip(body[max(strings.LastIndex(body, p.wire.result), 0):], 1500)
			p.results <- result + editNotice.FindString(body) // one agent puts that before the result
		}
		if next, more := <-p.calls; more {
			call = &next
			p.made++
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range p.wire.events(fmt.Sprint("call_", p.made), call) {
		if name, named := event["type"]; named {
			_, _ = fmt.Fprintf(w, "event: %s\n", name)
		}
		_, _ = fmt.Fprintf(w, "data: %s\n\n", jsonval.Compact(event))
	}
}

var editNotice = regexp.MustCompile(`\w+ edited this call`)

var usage = rig.Args{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}

var messagesWire = agentWire{result: `"tool_result"`, events: func(id string, call *puppetCall) []rig.Args {
	block, delta, reason := rig.Args{"type": "text", "text": ""}, rig.Args{"type": "text_delta", "text": "Done."}, "end_turn"
	if call != nil {
		block = rig.Args{"type": "tool_use", "id": id, "name": call.tool, "input": rig.Args{}}
		delta, reason = rig.Args{"type": "input_json_delta", "partial_json": jsonval.Compact(call.args)}, "tool_use"
	}
	return []rig.Args{
		{"type": "message_start", "message": rig.Args{"id": rand.Text(), "role": "assistant", "model": "stand-in", "content": []any{}, "usage": usage}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": rig.Args{"stop_reason": reason}, "usage": usage},
		{"type": "message_stop"},
	}
}}

var responsesWire = agentWire{result: `"function_call_output"`, events: func(id string, call *puppetCall) []rig.Args {
	item := rig.Args{"type": "message", "role": "assistant", "content": []rig.Args{{"type": "output_text", "text": "Done."}}}
	if call != nil {
		item = rig.Args{"type": "function_call", "id": "fc_" + id, "call_id": id, "name": call.tool, "arguments": jsonval.Compact(call.args)}
		if tool, remote := strings.CutPrefix(call.tool, "mcp__mastbot__"); remote {
			item["namespace"], item["name"] = "mcp__mastbot", tool
		}
	}
	return []rig.Args{
		{"type": "response.created", "response": rig.Args{"id": id}},
		{"type": "response.output_item.done", "item": item},
		{"type": "response.completed", "response": rig.Args{"id": id, "usage": usage}},
	}
}}

var generateWire = agentWire{result: `"functionResponse"`, events: func(_ string, call *puppetCall) []rig.Args {
	part := rig.Args{"text": "Done."}
	if call != nil {
		part = rig.Args{"functionCall": rig.Args{"name": call.tool, "args": call.args}}
	}
	return []rig.Args{{
		"candidates":    []rig.Args{{"content": rig.Args{"role": "model", "parts": []rig.Args{part}}, "finishReason": "STOP"}},
		"usageMetadata": rig.Args{"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
	}}
}}
