package mask

import (
	"crypto/sha256"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const (
	// minCachedText is the length from which a text takes far longer to scan than to hash.
	minCachedText = 2 << 10
	// maxCachedPlaces bounds the positions that are kept for one text. A scan with more is not cached.
	maxCachedPlaces = 1 << 13
)

// scanKey is all that a scan depends on.
type scanKey struct {
	text    [sha256.Size]byte
	keys    string
	reading reading
}

// scanCache holds the latest scans of long texts, since one call is masked anew for each of its records and each
// drawing of its card. It holds positions and variables' names, and never the text.
var scanCache, _ = lru.New[scanKey, scanned](32)

// scan returns a finished scan of text, whose findings the caller may change.
func (m Mask) scan(text string, as reading) *scan {
	s := &scan{mask: Mask{Keys: m.Keys}, text: text, reading: as}
	if len(text) < minCachedText {
		s.read()
		return s
	}
	key := scanKey{sha256.Sum256([]byte(text)), jsonval.Compact(m.Keys), as}
	if earlier, found := scanCache.Get(key); found {
		s.scanned = earlier.clone()
		return s
	}
	s.read()
	if len(s.findings)+len(s.safeUses) <= maxCachedPlaces {
		scanCache.Add(key, s.clone())
	}
	return s
}

// clone copies the findings, and shares no memory with their text.
func (s scanned) clone() scanned {
	s.findings = slices.Clone(s.findings)
	for i, f := range s.findings {
		s.findings[i].variable = strings.Clone(f.variable)
	}
	return s
}
