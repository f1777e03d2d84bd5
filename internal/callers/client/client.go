// Package client speaks to a bot's approvals API, for the hook and the commands.
//
// It follows no redirect, and leaves retries to its caller. Start with [New] and [Client.Do].
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Client speaks to a bot's approvals API.
type Client struct {
	URL, Token string
	// Origin is sent in [wire.OriginHeader]. If it is "", the bot takes the calls to come from the API.
	Origin approval.Origin
}

// ErrUnreachable is wrapped by the error for a bot that did not answer, or could not confirm that Redis had stored the
// change. The same HTTP request may be sent again.
var ErrUnreachable = errors.New("mastbot cannot be reached")

// Refusal is the bot's own message, and the HTTP status that came with it.
type Refusal struct {
	Status  int
	Message string
}

func (r Refusal) Error() string { return r.Message }

// HasStatus reports whether err is a Refusal with the given status.
func HasStatus(err error, status int) bool {
	refusal, _ := errors.AsType[Refusal](err)
	return refusal.Status == status
}

// New returns a client for the bot at MASTBOT_URL. It fails unless that is an http or https URL, and does not contact
// the bot.
func New(token string) (Client, error) {
	address := strings.TrimRight(strings.TrimSpace(os.Getenv("MASTBOT_URL")), "/")
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return Client{}, errors.New("set MASTBOT_URL to the bot's address, such as https://mastbot.example.com")
	}
	return Client{URL: address, Token: token}, nil
}

// httpClient follows no redirect, since that would take the token elsewhere.
var httpClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Do sends one HTTP request, and decodes the answer into reply. path follows /v1, and body may be nil. The error
// wraps [ErrUnreachable] for no answer, a 5xx or a 200 that cannot be decoded. For any other status but 200, the error is
// a [Refusal].
func (c Client) Do(ctx context.Context, method, path string, body, reply any) error {
	var text io.Reader
	if body != nil {
		text = strings.NewReader(jsonval.Compact(body))
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+"/v1"+path, text)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/json")
	if c.Origin != "" {
		request.Header.Set(wire.OriginHeader, string(c.Origin))
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return errorOf(response)
	}
	if err := json.NewDecoder(response.Body).Decode(reply); err != nil {
		return fmt.Errorf("%w: its answer cannot be read: %w", ErrUnreachable, err)
	}
	return nil
}

// errorOf returns the error for a response whose status is not 200.
func errorOf(response *http.Response) error {
	// This text stays if the body is not the bot's own, as when a proxy answers.
	problem := wire.Problem{Error: "it answered " + response.Status}
	_ = json.NewDecoder(response.Body).Decode(&problem)
	if response.StatusCode >= http.StatusInternalServerError {
		return fmt.Errorf("%w: %s", ErrUnreachable, problem.Error)
	}
	return Refusal{Status: response.StatusCode, Message: problem.Error}
}
