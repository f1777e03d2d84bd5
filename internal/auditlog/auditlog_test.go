package auditlog

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
)

// log holds the records with some numbers, and fails with err once they are read.
type log struct {
	numbers []int64
	last    int64
	err     error
}

func upTo(n int) (l log) {
	for l.last < int64(n) {
		l.last++
		l.numbers = append(l.numbers, l.last)
	}
	return l
}

func (l log) LastAudit(context.Context) (int64, error) { return l.last, nil }

func (l log) Audit(context.Context, int64) iter.Seq2[approval.Record, error] {
	return func(yield func(approval.Record, error) bool) {
		for _, seq := range l.numbers {
			if !yield(approval.Record{Seq: seq, Tool: "scale", Args: approval.Args{"a": seq, "chain": "decoy"}}, nil) {
				return
			}
		}
		if l.err != nil {
			yield(approval.Record{}, l.err)
		}
	}
}

func export(t *testing.T, n int, key string) []string {
	var out bytes.Buffer
	if err := Export(t.Context(), &out, upTo(n), Filter{}, key); err != nil {
		t.Fatal(err)
	}
	return slices.Collect(strings.Lines(out.String()))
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
		_, err := Verify(strings.NewReader(strings.Join(c.lines, "")), "key")
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFailedExportDoesNotVerify(t *testing.T) {
	var out bytes.Buffer
	broken := upTo(500)
	broken.err = io.ErrUnexpectedEOF
	exportErr := Export(t.Context(), &out, broken, Filter{}, "")
	if _, err := Verify(&out, ""); err == nil || !errors.Is(exportErr, io.ErrUnexpectedEOF) {
		t.Fatal(exportErr, err)
	}
}

func TestAGapInTheLogFailsVerificationAndATrimmedStartDoesNot(t *testing.T) {
	for _, c := range []struct {
		log   log
		first int64
		want  string
	}{
		{log{}, 0, ""},
		{log{last: 9}, 10, ""},
		{log{numbers: []int64{8, 9}, last: 9}, 8, ""},
		{log{numbers: []int64{1, 2, 4}, last: 4}, 1, "record 3"},
		{log{numbers: []int64{1, 5}, last: 6}, 1, "records 2 to 4, 6"},
	} {
		var out bytes.Buffer
		if err := Export(t.Context(), &out, c.log, Filter{}, ""); err != nil {
			t.Fatal(err)
		}
		trailer, err := Verify(&out, "")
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
	if _, err := Verify(strings.NewReader(text), ""); err == nil || !strings.HasSuffix(err.Error(), "record 2") {
		t.Fatal(err)
	}
}
