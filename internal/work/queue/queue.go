// Package queue serves leased jobs with a pool of workers.
//
// A pool renews each lease while its handler runs. It retries a job whose handler fails or panics, so a
// handler must be safe to repeat. One pool never runs the same job twice at once.
//
// Start with [Pool.Run].
package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/mastbot/mastbot/internal/work"
)

// Source hands out jobs.
type Source interface {
	// Take leases due jobs, after blocking for d.Wait or until a commit makes one due. It also returns how long it is
	// until the next is due.
	Take(ctx context.Context, d work.Demand) ([]work.Lease, time.Duration, error)
	// Renew extends a lease, or returns work.ErrStale if it is lost.
	Renew(ctx context.Context, l work.Lease) error
	// Release ends a lease, and says when its job is next due.
	Release(ctx context.Context, l work.Lease, r work.Reschedule) error
	// LeaseLength is how long a lease lasts unless it is renewed.
	LeaseLength() time.Duration
}

// Handler does one job, and says when it is next due. Its context ends when the lease is lost or the pool
// stops. With an error the Reschedule is ignored, and the job is retried after a delay. There is no delay
// after work.ErrStale, or once the context has ended.
type Handler func(context.Context, work.Lease) (work.Reschedule, error)

// Pool serves one queue.
type Pool struct {
	Source Source
	Queue  work.Queue
	Size   int // how many jobs run at once
	// Reserve is how many more jobs may run while the pool is full. These slots are only for the conversations
	// in which a request was approved or rejected, which Demand.OnlyDecided asks for.
	Reserve int
	Handle  Handler
	Log     *slog.Logger

	mu     sync.Mutex
	active map[string]chan struct{} // by job; closed when that job's latest run ends
}

// A failing job waits twice as long each time, from retryDelay up to longestDelay.
const (
	retryDelay   = 500 * time.Millisecond
	longestDelay = time.Minute
)

// reserveEvery is how often a full pool looks for jobs for its Reserve.
const reserveEvery = 100 * time.Millisecond

// Run serves jobs until ctx ends, then waits for those that are running.
func (p *Pool) Run(ctx context.Context) {
	p.active = map[string]chan struct{}{}
	// Each running job keeps one element in one of these two channels.
	slots := make(chan struct{}, p.Size)
	reserve := make(chan struct{}, p.Reserve)
	var running sync.WaitGroup
	defer running.Wait()
	var untilNextDue time.Duration
	failing := false // whether the last Take failed, so that an outage is logged only once
	for ctx.Err() == nil {
		demand := work.Demand{Queue: p.Queue, Wait: untilNextDue}
		toFill := slots
		select {
		case slots <- struct{}{}: // blocks until a slot is free
			<-slots // only this loop fills slots, so the free one stays free
		case <-time.After(reserveEvery): // the pool is full
			demand = work.Demand{Queue: p.Queue, OnlyDecided: true}
			toFill = reserve
		case <-ctx.Done():
			return
		}
		demand.Limit = cap(toFill) - len(toFill)
		if demand.Limit == 0 {
			continue
		}
		// Take is not cancelled, since the jobs of a lost reply would stay leased with nobody to release them.
		leases, next, err := p.Source.Take(context.WithoutCancel(ctx), demand)
		if err != nil && !failing {
			p.Log.Error("cannot take work from Redis; retrying", "queue", p.Queue, "error", err)
		} else if err == nil && failing {
			p.Log.Info("taking work from Redis again", "queue", p.Queue)
		}
		untilNextDue = next
		failing = err != nil
		if failing {
			Sleep(ctx, retryDelay)
		}
		for _, lease := range leases {
			toFill <- struct{}{}
			running.Go(func() {
				defer func() { <-toFill }()
				p.serve(ctx, lease)
			})
		}
	}
}

// serve runs the handler on one job while it keeps the lease renewed, and then releases the lease.
func (p *Pool) serve(ctx context.Context, lease work.Lease) {
	// leaseCtx outlives ctx, so the lease is kept through shutdown for as long as the handler needs it.
	leaseCtx, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRenewing()
	ctx, cancelHandler := context.WithCancel(ctx)
	defer cancelHandler()
	go p.renew(leaseCtx, lease, cancelHandler)
	unlock := p.lockJob(lease.Job)
	defer unlock()

	next, err := p.handle(ctx, lease)
	switch {
	case err == nil && next.Committed: // the handler's own commit has ended the lease
		return
	case err == nil: // the lease is released as the handler asked
	case errors.Is(err, work.ErrStale) || ctx.Err() != nil:
		next = work.Reschedule{} // due again at once
	case errors.Is(err, work.ErrUnconfirmed): // too few Redis replicas confirmed the data, which is no fault of this job's
		next = work.Reschedule{After: retryDelay}
	default:
		doublings := min(lease.Failures, 16) // bounded so that the shift cannot overflow
		next = work.Reschedule{After: min(retryDelay<<doublings, longestDelay), Failed: true}
		p.Log.Warn("job failed; it will be retried",
			"queue", p.Queue, "job", lease.Job, "failures", lease.Failures+1, "in", next.After.String(), "error", err)
	}
	err = p.Source.Release(leaseCtx, lease, next)
	if err != nil && !errors.Is(err, work.ErrStale) {
		p.Log.Warn("job stays leased until its lease runs out", "queue", p.Queue, "job", lease.Job, "error", err)
	}
}

// handle calls the handler, unless ctx has ended already. It turns a panic into an error.
func (p *Pool) handle(ctx context.Context, lease work.Lease) (next work.Reschedule, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	if ctx.Err() != nil {
		return work.Reschedule{}, ctx.Err()
	}
	return p.Handle(ctx, lease)
}

// lockJob waits until this pool's earlier run of the same job is over. After a Redis outage, that run may
// still have a tool's result to record. Call done to let the next run begin.
func (p *Pool) lockJob(job string) (done func()) {
	finished := make(chan struct{})
	p.mu.Lock()
	earlier := p.active[job]
	p.active[job] = finished
	p.mu.Unlock()
	if earlier != nil {
		<-earlier
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		close(finished)
		if p.active[job] == finished {
			delete(p.active, job)
		}
	}
}

// renew extends a lease until ctx ends. It calls onLost only if the source says that the lease is lost, and not
// on other errors.
func (p *Pool) renew(ctx context.Context, lease work.Lease, onLost func()) {
	for Sleep(ctx, p.Source.LeaseLength()/4) {
		err := p.Source.Renew(ctx, lease)
		if errors.Is(err, work.ErrStale) {
			onLost()
			return
		}
	}
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// OnOwnStack runs f on another goroutine, and waits for it. A panic in f is passed on.
//
// It saves memory. A goroutine keeps a stack that has grown, so one that is about to block for a long time does its
// deep calls through OnOwnStack, and its own stack stays small.
func OnOwnStack(f func()) {
	done := make(chan any, 1)
	go func() {
		defer func() { done <- recover() }()
		f()
	}()
	if cause := <-done; cause != nil {
		panic(cause)
	}
}
