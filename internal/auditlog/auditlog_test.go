package auditlog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// log is a Store in memory. Reading its records fails with err at their end.
type log struct {
	Store   // the rest, which these tests do not call
	entries []work.AuditEntry
	last    int64
	parts   []work.ChainPart
	err     error
}

func entry(seq int64, at time.Time, tool string) work.AuditEntry {
	record := approval.Record{Time: at, Event: approval.EventStarted, Tool: tool, Args: approval.Args{"a": seq, "chain": "decoy", "text": "<é\u202e>"}}
	written, _ := json.Marshal(record)
	record.Seq = seq
	return work.AuditEntry{Record: record, JSON: written}
}

// logOf holds the records with some numbers, and no chain. last is the highest number that it has given out.
func logOf(last int64, numbers ...int64) *log {
	l := &log{last: last}
	for _, seq := range numbers {
		l.entries = append(l.entries, entry(seq, time.Now(), "scale"))
	}
	return l
}

func upTo(n int) *log { return new(log).grow(n, time.Now()) }

func (l *log) grow(count int, at time.Time) *log {
	for range count {
		l.last++
		l.entries = append(l.entries, entry(l.last, at, "scale"))
	}
	return l
}

func (l *log) LastAudit(context.Context) (int64, error) { return l.last, nil }

func (l *log) AuditEntries(_ context.Context, after int64) iter.Seq2[work.AuditEntry, error] {
	return func(yield func(work.AuditEntry, error) bool) {
		for _, e := range l.entries {
			if e.Seq > after && !yield(e, nil) {
				return
			}
		}
		if l.err != nil {
			yield(work.AuditEntry{}, l.err)
		}
	}
}

func (l *log) Chain(_ context.Context, after int64) iter.Seq2[work.ChainPart, error] {
	return func(yield func(work.ChainPart, error) bool) {
		for _, part := range l.parts {
			if part.Last > after && !yield(part, nil) {
				return
			}
		}
	}
}

func (l *log) ChainEnd(context.Context) (work.ChainPart, error) {
	if len(l.parts) == 0 {
		return work.ChainPart{}, nil
	}
	return l.parts[len(l.parts)-1], nil
}

func (l *log) ExtendChain(_ context.Context, _, part work.ChainPart, _ work.AuditEntry) error {
	l.parts = append(l.parts, part)
	return nil
}

func exportOf(t *testing.T, l Log, filter Filter, keys Keys) string {
	t.Helper()
	var out strings.Builder
	if err := Export(t.Context(), &out, l, filter, keys); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func export(t *testing.T, n int, key string) []string {
	return slices.Collect(strings.Lines(exportOf(t, upTo(n), Filter{}, Keys{HMAC: key})))
}

func TestVerifyCatchesTampering(t *testing.T) {
	l := export(t, 4, "key")
	for name, c := range map[string]struct {
		lines []string
		want  string
	}{
		"untouched":         {l, ""},
		"saved on Windows":  {[]string{"\ufeff", strings.ReplaceAll(strings.Join(l, ""), "\n", " \r\n"), "\r\n"}, ""},
		"altered":           {[]string{l[0], strings.Replace(l[1], "scale", "stale", 1), l[2], l[3], l[4]}, "line 2"},
		"removed":           {[]string{l[0], l[2], l[3], l[4]}, "line 2"},
		"first removed":     {l[1:], "line 1"},
		"swapped":           {[]string{l[0], l[2], l[1], l[3], l[4]}, "line 2"},
		"cut tail":          {l[:3], "cut short"},
		"cut, with trailer": {[]string{l[0], l[1], l[4]}, "line 3"},
		"added to":          {append(slices.Clone(l), l[0]), "follows"},
		"empty":             {nil, "cut short"},
		"rechained":         {export(t, 3, "a guess"), "signature is wrong"},
		"unsigned":          {export(t, 3, ""), "not signed"},
		"newer":             {[]string{`{"format":2,"count":0}`}, "upgrade mastbot"},
	} {
		_, err := Verify(strings.NewReader(strings.Join(c.lines, "")), Trusted{HMAC: "key"})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFailedExportDoesNotVerify(t *testing.T) {
	var out bytes.Buffer
	broken := upTo(500)
	broken.err = io.ErrUnexpectedEOF
	exportErr := Export(t.Context(), &out, broken, Filter{}, Keys{})
	if _, err := Verify(&out, Trusted{}); err == nil || !errors.Is(exportErr, io.ErrUnexpectedEOF) {
		t.Fatal(exportErr, err)
	}
}

func TestAGapInTheLogFailsVerificationAndATrimmedStartDoesNot(t *testing.T) {
	for _, c := range []struct {
		log   *log
		first int64
		want  string
	}{
		{logOf(0), 0, ""},
		{logOf(9), 10, ""},
		{logOf(9, 8, 9), 8, ""},
		{logOf(4, 1, 2, 4), 1, "record 3"},
		{logOf(6, 1, 5), 1, "records 2 to 4, 6"},
	} {
		var out bytes.Buffer
		if err := Export(t.Context(), &out, c.log, Filter{}, Keys{}); err != nil {
			t.Fatal(err)
		}
		trailer, err := Verify(&out, Trusted{})
		if trailer.First != c.first || (err == nil) != (c.want == "") || err != nil && !strings.HasSuffix(err.Error(), c.want) {
			t.Errorf("%v: begins at %d, %v", c.log, trailer.First, err)
		}
	}
}

func TestAGapIsSeenInAnExportThatDoesNotListIt(t *testing.T) {
	var text, chain string
	for _, body := range []string{`{"seq":1,"tool":"a"`, `{"seq":3,"tool":"a"`, `{"format":1,"count":2,"filter":{}`} {
		chain = link(chain, []byte(body))
		text += body + chainMember + chain + "\"}\n"
	}
	if _, err := Verify(strings.NewReader(text), Trusted{}); err == nil || !strings.HasSuffix(err.Error(), "record 2") {
		t.Fatal(err)
	}
}
