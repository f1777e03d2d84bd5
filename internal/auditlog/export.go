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

// Keys sign an export. Either may be zero.
type Keys struct {
	Signer Signer
	HMAC   string
}

// exporter writes chained lines.
type exporter struct {
	*reader
	keys   Keys
	filter Filter
	out    *bufio.Writer
	chain  string // the file's chain, as of the last line that was written
	count  int64  // the records that were written
}

func newExporter(w io.Writer, log Log, filter Filter, keys Keys) *exporter {
	return &exporter{reader: &reader{log: log, key: keys.Signer.PublicKey(), after: filter.After}, keys: keys, filter: filter, out: bufio.NewWriter(w)}
}

// Export writes the selected records and then the Trailer. It holds the whole log against its chain, whatever the
// filter. An export that fails midway has no last line, and so does not verify.
func Export(ctx context.Context, w io.Writer, log Log, filter Filter, keys Keys) error {
	e := newExporter(w, log, filter, keys)
	findings, err := e.readAll(ctx, e.writer(ctx))
	if err != nil {
		return err
	}
	return e.writeTrailer(findings)
}

// writer returns what writes a record if it is selected. An unreadable one always is, since nobody can tell whether it matches.
func (e *exporter) writer(ctx context.Context) func(work.AuditEntry, string) error {
	return func(entry work.AuditEntry, line string) error {
		if entry.Event != approval.EventUnreadable && !e.filter.selects(entry.Record) {
			return nil
		}
		if e.count == 0 {
			line += e.follows(ctx, entry.Seq)
		}
		e.count++
		return e.write(plaintext.SpellJSON(line), "") // only the Trailer gets an HMAC
	}
}

// follows is the member that gives the log's chain before a record, so that an export which begins there can be held
// against a checkpoint. It is "" at the chain's start, and if that is not known.
func (e *exporter) follows(ctx context.Context, seq int64) string {
	for part := range e.log.Chain(ctx, seq-1) {
		if before, _ := hashAt(part, seq-1); before != (hash{}) {
			return followsMember + hex.EncodeToString(before[:]) + `"`
		}
		break
	}
	return ""
}

func (e *exporter) writeTrailer(findings Findings) error {
	trailer := Trailer{Format: Format, Count: e.count, Exported: time.Now().UTC(), Filter: e.filter, Findings: findings}
	body := strings.TrimSuffix(plaintext.SpellJSON(jsonval.Compact(trailer)), "}")
	if signed := e.keys.Signer.sign(exportMessage(e.chain, []byte(body))); signed != "" {
		body += signedMember + signed + `"`
	}
	return errors.Join(e.write(body, e.keys.HMAC), e.out.Flush())
}

// exportMessage returns the text that an export's Ed25519 key signs. chain is that of the line before the Trailer, and
// trailer is the Trailer's line up to its signature.
func exportMessage(chain string, trailer []byte) string {
	return "mastbot-export." + link(chain, trailer)
}

// write ends a line with its chain, and with the HMAC of that unless key is "".
func (e *exporter) write(body, key string) error {
	e.chain = link(e.chain, []byte(body))
	end := e.chain
	if key != "" {
		end += signatureMember + sign(key, e.chain)
	}
	_, err := e.out.WriteString(body + chainMember + end + "\"}\n")
	return err
}
