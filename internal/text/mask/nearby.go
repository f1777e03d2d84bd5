package mask

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// nearbyBytes is how far from its key a value is looked for, when no sign joins the two.
const nearbyBytes = 80

var (
	nearbyToken = lazy.Regexp(`[\w+/][\w.+/~%!@#$^&*-]*=*`)
	// These stand between a key and its value, as in `password: str = …` or `--name /db/password --value …`.
	introducers = set("value parametervalue default str string")
)

// readNearby looks for a random-looking word soon after a secret key that has no value of its own. That happens
// in prose, in a call such as setPassword("…"), and where a name and a value are given apart. Unless a word such
// as "value" introduces it, the word must be on the key's line and belong to no other key, and the finding is
// doubtful.
func (s *scan) readNearby(at int) {
	const longestValue = 200
	window := s.text[at:min(at+nearbyBytes+longestValue, len(s.text))]
	previous, previousEnd, inPhrase := "", 0, false
	for previousEnd < nearbyBytes {
		place := nearbyToken().FindStringIndex(window[previousEnd:])
		if place == nil {
			return
		}
		start := previousEnd + place[0]
		token, gap := window[start:previousEnd+place[1]], window[previousEnd:start]
		if strings.Contains(gap, ";") || strings.Contains(gap, "& ") {
			return
		}
		introduced := introducers[strings.ToLower(strings.TrimRight(previous, "="))]
		// The word before owns this token if a sign joins the two, or if that word is a flag.
		ownsIt := strings.ContainsAny(gap, ":=") || strings.HasSuffix(previous, "=") || s.byteBefore(at+previousEnd-len(previous)) == '-'
		anothers := ownsIt && previous != "" && !inPhrase && !s.mask.SecretKey(previous)
		value := strings.TrimRight(token, ".*")
		generated := looksRandom(value) && !resourceName().MatchString(value) && !isAddress(value) && !placeholder(value)
		switch {
		case generated && introduced:
			s.guesses = append(s.guesses, finding{start: at + start, end: at + start + len(value), trust: trustOf(value)})
			return
		case generated && kindsOfCharacter(value) == 3 && !anothers && at+start < s.lineEnd: // both cases, and digits
			s.guesses = append(s.guesses, finding{start: at + start, end: at + start + len(value), trust: doubtful})
			return
		}
		inPhrase = previous == "for" // in "Password for ana: …", ana is not another key
		previous = token
		previousEnd = start + len(token)
	}
}

// addGuesses adds what readNearby found, except where the scan has found the secret in a surer way.
func (s *scan) addGuesses() {
	if len(s.guesses) == 0 {
		return
	}
	found := spansOf(s.findings)
	for _, guess := range s.guesses {
		i, _ := slices.BinarySearchFunc(found, guess.start+1, func(span Span, at int) int { return span.End - at })
		if i == len(found) || found[i].Start >= guess.end {
			s.add(guess)
		}
	}
}
