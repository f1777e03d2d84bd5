package auditlog

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
)

func records(n int, end error) iter.Seq2[approval.Record, error] {
	return func(yield func(approval.Record, error) bool) {
		for i := range n {
			if !yield(approval.Record{Seq: int64(i + 1), Tool: "scale", Args: approval.Args{"a": i, "chain": "decoy"}}, nil) {
				return
			}
		}
		if end != nil {
			yield(approval.Record{}, end)
		}
	}
}

func export(t *testing.T, n int, key string) []string {
	var out bytes.Buffer
	if err := Export(&out, records(n, nil), Filter{}, key); err != nil {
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
	exportErr := Export(&out, records(500, io.ErrUnexpectedEOF), Filter{}, "")
	if _, err := Verify(&out, ""); err == nil || !errors.Is(exportErr, io.ErrUnexpectedEOF) {
		t.Fatal(exportErr, err)
	}
}
