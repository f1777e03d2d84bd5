package markdown

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/slack-go/slack"
	"github.com/yuin/goldmark/ast"
	east "github.com/yuin/goldmark/extension/ast"
)

// This file turns a Markdown table in an answer into aligned text, which is then shown as code. A | in a cell is often
// part of a command or a pattern, so a row or a cell that Markdown may have misread is shown as it was written.

// quotedPipe matches a \| inside single quotes, as in grep 'a\|b'. Its backslash may belong to the pattern, and not be
// Markdown's escape for a | in a cell.
var quotedPipe = lazy.Regexp(`'[^']*\S\\\|[^']*'`)

// tableText lays a table out as text. A column is padded to at most the width of a phone, and a longer cell is not cut.
// A row that does not divide into the table's columns is shown as written.
func (w *answerWriter) tableText(table *east.Table) string {
	const maxPadding = 40
	var rows [][]string
	widths := make([]int, len(table.Alignments))
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		isHeader := row == table.FirstChild()
		if !isHeader && !fitsColumns(row, w.source) {
			rows = append(rows, []string{string(lineFrom(row.Pos(), w.source))})
			continue
		}
		var cells []string
		for cell := row.FirstChild(); cell != nil && len(cells) < len(widths); cell = cell.NextSibling() {
			content := w.cellText(cell)
			column := len(cells)
			widths[column] = min(max(widths[column], utf8.RuneCountInString(content)), maxPadding)
			cells = append(cells, content)
		}
		rows = append(rows, cells)
	}
	var lines []string
	for _, cells := range rows {
		for i, cell := range cells {
			cells[i] = fmt.Sprintf("%-*s", widths[i], cell)
		}
		lines = append(lines, strings.TrimRight(strings.Join(cells, "  "), " "))
	}
	return strings.Join(lines, "\n")
}

// cellText returns a cell's text without its markup. Code has no styles, so what is struck out keeps its ~~ marks.
func (w *answerWriter) cellText(cell ast.Node) string {
	if written := cell.Lines().Value(w.source); quotedPipe().Match(written) {
		return string(written)
	}
	var content strings.Builder
	var noOuterStyle slack.RichTextSectionTextStyle
	for _, s := range w.spansOf(cell, noOuterStyle) {
		if s.style.Strike {
			s.text = "~~" + s.text + "~~"
		}
		content.WriteString(strings.ReplaceAll(s.text, `\|`, "|"))
	}
	return content.String()
}

// fitsColumns reports whether a row was divided into cells as its author meant. It was not if a cell ends inside
// backticks or double quotes, or if text is left after the last cell, which Markdown would drop.
func fitsColumns(row ast.Node, source []byte) bool {
	end := row.Pos() // where the last cell so far ends in source
	// The parser fills a short row with cells that have no Lines.
	for cell := row.FirstChild(); cell != nil && cell.Lines().Len() > 0; cell = cell.NextSibling() {
		written := cell.Lines().Value(source)
		if bytes.Count(written, []byte("`"))%2 == 1 || bytes.Count(written, []byte(`"`))%2 == 1 {
			return false
		}
		end = cell.Lines().At(0).Stop
	}
	return len(bytes.Trim(lineFrom(end, source), "| \t")) == 0
}

// lineFrom is the rest of the line at an offset, without the spaces around it.
func lineFrom(offset int, source []byte) []byte {
	line, _, _ := bytes.Cut(source[offset:], []byte("\n"))
	return bytes.TrimSpace(line)
}
