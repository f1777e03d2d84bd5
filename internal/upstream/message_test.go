package upstream

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestAServerThatStallsInLargeRepliesHoldsUpNoOther(t *testing.T) {
	const stalls = 4
	sent := make(chan struct{}, stalls)
	stalling := webServer(t, Server{}, func(w http.ResponseWriter, r *http.Request) {
		// This is more than a socket holds, so the client is reading it by the time that the write returns.
		_, _ = w.Write(make([]byte, 12<<20))
		sent <- struct{}{}
		<-r.Context().Done()
	}, nil)
	healthy := webServer(t, Server{}, func(w http.ResponseWriter, _ *http.Request) {
		id := firstCallID + lastCallID.Load()
		text := strings.Repeat("x", 2*smallBytes)
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":%q}]}}`, id, text)
	}, nil)

	for range stalls {
		go func() { _ = callRestart(t.Context(), stalling) }()
		<-sent
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if err := callRestart(ctx, healthy); err != nil {
		t.Fatal(err)
	}
}
