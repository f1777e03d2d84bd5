package models

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// These keys of a part's metadata hold the provider that wrote it, and that provider's ID for its
// function call. A part with no provider counts as Gemini's.
const (
	providerKey = "mastbot_provider"
	callIDKey   = "mastbot_call_id"
)

// prefixKey, in the metadata of Claude's thinking, holds the digest of the request that it answered. Claude takes
// that thinking back only while all that came before it is unchanged.
const prefixKey = "mastbot_prefix"

// request is an ADK request as one provider can take it.
type request struct {
	*model.LLMRequest
	// declarations lists the functions in Config.Tools, and realNames has the real name behind each one's alias.
	declarations []*genai.FunctionDeclaration
	realNames    map[string]string
	// refusedTools names the tools that were left out.
	refusedTools []string
	// withExtras allows the settings that only a provider's later models take.
	withExtras bool
	// digest covers the instruction, the tools and the contents. It is set only for Anthropic.
	digest string
}

var (
	// Every provider takes a name of this form.
	acceptedName = lazy.Regexp(`^[A-Za-z_][\w-]{0,63}$`)
	unaccepted   = lazy.Regexp(`[^\w-]`)
)

// alias is the name by which the model knows a tool. A name that some provider would refuse is rewritten, and
// given a hash to keep it apart from similar names.
func alias(name string) string {
	if acceptedName().MatchString(name) {
		return name
	}
	plain := unaccepted().ReplaceAllString(name, "_")
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("t_%s_%x", plain[:min(len(plain), 52)], sum[:4])
}

// outgoing returns a copy of a request as this provider can take it. Without keepsReasoning, the model's earlier
// reasoning is left out, as another provider's is.
func (m *llm) outgoing(req *model.LLMRequest, keepsReasoning bool) request {
	config := *cmp.Or(req.Config, &genai.GenerateContentConfig{})
	out := request{LLMRequest: &model.LLMRequest{Model: cmp.Or(req.Model, m.name), Config: &config}, withExtras: !m.refused.extras.Load()}
	m.offerTools(&out)
	callIDs := map[string]string{}
	for _, content := range req.Contents {
		own := &genai.Content{Role: content.Role}
		for _, part := range content.Parts {
			part = m.outgoingPart(part, callIDs, keepsReasoning)
			if part != nil {
				own.Parts = append(own.Parts, part)
			}
		}
		if slices.ContainsFunc(own.Parts, func(part *genai.Part) bool { return !part.Thought }) {
			out.Contents = append(out.Contents, own)
		}
	}
	// A provider may refuse a conversation that does not end with the user's message.
	if n := len(out.Contents); n == 0 || out.Contents[n-1].Role == genai.RoleModel {
		out.Contents = append(out.Contents, genai.NewContentFromText("Go on.", genai.RoleUser))
	}
	if m.provider == Anthropic {
		out.digest = dropUnboundThinking(out.LLMRequest)
	}
	return out
}

// offerTools gives each of a request's tools its alias. It leaves out those that the provider has refused, and tells the model so.
func (m *llm) offerTools(out *request) {
	config := out.Config
	out.realNames = map[string]string{}
	tools := config.Tools
	config.Tools = nil
	for _, t := range tools {
		own := *t
		own.FunctionDeclarations = nil
		for _, d := range t.FunctionDeclarations {
			renamed := *d
			renamed.Name = alias(d.Name)
			if m.refused.includes(&renamed) {
				out.refusedTools = append(out.refusedTools, d.Name)
				continue
			}
			out.realNames[renamed.Name] = d.Name
			own.FunctionDeclarations = append(own.FunctionDeclarations, &renamed)
		}
		out.declarations = append(out.declarations, own.FunctionDeclarations...)
		if len(own.FunctionDeclarations) > 0 || len(t.FunctionDeclarations) == 0 {
			config.Tools = append(config.Tools, &own)
		}
	}
	if out.refusedTools != nil {
		note := "These tools exist, but you cannot call them. Say so if you need one: " + strings.Join(out.refusedTools, ", ")
		config.SystemInstruction = genai.NewContentFromText(strings.TrimSpace(instruction(out.LLMRequest)+"\n\n"+note), genai.RoleUser)
	}
}

// outgoingPart returns nil for what only another provider can read. callIDs maps our ID of each call so far to the one to send.
func (m *llm) outgoingPart(stored *genai.Part, callIDs map[string]string, keepsReasoning bool) *genai.Part {
	part := *stored
	author, _ := part.PartMetadata[providerKey].(string)
	theirID, _ := part.PartMetadata[callIDKey].(string)
	if m.provider != Anthropic || !part.Thought { // Claude's thinking keeps its metadata, for the digest under prefixKey
		part.PartMetadata = nil
	}
	foreign := cmp.Or(author, Gemini) != m.provider || !keepsReasoning
	if foreign && part.Thought {
		return nil
	} else if foreign {
		part.ThoughtSignature = nil
	}
	if call := part.FunctionCall; call != nil {
		callIDs[call.ID] = call.ID
		switch {
		case m.provider == Gemini && foreign:
			part.ThoughtSignature = []byte("skip_thought_signature_validator") // what Google asks for on a call that it did not write
		case m.provider == Gemini && author == Gemini:
			callIDs[call.ID] = theirID
		}
		part.FunctionCall = &genai.FunctionCall{ID: callIDs[call.ID], Name: alias(call.Name), Args: call.Args}
	}
	if result := part.FunctionResponse; result != nil {
		own := *result
		own.ID = callIDs[result.ID]
		own.Name = alias(result.Name)
		part.FunctionResponse = &own
	}
	return &part
}

