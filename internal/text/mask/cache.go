package mask

import (
	"crypto/sha256"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file starts each scan of a text for secrets, and caches the results for long texts.

const (
	// minCachedText is the length from which a text takes far longer to scan than to hash.
	minCachedText = 2 << 10
	// maxCachedPositions bounds the positions that are kept for one text. A scan with more is not cached.
	maxCachedPositions = 1 << 13
)

// scanKey is all that a scan depends on.
type scanKey struct {
	text    [sha256.Size]byte // the text's hash
	keys    string            // the Mask's Keys, as JSON
	reading reading
}

// scanCache holds the latest scans of long texts, since one call is masked anew for each of its records and each
// drawing of its card. It holds positions and variables' names, and never the text.
var scanCache, _ = lru.New[scanKey, scanned](32)

// scan returns a finished scan of text, whose found secrets the caller may change. A scan uses the Mask's Keys but not
// its Values, so a cached scan stays right as the Mask learns more.
func (m Mask) scan(text string, as reading) *scan {
	s := &scan{mask: Mask{Keys: m.Keys}, text: text, reading: as}
	if len(text) < minCachedText {
		s.read()
		return s
	}
	key := scanKey{text: sha256.Sum256([]byte(text)), keys: jsonval.Compact(m.Keys), reading: as}
	if earlier, found := scanCache.Get(key); found {
		s.scanned = earlier.clone()
		return s
	}
	s.read()
	if len(s.found)+len(s.safeUses) <= maxCachedPositions {
		scanCache.Add(key, s.clone())
	}
	return s
}

// clone copies the found secrets. It copies each one's variable too, since as a substring that would keep the whole text
// in memory. The safeUses map is shared, since nothing changes it once the scan has finished.
func (s scanned) clone() scanned {
	s.found = slices.Clone(s.found)
	for i, f := range s.found {
		s.found[i].variable = strings.Clone(f.variable)
	}
	return s
}
