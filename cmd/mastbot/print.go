package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// row is one line of the output of printRows.
type row struct{ name, value string }

// printRows prints names and values in two columns, and leaves out the rows that have no value. Invisible characters in a
// value are made visible, and its further lines stay in the second column.
func printRows(out io.Writer, rows []row) error {
	const padding = 1 // spaces between the columns
	table := tabwriter.NewWriter(out, 0, 0, padding, ' ', 0)
	for _, r := range rows {
		if r.value != "" {
			value := strings.ReplaceAll(plaintext.SpellInvisible(r.value), "\n", "\n\t")
			_, _ = fmt.Fprintf(table, "%s:\t%s\n", r.name, value)
		}
	}
	return table.Flush()
}

// newTable returns a writer that lines up tab-separated columns, two spaces apart. It prints when it is flushed.
func newTable(out io.Writer) *tabwriter.Writer {
	return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
}
