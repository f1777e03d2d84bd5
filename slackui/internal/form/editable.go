package form

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file puts one argument's text into Slack's inputs, and reads it back after a submit. The text that is shown is
// not the text that is stored: secrets are masked, and invisible characters are spelled out, as in ⟨U+200B⟩. What comes
// back may differ even if nobody edited it, because Slack may trim it or turn & < > into entities, and a keyboard may
// curl its quotes. So each line is kept in both forms, and a line that was left alone gets its stored bytes back.

// pieceChars is about the most characters that an input starts with. It leaves room to type before Slack's limit of 3,000.
const pieceChars = 2600

// line is one line of a value, or part of a very long one, as shown in an input and as stored.
type line struct{ shown, stored string }

// piece is the lines that one input holds.
type piece []line

// editable is a text laid out over inputs.
type editable struct {
	pieces       []piece
	placeholders *placeholders // the masks and spellings that are shown, and what each stands for
	lineEnding   string        // the text's own line ending, which typed lines get too
	isJSON       bool          // the text is JSON, so typed quotes are never straightened
}

// newEditable splits a text into pieces that each fit an input. It masks the secrets, which must be in order, and
// spells out invisible characters. There is always at least one piece.
func newEditable(text string, secrets []mask.Span, placeholders *placeholders) editable {
	e := editable{pieces: []piece{nil}, placeholders: placeholders, lineEnding: plaintext.LineEnding(text)}
	var shown strings.Builder // of the current line
	start := 0                // where the current line begins in text
	lineChars := 0            // characters shown of the current line
	filled := 0               // characters in the last piece
	for i := 0; i < len(text); {
		// Each pass takes width bytes of the text, and shows them as next. They are a secret, a CRLF or one character.
		r, width := utf8.DecodeRuneInString(text[i:])
		next := text[i : i+width]
		switch {
		case len(secrets) > 0 && secrets[0].Start <= i:
			width = max(secrets[0].End-i, width)
			next = placeholders.mask(text[i : i+width])
			secrets = secrets[1:]
		case strings.HasPrefix(text[i:], "\r\n"):
			next, width = "\n", 2
		case plaintext.Invisible(r):
			next = placeholders.spell(r)
		}
		shown.WriteString(next)
		i += width
		lineChars += utf8.RuneCountInString(next)
		lineEnds := next == "\n" || i >= len(text) || lineChars >= pieceChars
		if !lineEnds {
			continue
		}
		filled += lineChars
		if filled > pieceChars && e.pieces[len(e.pieces)-1] != nil { // The line begins a new piece.
			e.pieces = append(e.pieces, nil)
			filled = lineChars
		}
		last := &e.pieces[len(e.pieces)-1]
		*last = append(*last, line{shown: shown.String(), stored: text[start:i]})
		start = i
		lineChars = 0
		shown.Reset()
	}
	return e
}

func (p piece) shown() string {
	var text strings.Builder
	for _, l := range p {
		text.WriteString(l.shown)
	}
	return text.String()
}

func (p piece) stored() string {
	var text strings.Builder
	for _, l := range p {
		text.WriteString(l.stored)
	}
	return text.String()
}

const curlyQuotes = "“”‘’"

var straightenQuotes = strings.NewReplacer("“", `"`, "”", `"`, "‘", "'", "’", "'").Replace

// sameOrCurled reports whether typed equals shown, apart from quotes that a keyboard made curly. No keyboard straightens
// quotes by itself, so fewer curly ones count as an edit. The lengths tell, since a curly quote takes more bytes.
func sameOrCurled(shown, typed string) bool {
	return straightenQuotes(shown) == straightenQuotes(typed) && len(typed) >= len(shown)
}

// untouched reports whether typed is what a whole input could come back as without anyone editing it.
func untouched(shown, typed string) bool {
	variants := []string{shown, render.Escape(shown), render.Unescape(shown)}
	return slices.ContainsFunc(variants, func(variant string) bool {
		return sameOrCurled(variant, typed) || sameOrCurled(strings.TrimSpace(variant), typed)
	})
}

