package mask

import (
	"crypto/sha256"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file starts each scan of a text for secrets, and caches the results for long texts. A scan has two results.
// Its field found has the places of the secrets. Its safeUses are the places of variables that only stand for a secret,
// as in "Bearer $TOKEN".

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
	reading reading           // whether the text is data, a script or a program's source
}

// scanCache holds the latest scans of long texts, since one call is masked anew for each of its records and each
// drawing of its card. It holds positions and variables' names, and never the text.
var scanCache, _ = lru.New[scanKey, scanned](32)

// scan returns a finished scan of text, whose found secrets the caller may change. A scan uses the Mask's Keys, which are
// further names of secret keys. It does not use its Values, which are the secrets learnt so far. So a cached scan stays
// right as the Mask learns more.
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
		scanCache.Add(key, s.scanned.clone())
	}
	return s
}

// clone copies the found secrets. A found secret's variable is the name that the secret is assigned to. That is copied too, since
// as a substring it would keep the whole text in memory. The safeUses map is shared, since nothing changes it once the
// scan has finished.
func (s scanned) clone() scanned {
	s.found = slices.Clone(s.found)
	for i, f := range s.found {
		s.found[i].variable = strings.Clone(f.variable)
	}
	return s
}
