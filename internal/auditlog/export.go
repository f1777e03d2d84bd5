package auditlog

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// exporter writes chained lines, and gathers the Trailer as it goes.
type exporter struct {
	out          *bufio.Writer
	chain        string
	trailer      Trailer
	previous     int64     // the number of the last record that was read
	previousTime time.Time // and its time
}

func newExporter(w io.Writer, filter Filter) *exporter {
	return &exporter{out: bufio.NewWriter(w), trailer: Trailer{Format: Format, Filter: filter}}
}

// Export writes the selected records and then the Trailer, which it signs unless key is "". It holds one record at a
// time. An export that fails midway has no last line, and so does not verify.
func Export(ctx context.Context, w io.Writer, log Log, filter Filter, key string) error {
	last, err := lastRecord(ctx, log, filter)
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
		e.trailer.Missing.add(e.position()+1, last)
	}
	return e.finish(key)
}

// lastRecord returns the number of the log's newest record. It refuses a filter that begins after that.
func lastRecord(ctx context.Context, log Log, filter Filter) (int64, error) {
	if filter.After < 0 {
		return 0, errors.New("--after takes a record's number, which is not negative")
	}
	last, err := log.LastAudit(ctx)
	if err == nil && filter.After > last {
		return 0, pastTheEnd(filter.After, last)
	}
	return last, err
}

// position is the number of the record after which reading goes on.
func (e *exporter) position() int64 { return max(e.previous, e.trailer.Filter.After) }

// catchUp writes the selected records after position, and notes any gaps in the Trailer. An unreadable record is
// written whatever the filter, since nobody can tell whether it matches.
func (e *exporter) catchUp(ctx context.Context, log Log) error {
	t := &e.trailer
	for record, err := range log.Audit(ctx, e.position()) {
		if err != nil {
			return err
		}
		switch {
		case record.Event == approval.EventRewound && e.position() > 0:
			t.Rewound.add(e.position()+1, record.Seq-1)
		case e.previous > 0:
			t.Missing.add(e.previous+1, record.Seq-1)
		}
		t.First = cmp.Or(t.First, record.Seq)
		e.previous = record.Seq
		e.previousTime = record.Time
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

// write adds one line to the chain, and signs it unless key is "". value must encode as a JSON object with at least
// one member.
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
