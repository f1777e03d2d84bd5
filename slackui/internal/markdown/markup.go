package markdown

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"

	"github.com/mastbot/mastbot/internal/text/lazy"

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
		parser.WithBlockParsers(blockParsers()...),
		parser.WithInlineParsers(append(parser.DefaultInlineParsers(), util.Prioritized(plainMarks{}, 1), util.Prioritized(plainPunctuation{}, 2))...),
		parser.WithParagraphTransformers(util.Prioritized(pipeTable{extension.NewTableParagraphTransformer()}, 200)),
		parser.WithASTTransformers(util.Prioritized(extension.NewTableASTTransformer(), 0)),
	)),
	goldmark.WithExtensions(extension.Strikethrough),
)

var (
	// Single marks are emphasis only around several words, since *error* is also a glob.
	// Underscores must hold a sentence, since names such as _id and class_ begin and end with them.
	opensMarkup  = lazy.Regexp(`^(?:\*{2,3}[^\s/.*~]|~~[^\s/.*~^]|\*\pL[^*/]* [^*/]*[^*/_=-]\*|_\p{Lu}\p{Ll}*[ :,][^_/]*_|_\pL[^_/]* [^_/]*[.!?:]_)`)
	closesMarkup = lazy.Regexp(`^(?:\*{1,3}|~~|_)(?:[.,;:!?)"']*(?:\s|$))`)
	linkTarget   = lazy.Regexp(`^\]\(\s*<?(?i:[a-z][a-z\d+.-]*://|mailto:)`)
	anyWord      = lazy.Regexp(`\S+`)
	escapedName  = lazy.Regexp(`^\(?[\pL\pN][\pL\pN.-]*(?:\\_[\pL\pN][\pL\pN.-]*)+[,;:!?).]*$`)

	openMarksKey = parser.NewContextKey()
)

// unescapeNames reads my\_table as my_table. It leaves every other backslash, which may be a path's or a pattern's.
func unescapeNames(prose string) string {
	if !strings.Contains(prose, `\_`) {
		return prose
	}
	return anyWord().ReplaceAllStringFunc(prose, func(word string) string {
		if !escapedName().MatchString(word) {
			return word
		}
		return strings.ReplaceAll(word, `\_`, "_")
	})
}

// openMarks holds the runs of marks that have opened emphasis in a paragraph and are not yet closed.
type openMarks map[string]bool

// openMarksIn returns the current paragraph's open marks. It starts afresh whenever goldmark has no delimiter pending.
func openMarksIn(pc parser.Context) openMarks {
	open, ok := pc.Get(openMarksKey).(openMarks)
	if !ok || pc.LastDelimiter() == nil {
		open = openMarks{}
		pc.Set(openMarksKey, open)
	}
	return open
}

func (o openMarks) has(run string) bool {
	return o[run] || run == "***" && o["*"] && o["**"]
}

func (o openMarks) set(run string, isOpen bool) {
	if run == "***" {
		o["*"], o["**"] = isOpen, isOpen
		return
	}
	o[run] = isOpen
}

// plainMarks takes a run of *, _ or ~ as text, unless it stands at the edge of words as markup does.
// A run closes only what a run of the same marks has opened. Its Parse returns nil to leave a run to goldmark, as markup.
type plainMarks struct{}

func (plainMarks) Trigger() []byte { return []byte("*_~") }

func (plainMarks) Parse(_ ast.Node, in text.Reader, pc parser.Context) ast.Node {
	line, at := in.PeekLine()
	before := in.PrecendingCharacter()
	near := line[:min(len(line), 300)]
	run := string(line[:len(line)-len(bytes.TrimLeft(line, string(line[:1])))])
	open := openMarksIn(pc)
	atWordStart := unicode.IsSpace(before) || strings.ContainsRune(`("'[`, before)
	switch {
	case atWordStart && opensMarkup().Match(near):
		open.set(run, true)
		return nil
	case !atWordStart && before != '/' && open.has(run) && closesMarkup().Match(near):
		open.set(run, false)
		return nil
	}
	in.Advance(len(run))
	return ast.NewTextSegment(at.WithStop(at.Start + len(run)))
}

// plainPunctuation takes as text a ]( that no URL follows, as in handlers[0](event), and a backtick that stands for an apostrophe.
type plainPunctuation struct{}

func (plainPunctuation) Trigger() []byte { return []byte("]`") }

func (plainPunctuation) Parse(_ ast.Node, in text.Reader, _ parser.Context) ast.Node {
	line, at := in.PeekLine()
	isLetter := func(r rune) bool { return r <= unicode.MaxASCII && unicode.IsLetter(r) }
	isCall := bytes.HasPrefix(line, []byte("](")) && !linkTarget().Match(line[:min(len(line), 300)])
	isApostrophe := line[0] == '`' && len(line) > 1 && isLetter(rune(line[1])) && isLetter(in.PrecendingCharacter())
	if !isCall && !isApostrophe {
		return nil
	}
	in.Advance(1)
	return ast.NewTextSegment(at.WithStop(at.Start + 1))
}

// ownsItsMarkers reports whether a list's markers carry meaning, and so must be shown as written. They do if the
// list is part of a diff, or if its numbers are not just a count.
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
		// A list that numbers every item 1 is still a count. One with a 0 is not.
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

// insertMarker puts a marker before a paragraph, and indents its other lines to match.
func insertMarker(paragraph ast.Node, marker string) {
	indent := bytes.Repeat([]byte(" "), len(marker))
	for node := paragraph.FirstChild(); node != nil; node = node.NextSibling() {
		if line, isText := node.(*ast.Text); isText && (line.SoftLineBreak() || line.HardLineBreak()) {
			paragraph.InsertAfter(paragraph, node, ast.NewString(indent))
		}
	}
	paragraph.InsertBefore(paragraph, paragraph.FirstChild(), ast.NewString([]byte(marker)))
}

// markedLines writes a list with its markers as they were written.
func (w *answerWriter) markedLines(list *ast.List, in nesting) {
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		if first := item.FirstChild(); first != nil && first.FirstChild() != nil && first.FirstChild().Type() == ast.TypeInline {
			insertMarker(first, markerOf(item, w.source))
		}
		w.blocks(item, nesting{quoted: in.quoted, depth: in.depth})
	}
}
