package auditlog

import (
	"crypto/sha256"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

var signer = NewSigner("the store's key")

func (l *log) chained(t *testing.T, s Signer) *log {
	t.Helper()
	if _, err := (&Chain{Store: l, Signer: s}).Extend(t.Context()); err != nil {
		t.Fatal(err)
	}
	return l
}

func (l *log) checkpoint(t *testing.T, s Signer) *Checkpoint {
	t.Helper()
	made, err := CurrentCheckpoint(t.Context(), l, s)
	if err != nil {
		t.Fatal(err)
	}
	pasted, err := ParseCheckpoint("`" + made.String() + "`\r\n")
	if err != nil {
		t.Fatal(err)
	}
	return pasted
}

func publicKey(t *testing.T) PublicKey {
	t.Helper()
	key, err := ParsePublicKey(signer.PublicKey())
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// verdict is what verify would print of an export: its sentences, or "FAILS: " and the error.
func verdict(export string, trusted Trusted) string {
	verified, err := Verify(strings.NewReader(export), trusted)
	if err != nil {
		return "FAILS: " + err.Error()
	}
	return strings.Join(verified.Sentences(), "\n")
}

func expect(t *testing.T, name, got string, want ...string) {
	t.Helper()
	lacksOne := slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(got, part) })
	if lacksOne || strings.HasPrefix(got, "FAILS") != strings.HasPrefix(want[0], "FAILS") {
		t.Errorf("%s: want %q in:\n%s", name, want, got)
	}
}

func TestWhatThePublicKeyProves(t *testing.T) {
	anHourAgo := time.Now().Add(-time.Hour)
	anHourOfRequests := func(l *log) {
		l.grow(1, anHourAgo.Add(-time.Hour)).grow(1, anHourAgo)
		for i := range l.entries {
			l.entries[i].Event, l.entries[i].Origin = approval.EventRequested, approval.FromAgent
		}
	}
	for name, c := range map[string]struct {
		before func(*log) // makes records that come before the six which every case has
		after  func(*log) // runs once those are chained
		filter Filter
		want   []string
	}{
		"untouched": {want: []string{"Proved: nothing in records 1 to 6 was changed", "Not proved: that the end of the log was never cut off"}},
		"more than one part": {
			before: func(l *log) { l.grow(3*compareEvery, time.Now()) }, want: []string{"nothing in records 1 to 6006 was changed"},
		},
		"a released store's records": {
			before: func(l *log) { l.grow(4, anHourAgo) }, want: []string{"nothing in records 5 to 10 was changed", "nothing happened to records 1 to 4 before the chain"},
		},
		"a change of key": {
			before: func(l *log) { l.grow(2, time.Now()).chained(t, Signer{}) }, want: []string{"nothing in records 3 to 8", "records 1 to 2 before the store had this key"},
		},
		"not chained yet": {after: func(l *log) { l.grow(1, time.Now()) }, want: []string{"nothing in records 1 to 6", "nothing happened to record 7 in Redis"}},
		"a trimmed start": {after: func(l *log) { l.entries = l.entries[2:] }, want: []string{"The log began at record 3", "nothing in records 3 to 6"}},
		"a rewind": {
			after: func(l *log) {
				l.last = 99
				l.grow(2, time.Now())
				l.entries[6].Event = approval.EventRewound
				l.chained(t, signer)
			},
			want: []string{"lost records 7 to 99", "nothing in records 1 to 6, 100 to 101"},
		},
		"an edit": {after: func(l *log) { l.entries[2] = entry(3, l.entries[2].Time, "stale") }, want: []string{"FAILS", "at record 3"}},
		"an edit that the filter leaves out": {
			after: func(l *log) { l.entries[2] = entry(3, l.entries[2].Time, "stale") }, filter: Filter{Tool: "scale"}, want: []string{"FAILS", "at record 3"},
		},
		"a removal": {after: func(l *log) { l.entries = slices.Delete(l.entries, 2, 3) }, want: []string{"FAILS", "it lacks record 3"}},
		"a swap": {
			after: func(l *log) { l.entries[1].JSON, l.entries[2].JSON = l.entries[2].JSON, l.entries[1].JSON }, want: []string{"FAILS", "at records 2 to 3"},
		},
		"the chain deleted": {
			before: anHourOfRequests, after: func(l *log) { l.parts = nil }, want: []string{"FAILS", "chain had been deleted", "after record 2"},
		},
		"the chain made anew": {before: anHourOfRequests, want: []string{"FAILS", "chain had been deleted"}},
		"the chain of a busy log made anew": {
			before: func(l *log) {
				for second := range 3600 {
					latest := &l.grow(1, anHourAgo.Add(time.Duration(second)*time.Second)).entries[second]
					latest.Event, latest.Origin = approval.EventRequested, approval.FromAPI
				}
			},
			want: []string{"FAILS", "chain had been deleted"},
		},
		"a request just before a crash": {
			before: func(l *log) { anHourOfRequests(l); l.entries[1].Event = approval.EventFrozen }, want: []string{"nothing happened to records 1 to 2 before"},
		},
		"a copy at the end": {
			after: func(l *log) {
				l.grow(1, time.Now()).entries[6].JSON = l.entries[1].JSON
				l.chained(t, signer)
			},
			want: []string{"FAILS", "at record 7"},
		},
		"an end that is cut off, but not from the chain": {
			after: func(l *log) { l.entries, l.last = l.entries[:4], 4 }, want: []string{"FAILS", "records 5 to 6"},
		},
	} {
		l := new(log)
		if c.before != nil {
			c.before(l)
		}
		l.grow(6, time.Now()).chained(t, signer)
		if c.after != nil {
			c.after(l)
		}
		expect(t, name, verdict(exportOf(t, l, c.filter, Keys{Signer: signer}), Trusted{PublicKey: publicKey(t)}), c.want...)
	}
}

