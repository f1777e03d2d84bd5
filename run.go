package mastbot

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mastbot/mastbot/internal/queue"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// slackWait is how long a starting bot is not ready for want of a socket. Callers need no Slack.
const slackWait = 5 * time.Second

func (b *Bot) ready(ctx context.Context) error {
	if !b.serving.Load() {
		return errors.New("not connected to Slack yet, or stopping")
	}
	return b.store.Ready(ctx)
}

// Run serves until ctx ends. It then takes no new work, lets running tools finish, and returns nil.
func (b *Bot) Run(ctx context.Context) error {
	defer b.close()
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	fail := func(err error) {
		if err != nil && working.Err() == nil {
			stop(fatal{err})
		}
	}
	delivering, stopDelivery := context.WithCancel(context.WithoutCancel(ctx))
	var workers, rest sync.WaitGroup
	for _, pool := range b.workers {
		workers.Go(func() { pool.Run(working) })
	}
	workers.Go(func() { b.slack.Watch(working, b.log, func() { fail(b.checkSlack(working)) }) })
	workers.Go(func() { fail(b.checkToolsOnceKnown(working)) })
	workers.Go(func() { fail(b.hear(working)) })
	rest.Go(func() { b.guard.Run(delivering) })
	rest.Go(func() { b.couriers.Run(delivering) })
	rest.Go(func() { fail(b.server.Serve(b.listener)) })
	b.serving.Store(b.serving.Load() || !b.slack.UsesSocket())
	b.log.Info("mastbot is running", "listen", b.Addr().String(), "slack", b.slack.Identity(), "socket_mode", b.slack.UsesSocket())

	<-working.Done()
	b.serving.Store(false)
	b.log.Info("stopping; running tools may finish")
	workers.Wait()
	b.letGo()
	closing, cancel := context.WithTimeout(delivering, 5*time.Second)
	defer cancel()
	if b.server.Shutdown(closing) == nil {
		b.ui.Wait()
	}
	b.flush(closing)
	stopDelivery()
	rest.Wait()
	cause, _ := errors.AsType[fatal](context.Cause(working))
	return cause.error
}

// fatal is an error that stops the bot.
type fatal struct{ error }

// hear listens on Slack's sockets, if the bot uses them.
func (b *Bot) hear(ctx context.Context) error {
	if !b.slack.UsesSocket() {
		return nil
	}
	serve := func() { b.serving.Store(ctx.Err() == nil) }
	defer time.AfterFunc(slackWait, serve).Stop()
	return b.ui.Listen(ctx, serve)
}

// checkToolsOnceKnown checks the policy again when the last MCP server has listed its tools.
func (b *Bot) checkToolsOnceKnown(ctx context.Context) error {
	select {
	case <-b.servers.Complete():
		return b.checkTools(ctx)
	case <-ctx.Done():
		return nil
	}
}

// checkSlack makes the checks that need Slack to have answered.
func (b *Bot) checkSlack(ctx context.Context) error {
	if err := b.ownStore(ctx); errors.Is(err, store.ErrOwned) {
		return err
	}
	for _, scope := range b.slack.MissingScopes() {
		b.log.Warn("the Slack app lacks a scope; add it and reinstall the app", "scope", scope, "needed_to", slackui.Scopes()[scope])
	}
	for _, channel := range b.channels {
		if err := b.slack.CheckChannel(ctx, channel); err != nil && ctx.Err() == nil {
			b.log.Warn("cards cannot be posted", "channel", channel, "error", err)
		}
	}
	return nil
}

// flush gives the last outcomes a moment to reach Slack. What is left waits in Redis.
func (b *Bot) flush(ctx context.Context) {
	for range 20 {
		if stats, err := b.store.Stats(ctx); err != nil || stats.Undelivered == 0 || !queue.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}

func (b *Bot) close() {
	if b.slack != nil {
		b.slack.Close()
	}
	if b.store != nil {
		_ = b.store.Close()
	}
}
