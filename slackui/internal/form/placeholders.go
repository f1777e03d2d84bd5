package form

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// placeholders remembers what an Edit form shows in place of text that it must not or cannot show. A secret gets a mask,
// such as "•••• (8 bytes)", and an invisible character gets a spelling, such as "⟨U+200B⟩". After a submit, resolve
// puts the real text back.
//
// All the fields of a form share one set. Different secrets get different masks, so a person can move a secret by
// moving its mask.
//
// No placeholder is a text that the call already holds. Otherwise an agent could write a mask into a harmless argument,
// and any edit of that line would put the secret there unseen.
type placeholders struct {
	call  string            // the call's arguments, as JSON
	real  map[string]string // the real text, by its placeholder
	shown map[string]string // each placeholder, by its real text
}

func newPlaceholders(args approval.Args) *placeholders {
	return &placeholders{call: jsonval.Compact(args), real: map[string]string{}, shown: map[string]string{}}
}

// mask returns the placeholder for a secret, and remembers it.
func (s *placeholders) mask(secret string) string { return s.choose(secret, mask.Masked(secret)) }

// spell returns the placeholder for an invisible character, and remembers it.
func (s *placeholders) spell(r rune) string { return s.choose(string(r), plaintext.Spelling(r)) }

// choose returns the placeholder for a real text. It picks preferred, which must end in a bracket. If that already
// stands for something else or is in the call, a number goes before the bracket, as in "•••• (8 bytes #2)".
func (s *placeholders) choose(text, preferred string) string {
	if s.shown[text] != "" {
		return s.shown[text]
	}
	bracket, width := utf8.DecodeLastRuneInString(preferred)
	shown := preferred
	for number := len(s.shown) + 1; s.real[shown] != "" || strings.Contains(s.call, shown); number++ {
		shown = fmt.Sprintf("%s #%d%c", preferred[:len(preferred)-width], number, bracket)
	}
	s.shown[text] = shown
	s.real[shown] = text
	return shown
}

var errMaskEdited = errors.New("has a masked value that was changed; leave the mask as it was, or type the whole value in its place")

// resolve replaces the placeholders in typed with their real text, and its line breaks with lineEnding. old is what
// the input showed before. It returns errMaskEdited if a mask was altered, so that bullets never replace a secret.
func (s *placeholders) resolve(old, typed, lineEnding string) (string, error) {
	var toReal, toNothing []string // pairs for strings.NewReplacer
	for shown, real := range s.real {
		toReal = append(toReal, shown, real)
		toNothing = append(toNothing, shown, "")
	}
	// Bullets that belong to no intact mask are what is left of an altered one, unless the text had them before.
	strayBullets := func(text string) int {
		withoutPlaceholders := strings.NewReplacer(toNothing...).Replace(text)
		return strings.Count(withoutPlaceholders, "••")
	}
	if strings.Contains(typed, "••") && strayBullets(typed) > strayBullets(old) {
		return "", errMaskEdited
	}
	toReal = append(toReal, "\n", lineEnding)
	return strings.NewReplacer(toReal...).Replace(typed), nil
}
