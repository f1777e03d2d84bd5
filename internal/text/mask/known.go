package mask

import (
	"slices"
	"unicode/utf8"
)

const (
	// A shorter secret is masked where its key names it, but not searched for elsewhere.
	minSecret = 4
	// A shorter secret is searched for only as a whole word.
	minEmbeddedSecret = 8
	// A longer secret is searched for in pieces of this size. That bounds the work at each place
	// in a text, and also finds a secret whose end was cut off.
	pieceLength = 64
)

// index finds a Mask's values in a text, in time that grows with the text alone. A nil index finds nothing.
type index struct {
	sorted []string   // the pieces of all the values
	starts [64]uint64 // a bit for the hash of each value's first bytes, to pass over most places at once
}

func newIndex(values []string) *index {
	if len(values) == 0 {
		return nil
	}
	x := &index{}
	for _, value := range values {
		x.sorted = append(x.sorted, pieces(value)...)
	}
	slices.Sort(x.sorted)
	for _, value := range x.sorted {
		hash := startHash(value)
		x.starts[hash/64] |= 1 << (hash % 64)
	}
	return x
}

// pieces cuts a secret, between characters, into parts of at most pieceLength bytes that together cover it. The
// last two may overlap. A secret that is shorter than minSecret gives none.
func pieces(secret string) (parts []string) {
	boundary := func(i int) int {
		for back := 0; back < utf8.UTFMax-1 && !utf8.RuneStart(secret[i]); back++ {
			i--
		}
		return i
	}
	start := 0
	for len(secret)-start > pieceLength {
		end := boundary(start + pieceLength)
		parts = append(parts, secret[start:end])
		start = end
	}
	if len(parts) > 0 {
		return append(parts, secret[min(start, boundary(len(secret)-pieceLength+utf8.UTFMax)):])
	} else if len(secret) >= minSecret {
		return []string{secret}
	}
	return nil
}

// startHash hashes the first four bytes of a text to 12 bits, which number one of the 4096 bits in starts.
func startHash(text string) uint32 {
	first := uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24
	return first * 2654435761 >> 20
}

// each visits the longest known secret at each place in text, in order. It sees through JSON's escapes.
func (x *index) each(text string, visit func(start, end int)) {
	if x == nil {
		return
	}
	plain, offsetInText := unescape(text)
	if plain == "" {
		x.eachAsWritten(text, visit)
		return
	}
	var found []Span
	x.eachAsWritten(text, func(start, end int) { found = append(found, Span{start, end}) })
	x.eachAsWritten(plain, func(start, end int) { found = append(found, Span{offsetInText(start), offsetInText(end)}) })
	slices.SortFunc(found, func(a, b Span) int { return a.Start - b.Start })
	for _, span := range found {
		visit(span.Start, span.End)
	}
}

func (x *index) eachAsWritten(text string, visit func(start, end int)) {
	for i := 0; i+minSecret <= len(text); i++ {
		if hash := startHash(text[i:]); x.starts[hash/64]&(1<<(hash%64)) == 0 {
			continue
		}
		n := x.longest(text[i:min(i+pieceLength, len(text))])
		if n >= minEmbeddedSecret || n > 0 && wholeWord(text, i, i+n) {
			visit(i, i+n)
		}
	}
}

// longest is the length of the longest known secret that text begins with.
func (x *index) longest(text string) int {
	for len(text) >= minSecret {
		i, exact := slices.BinarySearch(x.sorted, text)
		if exact {
			return len(text)
		}
		if i == 0 {
			break
		}
		// Any secret that text begins with also begins the one sorted just before it.
		before := x.sorted[i-1]
		shared := 0
		for shared < min(len(before), len(text)) && before[shared] == text[shared] {
			shared++
		}
		text = text[:shared]
	}
	return 0
}

func wholeWord(text string, start, end int) bool {
	return startsWord(text, start) && (end == len(text) || !alphanumeric(text[end]))
}

// startsWord reports whether no word runs into the place i. An escape such as \n is no word.
func startsWord(text string, i int) bool {
	return i == 0 || !alphanumeric(text[i-1]) || i > 1 && text[i-2] == '\\'
}
