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

//go:embed page.html
var pageText string

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"spell": plaintext.Spell, "tone": tone}).Parse(pageText))
})

// bar is one value of a chart. Percent is its share of the largest.
type bar struct {
	Label          string
	Count, Percent int
}

// head is all of the page that comes before the changes.
type head struct {
	*Summary
	Scope                   string
	ByOutcome, ByRule, Days []bar
	// FirstDay and LastDay label Days, and BusiestDay is its tallest bar.
	FirstDay, LastDay string
	BusiestDay        bar
}

// writeHTML reads the log twice, since the summary comes first. Both readings stop at the same record, so that they agree.
func writeHTML(ctx context.Context, out *bufio.Writer, source Source) (_ *Summary, err error) {
	source.last, err = source.Log.LastAudit(ctx)
	if err != nil {
		return nil, err
	}
	s, err := summarize(ctx, source, func(*Change) error { return nil })
	if err == nil {
		err = page().ExecuteTemplate(out, "head", headOf(s, scope(source.Filter)))
	}
	if err == nil {
		_, err = Changes(ctx, source, func(c *Change) error { return page().ExecuteTemplate(out, "change", c) })
	}
	if err != nil {
		return s, err
	}
	return s, page().ExecuteTemplate(out, "foot", s)
}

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
		scale(chart)
	}
	return h
}

// dayBars has a bar for each day from first to last, or for the last year of them.
func dayBars(counts map[string]int, first, last string) (bars []bar) {
	const mostDays = 366
	day, _ := time.Parse(time.DateOnly, last) // the keys are made in that form
	for ; len(bars) < mostDays && day.Format(time.DateOnly) >= first; day = day.AddDate(0, 0, -1) {
		label := day.Format(time.DateOnly)
		bars = append(bars, bar{Label: label, Count: counts[label]})
	}
	slices.Reverse(bars)
	return bars
}

func scale(bars []bar) {
	largest := 1
	for _, b := range bars {
		largest = max(largest, b.Count)
	}
	for i, b := range bars {
		bars[i].Percent = (100*b.Count + largest - 1) / largest
	}
}

// tone is the class that colours an outcome, given its postcheck's finding.
func tone(outcome string, finding approval.Finding) string {
	switch state := approval.State(outcome); {
	case state == approval.Failed, state == approval.Unknown, finding == approval.CheckFailed:
		return "bad"
	case state == approval.Succeeded && finding != approval.CheckUnreadable:
		return "good"
	}
	return "plain"
}
