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

// quotedPipe is a \| whose backslash may be a pattern's, as in grep 'a\|b'.
var quotedPipe = lazy.Regexp(`'[^']*\S\\\|[^']*'`)

// table lays a table out as text. A column is padded to at most the width of a phone, and a longer cell is not cut.
// A row that does not divide into the table's columns is shown as written.
func (w *answerWriter) table(table *east.Table) string {
	const widest = 40
	var rows [][]string
	widths := make([]int, len(table.Alignments))
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		if row != table.FirstChild() && !fitsColumns(row, w.source) {
			rows = append(rows, []string{string(lineFrom(row.Pos(), w.source))})
			continue
		}
		var cells []string
		for cell := row.FirstChild(); cell != nil && len(cells) < len(widths); cell = cell.NextSibling() {
			content := w.cell(cell)
			widths[len(cells)] = min(max(widths[len(cells)], utf8.RuneCountInString(content)), widest)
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

// cell is a cell's text. A table has no styles, so what is struck out keeps its marks.
func (w *answerWriter) cell(cell ast.Node) string {
	if written := cell.Lines().Value(w.source); quotedPipe().Match(written) {
		return string(written)
	}
	var content strings.Builder
	for _, s := range w.inline(cell, slack.RichTextSectionTextStyle{}) {
		if s.style.Strike {
			s.text = "~~" + s.text + "~~"
		}
		content.WriteString(strings.ReplaceAll(s.text, `\|`, "|"))
	}
	return content.String()
}

// fitsColumns reports whether a row's cells hold all of its line, and none ends inside a code span or a quoted string.
func fitsColumns(row ast.Node, source []byte) bool {
	end := row.Pos()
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
