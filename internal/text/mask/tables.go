package mask

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file masks the cells of a table whose column has a secret's name, such as "password". readTable does so for a
// table in a text, and findInRows for one in JSON.

var (
	// separatedHeader fits id,name,password, with commas or tabs. drawnHeader fits id | name | password. In both,
	// the first group is the character that separates the columns.
	separatedHeader = lazy.Regexp(`^"?\w+"?(?:([,\t])"?\w+"?)+\s*$`)
	drawnHeader     = lazy.Regexp(`^[\w\s]*(\|)[\w\s|]*$`)
	// drawnRule fits a line such as ---+---.
	drawnRule = lazy.Regexp(`^[\s|+:]*-[\s|+:-]*$`)
	// quotedCell fits a whole cell of CSV in quotes, such as "Doe, ""J""", and what ends it. Its group is the cell.
	quotedCell = lazy.Regexp(`^("(?:[^"]|"")*")(?:[,\t\r\n]|$)`)
)

// readTable finds the values under secret columns, if this line is a table's header: of CSV, or of a table that a
// database's client or Markdown draws. It reports whether the line is part of a table. It is called for each secret key
// that has no value after it.
func (s *scan) readTable() bool {
	const longestHeader = 2000
	header := s.text[s.lineStart:s.lineEnd]
	alreadyRead := s.lineStart < max(s.tableEnd, s.headerEnd) // a line may hold several secret keys
	if alreadyRead || len(header) > longestHeader {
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
	separator := match[1]
	var columns []strength
	for name := range strings.SplitSeq(header, separator) {
		columns = append(columns, s.mask.strengthOf(strings.Trim(name, "\" \r\n")))
	}
	s.tableEnd = s.lineEnd
	for s.tableEnd < len(s.text) {
		row, cells := firstRow(s.text[s.tableEnd:], separator)
		// A drawn line, or a row with too many cells, is passed over. A row with too few ends the table.
		if len(cells) == len(columns) && !drawnRule().MatchString(row) {
			s.readRow(s.tableEnd, cells, columns)
		} else if len(cells) < len(columns) && !drawnRule().MatchString(row) {
			break
		}
		s.tableEnd += len(row)
	}
	return true
}

// firstRow returns the row that a table's text begins with, and its cells as they are written. Except in a drawn
// table, a cell in quotes may hold separators and line breaks.
func firstRow(text, separator string) (row string, cells []string) {
	for start := 0; ; {
		end := start
		if separator != "|" && strings.HasPrefix(text[start:], `"`) {
			if match := quotedCell().FindStringSubmatch(text[start:]); match != nil {
				end += len(match[1])
			}
		}
		n := strings.IndexAny(text[end:], separator+"\n")
		if n < 0 {
			return text, append(cells, text[start:])
		}
		end += n
		cells = append(cells, text[start:end])
		start = end + 1
		if text[end] == '\n' {
			return text[:start], cells
		}
	}
}

// readRow notes the secrets in cells, the first of which begins at an offset. One byte separates each from the next.
func (s *scan) readRow(at int, cells []string, columns []strength) {
	for i, cell := range cells {
		value := strings.Trim(cell, "\"` \r\n")
		start := at + strings.Index(cell, value)
		found := s.addValue(start, start+len(value), columns[i], noVariable)
		if found != nil {
			// If the text is run, a cell may be part of a command.
			found.trust = min(found.trust, sureAsData)
		}
		at += len(cell) + 1
	}
}

// findInRows says what to hide in a query's result, such as {"columns": ["id", "password"], "rows": [[1, "x"]]}. If
// no column is secret, or the rows do not fit the columns, it reads rows as any other list.
func (w *walker) findInRows(rows []any, columns any, around surroundings) (hidden *Hidden) {
	names, _ := columns.([]any)
	strengths := make([]strength, len(names))
	for i, name := range names {
		// A column is either its name, or an object such as {"name": "id"}. So one of the two texts is empty.
		described, _ := name.(jsonval.Object)
		strengths[i] = w.mask.strengthOf(scalarText(name) + nameInObject(described))
	}
	misfits := func(row any) bool {
		cells, _ := row.([]any)
		return len(cells) != len(names)
	}
	if len(names) == 0 || slices.Max(strengths) == ordinary || slices.ContainsFunc(rows, misfits) {
		return w.findInList(rows, around)
	}
	for r, row := range rows {
		cells, _ := row.([]any)
		var inRow *Hidden
		for i, cell := range cells {
			aroundCell := around
			aroundCell.secrecy = max(around.secrecy, strengths[i])
			aroundCell.guessed = true // a column's name is weaker evidence than a key
			inRow = inRow.withItem(i, w.findInValue(cell, aroundCell))
		}
		hidden = hidden.withItem(r, inRow)
	}
	return hidden
}
