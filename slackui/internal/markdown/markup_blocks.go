package markdown

import (
	"bytes"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// blockParsers returns goldmark's own parsers, in its order. Most are guarded, so that a line stays text if its first
// characters may be content and not markup.
func blockParsers() []util.PrioritizedValue {
	return []util.PrioritizedValue{
		util.Prioritized(guardedBlock{parser.NewSetextHeadingParser(), underlinesHeading}, 100),
		util.Prioritized(guardedBlock{parser.NewThematicBreakParser(), isRule}, 200),
		util.Prioritized(guardedBlock{parser.NewListParser(), opensList}, 300),
		util.Prioritized(parser.NewListItemParser(), 400),
		util.Prioritized(parser.NewCodeBlockParser(), 500),
		util.Prioritized(guardedBlock{parser.NewATXHeadingParser(), isHeading}, 600),
		util.Prioritized(guardedBlock{parser.NewFencedCodeBlockParser(), opensFence}, 700),
		util.Prioritized(guardedBlock{quoteParser{parser.NewBlockquoteParser()}, opensQuote}, 800),
		util.Prioritized(parser.NewHTMLBlockParser(), 900),
		util.Prioritized(indentedParagraph{parser.NewParagraphParser()}, 1000),
	}
}

var (
	headingText    = lazy.Regexp(`^[^\p{Ll}][^:=]*:?$`)
	ruleLine       = lazy.Regexp(`^(?:-{3,}|\*{3,}|_{3,}|- - -|\* \* \*|_ _ _)$`)
	headerRule     = lazy.Regexp(`^[\s:|]*-[\s:|-]*$`)
	cronLine       = lazy.Regexp(`^\*(?: +[\d*][\d*/,-]*){3} +\S`)
	hashComment    = lazy.Regexp(`^#\s+\p{Ll}`)
	tildeFence     = lazy.Regexp(`^~+ *[\w+#-]*$`)
	quoteMark      = lazy.Regexp("^>(?:$|[\\s\\pL*\"`\\[])")
	quotedQuantity = lazy.Regexp(`^>\s+[-+$~]?\d`)
	quotedOrdinal  = lazy.Regexp(`^>\s+\d+(?:[.)]\s|[-:/]\d)`) // a list item, a date or a time
)

// candidate is a line that may open a block.
type candidate struct {
	line   []byte   // without the spaces around it
	parent ast.Node // what the block would stand in
	above  []byte   // the line before, if this one could continue its paragraph
	below  []byte   // the rest of the answer
}

// beginsItem reports whether the line is the first text after a list marker.
func (c candidate) beginsItem() bool {
	return c.parent.Kind() == ast.KindListItem && !c.parent.HasChildren()
}

// guardedBlock opens a block only on the lines that it accepts.
type guardedBlock struct {
	parser.BlockParser
	accepts func(candidate) bool
}

func (g guardedBlock) Open(parent ast.Node, in text.Reader, pc parser.Context) (ast.Node, parser.State) {
	line, at := in.PeekLine()
	c := candidate{line: bytes.TrimSpace(line), parent: parent, below: in.Source()[at.Stop:]}
	if last := pc.LastOpenedBlock().Node; ast.IsParagraph(last) && last.Parent() == parent {
		above := last.Lines().At(last.Lines().Len() - 1)
		c.above = bytes.TrimSpace(above.Value(in.Source()))
	}
	if !g.accepts(c) {
		return nil, parser.NoChildren
	}
	return g.BlockParser.Open(parent, in, pc)
}

// underlinesHeading is false for the line between two YAML documents, and for a lone - or =.
func underlinesHeading(c candidate) bool {
	return len(c.line) >= 3 && headingText().Match(c.above)
}

// isRule is true only for a plain rule that neither follows a line of a paragraph nor begins a list item.
func isRule(c candidate) bool {
	return ruleLine().Match(c.line) && c.above == nil && !c.beginsItem()
}

// opensList is false for a lone marker, for a marker right after another, and for a cron schedule. It is always true
// inside a list, whose parser has to see each of its items.
func opensList(c candidate) bool {
	return c.parent.Kind() == ast.KindList || len(c.line) > 1 && !c.beginsItem() && !cronLine().Match(c.line)
}

// isHeading is false for "# of pods", for a comment, and where a last # would be dropped as a closing mark.
func isHeading(c candidate) bool {
	words := bytes.TrimLeft(c.line, "#")
	unclosed := bytes.TrimRight(words, "#")
	opening, closing := len(c.line)-len(words), len(words)-len(unclosed)
	losesHash := closing > 0 && closing != opening && bytes.HasSuffix(unclosed, []byte(" "))
	return len(words) > 0 && !losesHash && !c.beginsItem() && !hashComment().Match(c.line)
}

// opensFence is false for the tildes with which a compiler underlines an error.
func opensFence(c candidate) bool {
	return !bytes.HasPrefix(c.line, []byte("~")) || tildeFence().Match(c.line) && bytes.Contains(c.below, []byte("~~~"))
}

// opensQuote is false for a comparison, a redirection and a prompt.
func opensQuote(c candidate) bool {
	compares := quotedQuantity().Match(c.line) && !quotedOrdinal().Match(c.line)
	return quoteMark().Match(c.line) && !compares && !c.beginsItem()
}

// quoteParser leaves the > of a line such as ">= 3" in the text of the quote above it.
type quoteParser struct{ parser.BlockParser }

func (q quoteParser) Continue(node ast.Node, in text.Reader, pc parser.Context) parser.State {
	line, _ := in.PeekLine()
	if !quoteMark().Match(bytes.TrimSpace(line)) {
		return parser.Close
	}
	return q.BlockParser.Continue(node, in, pc)
}

// pipeTable does not take a line of dashes with no pipe for the rule under a table's header.
type pipeTable struct{ parser.ParagraphTransformer }

func (t pipeTable) Transform(node *ast.Paragraph, in text.Reader, pc parser.Context) {
	for i := 1; i < node.Lines().Len(); i++ {
		at := node.Lines().At(i)
		line := at.Value(in.Source())
		if !headerRule().Match(line) {
			continue
		}
		if bytes.Contains(line, []byte("|")) {
			t.ParagraphTransformer.Transform(node, in, pc)
		}
		return
	}
}

// indentedParagraph keeps each line's indentation, beyond that of the list or quote that it stands in.
type indentedParagraph struct{ parser.BlockParser }

func (p indentedParagraph) Close(node ast.Node, in text.Reader, pc parser.Context) {
	lines := node.Lines()
	starts := make([]int, lines.Len())
	for i := range starts {
		starts[i] = lines.At(i).Start
	}
	p.BlockParser.Close(node, in, pc)
	for i, start := range starts {
		lines.Set(i, text.NewSegment(start, lines.At(i).Stop))
	}
}
