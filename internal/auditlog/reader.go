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

// This file reads the audit log from the store, and looks for signs of tampering as it goes. It compares each record
// with the log's hash chain, and puts what it finds in a LogCondition. Exports and reports both read the log this way.

const (
	// lateAfter is how soon a record must be added to the chain after it is written. A later one could have been changed
	// in between, and is listed as Late.
	lateAfter = time.Minute
	// longestUnchained is how long a bot could go on taking requests without extending the chain. If requests over a
	// longer time are missing from the chain, or joined it late and together, that part of the chain was deleted.
	longestUnchained = 10 * time.Minute
	// compareEvery is how many records are read before they are compared with the chain.
	compareEvery = 2000
)

// reader reads the log in order, and compares it with its chain.
type reader struct {
	LogCondition
	log Log
	key string // the public key that the log is now signed under, or "" if the store is not sealed
	// after is the number that reading began after.
	after int64

	previousSeq  int64     // the number of the last record that was read, or 0 if none has been
	previousTime time.Time // the time of that record
	// waiting holds the records that have yet to be compared with the chain.
	waiting []unchecked
	// previousHash is the chain's hash after the last record that was compared, or nil if the chain has none for it.
	previousHash *hash
	// These describe the current run of requests that were added to the chain late and together. firstLate is when the
	// first was written. firstLateAdded is when it was added, or zero if it has not been.
	firstLate, firstLateAdded time.Time
	// fingerprints has one entry for each readable record, but only on a sealed store.
	fingerprints []fingerprint
}

// unchecked is what is kept of a record until it has been compared with the chain.
type unchecked struct {
	seq    int64
	time   time.Time
	digest hash
	// mustBeChained is set for the record of a new request, if the bot that wrote it keeps a chain. That bot was running,
	// so it should have added the record at once.
	mustBeChained bool
}

// fingerprint is a short hash of a record's JSON. Two equal ones show a record that was copied to the log's end. Nobody
// can forge a sealed record, but the chain would take such a copy for a new one.
type fingerprint struct {
	sum uint64
	seq int64
}

// Read calls visit with each record whose number is above after, and returns what it found out about the log.
func Read(ctx context.Context, log Log, signer Signer, after int64, visit func(approval.Record) error) (LogCondition, error) {
	r := &reader{log: log, key: signer.PublicKey(), after: after}
	return r.readAll(ctx, func(e work.AuditEntry, _ string) error { return visit(e.Record) })
}

// readAll visits the records up to the log's end, each with its line, which is the JSON text that the chain hashes.
// It returns the LogCondition even with an error.
func (r *reader) readAll(ctx context.Context, visit func(e work.AuditEntry, line string) error) (LogCondition, error) {
	last, err := r.lastRecord(ctx)
	if err == nil {
		err = r.catchUp(ctx, visit)
	}
	if r.previousSeq == 0 && last > r.after {
		// No record is left to read. Those before First count as trimmed from the log's start, and so not as Missing.
		r.First = last + 1
	} else {
		r.Missing.add(r.position()+1, last) // any that are missing from the log's end
	}
	return r.finish(), err
}

// lastRecord returns the number of the newest record that the log has had. The chain counts too, since it may
// cover records that the log has lost. It is an error if r.after is beyond the log's end.
func (r *reader) lastRecord(ctx context.Context) (int64, error) {
	if r.after < 0 {
		return 0, errors.New("--after takes a record's number, which is not negative")
	}
	end, endErr := r.log.ChainEnd(ctx)
	last, err := r.log.LastAudit(ctx)
	if err == nil && r.after > last {
		return 0, pastTheEnd(r.after, last)
	}
	if endErr != nil {
		err = endErr
	}
	return max(last, end.Last), err
}

// position is the number of the record after which reading goes on.
func (r *reader) position() int64 { return max(r.previousSeq, r.after) }

// catchUp visits the records after position, each with its line. If a visit fails, the next call begins at that record.
func (r *reader) catchUp(ctx context.Context, visit func(e work.AuditEntry, line string) error) error {
	start := r.position()
	for entry, err := range r.log.AuditEntries(ctx, start) {
		if err != nil {
			return err
		}
		if entry.Event == approval.EventRewound && r.position() == start {
			// The rewind came after the last reading, so the log and its chain may have lost records that were read then.
			r.giveUpOn(len(r.waiting))
			r.previousHash = nil
		}
		line := lineOf(entry)
		if err := visit(entry, line); err != nil {
			return err
		}
		r.note(entry, line)
		if len(r.waiting) >= compareEvery {
			if err := r.compare(ctx); err != nil {
				return err
			}
		}
	}
	return r.compare(ctx)
}

