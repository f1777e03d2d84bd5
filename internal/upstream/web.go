package upstream

import (
	"errors"
	"net"
	"net/http"
	"time"
)

// connections drops an idle connection early, so that a call is seldom sent on one that its server is just closing.
// Such a call's outcome would be unknown.
var connections = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 4 * time.Second}

// roundTrip sends a request with a server's own headers, and the client's token. It follows no redirect, since that
// would send a call again, and could take the headers to another host. The outcome holds only what HTTP says.
func (c *client) roundTrip(r *http.Request) (*http.Response, outcome, error) {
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
	response, err := connections.RoundTrip(r)
	if token != nil && err == nil && response.StatusCode == http.StatusUnauthorized {
		(*c.credentials.Load()).Refused(r.Context(), c.account(c.person), *token)
	}
	dial, _ := errors.AsType[*net.OpError](err)
	seen := outcome{unsent: dial != nil && dial.Op == "dial", hadSession: r.Header.Get(sessionHeader) != ""}
	if err == nil {
		seen.status = response.StatusCode
	}
	return response, seen, err
}

// sdkTransport carries the SDK's requests to a server over HTTP: the handshake, pings and lists of tools. It
// notes how each POST went, and bounds each reply.
type sdkTransport struct{ *client }

func (t sdkTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, seen, err := t.roundTrip(r.Clone(r.Context()))
	if r.Method == http.MethodPost {
		exchangeOf(r.Context()).update(func(o *outcome) { *o = seen })
	}
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, MaxBytes)
	return response, nil
}
