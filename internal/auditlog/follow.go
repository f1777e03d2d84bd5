package auditlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/mastbot/mastbot/internal/work/queue"
)

// This file exports the audit log as it grows, like tail -f. Its main care is a rewind of Redis, after which a number
// that was already exported could be given to another record. Start with Follow.

const (
	// followEvery is how often Follow looks for new records.
	followEvery = 250 * time.Millisecond
	// recoveryWait is how long Follow waits when the log ends before the last record that was read. In that time a
	// running bot can record the rewind, and skip the numbers that were used.
	recoveryWait = 30 * time.Second
)

// errRestored is wrapped by each error that means a record's number may now belong to another record.
var errRestored = errors.New("either REDIS_URL names another database, or Redis was restored and numbers are being used again; " +
	"after a restore, leave out --after and give --since the time of the backup")

func pastTheEnd(seq, last int64) error {
	return fmt.Errorf("cannot go on after record %d, since the log ends at record %d: %w", seq, last, errRestored)
}

// follower is the state of one Follow. The exporter writes the lines, and knows the position: the number of the last
// record that was read. It also keeps previousTime, which is the time of that record.
type follower struct {
	*exporter
	notices     io.Writer
	unreachable bool      // the last poll failed
	shortSince  time.Time // when the log was first seen to end before the position; zero while it does not
}

// Follow is like Export, but goes on with each new record, and writes the Trailer when ctx ends. Once it has started, it
// keeps trying a log that cannot be read, and says so on notices. It fails if the log's numbers are used again, since it
// would then skip records.
func Follow(ctx context.Context, w, notices io.Writer, log Log, filter Filter, keys Keys) error {
	f := follower{exporter: newExporter(w, log, filter, keys), notices: notices}
	// This fails if the log cannot be read at the start, or filter.After is beyond its end.
	if _, err := f.lastRecord(ctx); err != nil {
		return err
	}
	for {
		pollErr := f.poll(context.WithoutCancel(ctx), log) // a poll that has begun is finished, even if ctx ends
		// If pollErr comes from a failed write, Flush returns that error too.
		if err := f.out.Flush(); err != nil {
			return err
		}
		if errors.Is(pollErr, errRestored) {
			return pollErr
		}
		f.noteReachability(pollErr)
		if !queue.Sleep(ctx, followEvery) { // ctx has ended
			return f.writeTrailer(f.finish())
		}
	}
}

// poll writes the selected records that are new since the last poll, unless the log has been rewound.
func (f *follower) poll(ctx context.Context, log Log) error {
	last, err := log.LastAudit(ctx)
	if err != nil {
		return err
	}
	if last < f.position() {
		return f.tolerateShortLog(last)
	}
	f.shortSince = time.Time{}
	if err := f.checkPosition(ctx, log); err != nil {
		return err
	}
	return f.catchUp(ctx, f.recordWriter(ctx))
}

// tolerateShortLog is called while the log ends at last, which is before the position. It does not block. It returns nil
// until that has lasted for recoveryWait, and then an error.
func (f *follower) tolerateShortLog(last int64) error {
	if f.shortSince.IsZero() {
		f.shortSince = time.Now()
		f.notify("the log has gone back to record %d; waiting up to %s for the bot to record that", last, recoveryWait)
	}
	if time.Since(f.shortSince) > recoveryWait {
		return pastTheEnd(f.position(), last)
	}
	return nil
}

// checkPosition fails if another record has taken the number of the last one that was read. It tells the two
// apart by their times.
func (f *follower) checkPosition(ctx context.Context, log Log) error {
	position := f.position()
	if position == 0 {
		return nil
	}
	for record, err := range log.AuditEntries(ctx, position-1) { // these are the records after that number
		switch {
		case err != nil:
			return err
		case record.Seq != position: // trimmed, or lost in a rewind
		case f.previousTime.IsZero(): // nothing has been read yet, so there is no time to compare with
			f.previousTime = record.Time
		case !record.Time.Equal(f.previousTime):
			return fmt.Errorf("record %d is no longer the one that was read: %w", position, errRestored)
		}
		break // only the first record matters
	}
	return nil
}

// noteReachability writes a notice when the log stops being readable, and when it is again. err is that of the last poll.
func (f *follower) noteReachability(err error) {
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
