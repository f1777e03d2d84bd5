package resume

import (
	"context"
	"sync"
	"time"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// progressEvery is the time between two ticks. It keeps a quick turn silent, and a slow one within Slack's rate limits.
const progressEvery = time.Second

// progress tells a Slack thread that the agent is working, and with which tool. It ticks on a timer for as long as one
// run lasts, and sends a notice whenever the tool has changed since the last.
type progress struct {
	send func(outgoing.Notice)
	// checkStop cancels the run if someone has said stop, unless an approved call may be running. Each tick calls it, so
	// that a run can be stopped while a model or tool hangs.
	checkStop func()

	mu      sync.Mutex
	timer   *time.Timer
	tool    string  // the tool in use, or "" while the model is at work
	shown   *string // the tool last shown, or nil if nothing has been
	stopped bool    // the ticks have ended, whether or not a person said stop
	// muted keeps ticks from sending notices. It is set if the run resumes one of a plan's several steps, since the card
	// shows how far the plan has got. The agent's next read-only call unsets it.
	muted bool
}

// startProgress starts the ticks for a run. The caller must call stop on the result.
func (r *run) startProgress(ctx context.Context, muted bool) *progress {
	w := r.worker
	p := &progress{muted: muted, send: func(n outgoing.Notice) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), progressEvery)
		defer cancel()
		commit := &work.Commit{Label: work.LabelDelivery} // it only queues the notice, which another worker posts in Slack
		commit.Notify(w.thread(), n)
		_ = w.cfg.Store.Commit(ctx, commit) // a lost status line costs nothing
	}}
	p.checkStop = func() { _ = r.checkStop(ctx) } // it cancels the run itself, and the next tick retries a failed read
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(progressEvery, p.tick)
	return p
}

// using sets the tool to show at the next tick. "" stands for the model.
func (p *progress) using(tool string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tool = tool
}

func (p *progress) unmute() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.muted = false
}

func (p *progress) tick() {
	p.checkStop()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return
	}
	if !p.muted && (p.shown == nil || *p.shown != p.tool) {
		p.shown = new(p.tool)
		p.send(outgoing.Notice{Kind: outgoing.Working, Text: p.tool})
	}
	p.timer.Reset(progressEvery)
}

// stop ends the ticks. If the thread was told that the agent is working, it is now told that it no longer is.
func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer.Stop()
	p.stopped = true
	if p.shown != nil {
		p.send(outgoing.Notice{Kind: outgoing.Idle})
	}
}
