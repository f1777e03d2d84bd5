package resume

import (
	"context"
	"sync"
	"time"

	"github.com/mastbot/mastbot/internal/work"
)

// progressEvery keeps a quick turn silent, and a slow one within Slack's rate limits.
const progressEvery = time.Second

// progress tells a thread that the agent is working, and with which tool.
type progress struct {
	send func(work.Notice)

	mu      sync.Mutex
	timer   *time.Timer
	tool    string
	shown   *string
	stopped bool
}

func (s *Service) showProgress(ctx context.Context, conversation string) *progress {
	p := &progress{send: func(n work.Notice) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), progressEvery)
		defer cancel()
		c := change{}
		c.notify(conversation, n)
		_ = s.cfg.Store.Commit(ctx, &c.Commit) // a lost status line costs nothing
	}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(progressEvery, p.tick)
	return p
}

func (p *progress) using(tool string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tool = tool
}

func (p *progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return
	}
	if p.shown == nil || *p.shown != p.tool {
		p.shown = new(p.tool)
		p.send(work.Notice{Kind: work.Progress, Text: p.tool})
	}
	p.timer.Reset(progressEvery)
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer.Stop()
	if p.stopped = true; p.shown != nil {
		p.send(work.Notice{Kind: work.Idle})
	}
}
