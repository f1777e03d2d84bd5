// Package auditlog makes the audit log into evidence. It keeps a hash chain over the records, exports them as JSON
// Lines, and verifies an export. Start with [Chain], [Export] and [Verify].
//
// There are two chains. The log's own chain is kept in the store, and grows as records are written. A [Checkpoint] is
// one of its hashes. An export compares each record with that chain, and its [Trailer] says what was found.
//
// The other chain protects the exported file. Each line is a JSON object that ends with the member "chain". That is the
// SHA-256, in hex, of the previous line's chain followed by this line up to that member. The last line is the Trailer,
// which can be signed with an Ed25519 key, with an HMAC key, or with both:
//
//	{"seq":7,...,"follows":"...","chain":"..."}
//	{"seq":8,...,"chain":"..."}
//	{"format":1,"count":2,...,"signed":"...","chain":"...","signature":"..."}
package auditlog

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

// Format is the version of an export.
const Format = 1

// The JSON members that an export adds at the end of a line. Each constant runs up to the start of the member's value.
const (
	// followsMember may be on the first record. It is the hash that the log's own chain had before that record.
	followsMember = `,"follows":"`
	// ed25519Member is the Trailer's Ed25519 signature.
	ed25519Member = `,"signed":"`
	// chainMember is on every line. It is the file's chain.
	chainMember = `,"chain":"`
	// hmacMember is the Trailer's HMAC. It follows the chain, and so begins with that value's closing quote.
	hmacMember = `","signature":"`
)

// Log is a store's audit log, with its chain. A *store.Store is one.
type Log interface {
	// LastAudit returns the number of the newest record. Records are numbered in order, from 1.
	LastAudit(ctx context.Context) (int64, error)
	// AuditEntries yields the records whose numbers are above after.
	AuditEntries(ctx context.Context, after int64) iter.Seq2[work.AuditEntry, error]
	// Chain yields the parts of the chain that cover those records. Each part holds the hashes of a run of records.
	Chain(ctx context.Context, after int64) iter.Seq2[work.ChainPart, error]
	// ChainEnd returns the newest part of the chain, even if that has been trimmed away.
	ChainEnd(ctx context.Context) (work.ChainPart, error)
}

// Trailer is an export's last line.
type Trailer struct {
	Format   int       `json:"format"`
	Count    int64     `json:"count"` // of the records in the export
	Exported time.Time `json:"exported"`
	Filter   Filter    `json:"filter"` // which records were asked for
	LogCondition
	// Either signature may be absent.
	Ed25519 string `json:"signed,omitempty"`
	HMAC    string `json:"signature,omitempty"`
}

// LogCondition is what a reading of the log found out about it. The chain here is the log's own. A running bot adds each
// record's hash to it within seconds, and only from then on would a change to the record show.
type LogCondition struct {
	// First is the number of the oldest record that the store had after Filter.After, where the reading began.
	// Any between those two had been trimmed from the start of the log.
	First int64 `json:"first,omitempty"`
	// Missing lists the numbers after First that the store lacked, and Unreadable those that it could not decode.
	Missing    Numbers `json:"missing,omitempty"`
	Unreadable Numbers `json:"unreadable,omitempty"`
	// Rewound lists the numbers that Redis lost in a rewind. They are the gaps that end at a record of the event "rewound".
	Rewound Numbers `json:"rewound,omitempty"`

	// An export that an earlier release made has none of the fields below.

	// Vouched lists the records that match the chain, and were added to it promptly and under the present key.
	// Each part of the chain notes the public key that signed the log when the part was added.
	Vouched Numbers `json:"vouched,omitempty"`
	// Altered lists the records that do not match the chain, or that repeat an earlier record.
	Altered Numbers `json:"altered,omitempty"`
	// Late lists the records that match the chain, but were added to it long after they were written.
	Late Numbers `json:"late,omitempty"`
	// OtherKey lists the records that match the chain, but were added to it under another key or none.
	OtherKey Numbers `json:"other_key,omitempty"`
	// Unchained lists the records that have yet to be added to the chain.
	Unchained Numbers `json:"unchained,omitempty"`
	// RemadeBy is the number of the last record which shows that the chain was deleted or cut back, or zero. The sign of
	// that is a run of records, written over a long time, that joined the chain all at once or not at all.
	RemadeBy int64 `json:"remade_by,omitempty"`
}

