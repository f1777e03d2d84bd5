package resume

import (
	"context"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// change is a commit being put together, at a moment of the store's clock.
type change struct {
	work.Commit
	now time.Time
}

func (c *change) empty() bool { return len(c.Requests)+len(c.Audit)+len(c.Notices) == 0 }

func (c *change) save(r *approval.Request) {
	if !slices.Contains(c.Requests, r) {
		c.Requests = append(c.Requests, r)
	}
}

// audit adds a record, and has it reported under the card and in the conversation where it belongs there.
func (c *change) audit(r *approval.Request, record approval.Record) {
	var lanes []work.Lane
	switch record.Event {
	case approval.EventRequested, approval.EventStarted, approval.EventRefused:
	case approval.EventApproved, approval.EventEdited, approval.EventReminded, approval.EventEscalated:
		lanes = []work.Lane{work.CardLane(r.ID)}
	default:
		lanes = []work.Lane{work.ThreadLane(r.Conversation)}
		if r.Terms.Channel != "" {
			lanes = append(lanes, work.CardLane(r.ID))
		}
	}
	c.Audit = append(c.Audit, work.Audit{Record: record, Lanes: lanes})
}

// record saves r, with a record of the event that changed it.
func (c *change) record(r *approval.Request, event approval.Event) {
	c.save(r)
	c.audit(r, r.Record(event, c.now, approval.Person{}))
}

func (c *change) end(r *approval.Request, e approval.Ending) {
	waiting := r.State == approval.Pending
	r.End(c.now, e)
	record := r.EndRecord()
	if waiting && e.State == approval.Rejected {
		record.Waited = c.now.Sub(r.Created).Seconds()
	}
	c.save(r)
	c.audit(r, record)
}

func (c *change) lapse(r *approval.Request, reason string) {
	c.end(r, approval.Ending{State: approval.Lapsed, Reason: reason})
}

// endIfOverdue ends a request whose deadline has passed, and reports whether it did.
func (c *change) endIfOverdue(r *approval.Request) bool {
	switch {
	case c.now.Before(r.Deadline):
		return false
	case r.State == approval.Pending:
		c.end(r, approval.Ending{State: approval.Expired, Reason: "The deadline passed."})
	case r.State == approval.Approved:
		c.lapse(r, "It was approved, but waited too long to start.")
	default:
		return false
	}
	return true
}

// withdraw ends those of the requests that have not started.
func (c *change) withdraw(requests []*approval.Request, e approval.Ending) {
	e.State = approval.Withdrawn
	for _, r := range requests {
		if r.State == approval.Pending || r.State == approval.Approved {
			c.end(r, e)
		}
	}
}

func (c *change) notify(conversation string, n work.Notice) {
	n.Lane = work.ThreadLane(conversation)
	c.Notices = append(c.Notices, n)
}

func (s *Service) commit(ctx context.Context, c *change) error {
	return s.committed(ctx, c, s.cfg.Store.Commit(ctx, &c.Commit))
}

// committed logs a change's records, unless committing it gave err.
func (s *Service) committed(ctx context.Context, c *change, err error) error {
	if err != nil {
		return err
	}
	for _, a := range c.Audit {
		s.cfg.Log.InfoContext(ctx, string(a.Event), "request", a.Request, "conversation", a.Conversation, "tool", a.Tool, "actor", a.Actor.String())
		if s.cfg.Observe != nil {
			s.cfg.Observe(a.Record)
		}
	}
	return nil
}
