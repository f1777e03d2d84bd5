// Package report joins the audit log's records into one row for each change, and writes those for people to read.
//
// It keeps only the requests that are open at each point of the log, so its memory does not grow with the rows. Text
// from people, models and tools stays text in every format. Start with [Changes] and [Write].
package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/auditlog"
)

// Change is one call that an agent asked to make, and what became of it. All of it is masked.
type Change struct {
	// Time is when it started. For one that did not, it is when it ended, or else when it was asked for.
	Time    time.Time `json:"time"`
	Request string    `json:"request"`
	// Record is the number of its first record.
	Record      int64           `json:"record"`
	Requester   string          `json:"requester,omitempty"`
	Caller      string          `json:"caller,omitempty"`
	Origin      approval.Origin `json:"origin,omitempty"`
	Server      string          `json:"server,omitempty"`
	Tool        string          `json:"tool"`
	Args        approval.Args   `json:"args"`
	Diff        []string        `json:"diff,omitempty"`
	DiffOmitted int             `json:"diff_omitted,omitempty"` // how many more lines the diff had, which were not kept
	Undoes      string          `json:"undoes,omitempty"`       // the ID of the request that it takes back
	// HadCard is not set for a call that policy applied or denied.
	HadCard bool `json:"had_card"`
	// CardUnknown is set if its records do not show whether it had a card. Either an earlier release wrote them, or the
	// first of them were trimmed from the log.
	CardUnknown bool `json:"card_unknown,omitempty"`
	// Approvers are those whose votes for it were not made void, even if they were too few or it was then rejected.
	Approvers  []string `json:"approvers,omitempty"`
	EditedBy   string   `json:"edited_by,omitempty"`
	RejectedBy string   `json:"rejected_by,omitempty"`
	// Waited is how long it waited for its verdict, if it got one.
	Waited float64 `json:"waited_seconds,omitempty"`
	// Outcome is a request's state, or denied or dry_run.
	Outcome string           `json:"outcome"`
	Reason  string           `json:"reason,omitempty"`
	Note    string           `json:"note,omitempty"`
	Finding approval.Finding `json:"finding,omitempty"` // that of its postcheck
	Rule    string           `json:"rule,omitempty"`
	Policy  string           `json:"policy,omitempty"` // the policy's digest

	// Asked is the record of its call as that last stood: requested, edited, denied or dry_run.
	Asked approval.Record `json:"-"`
	// involved is set if the filter's person is in any of its records, or if the filter names nobody.
	involved bool
	// firstRule is the rule of its call as that was proposed. An edit can move it to another.
	firstRule         string
	revision          int  // that of its call as it last stood
	hasStartRecord    bool // the log has the record of its start
	lacksFirstRecords bool // the log lacks the record in which it was asked for
}

// Source is a log, and the part of it to report on.
type Source struct {
	Log    auditlog.Log
	Signer auditlog.Signer
	Filter auditlog.Filter

	// last, if set, is the number of the last record to look at. It makes two readings of a growing log agree.
	last *int64
}

// Changes calls visit with each selected change, as it ends. Those that are still open come last.
func Changes(ctx context.Context, source Source, visit func(*Change) error) (auditlog.LogCondition, error) {
	open := map[string]*Change{} // by request ID
	finish := func(c *Change) error {
		delete(open, c.Request)
		if !c.isSelectedBy(source.Filter) {
			return nil
		}
		c.CardUnknown = !c.HadCard && !c.showsNoCard()
		return visit(c)
	}
	const fromTheStart = 0 // a selected change may have begun before the filter's time
	condition, err := auditlog.Read(ctx, source.Log, source.Signer, fromTheStart, func(r approval.Record) error {
		if source.last != nil && r.Seq > *source.last {
			return nil
		}
		c := open[r.Request]
		if c == nil {
			if !mayBegin(r) {
				return nil
			}
			c = newChange(r)
			open[r.Request] = c
		}
		c.involved = c.involved || source.Filter.Involves(r)
		voidOnSameCard(open, c, c.voidedBy(r))
		isLast := c.add(r)
		if isLast {
			return finish(c)
		}
		return nil
	})
	if err != nil {
		return condition, err
	}
	oldestFirst := func(a, b *Change) int { return cmp.Compare(a.Record, b.Record) }
	for _, c := range slices.SortedFunc(maps.Values(open), oldestFirst) {
		if err := finish(c); err != nil {
			return condition, err
		}
	}
	return condition, nil
}

