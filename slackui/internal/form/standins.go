package form

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// standIns is the masks and spelled-out characters of one form. Different
// secrets get different masks, so one can be moved but not mistaken for another.
type standIns struct {
	real  map[string]string // by what is shown
	masks map[string]string // by secret
}

func newStandIns() *standIns { return &standIns{map[string]string{}, map[string]string{}} }

// mask returns the stand-in for a secret in text.
func (s *standIns) mask(secret, text string) string {
	if s.masks[secret] == "" {
		shown := mask.Masked(secret)
		// A mask ends with its size in brackets. A number goes in there too if the mask is taken, or occurs in the text itself.
		if s.real[shown] != "" || strings.Contains(text, shown) {
			shown = fmt.Sprintf("%s #%d)", strings.TrimSuffix(shown, ")"), len(s.masks)+1)
		}
		s.masks[secret] = shown
		s.real[shown] = secret
	}
	return s.masks[secret]
}

// spell returns the stand-in for an invisible character.
func (s *standIns) spell(r rune) string {
	s.real[plaintext.Spelling(r)] = string(r)
	return plaintext.Spelling(r)
}

var errMaskEdited = errors.New("has a masked value that was changed; leave the mask as it was, or type the whole value in its place")

// resolve replaces the stand-ins in typed with their real text, and its line breaks with lineEnding. old is what
// the input showed before. It returns errMaskEdited if a mask was altered, so that bullets never replace a secret.
func (s *standIns) resolve(old, typed, lineEnding string) (string, error) {
	var reals, blanks []string
	for shown, real := range s.real {
		reals = append(reals, shown, real)
		blanks = append(blanks, shown, "")
	}
	bullets := func(text string) int { return strings.Count(strings.NewReplacer(blanks...).Replace(text), "••") }
	if strings.Contains(typed, "••") && bullets(typed) > bullets(old) {
		return "", errMaskEdited
	}
	return strings.NewReplacer(append(reals, "\n", lineEnding)...).Replace(typed), nil
}
