package inbound

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/slack-go/slack"
)

// This file receives Slack's payloads over HTTP, for a bot that does not use Socket Mode. Anyone can reach that
// address, so nothing in a body is trusted until its signature is checked.

const (
	maxBodyBytes = 1 << 20
	// A signature can be checked only once the whole body is in memory. So only a few bodies over smallBody are read
	// at once, which bounds the memory that a stranger can take.
	smallBody = 32 << 10
)

// largeBodies has a slot for each body over smallBody that the process may read at once.
var largeBodies = make(chan struct{}, 32)

// readBody reads a body whose signature is not checked yet. It returns errBusy if a large one gets no slot in
// time.
func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	in := http.MaxBytesReader(w, r.Body, maxBodyBytes)
	start, err := io.ReadAll(io.LimitReader(in, smallBody))
	if err != nil || len(start) < smallBody {
		return start, err
	}
	// A request with no recent signature is refused before it takes a slot. NewSecretsVerifier checks only that the
	// headers are well formed and recent, so any secret will do.
	_, headerErr := slack.NewSecretsVerifier(r.Header, "any")
	declaredTooLarge := r.ContentLength > maxBodyBytes // Such a body is read on, so that it fails for its size.
	if headerErr != nil && !declaredTooLarge {
		return nil, headerErr
	}
	select {
	case largeBodies <- struct{}{}:
		defer func() { <-largeBodies }()
	case <-time.After(ackBudget): // a little under the three seconds that Slack waits for an answer
		return nil, errBusy
	}
	// The deadline keeps a slow sender from holding its slot for long.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(ackBudget))
	return io.ReadAll(io.MultiReader(bytes.NewReader(start), in))
}

var errBusy = errors.New("too many large bodies are being read")

// ServeHTTP takes Slack's signed events, interactions and commands, all at one address. It answers 401 to a wrong
// or old signature, and 503 if Slack should send the payload again. In Socket Mode it answers 404 to everything.
func (rcv *Receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if rcv.Client.UsesSocket() {
		http.NotFound(w, r)
		return
	}
	body, err := readBody(w, r)
	if errors.Is(err, errBusy) {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		http.Error(w, "the body is larger than 1 MiB", http.StatusRequestEntityTooLarge)
		return
	}
	var form url.Values
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		form, _ = url.ParseQuery(string(body))
		if form.Get("ssl_check") == "1" {
			return // Slack's certificate check is unsigned, and asks for nothing
		}
	}
	if err != nil || !rcv.signed(r.Header, body) {
		http.Error(w, "the signature is wrong or too old", http.StatusUnauthorized)
		return
	}
	// Bring the payload into the form that it has in Socket Mode. An interaction is JSON in a form's "payload" field,
	// a slash command is any other form, and an event is a JSON body.
	kind := kindEvent
	var handshake struct{ Type, Challenge string }
	switch {
	case form.Has("payload"):
		kind = kindInteraction
		body = []byte(form.Get("payload"))
	case form != nil:
		kind = kindCommand
		body, _ = json.Marshal(command{User: form.Get("user_id"), Name: form.Get("command"), Text: form.Get("text")})
	case json.Unmarshal(body, &handshake) == nil && handshake.Type == "url_verification":
		// Slack tests a new address by asking it to echo a challenge.
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, handshake.Challenge)
		return
	}
	// receive calls this function once before it returns. If that writes nothing, the empty 200 acknowledges the payload.
	rcv.receive(r.Context(), kind, body, func(answer receipt) {
		if answer.retry {
			http.Error(w, "not stored; send it again", http.StatusServiceUnavailable)
		} else if answer.body != nil {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer.body)
		}
	})
}

// signed reports whether the headers hold a recent signature of body, made with the app's signing secret.
func (rcv *Receiver) signed(header http.Header, body []byte) bool {
	verifier, err := rcv.Client.Verifier(header)
	if err != nil {
		return false
	}
	_, err = verifier.Write(body)
	return err == nil && verifier.Ensure() == nil
}
