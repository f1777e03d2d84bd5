package client

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// pipes is a listener whose connections are in memory, so that a test can use a fake clock.
type pipes struct {
	net.Listener
	dialled chan net.Conn
	last    *mutableConn // the server's end of the latest connection
}

// mutableConn loses all that is written to it once it is muted.
type mutableConn struct {
	net.Conn
	muted atomic.Bool
}

func (c *mutableConn) Write(p []byte) (int, error) {
	if c.muted.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p.last = &mutableConn{Conn: far}
	p.dialled <- p.last
	return near, nil
}

func (p *pipes) Accept() (net.Conn, error) {
	if conn, isOpen := <-p.dialled; isOpen {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p *pipes) Close() error {
	close(p.dialled)
	return nil
}

func TestAConnectionThatFallsSilentIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var onlyHTTP2 http.Protocols
		onlyHTTP2.SetUnencryptedHTTP2(true)
		network := &pipes{dialled: make(chan net.Conn)}
		server := &http.Server{Protocols: &onlyHTTP2, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"ok": true}`)
		})}
		go func() { _ = server.Serve(network) }()
		defer func() { _ = server.Close() }()
		transport := newTransport()
		transport.Protocols = &onlyHTTP2
		transport.DialContext = network.dial
		c := New(Credentials{APIURL: "http://127.0.0.1"}, transport)

		if _, err := c.authenticate(t.Context()); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		network.last.muted.Store(true)
		for range 2 {
			if _, err := c.authenticate(t.Context()); err == nil {
				t.Fatal("a silent connection answered")
			}
		}
		if _, err := c.authenticate(t.Context()); err != nil {
			t.Errorf("the third call failed too: %v", err)
		}
	})
}
