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
		if s.real[shown] != "" || strings.Contains(text, shown) {
			shown = fmt.Sprintf("%s #%d)", strings.TrimSuffix(shown, ")"), len(s.masks)+1)
		}
		s.masks[secret], s.real[shown] = shown, secret
	}
	return s.masks[secret]
}

func (s *standIns) spell(r rune) string {
	s.real[plaintext.Spelling(r)] = string(r)
	return plaintext.Spelling(r)
}

var errMaskEdited = errors.New("has a masked value that was changed; leave the mask as it was, or type the whole value in its place")

// resolve puts what the stand-ins stand for into text that was typed in place of old.
func (s *standIns) resolve(old, typed, lineEnding string) (string, error) {
	var reals, blanks []string
	for shown, real := range s.real {
		reals, blanks = append(reals, shown, real), append(blanks, shown, "")
	}
	bullets := func(text string) int { return strings.Count(strings.NewReplacer(blanks...).Replace(text), "••") }
	if strings.Contains(typed, "••") && bullets(typed) > bullets(old) {
		return "", errMaskEdited
	}
	return strings.NewReplacer(append(reals, "\n", lineEnding)...).Replace(typed), nil
}
