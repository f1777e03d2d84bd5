package work

import (
	"time"

	"github.com/mastbot/mastbot/approval"
)

// AuditEntry is a record as the audit log holds it.
type AuditEntry struct {
	approval.Record
	// JSON is the record as it was written, before it had a number. It is nil if the record cannot be read.
	JSON []byte
	// Stored is the entry's bytes in Redis.
	Stored string
}

// Links is a part of the audit log's hash chain. It covers the records numbered First to Last, with no gap.
type Links struct {
	First, Last int64
	// Hashes holds the chain's hash before First, and then that after each record. It is nil if the part cannot be read.
	Hashes []byte
	// Added is when the part was made, and Key the public key of the store at that time, or "".
	Added time.Time
	Key   string
}
