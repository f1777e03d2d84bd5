package models

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/lazy"
)

// ADK keeps a conversation in Gemini's types, whichever provider wrote it. A genai.Content is one message, and its parts
// are texts, calls, results and reasoning. A part's ThoughtSignature is opaque bytes that must go back to the provider.
//
// This file does the translating that all providers share. adaptRequest runs before a request is sent, and adaptResponse
// before a response is stored. The rest helps each provider's own file to read a request and to build a response.

// These keys of a part's metadata hold the provider that wrote it, and that provider's ID for its function call. A part
// with no provider counts as Gemini's.
const (
	providerKey = "mastbot_provider"
	callIDKey   = "mastbot_call_id"
)

// prefixKey, in the metadata of Claude's thinking, holds the digest of the request that it answered. Claude takes
// that thinking back only while all that came before it is unchanged.
const prefixKey = "mastbot_prefix"

// request is a copy of an ADK request, adapted for one provider.
type request struct {
	*model.LLMRequest
	// declarations lists the functions in Config.Tools, in order, under the names that alias gave them.
	declarations []*genai.FunctionDeclaration
	// realNames maps each of those names to the tool's real name.
	realNames map[string]string
	// refusedTools names the tools that were left out, because the provider has refused their schemas.
	refusedTools []string
	// withExtras allows the settings that only a provider's later models take, such as a higher limit on the answer.
	// It is set until the provider refuses one of them.
	withExtras bool
	// digest covers the instruction, the tools and the contents. It is set only for Anthropic: see prefixKey.
	digest string
}

var (
	// Every provider takes a name of this form.
	acceptedName        = lazy.Regexp(`^[A-Za-z_][\w-]{0,63}$`)
	unacceptedCharacter = lazy.Regexp(`[^\w-]`)
)

// alias is the name by which the model knows a tool. A name that some provider would refuse is rewritten, and
// given a hash to keep it apart from similar names. So "k8s.scale" becomes "t_k8s_scale_" and eight hex digits.
func alias(name string) string {
	if acceptedName().MatchString(name) {
		return name
	}
	plain := unacceptedCharacter().ReplaceAllString(name, "_")
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("t_%s_%x", plain[:min(len(plain), 52)], sum[:4]) // at most 63 characters
}

// adaptRequest returns a copy of a request as this provider can take it. Without keepsReasoning, the model's earlier
// reasoning is left out, as another provider's is. That is for a retry, after the provider has refused that reasoning.
func (m *llm) adaptRequest(req *model.LLMRequest, keepsReasoning bool) request {
	config := *cmp.Or(req.Config, &genai.GenerateContentConfig{})
	out := request{
		LLMRequest: &model.LLMRequest{Model: cmp.Or(req.Model, m.name), Config: &config},
		withExtras: !m.refused.extras.Load(),
	}
	m.offerTools(&out)
	callIDs := map[string]string{}
	for _, content := range req.Contents {
		adapted := &genai.Content{Role: content.Role}
		for _, part := range content.Parts {
			part = m.outgoingPart(part, callIDs, keepsReasoning)
			if part != nil {
				adapted.Parts = append(adapted.Parts, part)
			}
		}
		if hasMoreThanReasoning(adapted) {
			out.Contents = append(out.Contents, adapted)
		}
	}
	// A provider may refuse a conversation that does not end with the user's message.
	if n := len(out.Contents); n == 0 || out.Contents[n-1].Role == genai.RoleModel {
		out.Contents = append(out.Contents, genai.NewContentFromText("Go on.", genai.RoleUser))
	}
	if m.provider == Anthropic { // This comes last, since the digest must cover the request as it is sent.
		out.digest = dropStaleThinking(out.LLMRequest)
	}
	return out
}

func hasMoreThanReasoning(content *genai.Content) bool {
	return slices.ContainsFunc(content.Parts, func(part *genai.Part) bool { return !part.Thought })
}

// offerTools replaces a request's tools with copies that bear their aliases. It leaves out those that the provider has
// refused, and tells the model so.
func (m *llm) offerTools(out *request) {
	config := out.Config
	out.realNames = map[string]string{}
	tools := config.Tools
	config.Tools = nil
	for _, t := range tools {
		offered := *t
		offered.FunctionDeclarations = nil
		for _, d := range t.FunctionDeclarations {
			renamed := *d
			renamed.Name = alias(d.Name)
			if m.refused.includes(&renamed) {
				out.refusedTools = append(out.refusedTools, d.Name)
				continue
			}
			out.realNames[renamed.Name] = d.Name
			offered.FunctionDeclarations = append(offered.FunctionDeclarations, &renamed)
		}
		out.declarations = append(out.declarations, offered.FunctionDeclarations...)
		// A tool that never had functions, such as Gemini's own search, is passed on as it is.
		if len(offered.FunctionDeclarations) > 0 || len(t.FunctionDeclarations) == 0 {
			config.Tools = append(config.Tools, &offered)
		}
	}
	if out.refusedTools != nil {
		note := "These tools exist, but you cannot call them. Say so if you need one: " + strings.Join(out.refusedTools, ", ")
		config.SystemInstruction = genai.NewContentFromText(strings.TrimSpace(instruction(out.LLMRequest)+"\n\n"+note), genai.RoleUser)
	}
}

