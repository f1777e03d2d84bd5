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

// This file is the model that a built bot talks to in a test. The test registers a script of replies with Model.Plan, and
// gets a name such as "plan-1". It puts that name in a message to the bot, and the Model answers from that script.
// So here a plan is a script, which is not what that word means in the manual.

// Reply is one reply of the model.
type Reply []*genai.Part

// Call is a reply that makes one call. Use slices.Concat to make one reply of several.
func Call(tool string, args Args) Reply { return Reply{genai.NewPartFromFunctionCall(tool, args)} }

// Say is a reply that writes text.
func Say(text string) Reply { return Reply{{Text: text}} }

// Model is a loopback endpoint for each provider, which follows plans. Past a plan's end it
// answers "Finished", with the results that it was last given.
type Model struct {
	URL string
	// KeepsTranscript, if set before a bot starts, has each whole request kept for [Model.Transcript].
	KeepsTranscript bool

	mu         sync.Mutex
	transcript []byte
	plans      map[string][]Reply // this and the next three are by the plan's name
	heard      map[string][]Args  // the tool results in the last request
	prompts    map[string]string  // the message that named the plan
	asked      map[string]int     // how many requests there were
	fault      func() int         // see Fail
	quirks     Quirks
	allPrompts []string // the last user message of each request
	largest    int      // in bytes
	refusals   atomic.Int64
}

var planName = regexp.MustCompile(`plan-\d+`)

// NewModel starts serving.
func NewModel(t testing.TB) *Model {
	m := &Model{
		plans:   map[string][]Reply{},
		heard:   map[string][]Args{},
		prompts: map[string]string{},
		asked:   map[string]int{},
		fault:   func() int { return 0 },
	}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// Plan stores a script and returns its name. A message that holds the name is answered with these replies, one per request.
func (m *Model) Plan(replies ...Reply) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	name := fmt.Sprintf("plan-%d", len(m.plans)+1)
	m.plans[name] = replies
	return name
}

// Forget empties a script, so that a later message which names it gets no calls.
func (m *Model) Forget(plan string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plans[plan] = nil
}

// Fail has f give an HTTP status for each request from now on, or 0 to answer it. f may block.
// A request is recorded, for Heard and Prompts, before f is called.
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
	// SignsReplies has the model add a signature or encrypted reasoning to its replies, which later requests must send
	// back unchanged.
	SignsReplies bool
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

// ReasoningText is the model's reasoning, where Quirks.SignsReplies or Quirks.Reasoning adds that to a reply.
const ReasoningText = "Let me see."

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

// Ending is joined to a Reply to set why the model stopped, such as at its token limit. The reason is given in Gemini's
// terms, and each dialect translates it.
func Ending(reason genai.FinishReason) Reply { return Reply{{PartMetadata: Args{"finish": reason}}} }

// dialect is one provider's API format. The Model works in Gemini's types, and a dialect translates to and from them.
type dialect struct {
	// read returns a request's contents and the names of its tools, or why the provider would refuse it.
	read func(body []byte, q Quirks) ([]*genai.Content, []string, error)
	// write returns the response for a reply, to be encoded as JSON. request is the body that read was given.
	write func(reply Reply, finish genai.FinishReason, q Quirks, request []byte) any
	// tooLong is the provider's error message for a request that is too long.
	tooLong string
	// badSchema is its message for a tool whose schema it refuses. It is a format, given the tool's index and its name.
	badSchema string
}

// ServeHTTP answers one request, in the dialect that its path shows. It refuses what that provider or the Quirks would.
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
	reply := m.next(contents, len(body))
	if status := fault(); status != 0 {
		refuse(status, "the model is overloaded")
		return
	}
	reply, finish := prepareReply(reply, tools)
	_ = json.NewEncoder(w).Encode(d.write(reply, finish, q, body))
}

// next records a request of size bytes, and returns the reply to it. The last user message names the plan, and the
// number of replies since that message says which of the plan's is due.
func (m *Model) next(contents []*genai.Content, size int) Reply {
	var plan, prompt string
	var allResults, latestResults []Args // in the whole request, and in its last content
	step := 0
	for _, content := range contents {
		latestResults = nil
		if content.Role == genai.RoleModel {
			step++
		}
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				allResults = append(allResults, part.FunctionResponse.Response)
				latestResults = append(latestResults, part.FunctionResponse.Response)
			} else if content.Role == genai.RoleUser {
				plan = planName.FindString(part.Text)
				prompt = part.Text
				step = 0
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heard[plan] = allResults
	m.prompts[plan] = prompt
	m.largest = max(m.largest, size)
	m.asked[plan]++
	m.allPrompts = append(m.allPrompts, prompt)
	switch replies := m.plans[plan]; {
	case step < len(replies):
		return replies[step]
	case step == 0 && strings.Contains(prompt, "Call mastbot_check"): // how the command "mastbot check" tests a model
		return Call("mastbot_check", nil)
	}
	return Say("Finished " + plan + ":\n```\n" + jsonval.Compact(latestResults) + "\n```")
}

// Prompts is every message that the model has been asked about.
func (m *Model) Prompts() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(m.allPrompts, "\n")
}

var notInAName = regexp.MustCompile(`[^\w-]`)

// prepareReply copies a planned reply for sending. It takes out the reply's Ending, and returns that as finish.
// It also gives each call the name under which its tool was offered. The bot offers a tool under an alias if a provider
// would refuse its name: "2fa/reset" becomes "t_2fa_reset_" and a hash.
func prepareReply(planned Reply, tools []string) (reply Reply, finish genai.FinishReason) {
	finish = genai.FinishReasonStop
	for _, part := range planned {
		own := *part
		if reason, ends := part.PartMetadata["finish"].(genai.FinishReason); ends {
			finish = reason
			continue
		}
		if call := part.FunctionCall; call != nil && !slices.Contains(tools, call.Name) {
			isAlias := func(tool string) bool {
				return strings.Contains(tool, "_"+notInAName.ReplaceAllString(call.Name, "_")+"_")
			}
			if i := slices.IndexFunc(tools, isAlias); i >= 0 {
				own.FunctionCall = &genai.FunctionCall{Name: tools[i], Args: call.Args}
			}
		}
		reply = append(reply, &own)
	}
	return reply, finish
}

// Transcript is all that the model has been sent, if KeepsTranscript is set.
func (m *Model) Transcript() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return string(m.transcript)
}
