package auditlog

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/plaintext"
	"github.com/mastbot/mastbot/internal/queue"
)

// followEvery is how often Follow looks for new records.
const followEvery = 250 * time.Millisecond

type exporter struct {
	out      *bufio.Writer
	chain    string
	trailer  Trailer
	previous int64 // the number of the last record that was read
}

func newExporter(w io.Writer, filter Filter) *exporter {
	return &exporter{out: bufio.NewWriter(w), trailer: Trailer{Format: Format, Filter: filter}}
}

// Export writes the selected records, holding one at a time. An export that
// fails midway has no last line, and so does not verify.
func Export(ctx context.Context, w io.Writer, log Log, filter Filter, key string) error {
	last, err := log.LastAudit(ctx)
	if err != nil {
		return err
	}
	e := newExporter(w, filter)
	if err := e.catchUp(ctx, log); err != nil {
		return err
	}
	if e.previous == 0 && last > filter.After {
		e.trailer.First = last + 1
	} else {
		e.trailer.Missing.add(max(e.previous, filter.After)+1, last)
	}
	return e.finish(key)
}

// Follow is Export, but goes on with each new record until ctx ends.
func Follow(ctx context.Context, w io.Writer, log Log, filter Filter, key string) error {
	e := newExporter(w, filter)
	for again := true; again; again = queue.Sleep(ctx, followEvery) {
		if err := cmp.Or(e.catchUp(context.WithoutCancel(ctx), log), e.out.Flush()); err != nil {
			return err
		}
	}
	return e.finish(key)
}

func (e *exporter) catchUp(ctx context.Context, log Log) error {
	t := &e.trailer
	for record, err := range log.Audit(ctx, max(e.previous, t.Filter.After)) {
		switch {
		case err != nil:
			return err
		case e.previous == 0:
			t.First = record.Seq
		case record.Event == approval.EventRewound:
			t.Rewound.add(e.previous+1, record.Seq-1)
		default:
			t.Missing.add(e.previous+1, record.Seq-1)
		}
		e.previous = record.Seq
		if record.Event == approval.EventUnreadable {
			t.Unreadable.add(record.Seq, record.Seq)
		} else if !t.Filter.selects(record) {
			continue
		}
		t.Count++
		if err := e.write(record, ""); err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) finish(key string) error {
	e.trailer.Exported = time.Now().UTC()
	return errors.Join(e.write(e.trailer, key), e.out.Flush())
}

func (e *exporter) write(value any, key string) error {
	body := plaintext.SpellJSON(jsonval.Compact(value))
	body = body[:len(body)-1]
	e.chain = link(e.chain, []byte(body))
	end := e.chain
	if key != "" {
		end += signatureMember + sign(key, e.chain)
	}
	_, err := e.out.WriteString(body + chainMember + end + "\"}\n")
	return err
}
