package share

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// Handling a body takes several times its size, so these are far below a replica's memory.
const (
	// smallBody is the size up to which a body never waits.
	smallBody      = 16 << 10
	bytesPerCaller = 2 << 20
	bytesInAll     = 8 << 20
	// readWithin is how long the rest of a body may take to arrive, once there is room for it.
	readWithin = 30 * time.Second
)

// Bodies makes large request bodies wait until there is room for them. Use [NewBodies].
type Bodies struct {
	all      *semaphore.Weighted
	byCaller sync.Map // of *semaphore.Weighted
}

// NewBodies returns a Bodies with all of its room free.
func NewBodies() *Bodies { return &Bodies{all: semaphore.NewWeighted(bytesInAll)} }

// Read reads a caller's body of up to limit bytes. Call release once the body, and all that was made of it, is no
// longer needed. It may be called more than once, and is never nil. A body over the limit gives an *http.MaxBytesError.
func (b *Bodies) Read(w http.ResponseWriter, r *http.Request, caller string, limit int64) (_ []byte, release func(), _ error) {
	release = func() {}
	in := http.MaxBytesReader(w, r.Body, limit)
	var body bytes.Buffer
	if _, err := io.CopyN(&body, in, smallBody); errors.Is(err, io.EOF) {
		return body.Bytes(), release, nil
	} else if err != nil {
		return nil, release, err
	}
	// Room is taken for the most that the body may need. What it does not use is given back once it has been read.
	size := min(limit, bytesPerCaller)
	if r.ContentLength > 0 {
		size = min(size, r.ContentLength)
	}
	stored, _ := b.byCaller.LoadOrStore(caller, semaphore.NewWeighted(bytesPerCaller))
	own, _ := stored.(*semaphore.Weighted)
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{}) // the wait for room must not count against the sender
	if err := own.Acquire(r.Context(), size); err != nil {
		return nil, release, err
	}
	if err := b.all.Acquire(r.Context(), size); err != nil {
		own.Release(size)
		return nil, release, err
	}
	giveBack := func(bytes int64) {
		b.all.Release(bytes)
		own.Release(bytes)
	}
	_ = control.SetReadDeadline(time.Now().Add(readWithin))
	body.Grow(int(min(max(r.ContentLength, 0), size)))
	_, err := body.ReadFrom(in)
	used := min(size, int64(body.Len()))
	giveBack(size - used)
	return body.Bytes(), sync.OnceFunc(func() { giveBack(used) }), err
}
