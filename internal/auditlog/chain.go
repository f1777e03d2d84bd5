package auditlog

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/internal/work/queue"
)

// This file keeps the audit log's own hash chain up to date. Each hash covers one record and the hash before it.
// The chain is stored in parts (work.ChainPart), each with the hashes of a run of consecutive records. Once a day the
// latest hash is posted in Slack as a checkpoint, where someone who can write only to Redis cannot change it.

const (
	extendEvery = time.Second
	// largestPart is how many records one part of the chain covers at most.
	largestPart = 500
	// postAfter is how long a checkpoint waits once it is due, so that it also covers the records that follow straight on.
	postAfter = 30 * time.Second
)

// Store is where the chain is kept. A *store.Store is one.
type Store interface {
	Log
	// ExtendChain appends part, whose last record is last. It fails if that record has changed, or end is no longer the end.
	ExtendChain(ctx context.Context, end, part work.ChainPart, last work.AuditEntry) error
	Commit(ctx context.Context, c *work.Commit) error
	work.ValueReader
}

// Chain adds each record to the log's hash chain, apart from the commit that wrote it. Every replica runs one, and
// whichever comes first adds a record.
type Chain struct {
	Store  Store
	Signer Signer
	Log    *slog.Logger

	posted postedCheckpoint // the latest that this replica knows of
	dueAt  time.Time        // of the next post, or zero if none is due
}

// postedCheckpoint is the last checkpoint that went to Slack, and its day in UTC.
type postedCheckpoint struct {
	Seq int64
	Day string
}

// isDueAfter reports whether p is worth posting after last: it is of another record, and on another day.
func (p postedCheckpoint) isDueAfter(last postedCheckpoint) bool {
	return p.Seq != last.Seq && p.Day != last.Day
}

// postedCheckpoints holds one value, under the ID "", through which the replicas agree on what was last posted.
var postedCheckpoints = work.Kind[postedCheckpoint]{Prefix: "checkpoint", Life: work.Forever}

// Run extends the chain and posts its checkpoints, until ctx ends.
func (c *Chain) Run(ctx context.Context) {
	wasFailing := false // so that a run of failures is logged once
	for {
		end, err := c.Extend(ctx)
		if err == nil {
			err = c.postIfDue(ctx, end)
		}
		// ErrStale is no failure, since it usually means that another replica came first.
		failed := err != nil && !errors.Is(err, work.ErrStale) && ctx.Err() == nil
		if failed && !wasFailing {
			c.Log.Warn("cannot extend the audit log's chain just now", "error", err)
		}
		wasFailing = failed
		if !queue.Sleep(ctx, extendEvery) { // ctx has ended
			return
		}
	}
}

// Extend adds all the records that the chain lacks, and returns its last part. The error is work.ErrStale if another
// replica extended the chain first, or if the log changed in a failover.
func (c *Chain) Extend(ctx context.Context) (end work.ChainPart, err error) {
	end, err = c.Store.ChainEnd(ctx)
	if err != nil {
		return end, err
	}
	for {
		part, lastRecord, err := c.nextPart(ctx, end)
		if err != nil || part.Last == 0 {
			return end, err
		}
		if err := c.Store.ExtendChain(ctx, end, part, lastRecord); err != nil {
			return part, err
		}
		end = part
	}
}

// nextPart works out the part that follows end, and stores nothing. It also returns the last record that the part covers.
// part.Last is zero if no record is new.
func (c *Chain) nextPart(ctx context.Context, end work.ChainPart) (part work.ChainPart, last work.AuditEntry, _ error) {
	running, _ := hashAt(end, end.Last) // zero if there is no chain yet, or its end cannot be read
	// A part's Hashes begins with the hash before its first record.
	part = work.ChainPart{Hashes: append([]byte{}, running[:]...), Added: time.Now().UTC(), Key: c.Signer.PublicKey()}
	for entry, err := range c.Store.AuditEntries(ctx, end.Last) {
		if err != nil {
			return part, last, err
		}
		if part.First == 0 {
			part.First = entry.Seq
		} else if entry.Seq != part.Last+1 || entry.Seq-part.First == largestPart {
			break // a part has no gap, and at most largestPart records
		}
		running = nextHash(running, digestOf(lineOf(entry)))
		part.Hashes = append(part.Hashes, running[:]...)
		part.Last = entry.Seq
		last = entry
	}
	return part, last, nil
}

// postIfDue has a checkpoint posted, if the chain has grown since the last one and that was on an earlier day.
func (c *Chain) postIfDue(ctx context.Context, end work.ChainPart) error {
	now := time.Now().UTC()
	today := postedCheckpoint{end.Last, now.Format(time.DateOnly)}
	// Hashes is nil if there is no chain yet, or its end cannot be read.
	if end.Hashes == nil || !today.isDueAfter(c.posted) {
		c.dueAt = time.Time{}
		return nil
	}
	if c.dueAt.IsZero() {
		c.dueAt = now.Add(postAfter)
	}
	if now.Before(c.dueAt) {
		return nil
	}
	stored, err := postedCheckpoints.Read(ctx, c.Store, "")
	if err != nil {
		return err
	}
	c.posted = stored.Data
	if !today.isDueAfter(c.posted) { // another replica has posted it
		return nil
	}
	commit := &work.Commit{Label: work.LabelDelivery}
	stored.Data = today
	stored.Save(commit) // The commit is stale if another replica has saved it since the read, so only one posts.
	commit.Notify(outgoing.Announcements, outgoing.Notice{Kind: outgoing.Checkpoint, Text: c.Signer.checkpointOf(end).String()})
	return c.Store.Commit(ctx, commit)
}

// checkpointOf returns the signed checkpoint of the last record in a part of the chain.
func (s Signer) checkpointOf(end work.ChainPart) Checkpoint {
	c := Checkpoint{Seq: end.Last}
	c.hash, _ = hashAt(end, end.Last)
	c.signature = s.sign(c.message())
	return c
}

// CurrentCheckpoint returns the checkpoint of the chain's end.
func CurrentCheckpoint(ctx context.Context, log Log, signer Signer) (Checkpoint, error) {
	end, err := log.ChainEnd(ctx)
	switch {
	case err != nil:
		return Checkpoint{}, err
	case end.Last == 0:
		return Checkpoint{}, errors.New("the audit log has no chain yet; a running bot makes one within seconds")
	case end.Hashes == nil:
		return Checkpoint{}, errors.New("the end of the audit log's chain was damaged or altered in Redis")
	default:
		return signer.checkpointOf(end), nil
	}
}
