package requests

import (
	"context"
	"errors"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// Clear withdraws each of one caller's recent requests that has not started, and returns how many it withdrew. by gave
// the slash command, and must be an approver.
func (s *Service) Clear(ctx context.Context, by approval.Person, caller string) (int, error) {
	who, err := s.cfg.People.FindApproverOrRequester(ctx, by, nil) // with no requester, only an approver passes
	if err != nil {
		return 0, err
	}
	for {
		count, err := s.tryClear(ctx, who.Person, caller)
		if !errors.Is(err, work.ErrStale) { // if a request changed meanwhile, read them all again
			return count, err
		}
	}
}

// tryClear is one try at Clear, in one commit.
func (s *Service) tryClear(ctx context.Context, by approval.Person, caller string) (int, error) {
	defer s.lockCaller(caller)()
	recent, err := s.readRecent(ctx, caller)
	if err != nil {
		return 0, err
	}
	// A failover must not bring the requests back.
	commit := &work.Commit{Label: work.LabelVerdict, WaitForRedisReplicas: true}
	seen := map[string]bool{} // plans, by the ID of their first step
	for _, e := range recent.open() {
		if seen[e.firstStepID()] {
			continue
		}
		seen[e.firstStepID()] = true
		_, plan, now, err := s.load(ctx, e.ID)
		if errors.Is(err, work.ErrNotFound) || errors.Is(err, work.ErrUnreadable) {
			continue
		} else if err != nil {
			return 0, err
		}
		change := s.Change(commit, now)
		change.via = approval.ViaSlack
		change.Withdraw(plan, approval.Ending{By: []approval.Person{by}, Reason: "An approver withdrew all of its caller's requests."})
	}
	if commit.Empty() {
		return 0, nil
	}
	return len(commit.Requests), s.cfg.Store.Commit(ctx, commit)
}