// outgoingPart returns a copy of a stored part as this provider can take it, or nil for reasoning that must be left out.
//
// A call has two IDs: the one in the stored conversation, and the one that its provider gave it. Gemini gets its own
// back, and every other provider gets the stored one. outgoingPart notes in callIDs, by stored ID, which one it sent, so
// that the call's result is sent with the same.
func (m *llm) outgoingPart(stored *genai.Part, callIDs map[string]string, keepsReasoning bool) *genai.Part {
	part := *stored
	author, _ := part.PartMetadata[providerKey].(string)
	providersID, _ := part.PartMetadata[callIDKey].(string)
	if m.provider != Anthropic || !part.Thought { // Claude's thinking keeps its metadata, for the digest under prefixKey
		part.PartMetadata = nil
	}
	// A foreign part's reasoning and signature cannot be sent. Without keepsReasoning, every part counts as foreign.
	foreign := cmp.Or(author, Gemini) != m.provider || !keepsReasoning
	if foreign && part.Thought {
		return nil
	}
	if foreign {
		part.ThoughtSignature = nil
	}
	if call := part.FunctionCall; call != nil {
		callIDs[call.ID] = call.ID
		switch {
		case m.provider == Gemini && foreign:
			part.ThoughtSignature = []byte("skip_thought_signature_validator") // what Google asks for on a call that it did not write
		case m.provider == Gemini && author == Gemini:
			callIDs[call.ID] = providersID
		}
		part.FunctionCall = &genai.FunctionCall{ID: callIDs[call.ID], Name: alias(call.Name), Args: call.Args}
	}
	if result := part.FunctionResponse; result != nil {
		adapted := *result
		adapted.ID = callIDs[result.ID]
		adapted.Name = alias(result.Name)
		part.FunctionResponse = &adapted
	}
	return &part
}

// adaptResponse changes a response in place. It gives each call its tool's real name, and adds the metadata that
// outgoingPart will need. It keeps the provider's ID for a call there, because the gate later gives the call a new ID.
// It also lists the tools that were left out of the request.
func (m *llm) adaptResponse(response *model.LLMResponse, sent request) {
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

// functions returns a request's tools in that form, each with a JSON schema of the type "object".
func functions(req *model.LLMRequest) (all []function) {
	for _, t := range req.Config.Tools {
		for _, d := range t.FunctionDeclarations {
			f := function{name: d.Name, description: d.Description, parameters: jsonval.Object{"properties": jsonval.Object{}}}
			_ = json.Unmarshal(tree.DeclaredSchema(d), &f.parameters) // a tool with no schema takes no arguments
			f.parameters["type"] = "object"
			// OpenAI and Anthropic refuse these at the top of a schema, so they move to the description. mastbot still
			// checks each call against them.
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

// textOf returns a part's text. For a file it returns a note that the file was left out, and for reasoning "".
func textOf(part *genai.Part) string {
	if part.Thought {
		return ""
	}
	if part.InlineData != nil || part.FileData != nil {
		return "(a file was left out, as only text is sent to this model)"
	}
	return part.Text
}

// reply builds an ADK response from a provider's answer, one part at a time.
type reply struct{ *model.LLMResponse }

// tokens is a provider's count of the model's tokens for one request. input includes cached.
type tokens struct{ input, cached, output int64 }

// newReply returns a reply with no parts yet. answeredBy is the model's name, as the provider reports it.
func newReply(answeredBy string, finish genai.FinishReason, used tokens) reply {
	return reply{&model.LLMResponse{
		Content:      &genai.Content{Role: genai.RoleModel},
		ModelVersion: answeredBy,
		FinishReason: finish,
		TurnComplete: true,
		UsageMetadata: &genai.GenerateContentResponseUsageMetadata{
			PromptTokenCount:        int32(used.input),
			CachedContentTokenCount: int32(used.cached),
			CandidatesTokenCount:    int32(used.output),
		},
	}}
}

// addReasoning keeps reasoning that must go back to its provider. Nobody else is shown it. It is stored as the part's
// ThoughtSignature, in the provider's own form, and the part's Text is only a placeholder.
func (r reply) addReasoning(opaque string) {
	r.add(&genai.Part{Thought: true, Text: "reasoning", ThoughtSignature: []byte(opaque)})
}

func (r reply) add(part *genai.Part) { r.Content.Parts = append(r.Content.Parts, part) }

func (r reply) addText(text string) {
	if text != "" {
		r.add(&genai.Part{Text: text})
	}
}

// addCall adds a tool call. If its arguments do not decode as an object, it marks the reply as malformed instead.
// signature is what must go back to the provider with the call, and may be nil.
func (r reply) addCall(id, name, arguments string, signature []byte) {
	call := &genai.FunctionCall{ID: id, Name: name}
	if json.Unmarshal([]byte(cmp.Or(arguments, "{}")), &call.Args) != nil {
		r.FinishReason = genai.FinishReasonMalformedFunctionCall
		return
	}
	r.add(&genai.Part{FunctionCall: call, ThoughtSignature: signature})
}