// restore turns what came back from the input for p into text to store, and reports whether the person changed it.
// Lines that were left alone get their exact bytes back, secrets and line endings included. It fails if a mask was altered.
func (e editable) restore(p piece, typed string) (text string, changed bool, err error) {
	shown := p.shown()
	typed = strings.ReplaceAll(typed, "\r\n", "\n")
	switch {
	case untouched(shown, typed):
		return p.stored(), false, nil
	case strings.TrimSpace(typed) == "":
		return "", true, nil
	case p.cameBackEscaped(typed):
		typed = render.Unescape(typed)
	}
	// Slack trims an input, so its outer white space is put back. That is not done for a value of one line, or for
	// several lines that were replaced by one. Those are taken as typed.
	isStillLines := strings.Contains(shown, "\n") && (strings.Contains(typed, "\n") || len(p) == 1)
	if len(e.pieces) > 1 || isStillLines {
		typed = p.untrim(typed)
	}
	if len(e.pieces) > 1 {
		typed = p.keepLastBreak(typed)
	}
	text, err = e.mergeLines(p, typed)
	return text, true, err
}

// restoreExactly is restore for piece i of a text that is taken exactly as typed. It puts back only masks, line endings
// and the white space between inputs. That lies inside the text, and only Slack's trimming makes it come back changed.
func (e editable) restoreExactly(i int, typed string) (string, error) {
	p := e.pieces[i]
	isFirst, isLast := i == 0, i == len(e.pieces)-1
	typed = strings.ReplaceAll(typed, "\r\n", "\n")
	if typed == "" {
		if !isFirst && !isLast && untouched(p.shown(), typed) { // The input held only white space.
			return p.stored(), nil
		}
		return "", nil
	}
	leadingSpace, trailingSpace, _ := strings.Cut(p.untrim(typed), typed)
	if !isFirst {
		typed = leadingSpace + typed
	}
	if !isLast {
		typed = p.keepLastBreak(typed + trailingSpace)
	}
	return e.placeholders.resolve(p.shown(), typed, e.lineEnding)
}

// keepLastBreak ends typed with a line break if p ends with one, so that it does not run into the next input's first line.
func (p piece) keepLastBreak(typed string) string {
	if strings.HasSuffix(p.shown(), "\n") && !strings.HasSuffix(typed, "\n") {
		return typed + "\n"
	}
	return typed
}

// mergeLines compares the lines that were typed with those that p showed. It returns the stored form of each line that
// is unchanged, and the typed form of the others, with their masks resolved.
func (e editable) mergeLines(p piece, typed string) (_ string, firstErr error) {
	lines := slices.Collect(strings.Lines(typed))
	before, after := make([]string, len(p)), make([]string, len(lines))
	for i, l := range p {
		before[i] = straightenQuotes(l.shown)
	}
	for i, l := range lines {
		after[i] = straightenQuotes(l)
	}
	var out strings.Builder
	writeEdited := func(old piece, typed ...string) {
		text, err := e.resolveEdited(old, strings.Join(typed, ""))
		out.WriteString(text)
		if firstErr == nil {
			firstErr = err
		}
	}
	// A change replaces the old lines [Start:End] with the typed lines [ReplStart:ReplEnd]. An empty one is added at the
	// end, so that the lines after the last real change are written too.
	changes := lcs.DiffLines(before, after)
	changes = append(changes, lcs.Diff{Start: len(p), End: len(p), ReplStart: len(lines), ReplEnd: len(lines)})
	i, j := 0, 0 // i walks the old lines, and j the typed ones.
	for _, change := range changes {
		for ; i < change.Start; i, j = i+1, j+1 {
			if sameOrCurled(p[i].shown, lines[j]) {
				out.WriteString(p[i].stored)
			} else { // The diff ignores how quotes curl, but the person straightened some here.
				writeEdited(p[i:i+1], lines[j])
			}
		}
		writeEdited(p[change.Start:change.End], lines[change.ReplStart:change.ReplEnd]...)
		i, j = change.End, change.ReplEnd
	}
	return out.String(), firstErr
}

