package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/models"
)

// This file holds the part of `mastbot check` that tries the hosted agent's model, in two requests.

// dummyTool is the tool that the model is told to call. It exists only here.
const dummyTool = "mastbot_check"

var errNoCall = errors.New("answers, but did not call a tool when it was told to; choose a model that can")

// tryModel checks that the model accepts the real tools' declarations, calls a dummy tool and accepts its result. It
// runs no real tool, and set may be nil. It returns the name of the model that replied, with errNoCall if that called
// nothing.
func tryModel(ctx context.Context, file *config.File, set *mcptools.Set) (answeredBy string, _ error) {
	llm, err := newModel(ctx, file)
	if err != nil {
		return "", err
	}
	request := &model.LLMRequest{
		Contents: genai.Text("Call " + dummyTool + " once, and no other tool. Then answer with the one word: ok"),
		Config:   &genai.GenerateContentConfig{Tools: []*genai.Tool{{FunctionDeclarations: toolDeclarations(set)}}},
	}
	reply, err := ask(ctx, llm, request)
	if err != nil {
		return "", err
	}
	answeredBy = cmp.Or(reply.ModelVersion, file.Model)
	results := answerCalls(reply)
	if results.Parts == nil {
		return answeredBy, errNoCall
	}
	request.Contents = append(request.Contents, reply.Content, results)
	if _, err := ask(ctx, llm, request); err != nil {
		return answeredBy, err
	}
	// A tool whose schema the provider refuses causes no error above: package models leaves it out of the request.
	if refused := models.RefusedTools(reply); refused != nil {
		return answeredBy, fmt.Errorf("its provider refuses the schema of %s, which the agent therefore cannot call",
			strings.Join(refused, ", "))
	}
	return answeredBy, nil
}

// toolDeclarations declares dummyTool, and each tool of the MCP servers in set, which may be nil.
func toolDeclarations(set *mcptools.Set) []*genai.FunctionDeclaration {
	declarations := []*genai.FunctionDeclaration{{
		Name:                 dummyTool,
		Description:          "Checks the connection.",
		ParametersJsonSchema: jsonval.Object{"type": "object"},
	}}
	if set == nil {
		return declarations
	}
	for _, t := range set.Upstream().Tools() {
		declarations = append(declarations, &genai.FunctionDeclaration{
			Name:                 t.Name(),
			Description:          t.Spec.Description,
			ParametersJsonSchema: t.Spec.InputSchema,
		})
	}
	return declarations
}

// answerCalls makes up the result "ok" for each tool call in a reply. It also gives each of those calls an ID, in place, so
// that its result can refer to it.
func answerCalls(reply *model.LLMResponse) *genai.Content {
	results := &genai.Content{Role: genai.RoleUser}
	if reply.Content == nil {
		return results
	}
	for i, part := range reply.Content.Parts {
		if call := part.FunctionCall; call != nil {
			call.ID = fmt.Sprint("check-", i)
			response := &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: jsonval.Object{"output": "ok"}}
			results.Parts = append(results.Parts, &genai.Part{FunctionResponse: response})
		}
	}
	return results
}

// ask makes one request to a model, and returns its last response. It waits for a minute at most.
func ask(ctx context.Context, llm model.LLM, request *model.LLMRequest) (reply *model.LLMResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for reply, err = range llm.GenerateContent(ctx, request, false) { // without streaming
		if err != nil {
			oneLine := strings.Join(strings.Fields(err.Error()), " ")
			return nil, fmt.Errorf("%s; check agent.model, the provider's key and the network", plaintext.Clip(oneLine, 400))
		}
	}
	return reply, nil
}