// voidOnSameCard takes some people's votes off the other open changes that share c's card. A vote is for a whole card,
// but the log may note that it is void in the record of only one step.
func voidOnSameCard(open map[string]*Change, c *Change, voided []approval.Person) {
	for _, voter := range voided {
		for _, other := range open {
			if other != c && other.card() == c.card() {
				other.removeVote(voter)
			}
		}
	}
}

// card returns the ID of its card, which is that of the first request on it.
func (c *Change) card() string { return cmp.Or(c.Asked.Card, c.Request) }

// voidedBy lists the people whose votes are void after a record that has yet to be added. A record's Voided leaves out its
// own actor, who loses a vote only by an edit that casts no new one.
func (c *Change) voidedBy(r approval.Record) []approval.Person {
	if c.isRevisedBy(r) && r.NoVote {
		return append([]approval.Person{r.Actor}, r.Voided...)
	}
	return r.Voided
}

// isRevisedBy reports whether a record that has yet to be added changes the call. The event "edited" is also that of a
// mere note, and of a vote that came with an edit to another step on the card.
func (c *Change) isRevisedBy(r approval.Record) bool {
	return r.Event == approval.EventEdited && r.Revision > c.revision
}

// showsNoCard reports whether its records would have shown a card, if it had had one.
func (c *Change) showsNoCard() bool {
	switch {
	case c.lacksFirstRecords: // only these endings are sure to list the approvers
		return slices.Contains([]approval.State{approval.Succeeded, approval.Failed, approval.Unreported}, approval.State(c.Outcome))
	case c.Asked.Event == approval.EventRequested && c.Asked.Origin == "":
		// An earlier release recorded no origin, and no sign of a card before the first vote.
		return c.hasStartRecord
	}
	return true
}

// isSelectedBy reports whether a change passes a filter. It is enough for one of its rules to match.
func (c *Change) isSelectedBy(filter auditlog.Filter) bool {
	matchesNames := slices.ContainsFunc(c.rules(), func(rule string) bool {
		return filter.MatchesNames(approval.Record{Tool: c.Tool, Rule: rule, Server: c.Server, Caller: c.Caller})
	})
	return c.involved && filter.MatchesTime(c.Time) && matchesNames
}

// mayBegin reports whether a record can be the first of a change. Earlier ones may have been trimmed.
func mayBegin(r approval.Record) bool {
	events := []approval.Event{
		approval.EventRequested, approval.EventApproved, approval.EventEdited, approval.EventStarted,
		approval.EventDenied, approval.EventDryRun,
	}
	return slices.Contains(events, r.Event) || endsRequest(r)
}

// endsRequest reports whether a record is of a request's ending. Such an event has the name of the final state.
func endsRequest(r approval.Record) bool { return approval.State(r.Event).Ended() }

// newChange begins a change from its first record, which must then be passed to add like any other.
func newChange(r approval.Record) *Change {
	c := &Change{
		Time:              r.Time,
		Request:           r.Request,
		Record:            r.Seq,
		Caller:            r.Caller,
		Origin:            r.Origin,
		Server:            r.Server,
		Tool:              r.Tool,
		Undoes:            r.Undoes,
		Outcome:           string(approval.Pending),
		Asked:             r,
		firstRule:         r.Rule,
		revision:          1,
		lacksFirstRecords: !slices.Contains([]approval.Event{approval.EventRequested, approval.EventDenied, approval.EventDryRun}, r.Event),
	}
	if r.Requester != nil {
		c.Requester = r.Requester.String()
	}
	return c
}

