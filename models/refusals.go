package models

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Providers say what they refuse only in the words of a 400.
var (
	tooManyTools   = lazy.Regexp(`(?i)'tools'.*array too long|too many (tools|function)|(maximum|at most).{0,30} (tools|function declarations)`)
	aboutReasoning = lazy.Regexp(`(?i)thinking|thought|reasoning|signature|encrypted`)
	aboutExtras    = lazy.Regexp(`(?i)max_tokens: |max_tokens value|anthropic-beta|thinking\.(adaptive|display|type)|encrypted content is not supported`)
	toolByIndex    = lazy.Regexp(`(?:tools\[\d+\]\.function_declarations|tools)[.\[](\d+)`)
	toolByName     = lazy.Regexp(`(?i)schema for (?:function|tool) \W*([\w-]+)`)
)

// refusals remembers what a provider has refused, so that later requests leave it out.
type refusals struct {
	// tools has the digest of each declaration that was refused. A tool that changes is offered again.
	tools sync.Map
	// extras is set once the provider has refused a setting that only its later models take.
	extras atomic.Bool
}

// note reads the message of a 400. It reports whether the next request will leave out something that this one had.
func (r *refusals) note(message string, sent request) bool {
	if i := toolNamedIn(message, sent.declarations); i >= 0 {
		r.tools.Store(digestOf(sent.declarations[i]), true)
		return true
	}
	if sent.withExtras && aboutExtras().MatchString(message) {
		r.extras.Store(true)
		return true
	}
	return false
}

// toolNamedIn returns the index of the declaration that a message complains of, or -1.
func toolNamedIn(message string, declarations []*genai.FunctionDeclaration) int {
	if match := toolByName().FindStringSubmatch(message); match != nil {
		return slices.IndexFunc(declarations, func(d *genai.FunctionDeclaration) bool { return d.Name == match[1] })
	}
	if match := toolByIndex().FindStringSubmatch(message); match != nil {
		if i, _ := strconv.Atoi(match[1]); i < len(declarations) {
			return i
		}
	}
	return -1
}

func (r *refusals) includes(d *genai.FunctionDeclaration) (found bool) {
	for digest := range r.tools.Range { // there is usually none, and then no digest is needed
		found = found || digest == digestOf(d)
	}
	return found
}

func digestOf(d *genai.FunctionDeclaration) string {
	return approval.Digest("tool", jsonval.Compact(d))
}

// RefusedTools lists the tools that were left out of a response's request, because the provider refuses their schemas.
func RefusedTools(response *model.LLMResponse) []string {
	names, _ := response.CustomMetadata[conversation.RefusedToolsKey].([]string)
	return names
}
