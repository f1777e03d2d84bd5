package models

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/lazy"
)

// A provider may refuse a whole request with HTTP 400 because of one part, such as one tool's schema. This file works out
// which part that was, so that llm.generate can send the request again without it.

// Providers say what they refuse only in the words of their message, which these match.
var (
	// tooManyTools is a limit on the number of tools, which leaving one out is not meant to mend.
	tooManyTools = lazy.Regexp(`(?i)'tools'.*array too long|too many (tools|function)|(maximum|at most).{0,30} (tools|function declarations)`)
	// aboutReasoning is a complaint about the model's earlier reasoning, which the request sent back.
	aboutReasoning = lazy.Regexp(`(?i)thinking|thought|reasoning|signature|encrypted`)
	// aboutExtras is a complaint about a setting that only a provider's later models take.
	aboutExtras = lazy.Regexp(`(?i)max_tokens: |max_tokens value|anthropic-beta|thinking\.(adaptive|display|type)|encrypted content is not supported`)
	// toolByIndex captures the 3 in "tools.3", "tools[3]" or "tools[0].function_declarations[3]".
	toolByIndex = lazy.Regexp(`(?:tools\[\d+\]\.function_declarations|tools)[.\[](\d+)`)
	// toolByName captures the name in "Invalid schema for function 'scale'".
	toolByName = lazy.Regexp(`(?i)schema for (?:function|tool) \W*([\w-]+)`)
)

// refusals remembers what a provider has refused, so that later requests leave it out.
type refusals struct {
	// tools has the digest of each declaration that was refused. A tool that changes is offered again.
	tools sync.Map
	// extras is set once the provider has refused one of the settings that request.withExtras allows. Later requests
	// leave out all of them.
	extras atomic.Bool
}

// remember stores which tool or setting the message of a 400 complains of. It reports whether it found one, and so
// whether the next request will leave out something that this one had.
func (r *refusals) remember(message string, sent request) bool {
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

// includes reports whether the provider has refused this very declaration.
func (r *refusals) includes(d *genai.FunctionDeclaration) (found bool) {
	// A loop, unlike a Load, works out no digest in the usual case that nothing has been refused.
	for digest := range r.tools.Range {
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
