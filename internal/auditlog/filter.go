package auditlog

import (
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// Filter selects the records that meet all of its fields that are set. Since is inclusive, and Until and After are
// not. The zero Filter selects all.
type Filter struct {
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	Person string    `json:"person,omitempty"` // an approver's name, a name in Slack or a Slack ID
	After  int64     `json:"after,omitempty"`  // a record's number
	// These are globs.
	Tool   string `json:"tool,omitempty"`
	Rule   string `json:"rule,omitempty"`
	Server string `json:"server,omitempty"`
	Caller string `json:"caller,omitempty"`
}

// selects reports whether a record passes the filter. It ignores After, which decides where reading begins.
func (f Filter) selects(r approval.Record) bool {
	return f.MatchesTime(r.Time) && f.MatchesNames(r) && f.Involves(r)
}

// MatchesTime reports whether a time is between Since and Until.
func (f Filter) MatchesTime(at time.Time) bool {
	return !at.Before(f.Since) && (f.Until.IsZero() || at.Before(f.Until))
}

// MatchesNames reports whether a record's tool, rule, server and caller match the filter's globs.
func (f Filter) MatchesNames(r approval.Record) bool {
	fits := func(glob, name string) bool { return glob == "" || plaintext.Glob(glob, name) }
	return fits(f.Tool, r.Tool) && fits(f.Rule, r.Rule) && fits(f.Server, r.Server) && fits(f.Caller, r.Caller)
}

// Involves reports whether the filter's person asked for, acted on or approved what a record is about. It is true if
// the filter names nobody.
func (f Filter) Involves(r approval.Record) bool {
	named := func(p approval.Person) bool {
		return slices.Contains([]string{p.Name, p.SlackName, p.SlackID}, f.Person)
	}
	if f.Person == "" {
		return true
	}
	asked := r.Requester != nil && named(*r.Requester)
	return asked || named(r.Actor) || slices.ContainsFunc(r.Approvers, named)
}
