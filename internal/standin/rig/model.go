package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Turn is one reply of the model.
type Turn []*genai.Part

// Call is a turn that makes one call. Join turns with slices.Concat.
func Call(tool string, args Args) Turn { return Turn{genai.NewPartFromFunctionCall(tool, args)} }

// Say is a turn that writes text.
func Say(text string) Turn { return Turn{{Text: text}} }

// Model is a loopback endpoint for each provider, which follows plans. Past a plan's end it
// answers "Finished", with the results that it was last given.
type Model struct {
	URL string
	// KeepsTranscript, if set before a bot starts, has each whole request kept for [Model.Transcript].
	KeepsTranscript bool

	mu         sync.Mutex
	transcript []byte
	plans      map[string][]Turn
	heard      map[string][]Args
	prompts    map[string]string
	asked      map[string]int
	fault      func() int
	quirks     Quirks
	everything []string
	largest    int
	refusals   atomic.Int64
}

var planName = regexp.MustCompile(`plan-\d+`)

// NewModel starts serving.
func NewModel(t testing.TB) *Model {
	m := &Model{plans: map[string][]Turn{}, heard: map[string][]Args{}, prompts: map[string]string{}, asked: map[string]int{}, fault: func() int { return 0 }}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// Plan returns a name. A message that holds it is answered with these turns.
func (m *Model) Plan(turns ...Turn) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	name := fmt.Sprintf("plan-%d", len(m.plans)+1)
	m.plans[name] = turns
	return name
}

// Fail has f give an HTTP status for each request from now on, or 0 to answer it. f may block.
func (m *Model) Fail(f func() int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = f
}

// Heard lists every tool result in the last request for a plan, and counts that plan's requests.
func (m *Model) Heard(plan string) (results []Args, requests int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.heard[plan], m.asked[plan]
}

// Prompt returns the whole message that named a plan.
func (m *Model) Prompt(plan string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.prompts[plan]
}

// Quirks make a Model behave as real ones can.
type Quirks struct {
	// Signs has the model sign its calls, and refuse a turn whose calls come back otherwise.
	Signs bool
	// MaxBytes, if set, is the longest request that is taken.
	MaxBytes int
	// RetryAfter is the wait in seconds that a 429 asks for.
	RetryAfter int
	// RefusedTool names a tool whose schema is refused.
	RefusedTool string
	// MaxTools, if set, is the most tools that a request may have.
	MaxTools int
	// RefusedText, if set, gets a 400 for every request that holds it.
	RefusedText string
	// ResponsesOnly refuses tools on Chat Completions, as OpenAI's current models do.
	ResponsesOnly bool
	// Reasoning says how a Chat Completions server gives its reasoning: in a "field", in "tags" or in a "list" of parts.
	Reasoning string
	// ListsErrors wraps an error's body in a list, as Gemini's compatible endpoint does.
	ListsErrors bool
	// MaxAnswer, if set, is the highest max_tokens that Anthropic's API takes.
	MaxAnswer int
}

// Reasoning is what a model thinks before each reply.
const Reasoning = "Let me see."

// Set changes the model's quirks.
func (m *Model) Set(q Quirks) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.quirks = q
}

// Largest is the size of the largest request that was answered.
func (m *Model) Largest() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.largest
}

// Refusals counts the requests that were answered with an error.
func (m *Model) Refusals() int { return int(m.refusals.Load()) }

// Ending is part of a Turn, and says why the model stopped, in Gemini's words.
func Ending(reason genai.FinishReason) Turn { return Turn{{PartMetadata: Args{"finish": reason}}} }

