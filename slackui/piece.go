package slackui

import (
	"errors"
	"html"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/mastbot/mastbot/approval"
)

// pieceChars leaves room to type before Slack's limit of 3,000 in an input.
const pieceChars = 2600

// line is one line of a value, or part of a very long one, as shown in an input and as stored.
type line struct {
	shown, real string
	standIns    []standIn
}

// standIn is a mask or a spelled-out character, and what it stands for.
type standIn struct{ shown, real string }

// piece is the lines that one input holds.
type piece []line

// pieces prepares a text for editing, with the given spans masked.
func pieces(text string, secrets []approval.Span) []piece {
	all := []piece{nil}
	var shown strings.Builder
	var standIns []standIn
	start, lineChars, filled := 0, 0, 0
	endLine := func(end int) {
		if filled += lineChars; filled > pieceChars && len(all[len(all)-1]) > 0 {
			all, filled = append(all, nil), lineChars
		}
		all[len(all)-1] = append(all[len(all)-1], line{shown.String(), text[start:end], standIns})
		start, lineChars, standIns = end, 0, nil
		shown.Reset()
	}
	for i := 0; i < len(text); {
		r, width := utf8.DecodeRuneInString(text[i:])
		s := text[i : i+width]
		switch {
		case len(secrets) > 0 && secrets[0].Start <= i:
			width = max(secrets[0].End-i, width)
			s, secrets = approval.Masked(text[i:i+width]), secrets[1:]
			standIns = append(standIns, standIn{s, text[i : i+width]})
		case strings.HasPrefix(text[i:], "\r\n"):
			s, width = "\n", 2
		case invisible(r):
			s = spelling(r)
			standIns = append(standIns, standIn{s, string(r)})
		}
		shown.WriteString(s)
		if i, lineChars = i+width, lineChars+utf8.RuneCountInString(s); s == "\n" || i == len(text) || lineChars >= pieceChars {
			endLine(i)
		}
	}
	return all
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

// fold removes the differences that Slack or a keyboard may make by themselves.
func fold(text string) string {
	return strings.TrimRightFunc(uncurl(html.UnescapeString(html.UnescapeString(text))), unicode.IsSpace)
}

// untouched reports whether typed is what shown could come back as. Nothing
// straightens quotes by itself, so fewer curly ones is an edit.
func untouched(shown, typed string) bool {
	curls := func(s string) int { return len(s) - len(uncurl(s)) }
	return shown == typed || fold(shown) == fold(typed) && curls(typed) >= curls(shown)
}

// restore turns what came back from an input into stored text. Lines that were
// left alone get their exact bytes back, secrets and line endings included.
// alone is set when the piece is a whole value.
func (p piece) restore(typed string, alone bool) (text string, changed bool, err error) {
	shown, typed := p.shown(), strings.ReplaceAll(typed, "\r\n", "\n")
	trimmed := strings.TrimLeftFunc(shown, unicode.IsSpace)
	switch {
	case untouched(shown, typed), untouched(trimmed, typed):
		return p.real(), false, nil
	case strings.TrimSpace(typed) == "":
		return "", true, nil
	case !alone || strings.Contains(shown, "\n"):
		typed = p.untrim(typed)
	}
	lines := slices.Collect(strings.Lines(typed))
	before, after := make([]string, len(p)), make([]string, len(lines))
	for i, l := range p {
		before[i] = fold(l.shown)
	}
	for i, l := range lines {
		after[i] = fold(l)
	}
	var out strings.Builder
	write := func(old piece, typed ...string) {
		text, problem := old.fill(strings.Join(typed, ""), strings.Contains(p.real(), "\r\n"))
		out.WriteString(text)
		err = errors.Join(err, problem)
	}
	i, j := 0, 0
	for _, change := range append(lcs.DiffLines(before, after), lcs.Diff{Start: len(p), End: len(p), ReplStart: len(lines), ReplEnd: len(lines)}) {
		for ; i < change.Start; i, j = i+1, j+1 {
			if untouched(p[i].shown, lines[j]) && strings.HasSuffix(p[i].shown, "\n") == strings.HasSuffix(lines[j], "\n") {
				out.WriteString(p[i].real)
			} else {
				write(p[i:i+1], lines[j])
			}
		}
		if change.ReplStart < change.ReplEnd {
			write(p[change.Start:change.End], lines[change.ReplStart:change.ReplEnd]...)
		}
		i, j = change.End, change.ReplEnd
	}
	return out.String(), true, err
}

// untrim puts back the outer white space that Slack may have taken: in a
// manifest, that is the first line's indentation and the last line's end.
func (p piece) untrim(typed string) string {
	shown := p.shown()
	lead := func(s string) string { return s[:len(s)-len(strings.TrimLeftFunc(s, unicode.IsSpace))] }
	if lead(typed) == "" {
		first, _, _ := strings.Cut(typed, "\n")
		same := func(l line) bool { return fold(strings.TrimSpace(l.shown)) == fold(first) }
		if i := slices.IndexFunc(p, same); i > 0 && strings.TrimSpace(p[:i].shown()) != "" {
			typed = lead(p[i].shown) + typed // the lines before it were deleted
		} else {
			typed = lead(shown) + typed
		}
	}
	body := strings.TrimRightFunc(shown, unicode.IsSpace)
	if strings.TrimRightFunc(typed, unicode.IsSpace) == typed {
		typed += shown[len(body):]
	}
	return typed
}

var errMaskEdited = errors.New("has a masked value that was changed or moved; leave the mask as it was, or type the whole value in its place")

// fill puts what the old lines' stand-ins stood for into the text that replaces them.
func (p piece) fill(typed string, crlf bool) (string, error) {
	if crlf {
		typed = strings.ReplaceAll(typed, "\n", "\r\n")
	}
	reals := map[string][]string{}
	for _, l := range p {
		for _, s := range l.standIns {
			reals[s.shown] = append(reals[s.shown], s.real)
		}
	}
	for shown, real := range reals {
		count := strings.Count(typed, shown)
		if len(slices.Compact(slices.Clone(real))) > 1 && count != len(real) && count > 0 {
			return "", errMaskEdited
		}
		for i := range count {
			typed = strings.Replace(typed, shown, real[min(i, len(real)-1)], 1)
		}
	}
	if strings.Count(typed, "••") > strings.Count(p.real(), "••") {
		return "", errMaskEdited
	}
	return typed, nil
}
