package resume

import (
	"context"

	"github.com/mastbot/mastbot/internal/work"
)

// Abandon ends every open request as unknown, and returns their IDs.
// Run it after restoring a backup, before any replica starts: the backup cannot
// know what ran after it was taken.
func Abandon(ctx context.Context, store Store) (ids []string, _ error) {
	for listed, err := range store.OpenRequests(ctx) {
		if err != nil {
			return ids, err
		}
		fresh, now, err := store.Requests(ctx, listed.ID)
		if err != nil {
			return ids, err
		}
		r, c := fresh[0], change{now: now, Commit: work.Commit{Barrier: true}}
		if r.State.Ended() {
			continue
		}
		r.Abandon(now, "An operator ended it after Redis was restored from a backup.")
		c.save(r)
		c.audit(r, r.EndRecord())
		if err := store.Commit(ctx, &c.Commit); err != nil {
			return ids, err
		}
		ids = append(ids, r.ID)
	}
	return ids, nil
}
