package auditlog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	// lateAfter is how long after a record was written the chain can still vouch for it.
	lateAfter = time.Minute
	// longestUnchained is how long a bot could go on taking requests without extending the chain. If requests over a
	// longer time are missing from the chain, or joined it late and together, that part of the chain was deleted.
	longestUnchained = 10 * time.Minute
	// compareEvery is how many records are read before they are held against the chain.
	compareEvery = 2000
)

// reader reads the log in order, and holds it against its chain.
type reader struct {
	Findings
	log Log
	key string // the present public key, or ""
	// after is the number that reading began after.
	after int64

	previous     int64     // the number of the last record that was read
	previousTime time.Time // and its time
	// waiting holds the records that have yet to be compared with the chain.
	waiting []unchecked
	// linked is the chain's hash after the last record that was compared, if it has one.
	linked *hash
	// These describe the current run of requests that were added to the chain late and together. firstLate is when the
	// first was written. firstLateAdded is when it was added, or zero if it has not been.
	firstLate, firstLateAdded time.Time
	// prints holds a fingerprint of each record, on a sealed store.
	prints []fingerprint
}

type unchecked struct {
	seq    int64
	time   time.Time
	digest hash
	// served is set for a request whose bot should have chained it at once. Releases with no chain recorded no origin.
	served bool
}

// fingerprint finds a sealed record that was copied to the log's end, where the chain would take it for a new one.
type fingerprint struct {
	sum uint64
	seq int64
}

// Read calls visit with each record after a number, and returns what it found out about the log.
func Read(ctx context.Context, log Log, signer Signer, after int64, visit func(approval.Record) error) (Findings, error) {
	r := &reader{log: log, key: signer.PublicKey(), after: after}
	return r.readAll(ctx, func(e work.AuditEntry, _ string) error { return visit(e.Record) })
}

func (r *reader) readAll(ctx context.Context, visit func(e work.AuditEntry, line string) error) (Findings, error) {
	last, err := r.lastRecord(ctx)
	if err == nil {
		err = r.catchUp(ctx, visit)
	}
	if r.previous == 0 && last > r.after {
		r.First = last + 1 // no record is left to read, which counts as trimming
	} else {
		r.Missing.add(r.position()+1, last)
	}
	return r.finish(), err
}

// lastRecord returns the number of the newest record that the log has had. It refuses a start after that.
func (r *reader) lastRecord(ctx context.Context) (int64, error) {
	if r.after < 0 {
		return 0, errors.New("--after takes a record's number, which is not negative")
	}
	end, endErr := r.log.ChainEnd(ctx)
	last, err := r.log.LastAudit(ctx)
	if err == nil && r.after > last {
		return 0, pastTheEnd(r.after, last)
	}
	return max(last, end.Last), cmp.Or(endErr, err)
}

// position is the number of the record after which reading goes on.
func (r *reader) position() int64 { return max(r.previous, r.after) }

// catchUp visits the records after position, each with its line.
func (r *reader) catchUp(ctx context.Context, visit func(e work.AuditEntry, line string) error) error {
	for entry, err := range r.log.AuditEntries(ctx, r.position()) {
		if err != nil {
			return err
		}
		line := lineOf(entry)
		r.note(entry, line)
		if err := visit(entry, line); err != nil {
			return err
		}
		if len(r.waiting) >= compareEvery {
			if err := r.compare(ctx); err != nil {
				return err
			}
		}
	}
	return r.compare(ctx)
}

// note lists any numbers that were skipped before a record, and queues the record to be compared with the chain.
func (r *reader) note(e work.AuditEntry, line string) {
	switch {
	case e.Event == approval.EventRewound && r.position() > 0:
		r.Rewound.add(r.position()+1, e.Seq-1)
	case r.previous > 0:
		r.Missing.add(r.previous+1, e.Seq-1)
	}
	if e.Event == approval.EventUnreadable {
		r.Unreadable.add(e.Seq, e.Seq)
	} else if r.key != "" {
		sum := sha256.Sum256(e.JSON)
		r.prints = append(r.prints, fingerprint{binary.BigEndian.Uint64(sum[:]), e.Seq})
	}
	r.First = cmp.Or(r.First, e.Seq)
	r.previous = e.Seq
	r.previousTime = e.Time
	r.waiting = append(r.waiting, unchecked{e.Seq, e.Time, digestOf(line), e.Event == approval.EventRequested && e.Origin != ""})
}

// compare holds the waiting records against the chain. A few that it has yet to take in go on waiting.
func (r *reader) compare(ctx context.Context) error {
	if len(r.waiting) == 0 {
		return nil
	}
	for part, err := range r.log.Chain(ctx, r.waiting[0].seq-1) {
		if err != nil {
			return err
		}
		for len(r.waiting) > 0 && r.waiting[0].seq <= part.Last {
			r.judge(r.waiting[0], part)
			r.waiting = r.waiting[1:]
		}
		if len(r.waiting) == 0 {
			break
		}
	}
	r.giveUpOn(max(0, len(r.waiting)-compareEvery/2))
	return nil
}

// giveUpOn lists the oldest count of the waiting records as Unchained.
func (r *reader) giveUpOn(count int) {
	for _, record := range r.waiting[:count] {
		r.Unchained.add(record.seq, record.seq)
		r.noteLate(record, time.Time{})
		r.linked = nil
	}
	r.waiting = r.waiting[count:]
}

// judge lists a record as Vouched, Altered, OtherKey or Late. part is the first part of the chain that ends at or after it.
func (r *reader) judge(record unchecked, part work.Links) {
	before, hasBefore := hashAt(part, record.seq-1)
	after, hasAfter := hashAt(part, record.seq)
	list := &r.Vouched
	switch {
	case !hasBefore, next(before, record.digest) != after, r.linked != nil && *r.linked != before:
		list = &r.Altered
	case part.Key != r.key:
		list = &r.OtherKey
	case part.Added.Sub(record.time) > lateAfter:
		list = &r.Late
	}
	if part.Added.Sub(record.time) > lateAfter {
		r.noteLate(record, part.Added)
	}
	list.add(record.seq, record.seq)
	r.linked = nil
	if hasAfter {
		r.linked = &after
	}
}

// noteLate sets RemadeBy once a run of late requests spans more than longestUnchained. added is when the record was
// added to the chain, or zero if it has not been.
func (r *reader) noteLate(record unchecked, added time.Time) {
	switch {
	case !record.served:
	case r.firstLate.IsZero() || added.Sub(r.firstLateAdded).Abs() > lateAfter:
		r.firstLate = record.time
		r.firstLateAdded = added
	case record.time.Sub(r.firstLate) > longestUnchained:
		r.RemadeBy = record.seq
	}
}

// finish returns the Findings. The reader must not be used afterwards.
func (r *reader) finish() Findings {
	r.giveUpOn(len(r.waiting))
	slices.SortFunc(r.prints, func(a, b fingerprint) int { return cmp.Or(cmp.Compare(a.sum, b.sum), cmp.Compare(a.seq, b.seq)) })
	for i := 1; i < len(r.prints); i++ {
		if repeat := r.prints[i]; repeat.sum == r.prints[i-1].sum {
			r.Altered.add(repeat.seq, repeat.seq)
		}
	}
	return r.Findings
}
