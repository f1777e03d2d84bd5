package mask

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file is a scan's last resort, for a secret key such as "password" that has no value of its own. It guesses that
// a random-looking word close by is the value.

// nearbyBytes is how far from its key a value is looked for, when no sign joins the two.
const nearbyBytes = 80

var (
	// nearbyToken fits one word, with the punctuation that a generated secret may have and any = at its end.
	nearbyToken = lazy.Regexp(`[\w+/][\w.+/~%!@#$^&*-]*=*`)
	// These stand between a key and its value, as in `password: str = …` or `--name /db/password --value …`.
	introducers = wordSet("value parametervalue default str string")
)

// readNearby looks for a random-looking word soon after a secret key, and adds it to s.guesses. That finds a value in
// prose, in a call such as setPassword("…"), and where a name and a value are given apart. Unless a word such as
// "value" introduces it, the word must be on the key's line and belong to no other key, and the guess is doubtful.
// at is where the key ends.
func (s *scan) readNearby(at int) {
	const longestValue = 200
	window := s.text[at:min(at+nearbyBytes+longestValue, len(s.text))]
	previous := ""            // the word before this token
	previousEnd := 0          // where that word ends in window
	previousIsPerson := false // that word follows "for", as ana does in "Password for ana: …", and so is no key
	for previousEnd < nearbyBytes {
		match := nearbyToken().FindStringIndex(window[previousEnd:])
		if match == nil {
			return
		}
		start := previousEnd + match[0]
		token := window[start : previousEnd+match[1]]
		gap := window[previousEnd:start]
		if strings.Contains(gap, ";") || strings.Contains(gap, "& ") { // another command begins
			return
		}
		introduced := introducers[strings.ToLower(strings.TrimRight(previous, "="))]
		joinedBySign := strings.ContainsAny(gap, ":=") || strings.HasSuffix(previous, "=")
		followsFlag := s.byteBefore(at+previousEnd-len(previous)) == '-' // the previous word is a flag, such as --id
		ofAnotherKey := (joinedBySign || followsFlag) && previous != "" && !previousIsPerson && !s.mask.SecretKey(previous)
		value := strings.TrimRight(token, ".*") // without a full stop, or Markdown's asterisks
		// The name of a resource, such as db-7f9c2b, or an address, such as a URL, can look random and be no secret.
		generated := looksRandom(value) && !resourceName().MatchString(value) && !isAddress(value) && !isPlaceholder(value)
		onKeysLine := at+start < s.lineEnd
		switch {
		case generated && introduced:
			// trustOfLiteral goes by the value alone. One that looks like a path, for example, is still doubtful.
			s.guesses = append(s.guesses, foundSecret{start: at + start, end: at + start + len(value), trust: trustOfLiteral(value)})
			return
		case generated && kindsOfCharacter(value) == 3 && !ofAnotherKey && onKeysLine: // 3 is both cases, and digits
			s.guesses = append(s.guesses, foundSecret{start: at + start, end: at + start + len(value), trust: doubtful})
			return
		}
		previousIsPerson = previous == "for"
		previous = token
		previousEnd = start + len(token)
	}
}

// addGuesses adds what readNearby found, except where the scan has found the secret in a surer way.
func (s *scan) addGuesses() {
	if len(s.guesses) == 0 {
		return
	}
	found := mergeIntoSpans(s.found)
	for _, guess := range s.guesses {
		// found[i] is the first span that ends after the guess begins, so the guess is new unless it overlaps that one.
		i, _ := slices.BinarySearchFunc(found, guess.start+1, func(span Span, at int) int { return span.End - at })
		if i == len(found) || found[i].Start >= guess.end {
			s.add(guess)
		}
	}
}
