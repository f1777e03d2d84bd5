package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/auditlog"
)

// This file adds a report's changes up, in all and for each rule of the policy. It also advises on the rules: which might
// do without a card, and which are approved too fast to have been read.

const (
	// An approval within quickSeconds came too soon for anyone to have read the card.
	quickSeconds = 5
	// A rule needs enoughCards approved cards before it is called a candidate for apply. It needs enoughApprovals before
	// its approvals are called too quick.
	enoughCards     = 20
	enoughApprovals = 5
)

// Summary is what a report says of all its changes together.
type Summary struct {
	Changes int `json:"changes"`
	// Ran counts the calls that may have run, and Applied those of them that are known to have had no card.
	Ran          int `json:"ran"`
	Applied      int `json:"ran_without_card"`
	FailedChecks int `json:"failed_checks"` // postchecks whose finding was "failed"
	Undos        int `json:"undos"`         // those that succeeded, and did not fail a postcheck
	// Outcomes counts the changes by outcome, and Days by their day in UTC.
	Outcomes map[string]int `json:"outcomes"`
	Days     map[string]int `json:"days"`
	// Rules has those with the most cards first.
	Rules []*Rule `json:"rules"`
	// Warnings are about the log itself.
	Warnings  []string `json:"warnings,omitempty"`
	CannotSee []string `json:"cannot_see"`

	rules map[string]*Rule
}

// Rule is how one rule's calls went. The steps of a plan can share a card, whose wait is counted once.
type Rule struct {
	Name       string  `json:"rule"`
	Calls      int     `json:"calls"`
	Cards      int     `json:"cards"`
	MedianWait float64 `json:"median_wait_seconds"`
	// Rejected and Edited count calls.
	Rejected int `json:"rejected"`
	Edited   int `json:"edited"`
	// Approved counts cards, and Quick those of them that were approved within quickSeconds.
	Approved int `json:"approved"`
	Quick    int `json:"approved_within_5s"`
	// Troubled counts the runs that failed, ended unknown, or did not pass their postcheck.
	Troubled int    `json:"went_wrong"`
	Advice   string `json:"advice,omitempty"`

	waits []float64 // in seconds, for each card that got a verdict
}

// cannotSee is what every report says that it leaves out.
var cannotSee = []string{
	"Reads, which are only in the bot's own log.",
	"Calls that a hook left to its coding agent, as leave_to_agent allows.",
	"Anything that was done without mastbot, by a person or by an agent with credentials of its own.",
	"Whether a caller that runs its own calls, through a hook or the API, ran just what was approved.",
	"What was learned of an unknown outcome later, which is in the audit log as late_result.",
	"Secrets, which are masked, and private results.",
}

func newSummary() *Summary {
	return &Summary{Outcomes: map[string]int{}, Days: map[string]int{}, Rules: []*Rule{}, CannotSee: cannotSee, rules: map[string]*Rule{}}
}

func countIf(counter *int, condition bool) {
	if condition {
		*counter++
	}
}

func (s *Summary) add(c *Change) {
	s.Changes++
	s.Outcomes[c.Outcome]++
	s.Days[c.Time.UTC().Format(time.DateOnly)]++
	countIf(&s.Ran, c.Ran())
	countIf(&s.Applied, c.Ran() && !c.HadCard && !c.CardUnknown)
	countIf(&s.FailedChecks, c.Finding == approval.CheckFailed)
	worked := approval.State(c.Outcome) == approval.Succeeded && c.Finding != approval.CheckFailed
	countIf(&s.Undos, worked && c.Undoes != "")
	for _, name := range c.rules() { // An edit can move a call to a second rule, and it then counts under both.
		if name == "" {
			continue
		}
		if s.rules[name] == nil {
			s.rules[name] = &Rule{Name: name}
		}
		s.rules[name].add(c)
	}
}

func (r *Rule) add(c *Change) {
	state := approval.State(c.Outcome)
	r.Calls++
	countIf(&r.Rejected, state == approval.Rejected)
	countIf(&r.Edited, c.EditedBy != "")
	checkDidNotPass := c.Finding != "" && c.Finding != approval.CheckPassed
	countIf(&r.Troubled, state == approval.Failed || state == approval.Unknown || checkDidNotPass)
	sharesEarlierStepsCard := c.Asked.Card != "" // The record of a call names a card only in that case.
	if !c.HadCard || sharesEarlierStepsCard {
		return
	}
	r.Cards++
	if c.Waited > 0 { // it got a verdict
		r.waits = append(r.waits, c.Waited)
		countIf(&r.Approved, state != approval.Rejected)
		countIf(&r.Quick, state != approval.Rejected && c.Waited <= quickSeconds)
	}
}

// finish is called once every change has been added. It fills in the warnings, and each rule's median wait and advice.
func (s *Summary) finish(condition auditlog.LogCondition, filter auditlog.Filter) {
	if fault := condition.Fault(); fault != nil {
		s.Warnings = append(s.Warnings, "Do not trust this report: "+fault.Error()+".")
	}
	const fromTheStart = 0 // a report reads the whole log
	s.Warnings = append(s.Warnings, condition.Gaps(fromTheStart)...)
	s.Rules = slices.AppendSeq(s.Rules, maps.Values(s.rules))
	slices.SortFunc(s.Rules, func(a, b *Rule) int { return cmp.Or(b.Cards-a.Cards, b.Calls-a.Calls, cmp.Compare(a.Name, b.Name)) })
	for _, r := range s.Rules {
		slices.Sort(r.waits)
		if n := len(r.waits); n > 0 {
			r.MedianWait = (r.waits[(n-1)/2] + r.waits[n/2]) / 2
		}
		if selectsWholeRule(filter, r.Name) {
			r.Advice = r.advice()
		}
	}
}

// selectsWholeRule reports whether a filter selects all of a rule's calls in its span of time. Advice from only some of
// them could be wrong, since the others may have been rejected.
func selectsWholeRule(f auditlog.Filter, rule string) bool {
	selectsOnlyByRule := f == auditlog.Filter{Since: f.Since, Until: f.Until, Rule: f.Rule}
	return selectsOnlyByRule && f.MatchesNames(approval.Record{Rule: rule})
}

// advice returns a sentence or two for whoever keeps the policy, or "" if there is nothing to say about the rule.
func (r *Rule) advice() string {
	isCandidate := r.Approved >= enoughCards && r.Rejected+r.Edited+r.Troubled == 0
	isTooQuick := r.Approved >= enoughApprovals && 2*r.Quick > r.Approved
	quick := fmt.Sprintf("%d of its %d approvals came within %d seconds, which is too fast to have been read.", r.Quick, r.Approved, quickSeconds)
	const candidate = "It looks like a candidate for on_mutation: apply, since none of its calls was rejected, was edited or went wrong."
	switch {
	case isCandidate && isTooQuick:
		return candidate + " But " + quick
	case isCandidate:
		return candidate
	case isTooQuick:
		return quick
	}
	return ""
}

// Wait gives the median wait in words.
func (r *Rule) Wait() string {
	if len(r.waits) == 0 {
		return "-"
	}
	return secondsInWords(r.MedianWait)
}

func secondsInWords(seconds float64) string {
	switch {
	case seconds < 10:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < 120:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*3600:
		return fmt.Sprintf("%.0f min", seconds/60)
	}
	return fmt.Sprintf("%.1f h", seconds/3600)
}
