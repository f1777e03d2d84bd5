// Package api is the bot's HTTP face: health, metrics, and the intake of tasks and alerts.
package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/alerts"
	"github.com/mastbot/mastbot/internal/intake"
	"github.com/mastbot/mastbot/internal/slackid"
	"github.com/mastbot/mastbot/internal/work"
)

const maxBodyBytes = 1 << 20

// Config sets up the Handler. With no Token, /v1 is not served.
type Config struct {
	Token   string
	Intake  *intake.Intake
	Alerts  *alerts.Receiver
	Slack   http.Handler
	Metrics http.Handler
	Ready   func(context.Context) error
	Log     *slog.Logger
}

// Handler routes every request.
func Handler(c Config) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", c.ready)
	mux.Handle("GET /metrics", c.Metrics)
	mux.Handle("POST /slack/events", c.Slack)
	if c.Token != "" {
		mux.Handle("POST /v1/tasks", c.endpoint(http.StatusAccepted, maxBodyBytes, c.startTask))
		mux.Handle("GET /v1/tasks/{id}", c.endpoint(http.StatusOK, maxBodyBytes, c.task))
		mux.Handle("POST /v1/alertmanager", c.endpoint(http.StatusAccepted, alerts.MaxBodyBytes, c.alert))
	}
	return mux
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

// badRequest is the caller's mistake.
type badRequest string

func (b badRequest) Error() string { return string(b) }

type problem struct {
	Error string `json:"error"`
}

type opened struct {
	ID string `json:"id,omitempty"`
}

func (c Config) endpoint(success int, limit int64, handle func(r *http.Request, body []byte) (any, error)) http.Handler {
	want := sha256.Sum256([]byte(c.Token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond := func(status int, body any) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		}
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if got := sha256.Sum256([]byte(token)); !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			respond(http.StatusUnauthorized, problem{"send the API token as Authorization: Bearer TOKEN"})
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
		var result any
		if err == nil {
			result, err = handle(r, bytes.TrimPrefix(body, []byte("\ufeff")))
		}
		switch {
		case err == nil:
			respond(success, result)
		case errors.As(err, new(*http.MaxBytesError)):
			respond(http.StatusRequestEntityTooLarge, problem{fmt.Sprintf("the body is larger than %d MiB", limit>>20)})
		case errors.As(err, new(badRequest)):
			respond(http.StatusBadRequest, problem{err.Error()})
		case errors.Is(err, work.ErrNotFound):
			respond(http.StatusNotFound, problem{"there is no such task"})
		default:
			c.Log.Warn("an API request was not confirmed", "path", r.URL.Path, "error", err)
			respond(http.StatusServiceUnavailable, problem{"the store did not confirm this; send it again"})
		}
	})
}

func (c Config) startTask(r *http.Request, body []byte) (any, error) {
	var task struct{ Text, Channel, Key string }
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&task); {
	case err != nil:
		return nil, badRequest(fmt.Sprintf(`the body must be JSON with "text", and optionally "channel" and "key", all strings: %v`, err))
	case decoder.More():
		return nil, badRequest("the body must be one JSON object")
	case strings.TrimSpace(task.Text) == "":
		return nil, badRequest(`"text" is required`)
	case task.Channel != "" && !slackid.IsChannel(task.Channel):
		return nil, badRequest(`"channel" must be a channel's ID, such as C0123456789, not its name`)
	}
	id, err := c.Intake.StartTask(r.Context(), task.Text, task.Channel, task.Key)
	return opened{id}, err
}

func (c Config) task(r *http.Request, _ []byte) (any, error) {
	return c.Intake.Task(r.Context(), r.PathValue("id"))
}

func (c Config) alert(r *http.Request, body []byte) (any, error) {
	group, err := alerts.Parse(body)
	if err != nil {
		return nil, badRequest(err.Error())
	}
	id, err := c.Alerts.Receive(r.Context(), group)
	return opened{id}, err
}
