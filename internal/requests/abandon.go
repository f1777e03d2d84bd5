package requests

import (
	"context"
	"errors"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// Abandon ends every open request as unknown, and returns their IDs.
// Run it after restoring a backup, before any replica starts: the backup cannot
// know what ran after it was taken, so even a request that looks pending may have run.
func Abandon(ctx context.Context, store Store) (ids []string, faults error) {
	for listed, err := range store.OpenRequests(ctx) {
		if err == nil {
			err = abandon(ctx, store, listed.ID)
		}
		if err == nil {
			ids = append(ids, listed.ID)
		}
		faults = errors.Join(faults, err)
		if err != nil && !errors.Is(err, work.ErrUnreadable) {
			break
		}
	}
	return ids, faults
}

func abandon(ctx context.Context, store Store, id string) error {
	plan, now, err := store.Plan(ctx, id)
	if err != nil || plan.Find(id).State.Ended() {
		return err
	}
	r, commit := plan.Find(id), &work.Commit{Label: work.LabelOperator, Barrier: true}
	r.State = approval.Unknown
	c := Change{commit: commit, now: now, retention: DefaultRetention}
	c.close(r, approval.Ending{State: approval.Unknown, Reason: "An operator ended it after Redis was restored from a backup."})
	return store.Commit(ctx, commit)
}
