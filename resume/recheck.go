package resume

import (
	"context"
	"fmt"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
)

// recheck checks an approved request once more, under the configuration and the
// world as they are now, and lapses it in c if it may no longer run.
func (w *worker) recheck(ctx context.Context, c *change, r *approval.Request) error {
	terms, denial := w.cfg.Policy.Terms(r.Call)
	switch {
	case c.endIfOverdue(r):
		return nil
	case denial != nil:
		c.lapse(r, "Policy now denies it: "+denial.Error())
		return nil
	case len(r.Votes) == 0:
		if w.onMutation() != gate.OnMutationApply {
			c.lapse(r, "Policy no longer applies calls without approval.")
		}
		return nil
	}
	p, err := w.panel(ctx, r, terms)
	if err != nil {
		return err
	}
	t, err := w.tally(ctx, p, r.Votes)
	if err != nil {
		return err
	}
	if approval.Unfilled(terms.Seats, t.voices) > 0 {
		c.lapse(r, shortOfVotes(t.void))
	} else if moved := w.pinMoved(ctx, r); ctx.Err() != nil {
		return ctx.Err()
	} else if moved != "" {
		c.lapse(r, moved)
	}
	r.Terms.Rule, r.Terms.Policy = terms.Rule, terms.Policy
	return nil
}

func shortOfVotes(void []approval.Person) string {
	if len(void) == 0 {
		return "Policy now needs approvals that it does not have."
	}
	var names []string
	for _, person := range void {
		names = append(names, person.String())
	}
	return strings.Join(names, " and ") + " approved it, but may no longer approve."
}

// pinMoved says why a request's pinned value no longer holds, or is "" if it does.
func (w *worker) pinMoved(ctx context.Context, r *approval.Request) string {
	then := r.Preview
	if then == nil || !then.Pinned {
		if w.cfg.Policy.Previewer(r.Call).Pins() {
			return "Policy now pins the state that this call depends on, which its card did not show."
		}
		return ""
	}
	if then.Pin == "" {
		return "Its pinned state could not be read when the card was made: " + then.Failure
	}
	switch now := w.preview(ctx, r.Call, r.Salt, w.mask().With(r.Mask), previewTimeout); {
	case now == nil || !now.Pinned:
		return "Its pinned state cannot be read, as policy no longer pins it."
	case now.Pin == "":
		return "Its pinned state cannot be read: " + now.Failure
	case now.Pin != then.Pin:
		return fmt.Sprintf("Things changed since the card was made: the pinned value was %s and is now %s.", then.PinText, now.PinText)
	}
	return ""
}
