package plaintext

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Invisible reports whether r shows as nothing, passes for a plain space, or reorders its neighbours. The plain
// space, the tab and the newline do not count.
func Invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return r != '\n' && r != '\t' && unicode.IsControl(r)
	}
	const brailleBlank = 0x2800
	return r == brailleBlank ||
		unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// Spelling is how a character is written out, such as ⟨U+202E⟩.
func Spelling(r rune) string { return fmt.Sprintf("⟨U+%04X⟩", r) }

// SpellInvisible replaces each invisible character in text with its [Spelling].
func SpellInvisible(text string) string { return SpellIf(text, Invisible) }

// SpellIf is SpellInvisible for the characters that hidden selects.
func SpellIf(text string, hidden func(rune) bool) string { return replace(text, hidden, Spelling) }

// SpellInvisibleInJSON escapes the invisible characters in JSON text. The result means the same.
func SpellInvisibleInJSON(text string) string { return replace(text, Invisible, jsonEscape) }

// ASCIIJSON is SpellInvisibleInJSON for every character above the printable ASCII range.
func ASCIIJSON(text string) string {
	return replace(text, func(r rune) bool { return r > '~' }, jsonEscape)
}

// jsonEscape writes a character as \uXXXX, or as two of those if it is above U+FFFF.
func jsonEscape(r rune) string {
	var escapes strings.Builder
	for _, unit := range utf16.AppendRune(nil, r) {
		fmt.Fprintf(&escapes, `\u%04x`, unit)
	}
	return escapes.String()
}

func replace(text string, selects func(rune) bool, with func(rune) string) string {
	if !strings.ContainsFunc(text, selects) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if selects(r) {
			out.WriteString(with(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