// dialect is one provider's side of the wire.
type dialect struct {
	// read returns a request's contents and the names of its tools, or why the provider would refuse it.
	read  func(body []byte, q Quirks) ([]*genai.Content, []string, error)
	write func(turn Turn, finish genai.FinishReason, q Quirks, request []byte) any
	// tooLong is the provider's words for that.
	tooLong string
	// badSchema is its words for the schema of the tool at an index, with a name.
	badSchema string
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	d := geminiDialect
	switch path.Base(r.URL.Path) {
	case "completions":
		d = openAIDialect
	case "messages":
		d = anthropicDialect
	case "responses":
		d = responsesDialect
	}
	m.mu.Lock()
	q, fault := m.quirks, m.fault
	if m.KeepsTranscript {
		m.transcript = append(m.transcript, body...)
	}
	m.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	refuse := func(status int, message string) {
		m.refusals.Add(1)
		w.Header().Set("Retry-After", strconv.Itoa(q.RetryAfter))
		w.WriteHeader(status)
		var body any = Args{"error": Args{"code": status, "message": message, "details": []Args{{"retryDelay": fmt.Sprint(q.RetryAfter, "s")}}}}
		if q.ListsErrors {
			body = []any{body}
		}
		_ = json.NewEncoder(w).Encode(body)
	}
	contents, tools, err := d.read(body, q)
	switch {
	case err != nil:
		refuse(http.StatusBadRequest, err.Error())
		return
	case q.MaxBytes > 0 && len(body) > q.MaxBytes:
		refuse(http.StatusBadRequest, d.tooLong)
		return
	case slices.Contains(tools, q.RefusedTool):
		refuse(http.StatusBadRequest, fmt.Sprintf(d.badSchema, slices.Index(tools, q.RefusedTool), q.RefusedTool))
		return
	case q.MaxTools > 0 && len(tools) > q.MaxTools: // Source: github.com/obot-platform/mcp-catalog/issues/516.
		refuse(http.StatusBadRequest, fmt.Sprintf("Invalid 'tools': array too long. Expected an array with maximum length %d.", q.MaxTools))
		return
	case q.RefusedText != "" && strings.Contains(string(body), q.RefusedText):
		refuse(http.StatusBadRequest, "the request has content that is not allowed")
		return
	}
	turn := m.next(contents, len(body))
	if status := fault(); status != 0 {
		refuse(status, "the model is overloaded")
		return
	}
	turn, finish := spoken(turn, tools)
	_ = json.NewEncoder(w).Encode(d.write(turn, finish, q, body))
}

// next notes a request, and returns the turn that answers it.
func (m *Model) next(contents []*genai.Content, size int) Turn {
	var plan, prompt string
	var all, latest []Args
	step := 0
	for _, content := range contents {
		latest = nil
		if content.Role == genai.RoleModel {
			step++
		}
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				all, latest = append(all, part.FunctionResponse.Response), append(latest, part.FunctionResponse.Response)
			} else if content.Role == genai.RoleUser {
				plan, prompt, step = planName.FindString(part.Text), part.Text, 0
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heard[plan], m.prompts[plan], m.largest = all, prompt, max(m.largest, size)
	m.asked[plan]++
	m.everything = append(m.everything, prompt)
	switch turns := m.plans[plan]; {
	case step < len(turns):
		return turns[step]
	case step == 0 && strings.Contains(prompt, "Call mastbot_check"):
		return Call("mastbot_check", nil)
	}
	return Say("Finished " + plan + ":\n```\n" + jsonval.Compact(latest) + "\n```")
}

// Prompts is every message that the model has been asked about.
func (m *Model) Prompts() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(m.everything, "\n")
}

var notInAName = regexp.MustCompile(`[^\w-]`)

// spoken gives each call of a turn the name under which its tool was offered, and takes out the turn's Ending.
func spoken(planned Turn, tools []string) (turn Turn, finish genai.FinishReason) {
	finish = genai.FinishReasonStop
	for _, part := range planned {
		own := *part
		if reason, ends := part.PartMetadata["finish"].(genai.FinishReason); ends {
			finish = reason
			continue
		}
		if call := part.FunctionCall; call != nil && !slices.Contains(tools, call.Name) {
			like := func(tool string) bool {
				return strings.Contains(tool, "_"+notInAName.ReplaceAllString(call.Name, "_")+"_")
			}
			if i := slices.IndexFunc(tools, like); i >= 0 {
				own.FunctionCall = &genai.FunctionCall{Name: tools[i], Args: call.Args}
			}
		}
		turn = append(turn, &own)
	}
	return turn, finish
}

// Transcript is all that the model has been sent, if KeepsTranscript is set.
func (m *Model) Transcript() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return string(m.transcript)
}
