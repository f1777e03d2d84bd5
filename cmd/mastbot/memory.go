package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/mastbot/mastbot/internal/work/queue"
)

// tuneGarbageCollector adjusts the collector until ctx ends, so that garbage stays within allowedBytes, or leastPercent
// of the memory in use if that is more. By default Go allows as much garbage as there is memory in use, which doubles
// the size of a busy bot. It does nothing if GOGC or GOMEMLIMIT is set.
func tuneGarbageCollector(ctx context.Context) {
	const (
		allowedBytes = 24 << 20
		leastPercent = 15
	)
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	currentPercent := 100                        // Go's default
	for queue.Sleep(ctx, 250*time.Millisecond) { // which is false once ctx ends
		metrics.Read(samples)
		heap, stacks := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		inUse := max(heap+stacks, allowedBytes) // so that the percentage is never above 100
		percent := max(int(100*allowedBytes/inUse), leastPercent)
		if percent != currentPercent {
			debug.SetGCPercent(percent)
			currentPercent = percent
		}
	}
}