// note lists any numbers that were skipped before a record, and queues the record to be compared with the chain. A gap is
// Rewound if it ends at the record of a rewind, and otherwise Missing. Adding an empty range to a list does nothing.
func (r *reader) note(e work.AuditEntry, line string) {
	switch {
	case e.Event == approval.EventRewound && r.position() > 0:
		r.Rewound.add(r.position()+1, e.Seq-1)
	case r.previousSeq > 0:
		r.Missing.add(r.previousSeq+1, e.Seq-1)
	}
	if e.Event == approval.EventUnreadable {
		r.Unreadable.add(e.Seq, e.Seq)
	} else if r.key != "" {
		sum := sha256.Sum256(e.JSON)
		r.fingerprints = append(r.fingerprints, fingerprint{binary.BigEndian.Uint64(sum[:]), e.Seq})
	}
	r.First = cmp.Or(r.First, e.Seq)
	r.previousSeq = e.Seq
	r.previousTime = e.Time
	r.waiting = append(r.waiting, unchecked{
		seq:    e.Seq,
		time:   e.Time,
		digest: digestOf(line),
		// The releases that kept no chain also recorded no origin.
		mustBeChained: e.Event == approval.EventRequested && e.Origin != "",
	})
}

// compare judges each waiting record that the chain covers. Of the others, the newest compareEvery/2 go on waiting, since
// the chain may still reach them. The rest are listed as Unchained.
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
		var neverAdded time.Time
		r.noteLate(record, neverAdded)
		r.previousHash = nil
	}
	r.waiting = r.waiting[count:]
}

// judge lists a record as Altered, OtherKey or Late, or as Vouched if it is none of those. part is the first part of the
// chain that ends at or after the record.
func (r *reader) judge(record unchecked, part work.ChainPart) {
	before, hasBefore := hashAt(part, record.seq-1)
	after, hasAfter := hashAt(part, record.seq)
	matchesChain := hasBefore && nextHash(before, record.digest) == after
	followsPrevious := r.previousHash == nil || *r.previousHash == before
	isLate := part.Added.Sub(record.time) > lateAfter
	list := &r.Vouched
	switch {
	case !matchesChain, !followsPrevious:
		list = &r.Altered
	case part.Key != r.key:
		list = &r.OtherKey
	case isLate:
		list = &r.Late
	}
	if isLate {
		r.noteLate(record, part.Added)
	}
	list.add(record.seq, record.seq)
	r.previousHash = nil
	if hasAfter {
		r.previousHash = &after
	}
}

// noteLate looks for the sign that someone deleted the chain: requests that were written over more than longestUnchained,
// but were all added to the chain at about one time, or not at all. It then sets RemadeBy to the number of the record
// that shows this. added is when the record was added to the chain, or zero if it has not been.
func (r *reader) noteLate(record unchecked, added time.Time) {
	if !record.mustBeChained {
		return
	}
	beginsRun := r.firstLate.IsZero() || added.Sub(r.firstLateAdded).Abs() > lateAfter
	switch {
	case beginsRun:
		r.firstLate = record.time
		r.firstLateAdded = added
	case record.time.Sub(r.firstLate) > longestUnchained:
		r.RemadeBy = record.seq
	}
}

// finish lists the records that still wait as Unchained, and the copies as Altered. The reader must not be used afterwards.
func (r *reader) finish() LogCondition {
	r.giveUpOn(len(r.waiting))
	// Sorting puts each copy of a record straight after its original.
	slices.SortFunc(r.fingerprints, func(a, b fingerprint) int {
		return cmp.Or(cmp.Compare(a.sum, b.sum), cmp.Compare(a.seq, b.seq))
	})
	for i := 1; i < len(r.fingerprints); i++ {
		if repeat := r.fingerprints[i]; repeat.sum == r.fingerprints[i-1].sum {
			r.Altered.add(repeat.seq, repeat.seq)
		}
	}
	return r.LogCondition
}