// incoming changes a response in place. It gives each call its tool's real name, and adds the metadata that
// outgoingPart will need.
func (m *llm) incoming(response *model.LLMResponse, sent request) {
	if sent.refusedTools != nil {
		response.CustomMetadata = map[string]any{conversation.RefusedToolsKey: sent.refusedTools}
	}
	if response.Content == nil {
		return
	}
	for _, part := range response.Content.Parts {
		if part.FunctionCall != nil || part.Thought || part.ThoughtSignature != nil {
			part.PartMetadata = map[string]any{providerKey: m.provider}
		}
		if part.Thought && sent.digest != "" {
			part.PartMetadata[prefixKey] = sent.digest
		}
		if call := part.FunctionCall; call != nil {
			part.PartMetadata[callIDKey] = call.ID
			call.Name = cmp.Or(sent.realNames[call.Name], call.Name)
		}
	}
}

// instruction is the text of a request's system instruction.
func instruction(req *model.LLMRequest) string {
	var texts []string
	for _, part := range cmp.Or(req.Config.SystemInstruction, &genai.Content{}).Parts {
		texts = append(texts, part.Text)
	}
	return strings.Join(texts, "\n\n")
}

// function is a tool as the providers besides Gemini take it.
type function struct {
	name, description string
	parameters        jsonval.Object
}

func functions(req *model.LLMRequest) (all []function) {
	for _, t := range req.Config.Tools {
		for _, d := range t.FunctionDeclarations {
			f := function{name: d.Name, description: d.Description, parameters: jsonval.Object{"properties": jsonval.Object{}}}
			_ = json.Unmarshal(tree.DeclaredSchema(d), &f.parameters) // a tool with none takes nothing
			f.parameters["type"] = "object"
			// OpenAI and Anthropic refuse these at the top of a schema. mastbot still checks each call against them.
			for _, keyword := range []string{"oneOf", "anyOf", "allOf", "not"} {
				if value, has := f.parameters[keyword]; has {
					f.description += fmt.Sprintf("\nIts arguments must also fit %q: %s", keyword, jsonval.Compact(value))
					delete(f.parameters, keyword)
				}
			}
			all = append(all, f)
		}
	}
	return all
}

// argsOf is a call's arguments, which the providers want as an object even if there are none.
func argsOf(call *genai.FunctionCall) jsonval.Object {
	if call.Args == nil {
		return jsonval.Object{}
	}
	return call.Args
}

// textOf is a part's text, or says that it holds something else. It is "" for reasoning.
func textOf(part *genai.Part) string {
	if part.Thought {
		return ""
	}
	if part.InlineData != nil || part.FileData != nil {
		return "(a file was left out, as only text is sent to this model)"
	}
	return part.Text
}

// reply is a response in the making.
type reply struct{ *model.LLMResponse }

// tokens is a provider's count for one request. input includes cached.
type tokens struct{ input, cached, output int64 }

func newReply(answeredBy string, finish genai.FinishReason, used tokens) reply {
	return reply{&model.LLMResponse{
		Content: &genai.Content{Role: genai.RoleModel}, ModelVersion: answeredBy, FinishReason: finish, TurnComplete: true,
		UsageMetadata: &genai.GenerateContentResponseUsageMetadata{
			PromptTokenCount: int32(used.input), CachedContentTokenCount: int32(used.cached), CandidatesTokenCount: int32(used.output),
		},
	}}
}

// addReasoning keeps reasoning that must go back to its provider. Nobody else is shown it.
func (r reply) addReasoning(opaque string) {
	r.add(&genai.Part{Thought: true, Text: "reasoning", ThoughtSignature: []byte(opaque)})
}

func (r reply) add(part *genai.Part) { r.Content.Parts = append(r.Content.Parts, part) }

func (r reply) addText(text string) {
	if text != "" {
		r.add(&genai.Part{Text: text})
	}
}

// addCall leaves out a call whose arguments do not decode as an object, and marks the reply as malformed.
// signature is what must go back to the provider with the call, and may be nil.
func (r reply) addCall(id, name, arguments string, signature []byte) {
	call := &genai.FunctionCall{ID: id, Name: name}
	if json.Unmarshal([]byte(cmp.Or(arguments, "{}")), &call.Args) != nil {
		r.FinishReason = genai.FinishReasonMalformedFunctionCall
		return
	}
	r.add(&genai.Part{FunctionCall: call, ThoughtSignature: signature})
}
