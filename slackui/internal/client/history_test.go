package client

import (
	"testing"
	"time"
)

func TestTheTimeOfATimestamp(t *testing.T) {
	for ts, want := range map[string]time.Time{
		"1700000000.000200":    time.Unix(1700000000, 200_000),
		"1700000000.000200999": time.Unix(1700000000, 200_000),
		"1700000000.5":         time.Unix(1700000000, 500_000_000),
		"1700000000":           time.Unix(1700000000, 0),
		"":                     {},
		"soon":                 {},
		"1700000000.x":         {},
	} {
		if got := TimeOf(ts); !got.Equal(want) {
			t.Errorf("%q: got %s, want %s", ts, got, want)
		}
	}
}
