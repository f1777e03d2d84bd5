package auditlog

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/internal/work/queue"
)

const (
	extendEvery = time.Second
	// largestPart is how many records one part of the chain covers at most.
	largestPart = 500
	// postAfter is how long a day's checkpoint waits, so that it also covers what its first record led to.
	postAfter = 30 * time.Second
)

// Store is where the chain is kept. A *store.Store is one.
type Store interface {
	Log
	ExtendChain(ctx context.Context, end, part work.Links, last work.AuditEntry) error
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

// follows reports whether a checkpoint is worth posting after another: it is of another record, and on another day.
func (p postedCheckpoint) follows(last postedCheckpoint) bool {
	return p.Seq != last.Seq && p.Day != last.Day
}

// postedCheckpoints holds the last one, under the ID "".
var postedCheckpoints = work.Kind[postedCheckpoint]{Prefix: "checkpoint", Life: work.Forever}

// Run extends the chain and posts its checkpoints, until ctx ends.
func (c *Chain) Run(ctx context.Context) {
	for failing, again := false, true; again; again = queue.Sleep(ctx, extendEvery) {
		end, err := c.Extend(ctx)
		if err == nil {
			err = c.postIfDue(ctx, end)
		}
		failed := err != nil && !errors.Is(err, work.ErrStale) && ctx.Err() == nil
		if failed && !failing {
			c.Log.Warn("cannot extend the audit log's chain just now", "error", err)
		}
		failing = failed
	}
}

// Extend adds all the records that the chain lacks, and returns its last part. The error is work.ErrStale if another
// replica extended the chain first, or if the log changed in a failover.
func (c *Chain) Extend(ctx context.Context) (end work.Links, err error) {
	end, err = c.Store.ChainEnd(ctx)
	for err == nil {
		var part work.Links
		var last work.AuditEntry
		part, last, err = c.nextPart(ctx, end)
		if err != nil || part.Last == 0 {
			break
		}
		err = c.Store.ExtendChain(ctx, end, part, last)
		end = part
	}
	return end, err
}

// nextPart makes the part that follows end, and returns its last record too. Its Last is zero if no record is new.
func (c *Chain) nextPart(ctx context.Context, end work.Links) (part work.Links, last work.AuditEntry, _ error) {
	running, _ := hashAt(end, end.Last) // zero if there is no chain yet, or its end cannot be read
	part = work.Links{Hashes: append([]byte{}, running[:]...), Added: time.Now().UTC(), Key: c.Signer.PublicKey()}
	for entry, err := range c.Store.AuditEntries(ctx, end.Last) {
		if err != nil {
			return part, last, err
		}
		if part.First == 0 {
			part.First = entry.Seq
		} else if entry.Seq != part.Last+1 || entry.Seq-part.First == largestPart {
			break
		}
		running = next(running, digestOf(lineOf(entry)))
		part.Hashes = append(part.Hashes, running[:]...)
		part.Last = entry.Seq
		last = entry
	}
	return part, last, nil
}

// postIfDue has a checkpoint posted, if the chain has grown since the last one and that was on an earlier day.
func (c *Chain) postIfDue(ctx context.Context, end work.Links) error {
	now := time.Now().UTC()
	today := postedCheckpoint{end.Last, now.Format(time.DateOnly)}
	// Hashes is nil if there is no chain yet, or its end cannot be read.
	if end.Hashes == nil || !today.follows(c.posted) {
		c.dueAt = time.Time{}
		return nil
	}
	c.dueAt = cmp.Or(c.dueAt, now.Add(postAfter))
	if now.Before(c.dueAt) {
		return nil
	}
	stored, err := postedCheckpoints.Read(ctx, c.Store, "")
	if err != nil {
		return err
	}
	c.posted = stored.Data
	if !today.follows(c.posted) {
		return nil
	}
	commit := &work.Commit{Label: work.LabelDelivery}
	stored.Data = today
	stored.Save(commit)
	commit.Notify(outgoing.Announcements, outgoing.Notice{Kind: outgoing.Checkpoint, Text: c.Signer.checkpointOf(end).String()})
	return c.Store.Commit(ctx, commit)
}

func (s Signer) checkpointOf(end work.Links) Checkpoint {
	c := Checkpoint{Seq: end.Last}
	c.hash, _ = hashAt(end, end.Last)
	c.signature = s.sign(c.message())
	return c
}

// CurrentCheckpoint returns the checkpoint of the chain's end.
func CurrentCheckpoint(ctx context.Context, log Log, signer Signer) (Checkpoint, error) {
	switch end, err := log.ChainEnd(ctx); {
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
