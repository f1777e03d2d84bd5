package markdown

import (
	"bytes"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// A model's answer often holds lines that only look like the start of a Markdown block, such as "# of pods: 5",
// ">= 3 replicas" or a cron schedule. Parsing those as blocks would drop their first characters. This file wraps the
// block parsers of goldmark, the Markdown parser, so that such lines stay text.

// blockParsers returns goldmark's own parsers, with its own priorities, of which the lowest is tried first. Most are
// guarded, so that a line stays text if its first characters may be content and not markup.
func blockParsers() []util.PrioritizedValue {
	return []util.PrioritizedValue{
		util.Prioritized(guardedBlock{parser.NewSetextHeadingParser(), underlinesHeading}, 100), // a heading underlined with --- or ===
		util.Prioritized(guardedBlock{parser.NewThematicBreakParser(), isRule}, 200),            // a horizontal rule
		util.Prioritized(guardedBlock{parser.NewListParser(), opensList}, 300),
		util.Prioritized(parser.NewListItemParser(), 400),
		util.Prioritized(parser.NewCodeBlockParser(), 500),
		util.Prioritized(guardedBlock{parser.NewATXHeadingParser(), isHeading}, 600), // a heading that begins with #
		util.Prioritized(guardedBlock{parser.NewFencedCodeBlockParser(), opensFence}, 700),
		util.Prioritized(guardedBlock{quoteParser{parser.NewBlockquoteParser()}, opensQuote}, 800),
		util.Prioritized(parser.NewHTMLBlockParser(), 900),
		util.Prioritized(indentedParagraph{parser.NewParagraphParser()}, 1000),
	}
}

var (
	// headingText matches "Summary" and "Next steps:", but not "a: 1", "X=1" or a line that begins in lower case.
	headingText = lazy.Regexp(`^[^\p{Ll}][^:=]*:?$`)
	// ruleLine matches a horizontal rule, such as "---" or "* * *".
	ruleLine = lazy.Regexp(`^(?:-{3,}|\*{3,}|_{3,}|- - -|\* \* \*|_ _ _)$`)
	// headerRule matches what could be the line under a table's header, such as "|---|:-:|" or "---".
	headerRule = lazy.Regexp(`^[\s:|]*-[\s:|-]*$`)
	// cronLine matches a schedule that begins like a list item, such as "* 2 * * 1-5 job".
	cronLine = lazy.Regexp(`^\*(?: +[\d*][\d*/,-]*){3} +\S`)
	// hashComment matches one # before a word in lower case, as in "# of pods" or "# systemctl restart nginx".
	hashComment = lazy.Regexp(`^#\s+\p{Ll}`)
	// tildeFence matches tildes with at most a language after them, such as "~~~sh".
	tildeFence = lazy.Regexp(`^~+ *[\w+#-]*$`)
	// quoteMark matches ">", "> text" and ">text", but not ">= 3", ">500", ">>>" or ">/dev/null".
	quoteMark = lazy.Regexp("^>(?:$|[\\s\\pL*\"`\\[])")
	// quotedQuantity matches a > that may mean "more than", as in "> 5%" or "> $20".
	quotedQuantity = lazy.Regexp(`^>\s+[-+$~]?\d`)
	// quotedOrdinal matches a quoted list item, date or time, such as "> 1. first" or "> 10:30".
	quotedOrdinal = lazy.Regexp(`^>\s+\d+(?:[.)]\s|[-:/]\d)`)
)

// candidate is a line that may open a block.
type candidate struct {
	line   []byte   // without the spaces around it
	parent ast.Node // what the block would stand in
	above  []byte   // the line before, if this one could continue its paragraph, and otherwise nil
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

// underlinesHeading reports whether a line of - or = makes a heading of the line above. The line between two YAML
// documents does not, and nor does a lone - or =.
func underlinesHeading(c candidate) bool {
	return len(c.line) >= 3 && headingText().Match(c.above)
}

// isRule is true only for a plain rule that neither follows a line of a paragraph nor begins a list item.
func isRule(c candidate) bool {
	return ruleLine().Match(c.line) && c.above == nil && !c.beginsItem()
}

// opensList reports whether a line that begins with a list marker opens a list. A lone marker does not, nor does a
// marker right after another, nor a cron schedule.
func opensList(c candidate) bool {
	if c.parent.Kind() == ast.KindList { // The parser of a list that is already open has to see each of its items.
		return true
	}
	return len(c.line) > 1 && !c.beginsItem() && !cronLine().Match(c.line)
}

// isHeading reports whether a line that begins with # is a heading. A comment is not, and nor is "# of pods". Nor is
// "## Ticket #", whose last # Markdown would drop as a closing mark.
func isHeading(c candidate) bool {
	words := bytes.TrimLeft(c.line, "#")
	unclosed := bytes.TrimRight(words, "#")
	opening, closing := len(c.line)-len(words), len(words)-len(unclosed) // how many # are at each end
	losesHash := closing > 0 && closing != opening && bytes.HasSuffix(unclosed, []byte(" "))
	return len(words) > 0 && !losesHash && !c.beginsItem() && !hashComment().Match(c.line)
}

// opensFence reports whether a line opens fenced code. Backticks always may. Tildes may only if more tildes follow in
// the answer, because a compiler also uses them to underline an error.
func opensFence(c candidate) bool {
	if !bytes.HasPrefix(c.line, []byte("~")) {
		return true
	}
	return tildeFence().Match(c.line) && bytes.Contains(c.below, []byte("~~~"))
}

// opensQuote reports whether a line that begins with > opens a quote. A comparison, a redirection and a prompt do not.
func opensQuote(c candidate) bool {
	compares := quotedQuantity().Match(c.line) && !quotedOrdinal().Match(c.line)
	return quoteMark().Match(c.line) && !compares && !c.beginsItem()
}

// quoteParser goes on with a quote only at a real quote mark. So a line such as ">= 3" below a quote keeps its >.
type quoteParser struct{ parser.BlockParser }

func (q quoteParser) Continue(node ast.Node, in text.Reader, pc parser.Context) parser.State {
	line, _ := in.PeekLine()
	if !quoteMark().Match(bytes.TrimSpace(line)) {
		return parser.Close
	}
	return q.BlockParser.Continue(node, in, pc)
}

// pipeTable turns a paragraph into a table only if the line of dashes under the header has a | in it. It wraps goldmark's
// transformer for tables, which does not require that.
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

// Close lets goldmark trim the paragraph's lines, and then moves the start of each back to where it was.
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
