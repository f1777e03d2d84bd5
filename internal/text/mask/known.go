package mask

import (
	"slices"
	"unicode/utf8"
)

// This file searches a text for the secrets that a Mask has already learnt, which are its Values. There may be
// thousands, so they are put in an index. Start with newSecretIndex and each.

const (
	// A secret of fewer bytes is masked where it stands under a name such as "password", but not searched for elsewhere.
	minSecret = 4
	// A secret of fewer bytes than this is searched for only as a whole word, and not inside a longer one.
	minEmbeddedSecret = 8
	// A secret of more bytes than this is searched for in pieces of this size. That bounds the work at each offset
	// in a text, and also finds a secret whose end was cut off.
	pieceLength = 64
)

// secretIndex finds a Mask's values in a text, in time that grows with the text alone. A nil index finds nothing.
type secretIndex struct {
	sorted []string   // the pieces of all the values
	starts [64]uint64 // a bit for the hash of each piece's first bytes, to pass over most offsets at once
}

// newSecretIndex indexes some secrets. It returns nil if there are none.
func newSecretIndex(values []string) *secretIndex {
	if len(values) == 0 {
		return nil
	}
	x := &secretIndex{}
	for _, value := range values {
		x.sorted = append(x.sorted, cutIntoPieces(value)...)
	}
	slices.Sort(x.sorted)
	for _, value := range x.sorted {
		hash := startHash(value)
		x.starts[hash/64] |= 1 << (hash % 64)
	}
	return x
}

// cutIntoPieces cuts a secret, between characters, into parts of at most pieceLength bytes that together cover it. The
// last two may overlap. A secret that is shorter than minSecret gives none.
func cutIntoPieces(secret string) (parts []string) {
	// boundary moves an offset back to the start of its character.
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
		// What is left may be too short to tell from other text, so the last piece starts further back.
		// UTFMax leaves room for boundary to move back, so that the piece still fits in pieceLength.
		lastStart := min(start, boundary(len(secret)-pieceLength+utf8.UTFMax))
		return append(parts, secret[lastStart:])
	}
	if len(secret) >= minSecret {
		return []string{secret}
	}
	return nil
}

// startHash hashes the first four bytes of a text to 12 bits, which number one of the 4096 bits in starts.
func startHash(text string) uint32 {
	first := uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24
	return first * 2654435761 >> 20 // Knuth's multiplicative hash, of which the top 12 bits are kept
}

// each visits the longest known secret at each offset in text, in order. It also finds one in which JSON has
// escaped a character, as in a\u0026b for a&b. The offsets are always those of text, and the spans may overlap.
func (x *secretIndex) each(text string, visit func(start, end int)) {
	if x == nil {
		return
	}
	plain, offsetInText := unescape(text)
	if plain == "" { // the text has no such escapes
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

// eachAsWritten is like each, but does not undo escapes.
func (x *secretIndex) eachAsWritten(text string, visit func(start, end int)) {
	for i := 0; i+minSecret <= len(text); i++ {
		if hash := startHash(text[i:]); x.starts[hash/64]&(1<<(hash%64)) == 0 {
			continue
		}
		n := x.longest(text[i:min(i+pieceLength, len(text))])
		for 0 < n && n < minEmbeddedSecret && !wholeWord(text, i, i+n) {
			n = x.longest(text[i : i+n-1]) // A still shorter secret may be a whole word here.
		}
		if n > 0 {
			visit(i, i+n)
		}
	}
}

// longest is the length of the longest known secret that text begins with, or 0.
func (x *secretIndex) longest(text string) int {
	for len(text) >= minSecret {
		i, exact := slices.BinarySearch(x.sorted, text)
		if exact {
			return len(text)
		}
		if i == 0 {
			break
		}
		// Any secret that is a prefix of text is also a prefix of the entry that sorts just before text. So cut text
		// to what it shares with that entry, and search again.
		before := x.sorted[i-1]
		shared := 0
		for shared < min(len(before), len(text)) && before[shared] == text[shared] {
			shared++
		}
		text = text[:shared]
	}
	return 0
}

// wholeWord reports whether text[start:end] is not part of a longer word.
func wholeWord(text string, start, end int) bool {
	return startsWord(text, start) && (end == len(text) || !alphanumeric(text[end]))
}

// startsWord reports whether a word can begin at offset i, because no letter or digit comes just before it. The
// letter of an escape such as \n does not count.
func startsWord(text string, i int) bool {
	return i == 0 || !alphanumeric(text[i-1]) || (i > 1 && text[i-2] == '\\')
}
