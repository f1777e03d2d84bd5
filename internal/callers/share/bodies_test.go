package share_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mastbot/mastbot/internal/callers/share"
)

// oneConn is a listener that accepts one connection, and then fails.
type oneConn struct{ conn net.Conn }

func (l *oneConn) Accept() (conn net.Conn, _ error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}
func (*oneConn) Close() error   { return nil }
func (*oneConn) Addr() net.Addr { return &net.TCPAddr{} }

func TestAHoldOutlastsTheDeadlineForItsBody(t *testing.T) {
	for _, size := range []int{16<<10 - 1, 16 << 10, 16<<10 + 1} {
		synctest.Test(t, func(t *testing.T) {
			caller, bot := net.Pipe()
			defer func() { _ = caller.Close() }()
			ended := make(chan error)
			server := &http.Server{ReadTimeout: 30 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, release, err := share.NewBodies().Read(w, r, "a", 2<<20)
				defer release()
				time.Sleep(45 * time.Second)
				ended <- errors.Join(err, r.Context().Err())
			})}
			_ = server.Serve(&oneConn{bot})
			_, _ = fmt.Fprintf(caller, "POST / HTTP/1.1\r\nHost: bot\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size))
			if err := <-ended; err != nil {
				t.Errorf("with %d bytes: %v", size, err)
			}
		})
	}
}
