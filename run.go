package mastbot

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mastbot/mastbot/internal/work/queue"
)

// slackWait is how long a starting bot waits for a Slack socket before it reports ready without one. Callers can be
// served without Slack.
const slackWait = 5 * time.Second

func (b *Bot) ready(ctx context.Context) error {
	if !b.serving.Load() {
		return errors.New("not connected to Slack yet, or stopping")
	}
	return b.store.Ready(ctx)
}

// Run serves until ctx ends. It then takes no new work, lets running tools finish, closes the bot and returns nil.
//
// It stops in the same way, but returns an error, if it cannot go on. For example, another bot may turn out to own
// the store, or the policy may not fit the tools of a server that answered late.
func (b *Bot) Run(ctx context.Context) error {
	defer b.Close()
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	fail := func(err error) {
		if err != nil && working.Err() == nil {
			stop(fatal{err})
		}
	}
	// delivering outlasts working, so that what the workers last did is still chained and sent to Slack.
	delivering, stopDelivery := context.WithCancel(context.WithoutCancel(ctx))
	var workers, rest sync.WaitGroup
	for _, pool := range b.workers {
		workers.Go(func() { pool.Run(working) })
	}
	workers.Go(func() { b.slack.Watch(working, b.log, func() { fail(b.checkSlack(working)) }) })
	workers.Go(func() { fail(b.checkToolsOnceKnown(working)) })
	workers.Go(func() { fail(b.listenToSlack(working)) })
	workers.Go(func() {
		for b.noteStart(working) != nil {
			if !queue.Sleep(working, time.Second) {
				return
			}
		}
		b.signIn.Tidy(working)
	})
	rest.Go(func() { b.guard.Run(delivering) })
	rest.Go(func() { b.chain.Run(delivering) })
	rest.Go(func() { b.senders.Run(delivering) })
	if b.listener != nil {
		rest.Go(func() { fail(b.server.Serve(b.listener)) })
	}
	// Over HTTP the bot is ready at once. In Socket Mode, listenToSlack says when it is.
	b.serving.Store(b.serving.Load() || !b.slack.UsesSocket())
	b.log.Info("mastbot is running", "listen", fmt.Sprint(b.Addr()), "slack", b.slack.Identity(), "socket_mode", b.slack.UsesSocket())

	<-working.Done()
	b.serving.Store(false)
	b.log.Info("stopping; running tools may finish")
	workers.Wait()
	b.endWaits()
	closing, cancel := context.WithTimeout(delivering, 5*time.Second)
	defer cancel()
	if b.server.Shutdown(closing) == nil { // only then can no more of Slack's payloads arrive while Wait runs
		b.ui.Wait()
	}
	_, _ = b.chain.Extend(closing) // what this misses, the next replica adds
	b.flush(closing)
	stopDelivery()
	rest.Wait()
	cause, _ := errors.AsType[fatal](context.Cause(working))
	return cause.error
}

// fatal is an error that stops the bot.
type fatal struct{ error }

// listenToSlack listens on Slack's sockets. It returns nil at once if the bot does not use Socket Mode.
func (b *Bot) listenToSlack(ctx context.Context) error {
	if !b.slack.UsesSocket() {
		return nil
	}
	serve := func() { b.serving.Store(ctx.Err() == nil) }
	defer time.AfterFunc(slackWait, serve).Stop()
	return b.ui.Listen(ctx, serve)
}

// flush gives the last outcomes a moment to reach Slack. What is left waits in Redis.
func (b *Bot) flush(ctx context.Context) {
	for range 20 {
		if stats, err := b.store.Stats(ctx); err != nil || stats.Undelivered == 0 || !queue.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}