// add takes in one of the change's records, and reports whether that is its last.
func (c *Change) add(r approval.Record) (isLast bool) {
	c.Rule = cmp.Or(r.Rule, c.Rule)
	c.Policy = cmp.Or(r.Policy, c.Policy)
	c.Waited = cmp.Or(r.Waited, c.Waited)
	// Only a call with a card has seats to fill (Needs), waits for a verdict, or has approvers.
	c.HadCard = c.HadCard || r.Needs != nil || r.Waited > 0 || len(r.Approvers) > 0
	if r.Args != nil {
		c.Args = r.Args
	}
	if c.isRevisedBy(r) {
		c.Asked = r
		c.EditedBy = r.Actor.String()
		c.Approvers = nil // an edit voids the earlier votes
	}
	c.revision = max(c.revision, r.Revision)
	switch r.Event {
	case approval.EventRequested:
		c.setDiff(r)
	case approval.EventApproved, approval.EventEdited:
		c.addVote(r)
	case approval.EventReminded, approval.EventEscalated, approval.EventPaged:
		c.HadCard = true
	case approval.EventStarted:
		c.Time = r.Time
		c.Outcome = string(approval.Running)
		c.hasStartRecord = true
	case approval.EventPostchecked:
		c.Finding = r.Finding
		return true
	case approval.EventDenied, approval.EventDryRun:
		c.end(r)
		return true
	}
	if endsRequest(r) {
		c.end(r)
		return !r.Checking // Checking says that the record of a postcheck will follow
	}
	return false
}

// addVote takes in the record of an approval or an edit. NoVote marks an edit that did not count as its author's vote.
func (c *Change) addVote(r approval.Record) {
	c.HadCard = true
	c.setDiff(r)
	if !r.NoVote && !slices.Contains(c.Approvers, r.Actor.String()) {
		c.Approvers = append(c.Approvers, r.Actor.String())
	}
	if r.Waited > 0 { // only the vote that completes the approval has a wait
		c.Outcome = string(approval.Approved)
	}
}

// removeVote takes a person off its Approvers, which are nil if nobody is left.
func (c *Change) removeVote(voter approval.Person) {
	c.Approvers = slices.DeleteFunc(c.Approvers, func(name string) bool { return name == voter.String() })
	if len(c.Approvers) == 0 {
		c.Approvers = nil
	}
}

func (c *Change) setDiff(r approval.Record) {
	c.Diff = r.Diff
	c.DiffOmitted = r.DiffOmitted
}

// end takes in the record that gives the change its outcome. If that lists approvers, they replace those seen so far.
func (c *Change) end(r approval.Record) {
	c.Outcome = string(r.Event)
	c.Reason = r.Reason
	c.Note = r.Note
	if !c.hasStartRecord {
		c.Time = r.Time
	}
	if r.Approvers != nil {
		c.Approvers = nil
	}
	for _, approver := range r.Approvers {
		c.Approvers = append(c.Approvers, approver.String())
	}
	switch approval.State(r.Event) {
	case approval.Rejected:
		c.RejectedBy = r.Actor.String()
	case approval.Expired:
		c.HadCard = true
	}
}

// Ran reports whether the call may have run.
func (c *Change) Ran() bool { return approval.State(c.Outcome).MayHaveRun() }

// rules lists the rule that it was proposed under, and then any other that an edit moved it to.
func (c *Change) rules() []string {
	return slices.Compact([]string{cmp.Or(c.firstRule, c.Rule), c.Rule})
}

// RequesterUnknown reports whether a person may have asked for it, although its records name none. The first release
// recorded no requester.
func (c *Change) RequesterUnknown() bool {
	return c.Origin == "" && c.Requester == "" && c.Caller == ""
}
