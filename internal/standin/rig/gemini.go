package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file lets the stand-in Model speak Gemini's API. Each "Source:" says where a rule was found.

// Source: the comment on FunctionDeclaration.Name in google.golang.org/genai, types.go.
var geminiName = regexp.MustCompile(`^[A-Za-z_][\w.:-]{0,127}$`)

// With Quirks.SignsReplies, each call gets this signature, and an ID that is geminiCallID and a number.
const geminiSignature, geminiCallID = "signed by the stand-in", "gemini-call"

var geminiDialect = dialect{
	tooLong:   "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",
	badSchema: "Invalid value at 'tools[0].function_declarations[%[1]d].parameters'",
	read: func(body []byte, q Quirks) (_ []*genai.Content, tools []string, _ error) {
		var request struct {
			Contents []*genai.Content
			Tools    []*genai.Tool
		}
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, nil, err
		}
		for _, t := range request.Tools {
			for _, d := range t.FunctionDeclarations {
				tools = append(tools, d.Name)
				if !geminiName.MatchString(d.Name) {
					return nil, nil, fmt.Errorf("invalid function name %q", d.Name)
				}
			}
		}
		// Gemini takes a "$ref" in a tool's result for a reference, which it cannot resolve.
		// Source: github.com/twentyhq/twenty/issues/21712.
		if bytes.Contains(body, []byte(`"$ref":`)) && strings.Contains(jsonval.Compact(request.Contents), `"$ref":`) {
			return nil, nil, errors.New("the referenced name in function_response.response does not match a display_name")
		}
		return request.Contents, tools, checkGeminiCalls(request.Contents, q)
	},
	write: func(reply Reply, finish genai.FinishReason, q Quirks, _ []byte) any {
		for i, part := range reply {
			if call := part.FunctionCall; call != nil && q.SignsReplies {
				part.FunctionCall = &genai.FunctionCall{ID: fmt.Sprint(geminiCallID, i), Name: call.Name, Args: call.Args}
				part.ThoughtSignature = []byte(geminiSignature)
			}
		}
		return genai.GenerateContentResponse{
			Candidates:   []*genai.Candidate{{Content: genai.NewContentFromParts(reply, genai.RoleModel), FinishReason: finish}},
			ModelVersion: answeringModel,
			UsageMetadata: &genai.GenerateContentResponseUsageMetadata{ // made-up counts, the same for every reply
				PromptTokenCount: 100, CachedContentTokenCount: 60, CandidatesTokenCount: 10,
			},
		}
	},
}

// answeringModel is the model that a response names, in every dialect.
const answeringModel = "stand-in-001"

// checkGeminiCalls refuses nothing unless q.SignsReplies is set. Then each call must come back with the signature and
// ID that it was given, or with the signature that Gemini documents for skipping this check. And each content must
// answer exactly the calls of the one before it.
// Source: ai.google.dev/gemini-api/docs/thought-signatures, and the function calling guide beside it.
func checkGeminiCalls(contents []*genai.Content, q Quirks) error {
	var awaited []*genai.FunctionCall
	for _, content := range contents {
		var answered, called []*genai.FunctionCall
		for _, part := range content.Parts {
			if result := part.FunctionResponse; result != nil {
				answered = append(answered, &genai.FunctionCall{ID: result.ID, Name: result.Name})
			}
			call, signature := part.FunctionCall, string(part.ThoughtSignature)
			if call == nil {
				continue
			}
			called = append(called, &genai.FunctionCall{ID: call.ID, Name: call.Name})
			signedHere := signature == geminiSignature && strings.HasPrefix(call.ID, geminiCallID)
			if q.SignsReplies && !signedHere && signature != "skip_thought_signature_validator" {
				return errors.New("a function call is missing its thought_signature or its ID")
			}
		}
		if q.SignsReplies && !reflect.DeepEqual(answered, awaited) {
			return errors.New("the function responses do not match the function calls before them")
		}
		awaited = called
	}
	return nil
}
