package report

import (
	"bufio"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file writes a report in each format except HTML, which is in html.go. Each change is written as the log is read.
// Invisible characters are spelled out, so that no text can hide anything.

// Write writes a report as text, html, csv or json. It returns the Summary, which a CSV has no room for.
func Write(ctx context.Context, w io.Writer, source Source, format string) (*Summary, error) {
	var write func(context.Context, *bufio.Writer, Source) (*Summary, error)
	switch format {
	case "text":
		write = writeText
	case "html":
		write = writeHTML
	case "csv":
		write = writeCSV
	case "json":
		write = writeJSON
	default:
		return nil, fmt.Errorf("the format %q is not text, html, csv or json", format)
	}
	// A bufio.Writer keeps the first error of any write for Flush, so the formats need not check each write.
	out := bufio.NewWriterSize(w, 64<<10)
	summary, err := write(ctx, out, source)
	flushErr := out.Flush()
	if err != nil {
		return summary, err
	}
	return summary, flushErr
}

// summarize calls visit with each selected change, as [Changes] does, and returns their Summary.
func summarize(ctx context.Context, source Source, visit func(*Change) error) (*Summary, error) {
	summary := newSummary()
	condition, err := Changes(ctx, source, func(c *Change) error {
		summary.add(c)
		return visit(c)
	})
	summary.finish(condition, source.Filter)
	return summary, err
}

// writeText writes a paragraph for each change, and then the summary.
func writeText(ctx context.Context, out *bufio.Writer, source Source) (*Summary, error) {
	s, err := summarize(ctx, source, func(c *Change) error {
		_, err := out.WriteString(changeText(c) + "\n\n")
		return err
	})
	if err != nil {
		return s, err
	}
	return s, writeSummaryText(out, s, scope(source.Filter))
}

// changeText returns a change's paragraph: its time and call, and then its diff and the rest on indented lines.
func changeText(c *Change) string {
	lines := []string{c.When() + "  " + c.Call()}
	for line := range strings.Lines(c.ShownDiff()) {
		lines = append(lines, "| "+strings.TrimSuffix(line, "\n"))
	}
	lines = append(lines,
		"asked by "+c.AskedBy()+" · "+c.Decision(),
		strings.TrimSpace(c.Ending()+". "+c.Why()),
		c.Details())
	return strings.Join(lines, "\n    ")
}

// writeSummaryText writes the totals, a table of the rules, and notes. scope is a sentence on what the report covers.
func writeSummaryText(out *bufio.Writer, s *Summary, scope string) error {
	_, _ = fmt.Fprintf(out, "%s\nAsked for: %d. Ran, or may have: %d. Of those, with no card: %d.\n\n",
		scope, s.Changes, s.Ran, s.Applied)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "RULE\tCALLS\tCARDS\tMEDIAN WAIT\tREJECTED\tEDITED\tAPPROVED IN 5 S\tWENT WRONG")
	var notes []string
	for _, r := range s.Rules {
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%d\t%d\t%d\t%d\n",
			oneLine(r.Name), r.Calls, r.Cards, r.Wait(), r.Rejected, r.Edited, r.Quick, r.Troubled)
		if r.Advice != "" {
			notes = append(notes, oneLine(r.Name)+": "+r.Advice)
		}
	}
	_ = table.Flush()
	notes = append(notes, "This report cannot see:\n- "+strings.Join(s.CannotSee, "\n- "))
	_, err := out.WriteString("\n" + strings.Join(notes, "\n\n") + "\n")
	return err
}

// writeJSON writes {"filter":...,"changes":[...],"summary":...} in pieces, so that the changes are never all in memory.
func writeJSON(ctx context.Context, out *bufio.Writer, source Source) (*Summary, error) {
	_, _ = fmt.Fprintf(out, `{"filter":%s,"changes":[`, plaintext.SpellInvisibleInJSON(jsonval.Compact(source.Filter)))
	separator := "\n"
	s, err := summarize(ctx, source, func(c *Change) error {
		_, err := out.WriteString(separator + plaintext.SpellInvisibleInJSON(jsonval.Compact(c)))
		separator = ",\n"
		return err
	})
	if err != nil {
		return s, err
	}
	_, err = fmt.Fprintf(out, "\n],\"summary\":%s}\n", plaintext.SpellInvisibleInJSON(jsonval.Compact(s)))
	return s, err
}

// columns are those of the CSV.
var columns = []struct {
	name string
	of   func(*Change) string
}{
	{"time", func(c *Change) string { return c.Time.UTC().Format(time.RFC3339) }},
	{"request", func(c *Change) string { return c.Request }},
	{"record", func(c *Change) string { return strconv.FormatInt(c.Record, 10) }},
	{"requester", func(c *Change) string { return c.Requester }},
	{"caller", func(c *Change) string { return c.Caller }},
	{"origin", func(c *Change) string { return string(c.Origin) }},
	{"server", func(c *Change) string { return c.Server }},
	{"tool", func(c *Change) string { return c.Tool }},
	{"args", func(c *Change) string { return jsonval.Compact(c.Args) }},
	{"diff", func(c *Change) string { return strings.Join(c.Diff, "\n") }},
	{"had_card", func(c *Change) string {
		if c.CardUnknown { // its records do not say
			return ""
		}
		return strconv.FormatBool(c.HadCard)
	}},
	{"approvers", func(c *Change) string { return strings.Join(c.Approvers, ", ") }},
	{"edited_by", func(c *Change) string { return c.EditedBy }},
	{"rejected_by", func(c *Change) string { return c.RejectedBy }},
	{"waited_seconds", func(c *Change) string { return strconv.FormatFloat(c.Waited, 'f', 1, 64) }},
	{"outcome", func(c *Change) string { return c.Outcome }},
	{"finding", func(c *Change) string { return string(c.Finding) }},
	{"undoes", func(c *Change) string { return c.Undoes }},
	{"reason", func(c *Change) string { return c.Reason }},
	{"note", func(c *Change) string { return c.Note }},
	{"rule", func(c *Change) string { return c.Rule }},
	{"policy", func(c *Change) string { return c.Policy }},
	{"diff_omitted", func(c *Change) string { return strconv.Itoa(c.DiffOmitted) }},
}

func writeCSV(ctx context.Context, out *bufio.Writer, source Source) (*Summary, error) {
	rows := csv.NewWriter(out)
	defer rows.Flush()
	row := make([]string, len(columns))
	for i, column := range columns {
		row[i] = column.name
	}
	_ = rows.Write(row)
	return summarize(ctx, source, func(c *Change) error {
		for i, column := range columns {
			row[i] = cell(column.of(c))
		}
		return rows.Write(row)
	})
}

// cell keeps a spreadsheet from taking a text for a formula, by putting an apostrophe before one that begins like one.
func cell(text string) string {
	text = plaintext.SpellInvisible(text)
	if strings.IndexAny(strings.TrimLeftFunc(text, unicode.IsSpace), "=+-@＝＋－＠") == 0 {
		return "'" + text
	}
	return text
}
