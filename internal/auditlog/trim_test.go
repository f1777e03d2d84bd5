package auditlog

import (
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/store"
)

func TestAFeedVerifiesAfterAllThatItReadIsTrimmed(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server := redistest.Real(t)
	s, err := store.Open(ctx, store.Options{URL: server.URL, Key: strings.Repeat("k", 32)})
	check(err)
	defer func() { _ = s.Close() }()
	var out strings.Builder
	f := follower{exporter: newExporter(&out, s, Filter{}, Keys{Signer: signer})}
	addAndFollow := func() {
		t.Helper()
		record := approval.Record{Time: time.Now(), Event: approval.EventFrozen}
		check(s.Commit(ctx, &work.Commit{Audit: []work.Audit{{Record: record}}}))
		_, err := (&Chain{Store: s, Signer: signer}).Extend(ctx)
		check(err)
		check(f.poll(ctx, s))
	}

	addAndFollow()
	addAndFollow()
	check(server.Client.XTrimMinID(ctx, "{mastbot}:audit", "3").Err())
	check(server.Client.XTrimMinID(ctx, "{mastbot}:audit-chain", "3").Err())
	addAndFollow()
	check(f.writeTrailer(f.finish()))

	checkpoint, err := CurrentCheckpoint(ctx, s, signer)
	check(err)
	trusted := Trusted{PublicKey: publicKey(t), Checkpoint: &checkpoint}
	expect(t, "the feed", verdict(out.String(), trusted), "nothing in records 1 to 3 was changed")
	var later strings.Builder
	check(Export(ctx, &later, s, Filter{}, Keys{Signer: signer}))
	expect(t, "a new export", verdict(later.String(), trusted), "nothing in record 3 was changed")
}
