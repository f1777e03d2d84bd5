package auditlog

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

// This file writes the audit log as JSON Lines, for Verify to check later. There is one line for each selected record,
// and then a Trailer. The package's comment tells the file's chain from the log's own.

// Keys sign an export. Either may be zero.
type Keys struct {
	Signer Signer // makes an Ed25519 signature, which anyone with the public key can verify
	HMAC   string // the shared secret for an HMAC
}

// exporter writes one export. Its reader reads the log, and compares that with the log's own chain.
type exporter struct {
	*reader
	keys   Keys
	filter Filter
	out    *bufio.Writer
	chain  string // the file's chain, as of the last line that was written
	count  int64  // the records that were written
}

func newExporter(w io.Writer, log Log, filter Filter, keys Keys) *exporter {
	return &exporter{
		reader: &reader{log: log, key: keys.Signer.PublicKey(), after: filter.After},
		keys:   keys,
		filter: filter,
		out:    bufio.NewWriter(w),
	}
}

// Export writes the selected records and then the Trailer. It compares every record after filter.After with the log's
// chain, whether or not the filter selects it. What it finds, such as a missing or altered record, goes into the Trailer
// and is not an error. An export that fails midway has no last line, and so does not verify.
func Export(ctx context.Context, w io.Writer, log Log, filter Filter, keys Keys) error {
	e := newExporter(w, log, filter, keys)
	condition, err := e.readAll(ctx, e.recordWriter(ctx))
	if err != nil {
		return err
	}
	return e.writeTrailer(condition)
}

// recordWriter returns a function that takes each record with its line, from lineOf, and writes it if it is selected.
// An unreadable record always is, since nobody can tell whether it matches the filter.
func (e *exporter) recordWriter(ctx context.Context) func(work.AuditEntry, string) error {
	return func(entry work.AuditEntry, line string) error {
		if entry.Event != approval.EventUnreadable && !e.filter.selects(entry.Record) {
			return nil
		}
		if e.count == 0 {
			// This hash lets an export that begins later than the log did be checked against a checkpoint.
			before, err := e.hashBefore(ctx, entry.Seq)
			if err != nil {
				return err
			}
			if before != (hash{}) {
				line += followsMember + hex.EncodeToString(before[:]) + `"`
			}
		}
		e.count++
		const noHMACKey = "" // only the Trailer gets an HMAC
		return e.writeLine(plaintext.SpellInvisibleInJSON(line), noHMACKey)
	}
}

// hashBefore returns the hash that the log's own chain has before the record numbered seq, or will have once it reaches
// that record. The hash is zero at the chain's start, and if the chain is damaged there.
func (e *exporter) hashBefore(ctx context.Context, seq int64) (hash, error) {
	end, err := e.log.ChainEnd(ctx)
	if err != nil {
		return hash{}, err
	}
	if end.Last >= seq {
		for part, err := range e.log.Chain(ctx, seq-1) { // only the first part can cover the record
			before, _ := hashAt(part, seq-1)
			return before, err
		}
		return hash{}, nil // That part has been trimmed.
	}
	running, _ := hashAt(end, end.Last)
	for entry, err := range e.log.AuditEntries(ctx, end.Last) {
		if err != nil {
			return hash{}, err
		}
		if entry.Seq >= seq {
			break
		}
		running = nextHash(running, digestOf(lineOf(entry)))
	}
	return running, nil
}

// writeTrailer writes the last line, signed with whichever keys there are, and flushes the export.
func (e *exporter) writeTrailer(condition LogCondition) error {
	trailer := Trailer{Format: Format, Count: e.count, Exported: time.Now().UTC(), Filter: e.filter, LogCondition: condition}
	body := strings.TrimSuffix(plaintext.SpellInvisibleInJSON(jsonval.Compact(trailer)), "}")
	if signed := e.keys.Signer.sign(exportMessage(e.chain, []byte(body))); signed != "" {
		body += ed25519Member + signed + `"`
	}
	return errors.Join(e.writeLine(body, e.keys.HMAC), e.out.Flush())
}

// exportMessage returns the text that an export's Ed25519 key signs. chain is that of the line before the Trailer, and
// trailer is the Trailer's line up to its signature.
func exportMessage(chain string, trailer []byte) string {
	return "mastbot-export." + link(chain, trailer)
}

// writeLine writes body, which is a JSON object without its closing brace, and ends it with the file's chain.
// It adds the HMAC of that chain unless hmacKey is "". So a line ends in ,"chain":"HASH"} or in
// ,"chain":"HASH","signature":"HMAC"}.
func (e *exporter) writeLine(body, hmacKey string) error {
	e.chain = link(e.chain, []byte(body)) // the SHA-256 of the two
	end := e.chain
	if hmacKey != "" {
		end += hmacMember + hmacOf(hmacKey, e.chain)
	}
	_, err := e.out.WriteString(body + chainMember + end + "\"}\n")
	return err
}
