// Package api routes the bot's HTTP requests. It serves health checks, the intake of tasks and alerts, and the
// approvals API. It also mounts the handlers for metrics, Slack and the gateway.
//
// Each operation under /v1 checks its token before it reads a body. A caller's token can ask but never decide. An
// approver's token can decide but never ask.
//
// Start with [Handler] and the table in Config.routes. The operations are described in openapi.yaml.
package api

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/agent/alerts"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/callers/share"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/policy"
)

// maxBodyBytes fits the largest arguments that a call may have, and the body around them.
const maxBodyBytes = 2 << 20

//go:embed openapi.yaml
var openAPISpec []byte

// Config sets up the Handler. With no Token or no Intake, tasks and alerts are not served.
type Config struct {
	// Token is the operator's bearer token, which admits tasks and alerts.
	Token    string
	Intake   *intake.Intake
	Alerts   *alerts.Receiver
	Policy   *policy.Policy
	Tokens   *tokens.Registry
	Requests *requests.Service
	Gateway  http.Handler
	// Mounted holds further handlers, such as that of the sign-in pages, by their ServeMux patterns.
	Mounted map[string]http.Handler
	Slack   http.Handler
	Metrics http.Handler
	// Ready answers /readyz. The text of its error is shown to anyone who asks.
	Ready func(context.Context) error
	// UntilStopping ends when the bot is stopping. Each waiting call is then answered with the state of its request.
	UntilStopping context.Context
	Log           *slog.Logger

	// bodies bounds the memory for request bodies. The gateway has its own, because there a slow read-only call keeps its
	// body's memory until its MCP server answers.
	bodies *share.Bodies
}

// incoming is one HTTP request to /v1, from someone whose token has been checked.
type incoming struct {
	*http.Request
	holder tokens.Holder // the caller or approver whose token it is; zero for the operator
	body   []byte
}

// route is one operation of /v1.
type route struct {
	pattern string
	success int   // the HTTP status if handle returns no error
	limit   int64 // the most bytes that its body may have, or noBody
	// admit checks the token, and returns who holds it.
	admit func(*http.Request) (tokens.Holder, error)
	// handle returns the reply, which is sent as JSON.
	handle func(incoming) (any, error)
}

const (
	// noBody is the limit of an operation whose body is not read.
	noBody = 0
	// maxTaskBytes is the limit on the body of a task for the hosted agent.
	maxTaskBytes = 1 << 20
)

func (c Config) routes() []route {
	routes := []route{
		{"POST /v1/requests", http.StatusOK, maxBodyBytes, c.admitCaller, c.askCall},
		{"POST /v1/plans", http.StatusOK, maxBodyBytes, c.admitCaller, c.askPlan},
		{"GET /v1/policy", http.StatusOK, noBody, c.admitCaller, c.policyCopy},
		{"GET /v1/requests/{id}", http.StatusOK, noBody, c.admitCallerOrApprover, c.show},
		{"DELETE /v1/requests/{id}", http.StatusOK, noBody, c.admitCaller, c.withdraw},
		{"POST /v1/requests/{id}/claim", http.StatusOK, maxBodyBytes, c.admitCaller, c.claim},
		{"POST /v1/requests/{id}/result", http.StatusOK, maxBodyBytes, c.admitCaller, c.report},
		{"POST /v1/requests/{id}/verdict", http.StatusOK, maxBodyBytes, c.admitApprover, c.decide},
	}
	if c.Token == "" || c.Intake == nil {
		return routes
	}
	return append(routes,
		route{"POST /v1/tasks", http.StatusAccepted, maxTaskBytes, c.admitOperator, c.startTask},
		route{"GET /v1/tasks/{id}", http.StatusOK, noBody, c.admitOperator, c.showTask},
		route{"POST /v1/alertmanager", http.StatusAccepted, alerts.MaxBodyBytes, c.admitOperator, c.receiveAlerts})
}

// Handler routes every request.
func Handler(c Config) http.Handler {
	c.bodies = share.NewBodies()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", c.ready)
	mux.Handle("GET /metrics", c.Metrics)
	mux.Handle("POST /slack/events", c.Slack)
	mux.Handle("/mcp", c.Gateway)
	for pattern, handler := range c.Mounted {
		mux.Handle(pattern, handler)
	}
	mux.HandleFunc("GET /v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(openAPISpec) })
	for _, route := range c.routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(w, r, route) })
	}
	return withoutRedirects(mux)
}

// withoutRedirects refuses a path that ServeMux would redirect to its tidy form, such as one with
// an empty ID. To a script that only looks for errors, that redirect would pass for a granted claim.
func withoutRedirects(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v1/requests/") && path.Clean(r.URL.Path) != r.URL.Path {
			http.NotFound(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (c Config) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	if err := c.Ready(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
}

// serve checks a request's token, reads its body and runs its operation. The reply is JSON, even for an error.
func (c Config) serve(w http.ResponseWriter, r *http.Request, route route) {
	in := incoming{Request: r}
	var err error
	in.holder, err = route.admit(r)
	if err != nil {
		c.writeError(w, r, err)
		return
	}
	if route.limit > noBody {
		var release func()
		in.body, release, err = c.bodies.Read(w, r, in.holder.Name, route.limit)
		defer release() // which is not nil, even with an error
		if err != nil {
			c.writeError(w, r, err)
			return
		}
	}
	in.body = bytes.TrimPrefix(in.body, []byte("\ufeff")) // a byte order mark
	result, err := route.handle(in)
	if err != nil {
		c.writeError(w, r, err)
		return
	}
	writeJSON(w, route.success, result)
}

// writeError replies with the status and the body that stand for err.
func (c Config) writeError(w http.ResponseWriter, r *http.Request, err error) {
	status, problem := c.explain(r, err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, status, problem)
}

func writeJSON(w http.ResponseWriter, status int, result any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, jsonval.Compact(result)+"\n")
}

// decode reads a body that is one JSON object with only the fields of into. want lists those, for the error.
func (in incoming) decode(into any, want string) error {
	decoder := json.NewDecoder(bytes.NewReader(in.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return badRequest(fmt.Sprintf("the body must be JSON with %s: %v", want, err))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return badRequest("the body must be one JSON object")
	}
	return nil
}

// admitOperator admits only Config.Token, which has no Holder.
func (c Config) admitOperator(r *http.Request) (tokens.Holder, error) {
	// Comparing digests, and not the tokens themselves, keeps the comparison's timing from giving the token away.
	if policy.TokenDigest(tokens.Bearer(r)) != policy.TokenDigest(c.Token) {
		return tokens.Holder{}, tokens.ErrUnknown
	}
	return tokens.Holder{}, nil
}

func (c Config) admitCallerOrApprover(r *http.Request) (tokens.Holder, error) {
	return c.Tokens.Holder(r.Context(), tokens.Bearer(r))
}

func (c Config) admitCaller(r *http.Request) (tokens.Holder, error) {
	holder, err := c.admitCallerOrApprover(r)
	if holder.Approver != nil {
		return holder, forbidden("this takes a caller's token, and not an approver's")
	}
	return holder, err
}

func (c Config) admitApprover(r *http.Request) (tokens.Holder, error) {
	holder, err := c.admitCallerOrApprover(r)
	if err == nil && holder.Approver == nil {
		return holder, errCallersOnlyAsk
	}
	return holder, err
}
