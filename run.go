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

// ready answers the readiness probe. It returns nil if the bot is serving and its store is ready.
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
	// fail stops the bot because of err. It ignores nil, and any error that comes once the bot is stopping.
	fail := func(err error) {
		if err != nil && working.Err() == nil {
			stop(fatal{err})
		}
	}
	// delivering outlasts working, so that what the workers last did is still added to the audit chain and sent to Slack.
	delivering, stopDelivery := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup // these end with working
	var rest sync.WaitGroup    // these go on until the workers have finished
	for _, pool := range b.workers {
		workers.Go(func() { pool.Run(working) })
	}
	onceIdentified := func() { fail(b.checkSlack(working)) }
	// Watch keeps trying the bot token, and calls onceIdentified when Slack has first said who the bot is.
	workers.Go(func() { b.slack.Watch(working, b.log, onceIdentified) })
	workers.Go(func() { fail(b.checkToolsOnceKnown(working)) })
	workers.Go(func() { fail(b.listenToSlack(working)) })
	workers.Go(func() {
		for b.recordPolicyAndFreezeScopes(working) != nil { // try each second until the store takes it
			if !queue.Sleep(working, time.Second) {
				return
			}
		}
		b.signIn.Tidy(working) // deletes stale sign-ins now and then, until working ends
	})
	rest.Go(func() { b.guard.Run(delivering) })
	rest.Go(func() { b.chain.Run(delivering) })
	rest.Go(func() { b.senders.Run(delivering) })
	if b.listener != nil {
		rest.Go(func() { fail(b.server.Serve(b.listener)) })
	}
	// Over HTTP the bot is ready at once. In Socket Mode, listenToSlack says when it is.
	if !b.slack.UsesSocket() {
		b.serving.Store(true)
	}
	b.log.Info("mastbot is running", "listen", fmt.Sprint(b.Addr()), "slack", b.slack.Identity(), "socket_mode", b.slack.UsesSocket())

	<-working.Done()
	b.serving.Store(false)
	b.log.Info("stopping; running tools may finish")
	workers.Wait()
	b.drain(delivering)
	stopDelivery()
	rest.Wait()
	// If ctx ended by itself there is no fatal cause, and cause.error is nil.
	cause, _ := errors.AsType[fatal](context.Cause(working))
	return cause.error
}

// drain stops the HTTP server, and finishes what the workers left behind. Call it once they have stopped. Its steps
// share a deadline of five seconds, except the wait for the payloads that Slack has already handed over.
func (b *Bot) drain(ctx context.Context) {
	b.endWaits() // or else callers that wait on a request would keep the server open
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err := b.server.Shutdown(ctx)
	if err == nil { // only then can no more of Slack's payloads arrive while Wait runs
		b.ui.Wait()
	}
	_, _ = b.chain.Extend(ctx) // chain the last audit records; the next replica adds any that this misses
	b.flush(ctx)
}

// fatal is an error that stops the bot.
type fatal struct{ error }

// listenToSlack listens on Slack's sockets. It returns nil at once if the bot does not use Socket Mode.
func (b *Bot) listenToSlack(ctx context.Context) error {
	if !b.slack.UsesSocket() {
		return nil
	}
	// The bot is ready when a socket connects or slackWait has passed, unless it is stopping by then.
	markServing := func() { b.serving.Store(ctx.Err() == nil) }
	timer := time.AfterFunc(slackWait, markServing)
	defer timer.Stop()
	return b.ui.Listen(ctx, markServing)
}

// flush waits about a second, at most, for the last outcomes to reach Slack. What is left waits in Redis.
func (b *Bot) flush(ctx context.Context) {
	for range 20 {
		stats, err := b.store.Stats(ctx)
		if err != nil || stats.Undelivered == 0 {
			return
		}
		if !queue.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}
