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

// An engineer's text is full of what Markdown takes for markup, such as *.go, 5~7, __init__ and the lines of a diff.
// Showing those as markup would lose characters. This file sets up goldmark, the Markdown parser, so that a character
// is markup only where it can hardly be anything else. markup_blocks.go does the same for whole lines.
//
// A mark is one of the characters * _ ~, and a run is a row of the same mark. A marker is a list item's bullet or number.

// lookaheadBytes is how much of a line the patterns below may read, so that a long line is not read over and over.
const lookaheadBytes = 300

// answerParser parses answers. goldmark tries the parsers with the lowest priority numbers first, so plainMarks and
// plainPunctuation see a character before goldmark's own parsers do.
var answerParser = goldmark.New(
	// It has no paragraph transformer for link definitions, which would swallow a line such as "[ERROR]: timeout".
	goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(blockParsers()...),
		parser.WithInlineParsers(append(parser.DefaultInlineParsers(),
			util.Prioritized(plainMarks{}, 1),
			util.Prioritized(plainPunctuation{}, 2),
		)...),
		// These two add goldmark's tables. pipeTable requires a | in the line of dashes under the header.
		parser.WithParagraphTransformers(util.Prioritized(pipeTable{extension.NewTableParagraphTransformer()}, 200)),
		parser.WithASTTransformers(util.Prioritized(extension.NewTableASTTransformer(), 0)),
	)),
	goldmark.WithExtensions(extension.Strikethrough),
)

