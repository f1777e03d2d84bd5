package deliver

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"testing"

	"github.com/slack-go/slack"
)

func TestWhichFailedSendsMayLand(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"success":          {nil, false},
		"timeout":          {&url.Error{Err: context.DeadlineExceeded}, true},
		"lost connection":  {&url.Error{Err: io.EOF}, true},
		"bad gateway":      {slack.StatusCodeError{Code: 502}, true},
		"Slack's own slip": {slack.SlackErrorResponse{Err: "internal_error"}, true},
		"no connection":    {&url.Error{Err: &net.OpError{Op: "dial", Err: errors.New("refused")}}, false},
		"no proxy":         {&url.Error{Err: &net.OpError{Op: "proxyconnect", Err: &net.OpError{Op: "dial", Err: errors.New("refused")}}}, false},
		"reset connection": {&url.Error{Err: &net.OpError{Op: "read", Err: errors.New("reset")}}, true},
		"rate limit":       {&slack.RateLimitedError{}, false},
		"refusal":          {slack.SlackErrorResponse{Err: "not_in_channel"}, false},
	} {
		if got := mayLand(c.err); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
