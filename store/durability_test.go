package store

import (
	"strings"
	"testing"
)

func TestWhichServersAreDurableEnough(t *testing.T) {
	for name, c := range map[string]struct {
		aof, fsync, eviction string
		skips                bool
		waitAOF              bool
		replicas             int
		fault                string
	}{
		"syncs each write":            {aof: "1", fsync: "always"},
		"can be waited for":           {aof: "1", fsync: "everysec", waitAOF: true},
		"hides CONFIG, can be waited": {aof: "1", waitAOF: true},
		"hides CONFIG, has a replica": {aof: "0", replicas: 1},
		"never syncs":                 {aof: "1", fsync: "no", waitAOF: true, fault: "appendfsync"},
		"skips syncs in a rewrite":    {aof: "1", fsync: "always", skips: true, fault: "no-appendfsync-on-rewrite"},
		"hides CONFIG":                {aof: "0", fault: "hides CONFIG"},
		"hides CONFIG, and evicts":    {aof: "0", replicas: 1, eviction: "volatile-lru", fault: "evicts"},
		"syncs each second":           {aof: "1", fsync: "everysec", fault: "appendfsync"},
		"has a replica, and no file":  {aof: "0", fsync: "always", replicas: 1, fault: "append-only"},
		"hides INFO":                  {replicas: 1, fault: "will not say"},
	} {
		d := durability{info: map[string]string{"aof_enabled": c.aof, "maxmemory": "9", "maxmemory_policy": c.eviction}, fsync: c.fsync, waitsForDisk: c.waitAOF, skipsSyncs: c.skips}
		if got := strings.Join(d.faults(c.replicas), "; "); !strings.Contains(got, c.fault) || (got == "") != (c.fault == "") {
			t.Errorf("%s: %q", name, got)
		}
	}
}
