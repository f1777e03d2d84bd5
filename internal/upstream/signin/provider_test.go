package signin

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"testing"

	"golang.org/x/oauth2"

	"github.com/mastbot/mastbot/internal/upstream"
)

func TestARefreshTokenIsKeptOnlyIfItCannotHaveBeenSpent(t *testing.T) {
	answer := func(status int, code string) error {
		return &oauth2.RetrieveError{Response: &http.Response{StatusCode: status}, ErrorCode: code}
	}
	for name, c := range map[string]struct {
		err   error
		spent bool
	}{
		"no connection":     {upstream.ErrUnsent, false},
		"too many requests": {answer(429, ""), false},
		"a wrong secret":    {answer(401, "invalid_client"), false},
		"a lost answer":     {&net.OpError{Op: "read"}, true},
		"a timeout":         {context.DeadlineExceeded, true},
		"a proxy's error":   {answer(502, ""), true},
		"a refusal":         {answer(400, "invalid_grant"), true},
	} {
		if mayBeSpent(c.err, true) != c.spent {
			t.Errorf("%s: want %v", name, c.spent)
		}
	}
}

func TestARefreshTokenIsKeptIfAProxyRefusesTheConnection(t *testing.T) {
	usual := http.DefaultTransport
	defer func() { http.DefaultTransport = usual }()
	http.DefaultTransport = &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test"}),
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		},
	}
	p := provider{TokenURL: "https://provider.test/token", Style: oauth2.AuthStyleInParams}
	if _, err := p.refresh(t.Context(), upstream.OAuthServer{}, "r"); mayBeSpent(err, true) {
		t.Errorf("it counts as spent after %v", err)
	}
}
