package mask

import (
	"crypto/sha256"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const (
	// recallFrom is the length from which a text takes far longer to read than to recognise.
	recallFrom = 2 << 10
	// recallUpTo bounds the places that are remembered of one text.
	recallUpTo = 1 << 13
)

// scanKey is all that a scan depends on.
type scanKey struct {
	text    [sha256.Size]byte
	keys    string
	reading reading
}

// recalled holds the latest scans of long texts, since one call is masked anew for each of its
// records and each drawing of its card. It holds places in a text, and never the text.
var recalled, _ = lru.New[scanKey, scanned](32)

// scan returns a finished scan of text, whose findings the caller may change.
func (m Mask) scan(text string, as reading) *scan {
	s := &scan{mask: Mask{Keys: m.Keys}, text: text, reading: as}
	if len(text) < recallFrom {
		s.read()
		return s
	}
	key := scanKey{sha256.Sum256([]byte(text)), jsonval.Compact(m.Keys), as}
	if earlier, found := recalled.Get(key); found {
		s.scanned = earlier.clone()
		return s
	}
	s.read()
	if len(s.findings)+len(s.safeUses) <= recallUpTo {
		recalled.Add(key, s.clone())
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
