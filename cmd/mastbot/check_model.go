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
	declarations := []*genai.FunctionDeclaration{{Name: dummyTool, Description: "Checks the connection.", ParametersJsonSchema: jsonval.Object{"type": "object"}}}
	if set != nil {
		for _, t := range set.Upstream().Tools() {
			declarations = append(declarations, &genai.FunctionDeclaration{Name: t.Name(), Description: t.Spec.Description, ParametersJsonSchema: t.Spec.InputSchema})
		}
	}
	request := &model.LLMRequest{
		Contents: genai.Text("Call " + dummyTool + " once, and no other tool. Then answer with the one word: ok"),
		Config:   &genai.GenerateContentConfig{Tools: []*genai.Tool{{FunctionDeclarations: declarations}}},
	}
	reply, err := ask(ctx, llm, request)
	if err != nil {
		return "", err
	}
	answeredBy = cmp.Or(reply.ModelVersion, file.Model)
	results := &genai.Content{Role: genai.RoleUser}
	for i, part := range cmp.Or(reply.Content, &genai.Content{}).Parts {
		if call := part.FunctionCall; call != nil {
			call.ID = fmt.Sprint("check-", i)
			results.Parts = append(results.Parts, &genai.Part{FunctionResponse: &genai.FunctionResponse{ID: call.ID, Name: call.Name, Response: jsonval.Object{"output": "ok"}}})
		}
	}
	if results.Parts == nil {
		return answeredBy, errNoCall
	}
	request.Contents = append(request.Contents, reply.Content, results)
	_, err = ask(ctx, llm, request)
	if refused := models.RefusedTools(reply); err == nil && refused != nil {
		err = fmt.Errorf("its provider refuses the schema of %s, which the agent therefore cannot call", strings.Join(refused, ", "))
	}
	return answeredBy, err
}

// ask makes one request to a model, and returns its last response. It waits for a minute at most.
func ask(ctx context.Context, llm model.LLM, request *model.LLMRequest) (reply *model.LLMResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for reply, err = range llm.GenerateContent(ctx, request, false) { // without streaming
		if err != nil {
			return nil, fmt.Errorf("%s; check agent.model, the provider's key and the network", plaintext.Clip(strings.Join(strings.Fields(err.Error()), " "), 400))
		}
	}
	return reply, nil
}
