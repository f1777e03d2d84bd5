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

// This file stands in for slack-go's socketmode client, which closes a connection
// before it opens the next, may acknowledge on another connection than the one
// that asked, and never acknowledges an envelope that it cannot parse.

const (
	// sockets is how many connections a replica keeps, so that one can drop without a gap.
	sockets      = 2
	pingEvery    = 10 * time.Second
	silenceLimit = 30 * time.Second // A connection with no frame or pong for this long is dropped.
	// lingerLimit is how long a replaced connection is still read, if Slack does not close it.
	lingerLimit = 90 * time.Second
	maxInFlight = 2048 // payloads that one replica handles at once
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
		if began := time.Now(); err == nil {
			connected()
			open.Go(func() { s.serve(ctx) })
			<-s.retiring
			// A connection that ends at once counts as a failure, so that the next dial backs off.
			if time.Since(began) > time.Second {
				failures = 0
			}
		} else if errors.Is(err, errCrowded) {
			connected()
			if failures <= 1 {
				rcv.Log.Warn("Slack gives this replica no connection, since the app has ten; if fewer replicas run, clicks are going to dead ones", "sockets", rcv.Client.Sockets.Load())
			}
		} else if ctx.Err() == nil {
			rcv.Log.Warn("cannot open a Socket Mode connection; retrying", "error", err)
		}
		if wait, _ := client.RateLimited(err); failures > 0 || wait > 0 {
			queue.Sleep(ctx, max(wait, client.Backoff(failures-1, 30*time.Second)))
		}
		failures++
	}
	return nil
}

type socket struct {
	rcv      *Receiver
	conn     *websocket.Conn
	slots    chan struct{}
	retiring chan struct{} // closed when it is time to open its successor
	writing  sync.Mutex
}

type envelope struct {
	Type    string          `json:"type"`
	ID      string          `json:"envelope_id"`
	Reason  string          `json:"reason"`
	Payload json.RawMessage `json:"payload"`
}

var errCrowded = errors.New("the app has too many connections")

// dial opens a connection and waits for Slack's hello. It returns errCrowded if the app has no connection to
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
		return nil, errors.New(strings.ReplaceAll(err.Error(), address, "the socket's address")) // it is a secret
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var hello envelope
	_ = conn.SetReadDeadline(time.Now().Add(client.CallTimeout))
	if err := conn.ReadJSON(&hello); err != nil || hello.Type != "hello" {
		_ = conn.Close()
		if hello.Reason == "too_many_websockets" {
			return nil, errCrowded
		}
		return nil, errors.Join(fmt.Errorf("the connection was turned away %s", hello.Reason), err)
	}
	return &socket{rcv: rcv, conn: conn, slots: slots, retiring: make(chan struct{})}, nil
}

// serve reads until the connection ends. A connection that Slack is about to
// replace is read to its last envelope, while its successor is opened.
func (s *socket) serve(ctx context.Context) {
	retire := sync.OnceFunc(func() { close(s.retiring) })
	var handlers sync.WaitGroup
	running := ctx // This ends only with the listener, and not with this connection.
	ctx, stop := context.WithCancel(ctx)
	s.rcv.Client.Sockets.Add(1)
	defer func() {
		if s.rcv.Client.Sockets.Add(-1) == 0 && running.Err() == nil {
			s.rcv.Log.Warn("this replica has no Socket Mode connection left")
		}
		retire()
		stop()
		handlers.Wait() // what was received is still acknowledged
		_ = s.conn.Close()
	}()
	// alive puts off the read deadline, and fails once ctx has ended. It ignores its argument, which is a pong's data.
	alive := func(string) error {
		if err := s.conn.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
			return err
		}
		return ctx.Err()
	}
	s.conn.SetPongHandler(alive)
	handlers.Go(func() {
		for queue.Sleep(ctx, pingEvery) {
			_ = s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(client.CallTimeout))
		}
		// ctx has ended. This interrupts the read below.
		_ = s.conn.NetConn().SetReadDeadline(time.Now())
	})
	for alive("") == nil {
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
