package mask

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

var (
	// In both kinds of header, the first group is the character that separates the columns.
	separatedHeader = lazy.Regexp(`^"?\w+"?(?:([,\t])"?\w+"?)+\s*$`)
	drawnHeader     = lazy.Regexp(`^[\w\s]*(\|)[\w\s|]*$`)
	// drawnRule fits a line such as ---+---.
	drawnRule = lazy.Regexp(`^[\s|+:]*-[\s|+:-]*$`)
)

// readTable finds the values under secret columns, if this line is a table's header: of CSV, or of a
// table that a database's client or Markdown draws. It reports whether the line is part of a table.
func (s *scan) readTable() bool {
	const longestHeader = 2000
	header := s.text[s.lineStart:s.lineEnd]
	if s.lineStart < max(s.tableEnd, s.headerEnd) || len(header) > longestHeader {
		return s.lineStart < s.tableEnd
	}
	s.headerEnd = s.lineEnd
	next, _, _ := strings.Cut(s.text[s.lineEnd:min(s.lineEnd+longestHeader, len(s.text))], "\n")
	match := separatedHeader().FindStringSubmatch(header)
	if match == nil && drawnRule().MatchString(next) {
		match = drawnHeader().FindStringSubmatch(header)
	}
	if match == nil || next == "" {
		return false
	}
	var columns []strength
	for name := range strings.SplitSeq(header, match[1]) {
		columns = append(columns, s.mask.strengthOf(strings.Trim(name, "\" \r\n")))
	}
	s.tableEnd = s.lineEnd
	for row := range strings.Lines(s.text[s.lineEnd:]) {
		if cells := strings.Split(row, match[1]); len(cells) == len(columns) && !drawnRule().MatchString(row) {
			s.readRow(s.tableEnd, cells, columns)
		} else if len(cells) < len(columns) && !drawnRule().MatchString(row) {
			break
		}
		s.tableEnd += len(row)
	}
	return true
}

// readRow notes the secrets in cells, the first of which begins at a place. One byte separates each from the next.
func (s *scan) readRow(at int, cells []string, columns []strength) {
	for i, cell := range cells {
		value := strings.Trim(cell, "\"` \r\n")
		start := at + strings.Index(cell, value)
		if found := s.addValue(start, start+len(value), columns[i], ""); found != nil {
			found.trust = min(found.trust, sureAsData)
		}
		at += len(cell) + 1
	}
}

// rows reads a query's result that names its columns once, and gives each row as a list.
func (k *finder) rows(rows []any, columns any, at place) (hidden *Hidden) {
	names, _ := columns.([]any)
	strengths := make([]strength, len(names))
	for i, name := range names {
		described, _ := name.(jsonval.Object)
		strengths[i] = k.mask.strengthOf(scalarText(name) + pairName(described))
	}
	isRow := func(row any) bool {
		cells, _ := row.([]any)
		return len(cells) == len(names)
	}
	if len(names) == 0 || slices.Max(strengths) == ordinary || slices.IndexFunc(rows, func(row any) bool { return !isRow(row) }) >= 0 {
		return k.list(rows, at)
	}
	for r, row := range rows {
		cells, _ := row.([]any)
		var inRow *Hidden
		for i, cell := range cells {
			own := at
			own.secrecy = max(at.secrecy, strengths[i])
			own.guessed = true
			inRow = inRow.withItem(i, k.value(cell, own))
		}
		hidden = hidden.withItem(r, inRow)
	}
	return hidden
}
