package form

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// pieceChars leaves room to type before Slack's limit of 3,000 in an input.
const pieceChars = 2600

// line is one line of a value, or part of a very long one, as shown in an input and as stored.
type line struct{ shown, real string }

// piece is the lines that one input holds.
type piece []line

// editable is a text laid out over inputs.
type editable struct {
	pieces   []piece
	standIns *standIns // the masks and spellings that are shown, and what each stands for
	ending   string    // the text's own line ending, which typed lines get too
	json     bool      // the text is JSON, so typed quotes are never straightened
}

// newEditable splits a text into pieces that each fit an input. It masks the secrets, which must be in order, and
// spells out invisible characters. There is always at least one piece.
func newEditable(text string, secrets []mask.Span, standIns *standIns) editable {
	e := editable{pieces: []piece{nil}, standIns: standIns, ending: plaintext.LineEnding(text)}
	var shown strings.Builder
	start := 0     // where the current line begins in text
	lineChars := 0 // characters shown of the current line
	filled := 0    // characters in the last piece
	for i := 0; i < len(text); {
		r, width := utf8.DecodeRuneInString(text[i:])
		s := text[i : i+width]
		switch {
		case len(secrets) > 0 && secrets[0].Start <= i:
			width = max(secrets[0].End-i, width)
			s = standIns.mask(text[i:i+width], text)
			secrets = secrets[1:]
		case strings.HasPrefix(text[i:], "\r\n"):
			s, width = "\n", 2
		case plaintext.Invisible(r):
			s = standIns.spell(r)
		}
		shown.WriteString(s)
		i += width
		lineChars += utf8.RuneCountInString(s)
		if s != "\n" && i < len(text) && lineChars < pieceChars {
			continue
		}
		filled += lineChars
		if filled > pieceChars && e.pieces[len(e.pieces)-1] != nil {
			e.pieces = append(e.pieces, nil)
			filled = lineChars
		}
		last := &e.pieces[len(e.pieces)-1]
		*last = append(*last, line{shown.String(), text[start:i]})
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

func (p piece) real() string {
	var text strings.Builder
	for _, l := range p {
		text.WriteString(l.real)
	}
	return text.String()
}

const curlyQuotes = "“”‘’"

var uncurl = strings.NewReplacer("“", `"`, "”", `"`, "‘", "'", "’", "'").Replace

// curled reports whether typed equals shown, apart from quotes that a keyboard made curly. No keyboard straightens
// quotes by itself, so fewer curly ones count as an edit.
func curled(shown, typed string) bool {
	return uncurl(shown) == uncurl(typed) && len(typed) >= len(shown)
}

// untouched reports whether typed is what a whole input could come back as without anyone editing it.
func untouched(shown, typed string) bool {
	return slices.ContainsFunc([]string{shown, render.Escape(shown), render.Unescape(shown)}, func(form string) bool {
		return curled(form, typed) || curled(strings.TrimSpace(form), typed)
	})
}

// restore turns what came back from an input into stored text. Lines that were
// left alone get their exact bytes back, secrets and line endings included.
func (e editable) restore(p piece, typed string) (text string, changed bool, err error) {
	shown := p.shown()
	typed = strings.ReplaceAll(typed, "\r\n", "\n")
	switch {
	case untouched(shown, typed):
		return p.real(), false, nil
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
	if len(e.pieces) > 1 && strings.HasSuffix(shown, "\n") && !strings.HasSuffix(typed, "\n") {
		typed += "\n" // or it would run into the next input's first line
	}
	lines := slices.Collect(strings.Lines(typed))
	before, after := make([]string, len(p)), make([]string, len(lines))
	for i, l := range p {
		before[i] = uncurl(l.shown)
	}
	for i, l := range lines {
		after[i] = uncurl(l)
	}
	var out strings.Builder
	write := func(old piece, typed ...string) {
		text, problem := e.fill(old, strings.Join(typed, ""))
		out.WriteString(text)
		err = cmp.Or(err, problem)
	}
	// i walks the old lines, and j the typed ones. An empty change is added at the end, so that the last lines are written.
	i, j := 0, 0
	for _, change := range append(lcs.DiffLines(before, after), lcs.Diff{Start: len(p), End: len(p), ReplStart: len(lines), ReplEnd: len(lines)}) {
		for ; i < change.Start; i, j = i+1, j+1 {
			if curled(p[i].shown, lines[j]) {
				out.WriteString(p[i].real)
			} else {
				write(p[i:i+1], lines[j])
			}
		}
		write(p[change.Start:change.End], lines[change.ReplStart:change.ReplEnd]...)
		i, j = change.End, change.ReplEnd
	}
	return out.String(), true, err
}

// cameBackEscaped reports whether every & < > in an edited input became an
// entity, and on more lines than a person would have done that by hand.
func (p piece) cameBackEscaped(typed string) bool {
	lines := 0
	straight := uncurl(typed)
	for _, l := range p {
		if text := uncurl(strings.TrimSpace(l.shown)); render.Escape(text) != text && strings.Contains(straight, render.Escape(text)) {
			lines++
		}
	}
	return lines > 1 && render.Escape(render.Unescape(typed)) == typed
}

// untrim puts back the outer white space that Slack may have taken: in a
// manifest, that is the first line's indentation and the last line's end.
func (p piece) untrim(typed string) string {
	if typed != strings.TrimSpace(typed) {
		return typed // nothing was taken
	}
	lead := func(s string) string { return s[:len(s)-len(strings.TrimLeftFunc(s, unicode.IsSpace))] }
	shown := p.shown()
	body := strings.TrimRightFunc(shown, unicode.IsSpace)
	indent := lead(shown)
	// If lines were deleted from the top, the one that is now first stands as far from the end as it did.
	first, _, _ := strings.Cut(typed, "\n")
	if i := strings.Count(body, "\n") - strings.Count(typed, "\n"); i > strings.Count(indent, "\n") && i < len(p) && curled(strings.TrimSpace(p[i].shown), strings.TrimSpace(first)) {
		indent = lead(p[i].shown)
	}
	return indent + typed + shown[len(body):]
}

// fill turns the text that was typed in place of some lines into stored text.
func (e editable) fill(old piece, typed string) (string, error) {
	if !e.json { // In JSON a curly quote is left as typed, so that it is reported if it is an error.
		typed = keepQuotes(old.shown(), typed)
	}
	return e.standIns.resolve(old.shown(), typed, e.ending)
}

// keepQuotes straightens the quotes again in the start and end of an edited line, where those are otherwise unchanged.
func keepQuotes(shown, typed string) string {
	const least = 3 // fewer shared characters are a coincidence
	was, now := []rune(shown), []rune(typed)
	for range 2 { // The first pass does the start, and the second does the end, with both texts reversed.
		shared := 0
		for shared < min(len(was), len(now)) && curled(string(was[shared]), string(now[shared])) {
			shared++
		}
		if shared >= least {
			copy(now, was[:shared])
		}
		slices.Reverse(was)
		slices.Reverse(now)
	}
	return string(now)
}

// ambiguous reports whether the text has outer spaces, curly quotes or entities. If those come back changed,
// either the person or Slack could have done it.
func (e editable) ambiguous() bool {
	return slices.ContainsFunc(e.pieces, func(p piece) bool {
		shown := p.shown()
		return shown != strings.TrimSpace(shown) || shown != render.Unescape(shown) || strings.ContainsAny(shown, curlyQuotes)
	})
}

// differs reports whether restored is something other than what was typed, line endings apart.
func (e editable) differs(p piece, typed, restored string) bool {
	typed = strings.ReplaceAll(typed, "\r\n", "\n")
	exact, err := e.standIns.resolve(p.shown(), typed, "\n")
	return err == nil && typed != p.shown() && exact != strings.ReplaceAll(restored, "\r\n", "\n")
}
