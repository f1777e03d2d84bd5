// Package embedded is an in-memory stand-in for Redis. It is for the demo and
// the tests only: it forgets everything when it stops.
package embedded

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/mastbot/mastbot/internal/work/queue"
)

// Start serves on loopback, and returns the URL and a function that stops it.
func Start() (url string, stop func(), err error) {
	server := miniredis.NewMiniRedis()
	password := rand.Text() // whoever can write to the store can approve
	server.RequireAuth(password)
	if err := server.Start(); err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		for queue.Sleep(ctx, time.Second) {
			server.FastForward(time.Second) // its keys do not expire by themselves
		}
	}()
	return "redis://:" + password + "@" + server.Addr(), func() {
		cancel()
		server.Close()
	}, nil
}
