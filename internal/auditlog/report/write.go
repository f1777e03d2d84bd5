package report

import (
	"bufio"
	"cmp"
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

// Write writes a report as text, html, csv or json. It returns the Summary, which a CSV has no room for.
func Write(ctx context.Context, w io.Writer, source Source, format string) (*Summary, error) {
	write := map[string]func(context.Context, *bufio.Writer, Source) (*Summary, error){
		"text": writeText, "html": writeHTML, "csv": writeCSV, "json": writeJSON,
	}[format]
	if write == nil {
		return nil, fmt.Errorf("the format %q is not text, html, csv or json", format)
	}
	out := bufio.NewWriterSize(w, 64<<10) // which keeps the first error of any write
	summary, err := write(ctx, out, source)
	return summary, cmp.Or(err, out.Flush())
}

// summarize is Changes, which also sums them up.
func summarize(ctx context.Context, source Source, visit func(*Change) error) (*Summary, error) {
	summary := newSummary()
	findings, err := Changes(ctx, source, func(c *Change) error {
		summary.add(c)
		return visit(c)
	})
	summary.finish(findings)
	return summary, err
}

func writeText(ctx context.Context, out *bufio.Writer, source Source) (*Summary, error) {
	s, err := summarize(ctx, source, func(c *Change) error {
		const indent = "\n    "
		lines := []string{c.When() + "  " + c.Call()}
		for line := range strings.Lines(c.Saw()) {
			lines = append(lines, "| "+strings.TrimSuffix(line, "\n"))
		}
		lines = append(lines, "asked by "+c.AskedBy()+" · "+c.Decision(), strings.TrimSpace(c.Ending()+". "+c.Why()), c.Under())
		_, err := out.WriteString(strings.Join(lines, indent) + "\n\n")
		return err
	})
	if err != nil {
		return s, err
	}
	_, _ = fmt.Fprintf(out, "%s\nAsked for: %d. Ran, or may have: %d. Of those, with no card: %d.\n\n", scope(source.Filter), s.Changes, s.Ran, s.Applied)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "RULE\tCALLS\tCARDS\tMEDIAN WAIT\tREJECTED\tEDITED\tAPPROVED IN 5 S\tWENT WRONG")
	var notes []string
	for _, r := range s.Rules {
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%d\t%d\t%d\t%d\n", oneLine(r.Name), r.Calls, r.Cards, r.Wait(), r.Rejected, r.Edited, r.Quick, r.Troubled)
		if r.Advice != "" {
			notes = append(notes, oneLine(r.Name)+": "+r.Advice)
		}
	}
	_ = table.Flush()
	notes = append(notes, "This report cannot see:\n- "+strings.Join(s.CannotSee, "\n- "))
	_, err = out.WriteString("\n" + strings.Join(notes, "\n\n") + "\n")
	return s, err
}

func writeJSON(ctx context.Context, out *bufio.Writer, source Source) (*Summary, error) {
	_, _ = fmt.Fprintf(out, `{"filter":%s,"changes":[`, plaintext.SpellJSON(jsonval.Compact(source.Filter)))
	separator := "\n"
	s, err := summarize(ctx, source, func(c *Change) error {
		_, err := out.WriteString(separator + plaintext.SpellJSON(jsonval.Compact(c)))
		separator = ",\n"
		return err
	})
	if err == nil {
		_, err = fmt.Fprintf(out, "\n],\"summary\":%s}\n", plaintext.SpellJSON(jsonval.Compact(s)))
	}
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
		if c.CardUnknown {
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
	text = plaintext.Spell(text)
	if strings.IndexAny(strings.TrimLeftFunc(text, unicode.IsSpace), "=+-@＝＋－＠") == 0 {
		return "'" + text
	}
	return text
}
