package inbound

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slack-go/slack"
)

func TestTheLimitsOnABody(t *testing.T) {
	tooLarge := &http.MaxBytesError{}
	for name, c := range map[string]struct {
		size           int
		unsigned, busy bool
		want           error
	}{
		"a small body needs no signature or slot": {size: smallBody - 1, unsigned: true, busy: true},
		"a large body needs a signature":          {size: smallBody, unsigned: true, want: slack.ErrMissingHeaders},
		"a large body needs a slot":               {size: smallBody, busy: true, want: errBusy},
		"the largest body":                        {size: maxBodyBytes},
		"one byte more":                           {size: maxBodyBytes + 1, want: tooLarge},
		"one byte more, unsigned":                 {size: maxBodyBytes + 1, unsigned: true, want: tooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// The slots are made anew, since the fake clock moves only while a test waits on channels of its own.
				original := largeBodies
				defer func() { largeBodies = original }()
				largeBodies = make(chan struct{}, 1)
				if c.busy {
					largeBodies <- struct{}{}
				}
				taken := len(largeBodies)
				r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(strings.Repeat("x", c.size)))
				if !c.unsigned {
					r.Header.Set("X-Slack-Signature", "v0="+strings.Repeat("0", 64))
					r.Header.Set("X-Slack-Request-Timestamp", fmt.Sprint(time.Now().Unix()))
				}
				body, err := readBody(httptest.NewRecorder(), r)
				if fmt.Sprint(err) != fmt.Sprint(c.want) || err == nil && len(body) != c.size {
					t.Errorf("read %d bytes (%v)", len(body), err)
				}
				if len(largeBodies) != taken {
					t.Error("the slot was not given back")
				}
			})
		})
	}
}
