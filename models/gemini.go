package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
)

// geminiSender returns the function that sends one request to the Gemini API, or to Vertex AI if the environment chooses
// that. ADK's requests are in Gemini's own types, so there is little to translate.
func geminiSender(ctx context.Context, c Config) (sender, error) {
	googleKey, err := environ.ValueOrFile("GOOGLE_API_KEY")
	if err != nil {
		return nil, err
	}
	// New has filled an empty c.APIKey from GEMINI_API_KEY. GOOGLE_API_KEY wins over that, as it does in Google's SDK.
	// Any other key came from the Config, and stays.
	if geminiKey, _ := environ.ValueOrFile("GEMINI_API_KEY"); geminiKey == c.APIKey {
		c.APIKey = cmp.Or(googleKey, geminiKey)
	}
	vertex := slices.ContainsFunc([]string{"GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"}, func(name string) bool {
		on, _ := strconv.ParseBool(os.Getenv(name))
		return on
	})
	switch {
	case vertex && os.Getenv("GOOGLE_CLOUD_PROJECT") != "":
		c.APIKey = "" // a key would win over the project
	case c.APIKey == "" && !vertex:
		return nil, errors.New("the model has no credentials; set GEMINI_API_KEY, or GOOGLE_GENAI_USE_VERTEXAI=true with GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION")
	}
	client, err := genai.NewClient(ctx, &genai.ClientConfig{APIKey: c.APIKey, HTTPOptions: genai.HTTPOptions{BaseURL: c.BaseURL}})
	if err != nil {
		keys := mask.Mask{}.WithSecrets(c.APIKey, googleKey) // the SDK's error may quote a key
		return nil, errors.New("cannot set up the model: " + keys.Text(err.Error()))
	}
	return func(ctx context.Context, req request) (*model.LLMResponse, error) {
		quoteReferences(req.Contents) // req is a copy, so the stored conversation does not change
		answer, err := client.Models.GenerateContent(ctx, req.Model, req.Contents, req.Config)
		if err != nil {
			return nil, err
		}
		if len(answer.Candidates) == 0 {
			if feedback := answer.PromptFeedback; feedback != nil {
				message := fmt.Sprint("the conversation was blocked: ", feedback.BlockReason)
				return nil, genai.APIError{Code: http.StatusBadRequest, Message: message}
			}
			return nil, errors.New("the answer is empty")
		}
		first := answer.Candidates[0]
		return &model.LLMResponse{
			Content: first.Content, FinishReason: first.FinishReason, TurnComplete: true,
			ModelVersion: answer.ModelVersion, UsageMetadata: answer.UsageMetadata,
		}, nil
	}, nil
}

// quoteReferences replaces, in place, each tool's result that has a "$ref" key with {"json": "the result as text"}.
// Gemini would take that key for a link to media, and refuse the request.
func quoteReferences(contents []*genai.Content) {
	for _, content := range contents {
		for _, part := range content.Parts {
			if result := part.FunctionResponse; result != nil && hasReference(result.Response) {
				result.Response = jsonval.Object{"json": jsonval.Compact(result.Response)}
			}
		}
	}
}

// hasReference reports whether a JSON value has a "$ref" key at any depth.
func hasReference(value any) bool {
	for key, child := range jsonval.Children(value) {
		if key == "$ref" || hasReference(child) {
			return true
		}
	}
	return false
}
