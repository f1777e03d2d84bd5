package auditlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/mastbot/mastbot/internal/work/queue"
)

const (
	// followEvery is how often Follow looks for new records.
	followEvery = 250 * time.Millisecond
	// roomToRecover is how long Follow waits for a log that has gone back. In that time a running bot can record the
	// rewind, and skip the numbers that were used.
	roomToRecover = 30 * time.Second
)

// errRestored is wrapped by each error that means a record's number may now belong to another record.
var errRestored = errors.New("either REDIS_URL names another database, or Redis was restored and numbers are being used again; " +
	"after a restore, leave out --after and give --since the time of the backup")

func pastTheEnd(seq, last int64) error {
	return fmt.Errorf("cannot go on after record %d, since the log ends at record %d: %w", seq, last, errRestored)
}

type follower struct {
	*exporter
	notices     io.Writer
	unreachable bool      // the last poll failed
	shortSince  time.Time // since when the log has ended before the last record that was read
}

// Follow is like Export, but goes on with each new record. It writes the Trailer when ctx ends. Once it has started,
// it keeps trying a log that cannot be read, and says so on notices. It fails if the log's numbers are used again,
// since it would then skip records.
func Follow(ctx context.Context, w, notices io.Writer, log Log, filter Filter, keys Keys) error {
	f := follower{exporter: newExporter(w, log, filter, keys), notices: notices}
	if _, err := f.lastRecord(ctx); err != nil {
		return err
	}
	for again := true; again; again = queue.Sleep(ctx, followEvery) {
		err := f.poll(context.WithoutCancel(ctx), log)
		if err := f.out.Flush(); err != nil { // a failed write fails this too
			return err
		}
		if errors.Is(err, errRestored) {
			return err
		}
		f.report(err)
	}
	return f.writeTrailer(f.finish())
}

func (f *follower) poll(ctx context.Context, log Log) error {
	last, err := log.LastAudit(ctx)
	if err != nil {
		return err
	}
	if last < f.position() {
		return f.awaitRecovery(last)
	}
	f.shortSince = time.Time{}
	if err := f.checkPosition(ctx, log); err != nil {
		return err
	}
	return f.catchUp(ctx, f.writer(ctx))
}

// awaitRecovery handles a log that ends before position. It returns nil at once, until that has lasted for
// roomToRecover.
func (f *follower) awaitRecovery(last int64) error {
	if f.shortSince.IsZero() {
		f.shortSince = time.Now()
		f.notify("the log has gone back to record %d; waiting up to %s for the bot to record that", last, roomToRecover)
	}
	if time.Since(f.shortSince) > roomToRecover {
		return pastTheEnd(f.position(), last)
	}
	return nil
}

// checkPosition fails if another record has taken the number of the last one that was read.
func (f *follower) checkPosition(ctx context.Context, log Log) error {
	position := f.position()
	if position == 0 {
		return nil
	}
	for record, err := range log.AuditEntries(ctx, position-1) {
		switch {
		case err != nil:
			return err
		case record.Seq != position: // trimmed, or lost in a rewind
		case f.previousTime.IsZero(): // nothing has been read yet, so there is no time to compare with
			f.previousTime = record.Time
		case !record.Time.Equal(f.previousTime):
			return fmt.Errorf("record %d is no longer the one that was read: %w", position, errRestored)
		}
		break
	}
	return nil
}

// report says when the log stops being readable, and when it is again.
func (f *follower) report(err error) {
	switch {
	case err != nil && !f.unreachable:
		f.notify("cannot read the audit log, and trying again until it can be: %v", err)
	case err == nil && f.unreachable:
		f.notify("the audit log can be read again")
	}
	f.unreachable = err != nil
}

func (f *follower) notify(format string, values ...any) {
	_, _ = fmt.Fprintf(f.notices, "mastbot: "+format+"\n", values...)
}
