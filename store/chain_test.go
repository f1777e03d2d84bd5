package store_test

import (
	"errors"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/store"
)

// chainedOnce commits two audit records, and chains the first. It returns the chain's end, and the second record.
func chainedOnce(t *testing.T, s *store.Store) (end work.ChainPart, second work.AuditEntry) {
	audit := work.Audit{Record: approval.Record{Event: approval.EventFrozen}}
	must(0, s.Commit(t.Context(), &work.Commit{Audit: []work.Audit{audit, audit}}))
	var entries []work.AuditEntry
	for entry, err := range s.AuditEntries(t.Context(), 0) {
		entries = append(entries, must(entry, err))
	}
	end = work.ChainPart{First: 1, Last: 1, Hashes: []byte("hashes")}
	must(0, s.ExtendChain(t.Context(), work.ChainPart{}, end, entries[0]))
	return end, entries[1]
}

func TestTheChainGrowsOnlyFromWhatWasRead(t *testing.T) {
	server := redistest.Real(t)
	s := open(t, server)
	const chain, log = "{mastbot}:audit-chain", "{mastbot}:audit"
	for name, c := range map[string]struct {
		meanwhile     []any // a Redis command
		sawNoChain    bool
		sawAnotherLog bool
		want          error
	}{
		"nothing has changed":          {},
		"another replica came first":   {sawNoChain: true, want: work.ErrStale},
		"the record is another":        {sawAnotherLog: true, want: work.ErrStale},
		"the record is gone":           {meanwhile: []any{"XDEL", log, "2-0"}, want: work.ErrStale},
		"the chain was trimmed":        {meanwhile: []any{"XTRIM", chain, "MINID", 2}},
		"it was begun, then trimmed":   {meanwhile: []any{"XTRIM", chain, "MINID", 2}, sawNoChain: true, want: work.ErrStale},
		"the chain was deleted":        {meanwhile: []any{"DEL", chain}, want: work.ErrStale},
		"a deleted chain begins again": {meanwhile: []any{"DEL", chain}, sawNoChain: true},
	} {
		must(server.Client.FlushAll(t.Context()).Result())
		end, record := chainedOnce(t, s)
		if c.meanwhile != nil {
			must(server.Client.Do(t.Context(), c.meanwhile...).Result())
		}
		if c.sawNoChain {
			end = work.ChainPart{}
		}
		if c.sawAnotherLog {
			record.Stored = "another"
		}
		if err := s.ExtendChain(t.Context(), end, work.ChainPart{First: 2, Last: 2}, record); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestTheEndOfATrimmedChainOutlastsAChangeOfKey(t *testing.T) {
	server := redistest.Real(t)
	chainedOnce(t, openWithKey(t, server, keyA))
	must(server.Client.XTrimMinID(t.Context(), "{mastbot}:audit-chain", "2").Result())
	must(store.Seal(t.Context(), store.Options{URL: server.URL, Key: keyB}, keyA))
	if end := must(openWithKey(t, server, keyB).ChainEnd(t.Context())); end.Last != 1 || string(end.Hashes) != "hashes" {
		t.Errorf("the chain ends with %+v", end)
	}
}
