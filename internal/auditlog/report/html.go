package report

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"html/template"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file writes a report as one HTML page. page.html has three templates: "head" for the summary and its bar charts,
// "change" for each row, and "foot".

//go:embed page.html
var pageText string

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"spell": plaintext.SpellInvisible, "tone": tone}).Parse(pageText))
})

// bar is one value of a chart. Percent is its length, where the chart's largest bar has 100.
type bar struct {
	Label          string
	Count, Percent int
}

// head is all of the page that comes before the changes.
type head struct {
	*Summary
	Scope string // a sentence on which changes the report covers
	// These are the three charts: changes by outcome, cards by rule, and changes by day.
	ByOutcome, ByRule, Days []bar
	// FirstDay and LastDay label Days, and BusiestDay is its tallest bar.
	FirstDay, LastDay string
	BusiestDay        bar
}

// writeHTML reads the log twice, since the summary comes first. Both readings stop at the same record, so that they agree.
func writeHTML(ctx context.Context, out *bufio.Writer, source Source) (*Summary, error) {
	last, err := source.Log.LastAudit(ctx)
	if err != nil {
		return nil, err
	}
	source.last = &last
	writeNoRow := func(*Change) error { return nil }
	s, err := summarize(ctx, source, writeNoRow)
	if err != nil {
		return s, err
	}
	if err := page().ExecuteTemplate(out, "head", headOf(s, scope(source.Filter))); err != nil {
		return s, err
	}
	_, err = Changes(ctx, source, func(c *Change) error { return page().ExecuteTemplate(out, "change", c) })
	if err != nil {
		return s, err
	}
	return s, page().ExecuteTemplate(out, "foot", s)
}

// headOf makes the charts of a summary. The chart of rules has only those with the most cards, which s.Rules lists first.
func headOf(s *Summary, scope string) head {
	const mostRules = 8
	h := head{Summary: s, Scope: scope}
	for _, outcome := range slices.Sorted(maps.Keys(s.Outcomes)) {
		h.ByOutcome = append(h.ByOutcome, bar{Label: outcome, Count: s.Outcomes[outcome]})
	}
	slices.SortStableFunc(h.ByOutcome, func(a, b bar) int { return b.Count - a.Count })
	for _, r := range s.Rules[:min(len(s.Rules), mostRules)] {
		if r.Cards > 0 {
			h.ByRule = append(h.ByRule, bar{Label: r.Name, Count: r.Cards})
		}
	}
	if days := slices.Sorted(maps.Keys(s.Days)); len(days) > 0 {
		h.Days = dayBars(s.Days, days[0], days[len(days)-1])
		h.FirstDay = h.Days[0].Label
		h.LastDay = days[len(days)-1]
		h.BusiestDay = slices.MaxFunc(h.Days, func(a, b bar) int { return cmp.Compare(a.Count, b.Count) })
	}
	for _, chart := range [][]bar{h.ByOutcome, h.ByRule, h.Days} {
		setPercents(chart)
	}
	return h
}

// dayBars has a bar for each day from first to last, or for the last year of them.
func dayBars(counts map[string]int, first, last string) (bars []bar) {
	const mostDays = 366
	day, _ := time.Parse(time.DateOnly, last) // the keys are made in that form
	// It goes backwards from last. Dates in this form compare rightly as strings.
	for len(bars) < mostDays && day.Format(time.DateOnly) >= first {
		label := day.Format(time.DateOnly)
		bars = append(bars, bar{Label: label, Count: counts[label]})
		day = day.AddDate(0, 0, -1)
	}
	slices.Reverse(bars)
	return bars
}

// setPercents sets each bar's Percent. It rounds up, so that a small count still shows.
func setPercents(bars []bar) {
	largest := 1
	for _, b := range bars {
		largest = max(largest, b.Count)
	}
	for i, b := range bars {
		bars[i].Percent = (100*b.Count + largest - 1) / largest
	}
}

// tone returns the CSS class that colours an outcome, given its postcheck's finding.
func tone(outcome string, finding approval.Finding) string {
	switch state := approval.State(outcome); {
	case state == approval.Failed, state == approval.Unknown, finding == approval.CheckFailed:
		return "bad"
	case state == approval.Succeeded && finding != approval.CheckUnreadable:
		return "good"
	}
	return "plain"
}