// rechained is an export as a forger would leave it, with each line's chain worked out anew.
func rechained(lines []string) (export string) {
	chain := ""
	for _, line := range lines {
		body := line[:strings.LastIndex(line, chainMember)]
		chain = link(chain, []byte(body))
		export += body + chainMember + chain + "\"}\n"
	}
	return export
}

func TestAForgerWhoMendsTheChainIsCaughtByThePublicKey(t *testing.T) {
	genuine := upTo(4).chained(t, signer)
	l := slices.Collect(strings.Lines(exportOf(t, genuine, Filter{}, Keys{Signer: signer})))
	counted := func(count string) string { return strings.Replace(l[4], `"count":4`, `"count":`+count, 1) }
	trusted := Trusted{PublicKey: publicKey(t)}
	expect(t, "untouched", verdict(rechained(l), trusted), "Proved")
	for name, lines := range map[string][]string{
		"an edit":      {l[0], strings.Replace(l[1], "scale", "stale", 1), l[2], l[3], l[4]},
		"a removal":    {l[0], l[1], l[2], counted("3")},
		"an insertion": {l[0], l[1], l[2], l[3], strings.Replace(l[3], `"seq":4`, `"seq":5`, 1), counted("5")},
		"a swap":       {l[0], l[2], l[1], l[3], l[4]},
		"another key":  slices.Collect(strings.Lines(exportOf(t, genuine, Filter{}, Keys{Signer: NewSigner("a guess")}))),
	} {
		expect(t, name, verdict(rechained(lines), trusted), "FAILS", "signature is wrong")
	}
	expect(t, "no signature", verdict(exportOf(t, genuine, Filter{}, Keys{}), trusted), "FAILS", "has no signature")
}

func TestWhatACheckpointProves(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*log)
		filter Filter
		want   []string
	}{
		"untouched":       {func(*log) {}, Filter{}, []string{"nothing in records 1 to 6 was changed", "no record after 6 was cut off"}},
		"grown":           {func(l *log) { l.grow(2, time.Now()) }, Filter{}, []string{"Not proved by the checkpoint: records 7 to 8"}},
		"trimmed":         {func(l *log) { l.entries = l.entries[3:] }, Filter{}, []string{"nothing in records 4 to 6"}},
		"exported partly": {func(*log) {}, Filter{After: 2}, []string{"nothing in records 3 to 6"}},
		"nothing new":     {func(*log) {}, Filter{After: 6}, []string{"FAILS", "holds no record"}},
		"all trimmed":     {func(l *log) { l.entries = nil }, Filter{}, []string{"FAILS", "holds no record"}},
		"all cut off":     {func(l *log) { l.entries, l.last, l.parts = l.entries[:4], 4, nil }, Filter{After: 4}, []string{"FAILS", "ends at record 4: the log's end was cut off"}},
		"filtered":        {func(*log) {}, Filter{Tool: "scale"}, []string{"FAILS", "only a full export"}},
		"trimmed past it": {func(l *log) { l.entries = l.grow(2, time.Now()).entries[7:] }, Filter{}, []string{"FAILS", "use a later checkpoint"}},
		"rewritten": {func(l *log) {
			l.entries[2] = entry(3, l.entries[2].Time, "stale")
			l.parts = nil
		}, Filter{}, []string{"FAILS", "the log was rewritten"}},
		"cut off": {func(l *log) { l.entries, l.last, l.parts = l.entries[:4], 4, nil }, Filter{}, []string{"FAILS", "end was cut off"}},
	} {
		l := upTo(6).chained(t, Signer{})
		checkpoint := l.checkpoint(t, Signer{})
		c.change(l)
		l.chained(t, Signer{})
		expect(t, name, verdict(exportOf(t, l, c.filter, Keys{}), Trusted{Checkpoint: checkpoint}), c.want...)
	}
}

func TestTheBytesThatAreChainedNeverChange(t *testing.T) {
	written := work.AuditEntry{Record: approval.Record{Seq: 7}, JSON: []byte(`{"seq":0,"event":"started","tool":"\u003cé"}`)}
	want := sha256.Sum256([]byte(`{"seq":7,"event":"started","tool":"<\u00e9"`))
	if got := digestOf(lineOf(written)); got != want {
		t.Fatalf("the line is %s", plaintext.ASCIIJSON(lineOf(written)))
	}
}
