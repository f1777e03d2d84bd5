package store_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/work"
)

func TestANearlyFullRedisRefusesOnlyNewWork(t *testing.T) {
	server := redistest.Real(t)
	// So much data makes the server's own use of memory too small to matter.
	must(server.Client.SetRange(t.Context(), "filler", 8<<20, "x").Result())
	used := must(strconv.Atoi(must(server.Client.InfoMap(t.Context(), "memory").Result())["Memory"]["used_memory"]))
	notes := work.Kind[string]{Prefix: "test:", Life: time.Hour}
	for name, c := range map[string]struct {
		maxMemory int
		newWork   bool
		want      error
	}{
		"no limit":                {0, true, nil},
		"85% full":                {used * 100 / 85, true, nil},
		"93% full":                {used * 100 / 93, true, work.ErrFull},
		"93% full, with old work": {used * 100 / 93, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			must(server.Client.ConfigSet(t.Context(), "maxmemory", strconv.Itoa(c.maxMemory)).Result())
			s := open(t, server)
			commit := &work.Commit{NewWork: c.newWork}
			notes.New(name, "x").Save(commit)
			err := s.Commit(t.Context(), commit)
			saved := must(notes.Read(t.Context(), s, name)).Exists()
			if !errors.Is(err, c.want) || saved != (c.want == nil) {
				t.Errorf("the commit gave %v, and saved: %v", err, saved)
			}
		})
	}
}
