package inbound

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/mastbot/mastbot/internal/work/queue"
	"github.com/mastbot/mastbot/slackui/internal/client"
)

// This file receives Slack's payloads over Socket Mode, which is a WebSocket that the bot opens to Slack.
//
// It replaces slack-go's socketmode client, which closes a connection before it opens the next, may acknowledge on
// another connection than the one that asked, and never acknowledges an envelope that it cannot parse.

const (
	// sockets is how many connections a replica keeps, so that one can drop without a gap.
	sockets      = 2
	pingEvery    = 10 * time.Second
	silenceLimit = 30 * time.Second // A connection with no frame or pong for this long is dropped.
	// lingerLimit is how long a replaced connection is still read, if Slack does not close it.
	lingerLimit = 90 * time.Second
	maxDialWait = 30 * time.Second // the longest back-off between dials
	maxInFlight = 2048             // payloads that one replica handles at once
)

// Listen takes Slack's payloads over Socket Mode, and reconnects as needed. It returns nil when ctx ends, and an
// error if the app token is refused.
//
// It calls connected each time that it opens a connection, possibly from several goroutines at once. It also does
// so when Slack says that the app has all of its ten connections, since other replicas then receive the payloads.
func (rcv *Receiver) Listen(ctx context.Context, connected func()) error {
	group, ctx := errgroup.WithContext(ctx)
	slots := make(chan struct{}, maxInFlight)
	for range sockets {
		group.Go(func() error { return rcv.keepSocket(ctx, slots, connected) })
	}
	return group.Wait()
}

// keepSocket keeps one connection open, and replaces it whenever it ends. slots limits how many payloads the
// replica handles at once.
func (rcv *Receiver) keepSocket(ctx context.Context, slots chan struct{}, connected func()) error {
	var open sync.WaitGroup
	defer open.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for failures := 0; ctx.Err() == nil; {
		s, err := rcv.dial(ctx, slots)
		if client.Classify(err) == client.BadToken {
			return client.RefusedAppToken(err)
		}
		switch {
		case err == nil:
			began := time.Now()
			connected()
			open.Go(func() { s.serve(ctx) })
			<-s.retiring // The connection has ended, or Slack has said that it soon will.
			// A connection that ends at once counts as a failure, so that the next dial backs off.
			if time.Since(began) > time.Second {
				failures = 0
			}
		case errors.Is(err, errTooManyConnections):
			connected()
			if failures <= 1 { // Warn at first, and not at every retry.
				rcv.Log.Warn("Slack gives this replica no connection, since the app has ten; if fewer replicas run, clicks are going to dead ones",
					"sockets", rcv.Client.Sockets.Load())
			}
		case ctx.Err() == nil:
			rcv.Log.Warn("cannot open a Socket Mode connection; retrying", "error", err)
		}
		// The first dial after a good connection is made at once, unless Slack has asked for a wait.
		askedWait, _ := client.RateLimited(err)
		if failures > 0 || askedWait > 0 {
			queue.Sleep(ctx, max(askedWait, client.Backoff(failures-1, maxDialWait)))
		}
		failures++
	}
	return nil
}

// socket is one open connection.
type socket struct {
	rcv      *Receiver
	conn     *websocket.Conn
	slots    chan struct{} // holds an entry for each payload that is being handled, on any of the replica's connections
	retiring chan struct{} // closed when it is time to open its successor
	writing  sync.Mutex
}

// envelope is one frame from Slack. It holds a payload to acknowledge, or else a "hello" or a "disconnect".
type envelope struct {
	Type    string          `json:"type"`
	ID      string          `json:"envelope_id"`
	Reason  string          `json:"reason"`
	Payload json.RawMessage `json:"payload"`
}

var errTooManyConnections = errors.New("the app has too many connections")

// dial opens a connection and waits for Slack's hello. It returns errTooManyConnections if the app has no connection to
// spare.
func (rcv *Receiver) dial(ctx context.Context, slots chan struct{}) (*socket, error) {
	_, address, err := rcv.Client.API.StartSocketModeContext(ctx)
	if err != nil {
		return nil, err
	}
	dialer := *websocket.DefaultDialer
	dialer.WriteBufferSize = 32 << 10 // an acknowledgement must fit one frame
	dialer.HandshakeTimeout = client.CallTimeout
	conn, response, err := dialer.DialContext(ctx, address, nil)
	if response != nil {
		_ = response.Body.Close()
	}
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), address, "the socket's address")) // The address is a secret.
	}
	// If ctx ends during the wait for the hello, closing the connection interrupts that wait.
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatching()
	var hello envelope
	_ = conn.SetReadDeadline(time.Now().Add(client.CallTimeout))
	err = conn.ReadJSON(&hello)
	if err != nil || hello.Type != "hello" {
		_ = conn.Close()
		if hello.Reason == "too_many_websockets" {
			return nil, errTooManyConnections
		}
		return nil, errors.Join(fmt.Errorf("the connection was turned away %s", hello.Reason), err)
	}
	return &socket{rcv: rcv, conn: conn, slots: slots, retiring: make(chan struct{})}, nil
}

// serve reads until the connection ends. A connection that Slack is about to replace is read to its last envelope,
// while its successor is opened.
func (s *socket) serve(ctx context.Context) {
	retire := sync.OnceFunc(func() { close(s.retiring) })
	var handlers sync.WaitGroup
	listenerCtx := ctx // This ends only with the listener, and not with this connection.
	ctx, stop := context.WithCancel(ctx)
	s.rcv.Client.Sockets.Add(1)
	defer func() {
		left := s.rcv.Client.Sockets.Add(-1)
		if left == 0 && listenerCtx.Err() == nil {
			s.rcv.Log.Warn("this replica has no Socket Mode connection left")
		}
		retire()
		stop()
		handlers.Wait() // what was received is still acknowledged
		_ = s.conn.Close()
	}()
	// extendDeadline gives Slack another silenceLimit in which to send something. It fails once ctx has ended.
	extendDeadline := func() error {
		if err := s.conn.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
			return err
		}
		return ctx.Err()
	}
	s.conn.SetPongHandler(func(string) error { return extendDeadline() })
	handlers.Go(func() {
		for queue.Sleep(ctx, pingEvery) {
			_ = s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(client.CallTimeout))
		}
		// ctx has ended. This interrupts the read below.
		_ = s.conn.NetConn().SetReadDeadline(time.Now())
	})
	for {
		if err := extendDeadline(); err != nil {
			return
		}
		_, frame, err := s.conn.ReadMessage()
		if err != nil {
			return
		}
		var e envelope
		_ = json.Unmarshal(frame, &e) // whatever has an ID is acknowledged
		if e.Type == "disconnect" {
			retire()
			time.AfterFunc(lingerLimit, stop)
		} else if e.ID != "" {
			s.slots <- struct{}{}
			handlers.Go(func() {
				defer func() { <-s.slots }()
				s.rcv.receive(ctx, e.Type, e.Payload, func(r receipt) { s.acknowledge(e.ID, r) })
			})
		}
	}
}

// acknowledge answers the envelope with an ID. If the receipt asks for a retry it sends nothing, so that Slack sends
// the payload again.
func (s *socket) acknowledge(id string, r receipt) {
	if r.retry {
		return
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(client.CallTimeout))
	err := s.conn.WriteJSON(struct {
		ID      string `json:"envelope_id"`
		Payload any    `json:"payload,omitempty"`
	}{id, r.body})
	if err != nil {
		s.rcv.Log.Warn("cannot acknowledge a Slack payload", "error", err)
	}
}
