package slackui

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// An engineer's text is full of what Markdown takes for markup: globs, ranges, diffs and
// dunder names. This file lets a character be markup only where it can hardly be anything else.

var markdown = goldmark.New(
	// It has no paragraph transformer for link definitions, which would swallow a line such as "[ERROR]: timeout".
	goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(parser.DefaultBlockParsers()...),
		parser.WithInlineParsers(append(parser.DefaultInlineParsers(), util.Prioritized(plainMarks{}, 1))...),
	)),
	goldmark.WithExtensions(extension.Table, extension.Strikethrough),
)

var (
	// escapedMarkup is the backslashes that models write for Markdown's sake. Any other may be a path's or a pattern's.
	escapedMarkup = regexp.MustCompile("\\\\([_`|])")
	// Single marks are emphasis only around several words, since *error* is also a glob.
	opensMarkup  = regexp.MustCompile(`^(?:(?:\*{2,3}|~~)[^\s/.*~]|\*[\pL][^*/]* [^*/]*\*|_[\pL][^_/]* [^_/]*_)`)
	closesMarkup = regexp.MustCompile(`^(?:\*{1,3}|~~|_)(?:[.,;:!?)"']*(?:\s|$))`)
)

// plainMarks takes a run of *, _ or ~ as text, unless it stands at the edge of words as markup does.
type plainMarks struct{}

func (plainMarks) Trigger() []byte { return []byte("*_~") }

func (plainMarks) Parse(_ ast.Node, in text.Reader, pc parser.Context) ast.Node {
	line, at := in.PeekLine()
	before := in.PrecendingCharacter()
	near := line[:min(len(line), 300)]
	atWordStart := unicode.IsSpace(before) || strings.ContainsRune(`("'[`, before)
	if atWordStart && opensMarkup.Match(near) || !atWordStart && before != '/' && pc.LastDelimiter() != nil && closesMarkup.Match(near) {
		return nil
	}
	run := len(line) - len(bytes.TrimLeft(line, string(line[:1])))
	in.Advance(run)
	return ast.NewTextSegment(at.WithStop(at.Start + run))
}

// ownsItsMarkers reports whether a list's markers say something: it is part of a diff, or its numbers are not just a count.
func ownsItsMarkers(list *ast.List, source []byte) bool {
	isPlus := func(node ast.Node) bool {
		other, ok := node.(*ast.List)
		return ok && other.Marker == '+'
	}
	if !list.IsOrdered() {
		return isPlus(list) || isPlus(list.NextSibling()) || isPlus(list.PreviousSibling())
	}
	for item, i := list.FirstChild(), 0; item != nil; item, i = item.NextSibling(), i+1 {
		written, _ := strconv.Atoi(strings.Trim(markerOf(item, source), " .)"))
		if written != list.Start+i && written != 1 || written == 0 {
			return true
		}
	}
	return false
}

// markerOf is what stands before a list item's text, on its line.
func markerOf(item ast.Node, source []byte) string {
	first := item.FirstChild()
	if first == nil || first.Lines().Len() == 0 {
		return ""
	}
	start := first.Lines().At(0).Start
	return string(source[bytes.LastIndexByte(source[:start], '\n')+1 : start])
}

// markedLines writes a list with its markers as they were written.
func (w *answerWriter) markedLines(list *ast.List, in setting) {
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		if first := item.FirstChild(); first != nil && first.FirstChild() != nil && first.FirstChild().Type() == ast.TypeInline {
			first.InsertBefore(first, first.FirstChild(), ast.NewString([]byte(markerOf(item, w.source))))
		}
		w.blocks(item, setting{quoted: in.quoted, depth: in.depth})
	}
}