// Fault says how the log has been tampered with, or is nil. Unreadable records are not counted.
func (f LogCondition) Fault() error {
	switch {
	case f.Missing != nil && f.Altered != nil:
		return fmt.Errorf("the log had been changed in Redis: it does not match its chain at %s, and it lacks %s", f.Altered, f.Missing)
	case f.Missing != nil:
		return fmt.Errorf("the log had been cut into when it was read: missing from Redis was %s", f.Missing)
	case f.Altered != nil:
		return fmt.Errorf("the log had been changed in Redis: it does not match its chain at %s", f.Altered)
	case f.RemadeBy > 0:
		return fmt.Errorf("the log's chain had been deleted or cut back in Redis, some time after record %d was written", f.RemadeBy)
	}
	return nil
}

// Gaps says, a sentence at a time, what the log lacks for reasons that need not be tampering. after is the number of
// the record that reading began after, or 0 for the whole log.
func (f LogCondition) Gaps(after int64) (sentences []string) {
	// If a rewind explains the gap before First, the warning about the rewind is enough.
	beginsWithRewind := f.Rewound != nil && f.Rewound[0].last() < f.First
	if f.First > after+1 && !beginsWithRewind {
		sentences = append(sentences, fmt.Sprintf("The log began at record %d. Earlier ones had been trimmed or deleted: look for them in an earlier export.", f.First))
	}
	if f.Rewound != nil {
		sentences = append(sentences, fmt.Sprintf("Warning: Redis was rewound, and lost %s, or skipped those numbers. Look for them in an earlier export.", f.Rewound))
	}
	if f.Unreadable != nil {
		sentences = append(sentences, fmt.Sprintf("Warning: %s was damaged or altered in Redis, and only its place is marked.", f.Unreadable))
	}
	return sentences
}

// Numbers is a list of ranges of record numbers. Records 3, 7, 8 and 9 are {{3, 3}, {7, 9}}.
type Numbers []Range

// Range is the first and the last of a run of record numbers. It is an array, since an export holds it as [7,9].
type Range [2]int64

func (r Range) first() int64 { return r[0] }
func (r Range) last() int64  { return r[1] }

// add appends a range, or extends the last one if the two touch. It ignores an empty range, where first is above last.
func (n *Numbers) add(first, last int64) {
	if first > last {
		return
	}
	if len(*n) > 0 {
		previous := &(*n)[len(*n)-1]
		if previous.last()+1 == first {
			*previous = Range{previous.first(), last}
			return
		}
	}
	*n = append(*n, Range{first, last})
}

// String gives the numbers as "record 3" or "records 3, 7 to 9".
func (n Numbers) String() string {
	var words []string
	for _, span := range n {
		if span.first() == span.last() {
			words = append(words, fmt.Sprint(span.first()))
		} else {
			words = append(words, fmt.Sprint(span.first(), " to ", span.last()))
		}
	}
	if len(n) == 1 && n[0].first() == n[0].last() {
		return "record " + words[0]
	}
	return "records " + plaintext.Clip(strings.Join(words, ", "), 200)
}

// link returns the "chain" member of an exported line. previous is that of the line before, or "" for the first line.
// body is the line up to that member.
func link(previous string, body []byte) string {
	h := sha256.New()
	h.Write([]byte(previous))
	h.Write(body)
	return hex.EncodeToString(h.Sum(nil))
}

// hmacOf returns the HMAC-SHA256 of a line's chain, in hex.
func hmacOf(key, chain string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(chain))
	return hex.EncodeToString(mac.Sum(nil))
}
