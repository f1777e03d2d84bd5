package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/work"
)

// This file turns the error from an operation of /v1 into an HTTP status and a JSON body.

// badRequest is an error for the sender's own mistake. Its text is sent back with a 400.
type badRequest string

func (b badRequest) Error() string { return string(b) }

// forbidden is an error for a valid token of the wrong kind. Its text is sent back with a 403.
type forbidden string

func (f forbidden) Error() string { return string(f) }

const errCallersOnlyAsk = forbidden("this takes an approver's token; a caller's can ask, but never decide")

// explain gives an error its status and body. An error that it does not know is logged, and becomes a 503 without its
// text.
func (c Config) explain(r *http.Request, err error) (int, wire.Problem) {
	p := wire.Problem{Error: err.Error()}
	if refusal, ok := errors.AsType[*people.Refusal](err); ok {
		p.Error = refusal.Words()
		if refusal.Request != nil {
			p.State = refusal.Request.State
		}
		return cmp.Or(refusalStatuses[refusal.Ground], http.StatusConflict), p
	}
	if conflict, ok := errors.AsType[requests.Conflict](err); ok {
		p.State = conflict.State
		return http.StatusConflict, p
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, wire.Problem{Error: fmt.Sprintf("the body is larger than %d MiB", tooLarge.Limit>>20)}
	}
	switch {
	case errors.Is(err, tokens.ErrUnknown):
		return http.StatusUnauthorized, p
	case errors.As(err, new(forbidden)):
		return http.StatusForbidden, p
	case errors.As(err, new(badRequest)), errors.As(err, new(schema.FieldErrors)):
		return http.StatusBadRequest, p
	case errors.Is(err, work.ErrNotFound):
		return http.StatusNotFound, wire.Problem{Error: "there is no such task or request"}
	case errors.Is(err, requests.ErrKeyReused): // the idempotency key was used for another call
		return http.StatusConflict, p
	case errors.Is(err, tokens.ErrTooFast), errors.Is(err, requests.ErrTooMany):
		return http.StatusTooManyRequests, p
	case errors.Is(err, work.ErrFull): // Redis is nearly full
		return http.StatusTooManyRequests, p
	}
	c.Log.Warn("an API request was not confirmed", "path", r.URL.Path, "error", err)
	return http.StatusServiceUnavailable, wire.Problem{Error: "the store did not confirm this; send it again"}
}

// refusalStatuses holds the status for each ground on which a person can be refused. Any other ground is a 409.
var refusalStatuses = map[people.Ground]int{
	people.Barred:                 http.StatusForbidden,
	people.NotAllowed:             http.StatusForbidden,
	people.OwnRequest:             http.StatusForbidden,
	people.TooEarly:               http.StatusForbidden, // a backup, before the request has escalated
	people.EditDenied:             http.StatusForbidden,
	people.EditNeedsOtherApprover: http.StatusForbidden, // they could not approve the call as they edited it
	people.Gone:                   http.StatusNotFound,
	people.CannotCheck:            http.StatusServiceUnavailable,
}
