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

// Handling a body takes several times its size, so these limits are far below a replica's memory.
const (
	// smallBody is the size below which a body takes no room, and so never waits.
	smallBody = 16 << 10
	// bytesPerCaller is the room for one caller's large bodies, and bytesInAll is the room for everyone's.
	bytesPerCaller = 2 << 20
	bytesInAll     = 8 << 20
	// readWithin is how long the rest of a body may take to arrive, once there is room for it.
	readWithin = 30 * time.Second
)

// Bodies bounds the memory that HTTP request bodies take. A large body waits until there is room for it, both in its
// caller's allowance and in the replica's. Use [NewBodies].
type Bodies struct {
	all      *semaphore.Weighted
	byCaller sync.Map // from a caller's name to its *semaphore.Weighted
}

// NewBodies returns a Bodies with all of its room free.
func NewBodies() *Bodies { return &Bodies{all: semaphore.NewWeighted(bytesInAll)} }

// Read reads a caller's body. One of more than limit bytes gives an *http.MaxBytesError. Call release once the body, and
// all that was made of it, is no longer needed. release is never nil, and may be called more than once.
func (b *Bodies) Read(w http.ResponseWriter, r *http.Request, caller string, limit int64) (_ []byte, release func(), _ error) {
	release = func() {}
	in := http.MaxBytesReader(w, r.Body, limit)
	var body bytes.Buffer
	_, err := io.CopyN(&body, in, smallBody)
	if errors.Is(err, io.EOF) { // that was all of it
		return body.Bytes(), release, nil
	}
	if err != nil {
		return nil, release, err
	}
	// Room is taken for the most that the body may need. What it does not use is given back once it has been read.
	// If limit lets a body be larger than bytesPerCaller, it takes all of its caller's room, and the excess is not counted.
	reserved := min(limit, bytesPerCaller)
	if r.ContentLength > 0 {
		reserved = min(reserved, r.ContentLength)
	}
	stored, _ := b.byCaller.LoadOrStore(caller, semaphore.NewWeighted(bytesPerCaller))
	callersRoom, _ := stored.(*semaphore.Weighted)
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{}) // the wait for room must not count against the sender
	if err := callersRoom.Acquire(r.Context(), reserved); err != nil {
		return nil, release, err
	}
	if err := b.all.Acquire(r.Context(), reserved); err != nil {
		callersRoom.Release(reserved)
		return nil, release, err
	}
	giveBack := func(bytes int64) {
		b.all.Release(bytes)
		callersRoom.Release(bytes)
	}
	_ = control.SetReadDeadline(time.Now().Add(readWithin))
	declared := max(r.ContentLength, 0) // ContentLength is -1 if it is not known
	body.Grow(int(min(declared, reserved)))
	if _, err = body.ReadFrom(in); err == nil {
		// net/http goes on reading, to notice a hang-up. A deadline that is left would end the request's context.
		_ = control.SetReadDeadline(time.Time{})
	}
	used := min(reserved, int64(body.Len()))
	giveBack(reserved - used)
	return body.Bytes(), sync.OnceFunc(func() { giveBack(used) }), err
}
