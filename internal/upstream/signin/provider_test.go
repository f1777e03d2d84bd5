package signin

import (
	"context"
	"net"
	"net/http"
	"testing"

	"golang.org/x/oauth2"
)

func TestARefreshTokenIsKeptOnlyIfItCannotHaveBeenSpent(t *testing.T) {
	answer := func(status int, code string) error {
		return &oauth2.RetrieveError{Response: &http.Response{StatusCode: status}, ErrorCode: code}
	}
	for name, c := range map[string]struct {
		err   error
		spent bool
	}{
		"no connection":     {&net.OpError{Op: "dial"}, false},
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
