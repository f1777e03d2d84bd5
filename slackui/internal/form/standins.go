package form

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// standIns remembers what an Edit form shows in place of text that it must not or cannot show. A secret gets a mask,
// such as "•••• (8 bytes)", and an invisible character gets a spelling, such as "⟨U+200B⟩". After a submit, resolve
// puts the real text back.
//
// All the fields of a form share one standIns. Different secrets get different masks, so a person can move a secret by
// moving its mask.
type standIns struct {
	real  map[string]string // the real text, by its stand-in
	masks map[string]string // each mask, by its secret
}

func newStandIns() *standIns {
	return &standIns{real: map[string]string{}, masks: map[string]string{}}
}

// mask returns the stand-in for a secret, and remembers it. text is the whole value in which the secret stands.
func (s *standIns) mask(secret, text string) string {
	if s.masks[secret] == "" {
		shown := mask.Masked(secret)
		// If another secret has this mask, or the text itself holds it, a number is added: "•••• (8 bytes #2)".
		if s.real[shown] != "" || strings.Contains(text, shown) {
			shown = fmt.Sprintf("%s #%d)", strings.TrimSuffix(shown, ")"), len(s.masks)+1)
		}
		s.masks[secret] = shown
		s.real[shown] = secret
	}
	return s.masks[secret]
}

// spell returns the stand-in for an invisible character, and remembers it.
func (s *standIns) spell(r rune) string {
	s.real[plaintext.Spelling(r)] = string(r)
	return plaintext.Spelling(r)
}

var errMaskEdited = errors.New("has a masked value that was changed; leave the mask as it was, or type the whole value in its place")

// resolve replaces the stand-ins in typed with their real text, and its line breaks with lineEnding. old is what
// the input showed before. It returns errMaskEdited if a mask was altered, so that bullets never replace a secret.
func (s *standIns) resolve(old, typed, lineEnding string) (string, error) {
	var toReal, toNothing []string // pairs for strings.NewReplacer
	for shown, real := range s.real {
		toReal = append(toReal, shown, real)
		toNothing = append(toNothing, shown, "")
	}
	// Bullets that belong to no intact mask are what is left of an altered one, unless the text had them before.
	strayBullets := func(text string) int {
		withoutStandIns := strings.NewReplacer(toNothing...).Replace(text)
		return strings.Count(withoutStandIns, "••")
	}
	if strings.Contains(typed, "••") && strayBullets(typed) > strayBullets(old) {
		return "", errMaskEdited
	}
	toReal = append(toReal, "\n", lineEnding)
	return strings.NewReplacer(toReal...).Replace(typed), nil
}
