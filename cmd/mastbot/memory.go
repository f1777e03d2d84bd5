package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/mastbot/mastbot/internal/work/queue"
)

// trimGarbage adjusts the collector until ctx ends, so that garbage stays within allowedBytes, or leastPercent of the
// memory in use if that is more. By default Go allows as much garbage as there is memory in use, which doubles the size
// of a busy bot. It does nothing if GOGC or GOMEMLIMIT is set.
func trimGarbage(ctx context.Context) {
	const (
		allowedBytes = 24 << 20
		leastPercent = 15
	)
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	for last := 100; queue.Sleep(ctx, 250*time.Millisecond); {
		metrics.Read(inUse)
		bytes := max(inUse[0].Value.Uint64()+inUse[1].Value.Uint64(), allowedBytes)
		if percent := max(int(100*allowedBytes/bytes), leastPercent); percent != last {
			debug.SetGCPercent(percent)
			last = percent
		}
	}
}
