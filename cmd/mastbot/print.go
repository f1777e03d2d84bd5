package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// printRows prints names and values in two columns, leaving out the empty ones.
func printRows(out io.Writer, rows [][2]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	for _, row := range rows {
		if row[1] != "" {
			_, _ = fmt.Fprintf(table, "%s:\t%s\n", row[0], strings.ReplaceAll(plaintext.Spell(row[1]), "\n", "\n\t"))
		}
	}
	return table.Flush()
}
