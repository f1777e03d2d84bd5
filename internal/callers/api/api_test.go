package api

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/work"
)

func TestEachErrorHasItsStatus(t *testing.T) {
	c := Config{Log: slog.New(slog.DiscardHandler)}
	for _, want := range []struct {
		err    error
		status int
	}{
		{badRequest("no key"), http.StatusBadRequest},
		{tokens.ErrUnknown, http.StatusUnauthorized},
		{errCallersOnlyAsk, http.StatusForbidden},
		{&people.Refusal{Ground: people.Barred, Detail: "a guest"}, http.StatusForbidden},
		{fmt.Errorf("request r1: %w", work.ErrNotFound), http.StatusNotFound},
		{requests.Conflict{State: approval.Rejected}, http.StatusConflict},
		{requests.ErrKeyReused, http.StatusConflict},
		{&http.MaxBytesError{Limit: 1 << 20}, http.StatusRequestEntityTooLarge},
		{requests.ErrTooMany, http.StatusTooManyRequests},
		{tokens.ErrTooFast, http.StatusTooManyRequests},
		{&people.Refusal{Ground: people.CannotCheck}, http.StatusServiceUnavailable},
		{errors.New("dial tcp redis.internal:6379: refused"), http.StatusServiceUnavailable},
	} {
		status, problem := c.explain(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), want.err)
		if status != want.status || problem.Error == "" || strings.Contains(problem.Error, "redis.internal") {
			t.Errorf("%v gives %d %q, want %d", want.err, status, problem.Error, want.status)
		}
	}
}

func TestWhichVerdictsAreWellFormed(t *testing.T) {
	args := approval.Args{"n": 1}
	for _, c := range []struct {
		body  wire.VerdictBody
		fault string
	}{
		{wire.VerdictBody{Verdict: approval.Approve, Digest: "d"}, ""},
		{wire.VerdictBody{Verdict: approval.Reject, Digest: "d", Scope: "once"}, ""},
		{wire.VerdictBody{Verdict: approval.Edit, Digest: "d", Args: args}, ""},
		{wire.VerdictBody{Verdict: "yes", Digest: "d"}, `"verdict"`},
		{wire.VerdictBody{Verdict: approval.Approve}, `"digest"`},
		{wire.VerdictBody{Verdict: approval.Approve, Digest: "d", Scope: "always"}, "scope"},
		{wire.VerdictBody{Verdict: approval.Approve, Digest: "d", Args: args}, `"args"`},
		{wire.VerdictBody{Verdict: approval.Edit, Digest: "d"}, `"args"`},
	} {
		err := checkVerdict(c.body)
		if (err == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(err), c.fault) {
			t.Errorf("%+v gives %v", c.body, err)
		}
	}
}

func TestWhatACallerMayReport(t *testing.T) {
	for _, c := range []struct {
		state  approval.State
		result any
		want   string // "" if the report is refused
	}{
		{approval.Succeeded, approval.Args{"n": 1}, `{"n":1}`},
		{approval.Failed, "disk full", `{"output":"disk full"}`},
		{approval.Unknown, "cut off", "cut off"},
		{approval.Unreported, "started", "started"},
		{approval.Lapsed, "no shell", "did not start it. no shell"},
		{approval.Running, nil, ""},
		{approval.Rejected, nil, ""},
		{"", nil, ""},
	} {
		ending, err := reportedEnding(c.state, c.result)
		said := jsonval.Compact(ending.Result) + ending.Reason
		if (err != nil) != (c.want == "") || err == nil && (ending.State != c.state || !strings.Contains(said, c.want)) {
			t.Errorf("%q with %v gives %+v, %v", c.state, c.result, ending, err)
		}
	}
}

func TestABodyIsOneObject(t *testing.T) {
	for body, valid := range map[string]bool{`{}`: true, "{}\r\n": true, `{} {}`: false, `{}} more`: false, `{}]`: false} {
		if err := (incoming{body: []byte(body)}).decode(&struct{}{}, "nothing"); (err == nil) != valid {
			t.Errorf("%q gives %v", body, err)
		}
	}
}
