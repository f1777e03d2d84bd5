package rig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"
	"testing"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/jsonval"
)

// Turn is one reply of the model.
type Turn []*genai.Part

// Call is a turn that makes one call. Join turns with slices.Concat.
func Call(tool string, args Args) Turn { return Turn{genai.NewPartFromFunctionCall(tool, args)} }

// Say is a turn that writes text.
func Say(text string) Turn { return Turn{{Text: text}} }

// Model is a loopback Gemini endpoint that follows plans. Past a plan's end it
// answers "Finished", with the results that it was last given.
type Model struct {
	URL string

	mu      sync.Mutex
	plans   map[string][]Turn
	heard   map[string][]Args
	prompts map[string]string
	asked   map[string]int
	fault   func() int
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

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Contents []*genai.Content }
	_ = json.NewDecoder(r.Body).Decode(&request)
	var plan, prompt string
	var all, latest []Args
	step := 0
	for _, content := range request.Contents {
		if latest = nil; content.Role == genai.RoleModel {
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
	m.heard[plan], m.prompts[plan] = all, prompt
	m.asked[plan]++
	turns, fault := m.plans[plan], m.fault
	m.mu.Unlock()
	if status := fault(); status != 0 {
		http.Error(w, fmt.Sprintf(`{"error": {"code": %d, "message": "the model is overloaded"}}`, status), status)
		return
	}
	turn := Say("Finished " + plan + ":\n```\n" + jsonval.Compact(latest) + "\n```")
	if step < len(turns) {
		turn = turns[step]
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(genai.GenerateContentResponse{Candidates: []*genai.Candidate{{
		Content: genai.NewContentFromParts(turn, genai.RoleModel), FinishReason: genai.FinishReasonStop,
	}}})
}
