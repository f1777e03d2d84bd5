package slacksim

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

// This file carries payloads (events, clicks and slash commands) from the stand-in to the app, and brings back the app's
// acknowledgements. It does so over Socket Mode's WebSockets, or by signed HTTP requests.

const (
	ackLimit    = 3 * time.Second // how long the app has to acknowledge a payload
	maxAckBytes = 20_480          // an acknowledgement of this size or more is dropped
	maxSockets  = 10              // the connections that one app may have open
)

// The kinds of payload.
const (
	Event       = "events_api"
	Interaction = "interactive"
	Command     = "slash_commands"
)

// ErrNoAck is wrapped by the error for a payload that the app did not acknowledge in time.
var ErrNoAck = errors.New("the app did not answer")

// socket is one Socket Mode connection from the app.
type socket struct {
	conn    *websocket.Conn
	closed  chan struct{}
	writing sync.Mutex
	waiting sync.Map // envelope ID to the channel for its acknowledgement's payload
}

func (k *socket) send(frame Node) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	_ = k.conn.SetWriteDeadline(time.Now().Add(ackLimit))
	return k.conn.WriteJSON(frame)
}

// serveSocket accepts a connection, and hands each acknowledgement on it to the Deliver that waits for it.
// The ticket in the address comes from apps.connections.open, and works once.
func (s *Sim) serveSocket(w http.ResponseWriter, r *http.Request) {
	ticket := r.PathValue("ticket")
	s.mu.Lock()
	unused := s.tickets[ticket]
	delete(s.tickets, ticket)
	s.mu.Unlock()
	if !unused {
		http.Error(w, "this address was used already", http.StatusForbidden)
		return
	}
	conn, err := (&websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	k := &socket{conn: conn, closed: make(chan struct{})}
	defer s.change(func() {
		s.sockets = slices.DeleteFunc(s.sockets, func(other *socket) bool { return other == k })
		close(k.closed)
		_ = conn.Close()
	})
	admitted := false
	s.change(func() {
		admitted = len(s.sockets) < maxSockets
		if admitted {
			s.sockets = append(s.sockets, k)
			_ = k.send(Node{"type": "hello", "num_connections": len(s.sockets)})
		}
	})
	if !admitted {
		_ = k.send(Node{"type": "disconnect", "reason": "too_many_websockets"})
		return
	}
	for {
		_, frame, err := conn.ReadMessage()
		if err != nil {
			return
		}
		var ack struct {
			ID      string          `json:"envelope_id"`
			Payload json.RawMessage `json:"payload"`
		}
		if len(frame) >= maxAckBytes || json.Unmarshal(frame, &ack) != nil {
			s.change(func() { s.violation(Call{Method: "ack"}, "dropped", fmt.Sprint(len(frame), " bytes")) })
		} else if reply, ok := k.waiting.LoadAndDelete(ack.ID); ok {
			reply.(chan []byte) <- ack.Payload
		}
	}
}

// Sockets counts the open Socket Mode connections.
func (s *Sim) Sockets() int { return underLock(s, func() int { return len(s.sockets) }) }

// DropSockets cuts every connection without warning.
func (s *Sim) DropSockets() {
	for _, k := range underLock(s, func() []*socket { return slices.Clone(s.sockets) }) {
		_ = k.conn.Close()
		<-k.closed
	}
}

// WarnSockets tells every connection that it will be replaced, and returns a function that then cuts them.
func (s *Sim) WarnSockets() (cut func()) {
	old := underLock(s, func() []*socket { return slices.Clone(s.sockets) })
	for _, k := range old {
		_ = k.send(Node{"type": "disconnect", "reason": "warning"})
	}
	return func() {
		for _, k := range old {
			_ = k.conn.Close()
			<-k.closed
		}
	}
}

// Deliver sends any payload to the app, and returns the acknowledgement's body. kind is Event, Interaction or Command.
// If endpoint is "", it uses the next of the addresses from SetEndpoints, or else the next socket.
func (s *Sim) Deliver(endpoint, kind string, payload any) ([]byte, error) {
	k := underLock(s, func() *socket {
		s.deliveries++
		switch {
		case endpoint != "":
		case len(s.endpoints) > 0:
			endpoint = s.endpoints[s.deliveries%len(s.endpoints)]
		case len(s.sockets) > 0:
			return s.sockets[s.deliveries%len(s.sockets)]
		}
		return nil
	})
	if endpoint != "" {
		return s.post(endpoint, kind, payload)
	}
	if k == nil {
		return nil, fmt.Errorf("%w: it is not connected", ErrNoAck)
	}
	id, reply := rand.Text(), make(chan []byte, 1)
	k.waiting.Store(id, reply)
	defer k.waiting.Delete(id)
	limit := time.After(ackLimit)
	if err := k.send(Node{"envelope_id": id, "type": kind, "payload": payload, "accepts_response_payload": kind != Event}); err != nil {
		return nil, errors.Join(ErrNoAck, err)
	}
	select {
	case body := <-reply:
		return body, nil
	case <-k.closed:
		if len(reply) > 0 { // the acknowledgement came just before the close
			return <-reply, nil
		}
	case <-limit:
	}
	return nil, ErrNoAck
}

// Sign returns the headers with Slack's signature for a body sent at the given time.
func Sign(secret string, at time.Time, body string) http.Header {
	timestamp, mac := strconv.FormatInt(at.Unix(), 10), hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("v0:" + timestamp + ":" + body))
	return http.Header{"X-Slack-Request-Timestamp": {timestamp}, "X-Slack-Signature": {"v0=" + hex.EncodeToString(mac.Sum(nil))}}
}

// Encode returns a payload's HTTP body and content type.
func Encode(kind string, payload any) (body, contentType string) {
	text, _ := json.Marshal(payload)
	form := url.Values{}
	switch kind {
	case Event:
		return string(text), "application/json"
	case Interaction:
		form.Set("payload", string(text))
	default:
		var fields map[string]string
		_ = json.Unmarshal(text, &fields)
		for key, value := range fields {
			form.Set(key, value)
		}
	}
	return form.Encode(), "application/x-www-form-urlencoded"
}

// post delivers a payload by HTTP, on a connection of its own.
func (s *Sim) post(endpoint, kind string, payload any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), ackLimit)
	defer cancel()
	body, contentType := Encode(kind, payload)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = Sign(s.SigningSecret, time.Now(), body)
	request.Close = true
	request.Header.Set("Content-Type", contentType)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, errors.Join(ErrNoAck, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%w: status %d", ErrNoAck, response.StatusCode)
	}
	return io.ReadAll(response.Body)
}