// cameBackEscaped reports whether Slack seems to have turned & < > into entities, such as &amp;, in an edited input.
// It does if none of them is left bare, and at least two of the shown lines came back escaped. A person could have
// escaped one line by hand.
func (p piece) cameBackEscaped(typed string) bool {
	escapedLines := 0
	straight := straightenQuotes(typed)
	for _, l := range p {
		shown := straightenQuotes(strings.TrimSpace(l.shown))
		escaped := render.Escape(shown)
		if escaped != shown && strings.Contains(straight, escaped) {
			escapedLines++
		}
	}
	return escapedLines > 1 && render.Escape(render.Unescape(typed)) == typed
}

// untrim puts back the outer white space that Slack may have trimmed from typed. In YAML, for example, that is the
// first line's indentation and the last line break.
func (p piece) untrim(typed string) string {
	if typed != strings.TrimSpace(typed) {
		return typed // Slack did not trim it.
	}
	leadingSpace := func(s string) string { return s[:len(s)-len(strings.TrimLeftFunc(s, unicode.IsSpace))] }
	shown := p.shown()
	body := strings.TrimRightFunc(shown, unicode.IsSpace)
	trailingSpace := shown[len(body):]
	indent := leadingSpace(shown)
	// If typed has n lines fewer, they may have been deleted from the top. Its first line is then p[n], and needs the
	// indentation of that line. Blank lines at the top do not count as deleted, since trimming removes them.
	n := strings.Count(body, "\n") - strings.Count(typed, "\n")
	if n > strings.Count(indent, "\n") && n < len(p) {
		firstTyped, _, _ := strings.Cut(typed, "\n")
		if sameOrCurled(strings.TrimSpace(p[n].shown), strings.TrimSpace(firstTyped)) {
			indent = leadingSpace(p[n].shown)
		}
	}
	return indent + typed + trailingSpace
}

// resolveEdited turns the text that was typed in place of the old lines into text to store. Each mask or spelling in
// it becomes the real text again. It fails if a mask was altered.
func (e editable) resolveEdited(old piece, typed string) (string, error) {
	if !e.isJSON { // In JSON a curly quote is left as typed, so that it is reported if it is an error.
		typed = keepQuotes(old.shown(), typed)
	}
	return e.placeholders.resolve(old.shown(), typed, e.lineEnding)
}

// keepQuotes straightens the quotes again in the start and end of an edited line, where those are otherwise unchanged.
// If `echo "a" 1` was shown and `echo “a” 2` was typed, it returns `echo "a" 2`.
func keepQuotes(shown, typed string) string {
	const minShared = 3 // fewer shared characters are a coincidence
	was, now := []rune(shown), []rune(typed)
	for range 2 { // The first pass does the start, and the second does the end, with both texts reversed.
		shared := 0
		for shared < min(len(was), len(now)) && sameOrCurled(string(was[shared]), string(now[shared])) {
			shared++
		}
		if shared >= minShared {
			copy(now, was[:shared])
		}
		slices.Reverse(was)
		slices.Reverse(now)
	}
	return string(now)
}

// slackMayAlter reports whether the text has outer spaces, curly quotes or entities. If those come back changed,
// either the person or Slack could have done it.
func (e editable) slackMayAlter() bool {
	return slices.ContainsFunc(e.pieces, func(p piece) bool {
		shown := p.shown()
		return shown != strings.TrimSpace(shown) || shown != render.Unescape(shown) || strings.ContainsAny(shown, curlyQuotes)
	})
}

// overrodeTyping reports whether the input came back changed, and restore then gave something other than exactly what
// was typed. Masks and line endings do not count as a difference.
func (e editable) overrodeTyping(p piece, typed, restored string) bool {
	typed = strings.ReplaceAll(typed, "\r\n", "\n")
	exact, err := e.placeholders.resolve(p.shown(), typed, "\n")
	return err == nil && typed != p.shown() && exact != strings.ReplaceAll(restored, "\r\n", "\n")
}
