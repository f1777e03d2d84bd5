package work

import (
	"time"

	"github.com/mastbot/mastbot/approval"
)

// These types pass between package store, which keeps the audit log and its hash chain, and package auditlog, which
// extends the chain and verifies the log against it.

// AuditEntry is a record as the audit log holds it.
type AuditEntry struct {
	approval.Record
	// JSON is the record's text as it was written. Its "seq", the record's number in the log, is 0 in that text, since
	// Redis numbers a record only as it appends it. JSON is nil if the record cannot be read.
	JSON []byte
	// Stored is the entry exactly as Redis holds it, which may be compressed and encrypted.
	Stored string
}

// ChainPart is a part of the audit log's hash chain. It covers the records numbered First to Last, with no gap.
type ChainPart struct {
	First, Last int64
	// Hashes holds SHA-256 hashes end to end: the chain's hash before First, and then its hash after each record.
	// So records 5 to 7 have four hashes. It is nil if the part cannot be read.
	Hashes []byte
	// Added is when the part was made.
	Added time.Time
	// Key is the public half of the key that signed the log at that time, or "" if there was none.
	Key string
}
