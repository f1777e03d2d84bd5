// Package models gives an ADK agent a model from Gemini, Anthropic, or any server that speaks OpenAI's Chat
// Completions, such as LiteLLM, vLLM and Ollama.
//
// A conversation can move between providers. A tool may have any name: the model is given one that it accepts.
// Nothing is streamed or retried here, and a provider's refusal is a genai.APIError.
//
// Start at [New]. What all providers share is in translate.go, and each has a file of its own.
package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/config/environ"
)

// The providers.
const (
	Gemini    = "gemini"
	OpenAI    = "openai"
	Anthropic = "anthropic"
)

// timeout bounds one request to a provider.
const timeout = 3 * time.Minute

// Config chooses a model.
type Config struct {
	// Provider is Gemini by default.
	Provider string
	// Model is required.
	Model string
	// BaseURL replaces the provider's own address, in the form that its SDK takes.
	BaseURL string
	// APIKey defaults to GEMINI_API_KEY, OPENAI_API_KEY or ANTHROPIC_API_KEY. With a BaseURL, it may be empty.
	APIKey string
}

// asker sends one request to a provider.
type asker func(context.Context, *model.LLMRequest) (*model.LLMResponse, error)

type llm struct {
	provider, name string
	ask            asker
}

// New returns a model. It makes no request.
func New(ctx context.Context, c Config) (_ model.LLM, err error) {
	m := &llm{provider: cmp.Or(c.Provider, Gemini), name: c.Model}
	variable := strings.ToUpper(m.provider) + "_API_KEY"
	if c.APIKey == "" {
		if c.APIKey, err = environ.Secret(variable); err != nil {
			return nil, err
		}
	}
	switch {
	case c.Model == "":
		err = errors.New("the model needs a name")
	case m.provider == Gemini:
		m.ask, err = gemini(ctx, c)
	case m.provider != OpenAI && m.provider != Anthropic:
		err = fmt.Errorf("the provider %q is not gemini, openai or anthropic", c.Provider)
	case c.APIKey == "" && c.BaseURL == "":
		err = fmt.Errorf("the model has no credentials; set %s", variable)
	case m.provider == OpenAI:
		m.ask = chatCompletions(c)
	default:
		m.ask = messages(c)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *llm) Name() string { return m.name }

func (m *llm) GenerateContent(ctx context.Context, req *model.LLMRequest, _ bool) iter.Seq2[*model.LLMResponse, error] {
	return func(yield func(*model.LLMResponse, error) bool) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		out, realNames := m.outgoing(req)
		response, err := m.ask(ctx, out)
		if err != nil {
			yield(nil, fmt.Errorf("the model's provider: %w", err))
			return
		}
		m.incoming(response, realNames)
		yield(response, nil)
	}
}

// refusal puts another SDK's error in genai's form, with the wait that it asks for.
func refusal(response *http.Response, cause error) error {
	e := genai.APIError{Code: response.StatusCode, Message: cause.Error(), Status: http.StatusText(response.StatusCode)}
	if _, said, ok := strings.Cut(e.Message, e.Status); ok { // what comes before is the address
		e.Message = strings.TrimSpace(said)
	}
	if seconds, err := strconv.ParseFloat(response.Header.Get("Retry-After"), 64); err == nil {
		e.Details = []map[string]any{{"retryDelay": fmt.Sprint(seconds, "s")}}
	}
	return e
}
