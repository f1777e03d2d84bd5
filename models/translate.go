package models

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// These keys of a part's metadata hold the provider that wrote it, and that provider's ID for its
// function call. A part with no provider counts as Gemini's.
const (
	providerKey = "mastbot_provider"
	callIDKey   = "mastbot_call_id"
)

var (
	// Every provider takes a name of this form.
	acceptedName = regexp.MustCompile(`^[A-Za-z_][\w-]{0,63}$`)
	unaccepted   = regexp.MustCompile(`[^\w-]`)
)

// alias is the name by which the model knows a tool. A name that some provider would refuse is rewritten, and
// given a hash to keep it apart from similar names.
func alias(name string) string {
	if acceptedName.MatchString(name) {
		return name
	}
	plain := unaccepted.ReplaceAllString(name, "_")
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("t_%s_%x", plain[:min(len(plain), 52)], sum[:4])
}

// outgoing returns a copy of a request as this provider can take it, and the real name behind each alias.
func (m *llm) outgoing(req *model.LLMRequest) (_ *model.LLMRequest, realNames map[string]string) {
	config := *cmp.Or(req.Config, &genai.GenerateContentConfig{})
	out := &model.LLMRequest{Model: cmp.Or(req.Model, m.name), Config: &config}
	realNames = map[string]string{}
	config.Tools = slices.Clone(config.Tools)
	for i, t := range config.Tools {
		own := *t
		own.FunctionDeclarations = nil
		for _, d := range t.FunctionDeclarations {
			renamed := *d
			renamed.Name = alias(d.Name)
			realNames[renamed.Name] = d.Name
			own.FunctionDeclarations = append(own.FunctionDeclarations, &renamed)
		}
		config.Tools[i] = &own
	}
	callIDs := map[string]string{}
	for _, content := range req.Contents {
		own := &genai.Content{Role: content.Role}
		for _, part := range content.Parts {
			part = m.outgoingPart(part, callIDs)
			if part != nil {
				own.Parts = append(own.Parts, part)
			}
		}
		if own.Parts != nil {
			out.Contents = append(out.Contents, own)
		}
	}
	if n := len(out.Contents); n == 0 || out.Contents[n-1].Role == genai.RoleModel {
		out.Contents = append(out.Contents, genai.NewContentFromText("Go on.", genai.RoleUser))
	}
	return out, realNames
}

// outgoingPart returns nil for what only another provider can read. callIDs maps our ID of each call so far to the one to send.
func (m *llm) outgoingPart(stored *genai.Part, callIDs map[string]string) *genai.Part {
	part := *stored
	author, _ := part.PartMetadata[providerKey].(string)
	theirID, _ := part.PartMetadata[callIDKey].(string)
	part.PartMetadata = nil
	foreign := cmp.Or(author, Gemini) != m.provider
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
func (m *llm) incoming(response *model.LLMResponse, realNames map[string]string) {
	if response.Content == nil {
		return
	}
	for _, part := range response.Content.Parts {
		if part.FunctionCall != nil || part.Thought || part.ThoughtSignature != nil {
			part.PartMetadata = map[string]any{providerKey: m.provider}
		}
		if call := part.FunctionCall; call != nil {
			part.PartMetadata[callIDKey] = call.ID
			call.Name = cmp.Or(realNames[call.Name], call.Name)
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
			for _, keyword := range []string{"oneOf", "anyOf", "allOf", "not"} { // both refuse these at the top; the gate still checks them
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

// textOf is a part's text, or says that it holds something else.
func textOf(part *genai.Part) string {
	if part.InlineData != nil || part.FileData != nil {
		return "(a file was left out, as only text is sent to this model)"
	}
	return part.Text
}

// reply is a response in the making.
type reply struct{ *model.LLMResponse }

func newReply(answeredBy string, finish genai.FinishReason, in, out int64) reply {
	return reply{&model.LLMResponse{
		Content: &genai.Content{Role: genai.RoleModel}, ModelVersion: answeredBy, FinishReason: finish, TurnComplete: true,
		UsageMetadata: &genai.GenerateContentResponseUsageMetadata{PromptTokenCount: int32(in), CandidatesTokenCount: int32(out)},
	}}
}

func (r reply) add(part *genai.Part) { r.Content.Parts = append(r.Content.Parts, part) }

func (r reply) addText(text string) {
	if text != "" {
		r.add(&genai.Part{Text: text})
	}
}

// addCall leaves out a call whose arguments do not decode as an object, and marks the reply as malformed.
func (r reply) addCall(id, name, arguments string) {
	call := &genai.FunctionCall{ID: id, Name: name}
	if json.Unmarshal([]byte(cmp.Or(arguments, "{}")), &call.Args) != nil {
		r.FinishReason = genai.FinishReasonMalformedFunctionCall
		return
	}
	r.add(&genai.Part{FunctionCall: call})
}
