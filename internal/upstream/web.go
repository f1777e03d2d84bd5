package upstream

import (
	"errors"
	"net/http"
	"time"
)

// Every MCP message to a server over HTTP passes through roundTrip, whether it is a tool's call or one of the MCP
// SDK's own requests.

// httpTransport is shared by all servers. It drops an idle connection early, so that a call is seldom sent on one that
// its server is just closing. Such a call's outcome would be unknown.
var httpTransport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	ForceAttemptHTTP2:   true,
	MaxIdleConnsPerHost: 32,
	IdleConnTimeout:     4 * time.Second,
}

// roundTrip sends a request with the headers that are configured for the server, and any OAuth token that authorize has
// stored. It follows no redirect, since that would send a call again, and could take the headers to another host.
// The observation says how far the request got, which later decides whether a failed call can have reached the tool.
// It has no reply in it yet, since roundTrip does not read the body.
func (c *client) roundTrip(r *http.Request) (*http.Response, observation, error) {
	if user := r.URL.User; user != nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	for name, value := range c.Headers {
		r.Header.Set(name, value)
	}
	token := c.lastToken.Load()
	if token != nil {
		r.Header.Set("Authorization", "Bearer "+token.Access)
	}
	response, err := SendOnce(httpTransport, r)
	if token != nil && err == nil && response.StatusCode == http.StatusUnauthorized {
		// The server has turned the token down, so the next request must get a new one.
		credentials := *c.credentials.Load() // the token's source, so it is not nil here
		credentials.Refused(r.Context(), c.account(c.person), *token)
	}
	seen := observation{
		unsent:     errors.Is(err, ErrUnsent),
		hadSession: r.Header.Get(sessionHeader) != "",
	}
	if err == nil {
		seen.status = response.StatusCode
	}
	return response, seen, err
}

// sdkTransport carries the SDK's requests to a server over HTTP, which are all but the calls of tools. It bounds each
// reply, and notes how each POST went in the exchange of the request's context.
type sdkTransport struct{ *client }

func (t sdkTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, seen, err := t.roundTrip(r.Clone(r.Context()))
	if r.Method == http.MethodPost {
		exchangeOf(r.Context()).update(func(o *observation) { *o = seen })
	}
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, MaxBytes)
	return response, nil
}
