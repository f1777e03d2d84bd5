// Package models gives an ADK agent a model from Gemini, Anthropic, OpenAI, or any server that speaks OpenAI's
// Chat Completions, such as LiteLLM, vLLM and Ollama.
//
// A conversation can move between providers. A tool may have any name: the model is given a name that it accepts.
// Nothing is streamed, and a provider's refusal is a genai.APIError. A request is sent again only without something
// that the provider has just refused, such as one tool's schema.
//
// Start at [New]. What all providers share is in translate.go, and each has a file of its own.
package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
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

// OpenAI's two APIs.
const (
	Responses       = "responses"
	ChatCompletions = "chat_completions"
)

// timeout bounds one request to a provider. A model that reasons can take minutes.
const timeout = 10 * time.Minute

// Config chooses a model.
type Config struct {
	// Provider is Gemini by default.
	Provider string
	// Model is required.
	Model string
	// BaseURL replaces the provider's own address, in the form that its SDK takes. It defaults to
	// GOOGLE_GEMINI_BASE_URL, OPENAI_BASE_URL or ANTHROPIC_BASE_URL.
	BaseURL string
	// APIKey defaults to GEMINI_API_KEY, OPENAI_API_KEY or ANTHROPIC_API_KEY. With a BaseURL, the providers OpenAI
	// and Anthropic need none.
	APIKey string
	// API is Responses or ChatCompletions, for the provider OpenAI. The default is Responses at OpenAI's
	// own address, and ChatCompletions at any other.
	API string
}

// sender sends one request to a provider. There is one for each API, in the file of that API. If the provider answers
// with an HTTP error, the error is a genai.APIError.
type sender func(context.Context, request) (*model.LLMResponse, error)

// llm is the model.LLM that New returns.
type llm struct {
	// provider is Gemini, Anthropic, OpenAI or Responses. Reasoning can go back only to the provider that wrote it, and
	// for that purpose OpenAI's Responses API counts as a provider of its own.
	provider string
	name     string // of the model
	send     sender
	refused  refusals // what the provider has refused so far, which later requests leave out
}

// New returns a model. It makes no request.
func New(ctx context.Context, c Config) (_ model.LLM, err error) {
	m := &llm{provider: cmp.Or(c.Provider, Gemini), name: c.Model}
	variable := strings.ToUpper(m.provider) + "_API_KEY"
	if c.APIKey == "" {
		c.APIKey, err = environ.ValueOrFile(variable)
		if err != nil {
			return nil, err
		}
	}
	if c.BaseURL == "" && m.provider != Gemini { // Google's SDK reads its own variables.
		c.BaseURL = os.Getenv(strings.ToUpper(m.provider) + "_BASE_URL")
	}
	isOpenAIAPI := m.provider == OpenAI && (c.API == Responses || c.API == ChatCompletions)
	switch {
	case c.Model == "":
		err = errors.New("the model needs a name")
	case c.API != "" && !isOpenAIAPI:
		err = errors.New("the API can be chosen only for the provider openai, as responses or chat_completions")
	case m.provider == Gemini:
		m.send, err = geminiSender(ctx, c)
	case m.provider != OpenAI && m.provider != Anthropic:
		err = fmt.Errorf("the provider %q is not gemini, openai or anthropic", c.Provider)
	case c.APIKey == "" && c.BaseURL == "":
		err = fmt.Errorf("the model has no credentials; set %s", variable)
	case m.provider == OpenAI && chooseOpenAIAPI(c) == Responses:
		m.provider = Responses
		m.send = responsesSender(c)
	case m.provider == OpenAI:
		m.send = chatSender(c)
	default:
		m.send = anthropicSender(c)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *llm) Name() string { return m.name }

// GenerateContent yields one whole response, even if ADK asks for a stream.
func (m *llm) GenerateContent(ctx context.Context, req *model.LLMRequest, _ bool) iter.Seq2[*model.LLMResponse, error] {
	return func(yield func(*model.LLMResponse, error) bool) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		yield(m.generate(ctx, req))
	}
}

// generate sends a request, and returns the answer. If the provider refuses a part that the request can do without, it
// sends the request again without that part. Such a part is one tool, a setting that only later models take, or the
// model's earlier reasoning.
func (m *llm) generate(ctx context.Context, req *model.LLMRequest) (*model.LLMResponse, error) {
	keepsReasoning := true
	for {
		out := m.adaptRequest(req, keepsReasoning)
		response, err := m.send(ctx, out)
		if err == nil {
			m.adaptResponse(response, out)
			return response, nil
		}
		refusal, _ := errors.AsType[genai.APIError](err)
		if refusal.Code == http.StatusBadRequest { // only a 400 can be mended by leaving something out
			if tooManyTools().MatchString(refusal.Message) {
				return nil, fmt.Errorf("%w: the model's provider takes fewer tools than these %d; narrow them with tools under mcp_servers",
					errors.ErrUnsupported, len(out.declarations))
			}
			leavesMoreOut := m.refused.remember(refusal.Message, out)
			if leavesMoreOut {
				continue
			}
			if keepsReasoning && aboutReasoning().MatchString(refusal.Message) {
				keepsReasoning = false
				continue
			}
		}
		return nil, fmt.Errorf("the model's provider: %w", err)
	}
}

// asAPIError turns the error of OpenAI's or Anthropic's SDK into a genai.APIError, if the provider answered with an HTTP
// error. Otherwise it returns cause. A Retry-After header becomes the detail "retryDelay", as Gemini gives it.
func asAPIError(response *http.Response, cause error) error {
	if response == nil || response.StatusCode < http.StatusBadRequest {
		return cause
	}
	body, _ := io.ReadAll(response.Body) // the SDK has read it into memory
	e := genai.APIError{Code: response.StatusCode, Message: strings.TrimSpace(string(body)), Status: http.StatusText(response.StatusCode)}
	if seconds, err := strconv.ParseFloat(response.Header.Get("Retry-After"), 64); err == nil {
		e.Details = []map[string]any{{"retryDelay": fmt.Sprint(seconds, "s")}}
	}
	return e
}