var (
	// opensMarkup matches text that begins with a run that is likely to open emphasis.
	// Single marks are emphasis only around several words, since *error* is also a glob.
	// Underscores must hold a sentence, since names such as _id and class_ begin and end with them.
	opensMarkup = lazy.Regexp(`^(?:` +
		`\*{2,3}[^\s/.*~]` + // **bold, but not **/*.log
		`|~~[^\s/.*~^]` + // ~~struck, but not ~~^~~
		`|\*\pL[^*/]* [^*/]*[^*/_=-]\*` + // *not at all*, but not *prod and logs-*
		`|_\p{Lu}\p{Ll}*[ :,][^_/]*_` + // _Note: it is slow_
		`|_\pL[^_/]* [^_/]*[.!?:]_` + // _nothing was changed._
		`)`)
	// closesMarkup matches a run at the end of a word: only punctuation stands between it and a space or the line's end.
	closesMarkup = lazy.Regexp(`^(?:\*{1,3}|~~|_)(?:[.,;:!?)"']*(?:\s|$))`)
	// linkTarget matches the middle of a link to a real address, as in ](https:// or ](mailto:.
	linkTarget = lazy.Regexp(`^\]\(\s*<?(?i:[a-z][a-z\d+.-]*://|mailto:)`)
	anyWord    = lazy.Regexp(`\S+`)
	// escapedName matches a whole word such as my\_table or (max\_size), but not C:\Users\_cache.
	escapedName = lazy.Regexp(`^\(?[\pL\pN][\pL\pN.-]*(?:\\_[\pL\pN][\pL\pN.-]*)+[,;:!?).]*$`)

	// openMarksKey is where a parser.Context keeps its openMarks.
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

// openMarksIn returns the current paragraph's open marks. It starts afresh whenever goldmark itself has no run
// waiting to be closed, as at the start of a paragraph.
func openMarksIn(pc parser.Context) openMarks {
	open, ok := pc.Get(openMarksKey).(openMarks)
	if !ok || pc.LastDelimiter() == nil {
		open = openMarks{}
		pc.Set(openMarksKey, open)
	}
	return open
}

// has reports whether a run is open. The run *** counts as both * and **, here and in set.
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

// plainMarks is a goldmark inline parser. It takes a run of marks as text, unless the run opens emphasis at the start
// of a word, or closes it at the end of one. A run closes only what a run of the same marks has opened.
type plainMarks struct{}

func (plainMarks) Trigger() []byte { return []byte("*_~") }

// Parse is called with the reader at a mark. It returns the run as a text node, or nil to leave it to goldmark as markup.
func (plainMarks) Parse(_ ast.Node, in text.Reader, pc parser.Context) ast.Node {
	line, at := in.PeekLine() // the rest of the line, and where that is in the source
	before := in.PrecendingCharacter()
	near := line[:min(len(line), lookaheadBytes)]
	afterRun := bytes.TrimLeft(line, string(line[:1]))
	run := string(line[:len(line)-len(afterRun)])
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

// plainPunctuation is a goldmark inline parser that takes two things as text. One is a ]( that no URL follows, as in
// handlers[0](event). The other is a backtick between two letters, which stands for an apostrophe.
type plainPunctuation struct{}

func (plainPunctuation) Trigger() []byte { return []byte("]`") }

func (plainPunctuation) Parse(_ ast.Node, in text.Reader, _ parser.Context) ast.Node {
	line, at := in.PeekLine()
	isLetter := func(r rune) bool { return r <= unicode.MaxASCII && unicode.IsLetter(r) }
	isCall := bytes.HasPrefix(line, []byte("](")) && !linkTarget().Match(line[:min(len(line), lookaheadBytes)])
	isApostrophe := line[0] == '`' && len(line) > 1 && isLetter(rune(line[1])) && isLetter(in.PrecendingCharacter())
	if !isCall && !isApostrophe {
		return nil
	}
	in.Advance(1)
	return ast.NewTextSegment(at.WithStop(at.Start + 1))
}

// markersCarryMeaning reports whether a list's markers carry meaning, and so must be shown as written. They do if the
// list is part of a diff, or if its numbers are not just a count, as in "404. not found" and "500. broken".
func markersCarryMeaning(list *ast.List, source []byte) bool {
	isPlus := func(node ast.Node) bool {
		other, ok := node.(*ast.List)
		return ok && other.Marker == '+'
	}
	if !list.IsOrdered() { // Markdown begins a new list where the marker changes, so a diff is a + list beside a - list.
		return isPlus(list) || isPlus(list.NextSibling()) || isPlus(list.PreviousSibling())
	}
	// A list that numbers every item 1 is still a count. One with a 0, or with a number that cannot be read, is not.
	countsUp, allOnes := true, true
	for item, i := list.FirstChild(), 0; item != nil; item, i = item.NextSibling(), i+1 {
		written, _ := strconv.Atoi(strings.Trim(markerOf(item, source), " .)"))
		countsUp = countsUp && written == list.Start+i && written != 0
		allOnes = allOnes && written == 1
	}
	return !countsUp && !allOnes
}

// markerOf is what stands before a list item's text on its line, after the > of any quote that the list is in.
func markerOf(item ast.Node, source []byte) string {
	first := item.FirstChild()
	if first == nil || first.Lines().Len() == 0 {
		return ""
	}
	start := first.Lines().At(0).Start
	lineStart := bytes.LastIndexByte(source[:start], '\n') + 1
	marker := string(source[lineStart:start])
	if quoteEnd := strings.LastIndexByte(marker, '>'); quoteEnd >= 0 {
		marker = strings.TrimPrefix(marker[quoteEnd+1:], " ")
	}
	return marker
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

// writeListWithMarkers writes a list as plain paragraphs, each with its marker as it was written. It adds the markers to
// the parsed tree.
func (w *answerWriter) writeListWithMarkers(list *ast.List, in nesting) {
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		first := item.FirstChild()
		beginsWithText := first != nil && first.FirstChild() != nil && first.FirstChild().Type() == ast.TypeInline
		if beginsWithText {
			insertMarker(first, markerOf(item, w.source))
		}
		// This keeps the list's quote and indentation. It does not say that the blocks are in a list's item, as that
		// would add a second marker.
		w.writeBlocks(item, nesting{quoted: in.quoted, depth: in.depth})
	}
}
