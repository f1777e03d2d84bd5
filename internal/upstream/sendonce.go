package upstream

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
)

// ErrUnsent is wrapped by the error for a POST that its server cannot have acted on.
var ErrUnsent = errors.New("the request was not sent")

// SendOnce is transport.RoundTrip, except that a server gets to act on a POST at most once. Left to itself, net/http
// repeats some that may have arrived: one with an Idempotency-Key header, or one whose HTTP/2 stream was reset.
//
// SendOnce tries again only if the server cannot have acted, as when an idle connection turns out to be closed. If the
// last try ends that way too, the error wraps ErrUnsent. This takes a body in memory, for which http.NewRequest sets GetBody.
func SendOnce(transport http.RoundTripper, r *http.Request) (*http.Response, error) {
	const maxTries = 4
	if r.Method != http.MethodPost || r.GetBody == nil {
		return transport.RoundTrip(r)
	}
	for tries := 1; ; tries++ {
		content, err := r.GetBody()
		if err != nil {
			return nil, err
		}
		body := &watchedBody{ReadCloser: content}
		try := *r
		try.Body, try.GetBody = body, nil // without GetBody, net/http cannot send the body again
		response, err := transport.RoundTrip(&try)
		if err == nil || (!body.withhold() && !wasTurnedAway(err)) {
			return response, err
		}
		if tries == maxTries || failedToConnect(err) {
			return nil, fmt.Errorf("%w: %w", ErrUnsent, err)
		}
	}
}

// wasTurnedAway reports whether an HTTP/2 server has promised that it did not process a request (RFC 9113, section 8.7).
// net/http tells that only in the text of its error.
func wasTurnedAway(err error) bool {
	cause, wouldRetry := strings.CutPrefix(err.Error(), "http2: Transport: cannot retry err")
	return wouldRetry && (strings.Contains(cause, "REFUSED_STREAM") || strings.Contains(cause, "graceful shutdown GOAWAY"))
}

// failedToConnect reports whether the server or its proxy could not be reached. Another try at once would not help.
func failedToConnect(err error) bool {
	netErr, _ := errors.AsType[*net.OpError](err)
	return netErr != nil && (netErr.Op == "dial" || netErr.Op == "proxyconnect")
}

// watchedBody is a request's body that knows whether a transport has begun to read it.
type watchedBody struct {
	io.ReadCloser
	isRead, isWithheld atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.isRead.Store(true)
	if b.isWithheld.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.ReadCloser.Read(p)
}

// withhold makes every later Read fail, since a transport may go on writing after it has returned an error. It reports
// whether none of the body was read.
func (b *watchedBody) withhold() bool {
	b.isWithheld.Store(true)
	return !b.isRead.Load()
}
