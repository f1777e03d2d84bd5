package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// Own records that the store is one bot's, or returns an error if it is another's.
func (s *Store) Own(ctx context.Context, bot string) error {
	var owner *redis.StringCmd
	_ = s.client.HSetNX(ctx, guardKey, "owner", bot) // a full Redis refuses this, and can still say whose it is
	if err := s.trip(ctx, false, func(p redis.Pipeliner) { owner = p.HGet(ctx, guardKey, "owner") }); err != nil {
		return err
	}
	if other := owner.Val(); other != "" && other != bot {
		return fmt.Errorf("%w: the Slack bot %s uses it, and this is %s; give each its own database in REDIS_URL, "+
			"or run `mastbot store release` if the first is gone for good", ErrOwned, other, bot)
	}
	return nil
}

// ErrOwned is wrapped by the error for a store that another bot uses.
var ErrOwned = errors.New("this Redis database belongs to another bot")

// Disown lets the next bot that starts have the store.
func (s *Store) Disown(ctx context.Context) error { return s.client.HDel(ctx, guardKey, "owner").Err() }
