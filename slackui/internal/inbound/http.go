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

const (
	maxBodyBytes = 1 << 20
	// A body's signature can be checked only at its end. Until then, few may be larger than smallBody.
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
	// A request with no recent signature is refused before it takes a slot. Only its headers are checked, so any secret
	// will do. One that says it is too large is read on, so that it fails for its size.
	if _, err := slack.NewSecretsVerifier(r.Header, "any"); err != nil && r.ContentLength <= maxBodyBytes {
		return nil, err
	}
	select {
	case largeBodies <- struct{}{}:
		defer func() { <-largeBodies }()
	case <-time.After(ackBudget):
		return nil, errBusy
	}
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
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, handshake.Challenge)
		return
	}
	rcv.receive(r.Context(), kind, body, func(answer receipt) {
		if answer.retry {
			http.Error(w, "not stored; send it again", http.StatusServiceUnavailable)
		} else if answer.body != nil {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer.body)
		}
	})
}

func (rcv *Receiver) signed(header http.Header, body []byte) bool {
	verifier, err := rcv.Client.Verifier(header)
	if err != nil {
		return false
	}
	_, err = verifier.Write(body)
	return err == nil && verifier.Ensure() == nil
}
