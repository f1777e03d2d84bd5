package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

// This file keeps two different Slack bots from sharing one Redis database. It also helps commands to say which
// database they are about to act on, and whether a bot uses it.

// Own records that the store belongs to bot, a Slack bot's user ID, if it has no owner yet. If another bot owns it,
// the error wraps [ErrOwned].
func (s *Store) Own(ctx context.Context, bot string) error {
	var owner *redis.StringCmd
	// The error is ignored, since a full Redis refuses this write and can still say who its owner is.
	_ = s.client.HSetNX(ctx, guardKey, ownerField, bot)
	if err := s.roundTrip(ctx, noWait, func(p redis.Pipeliner) { owner = p.HGet(ctx, guardKey, ownerField) }); err != nil {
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
func (s *Store) Disown(ctx context.Context) error {
	return s.client.HDel(ctx, guardKey, ownerField).Err()
}

// Used reports whether a bot has ever started on this database, or anything was committed to it.
func (s *Store) Used(ctx context.Context) (bool, error) {
	found, err := s.client.Exists(ctx, formatKey, guardKey, replicasKey).Result()
	return found > 0, err
}

// Describe names the database and the address in URL, for people, as in "database 0 at host:6379". It holds no password.
func (o Options) Describe() string {
	u, err := url.Parse(strings.TrimSpace(o.URL))
	if err != nil {
		return "the database in REDIS_URL"
	}
	database := cmp.Or(u.Query().Get("db"), strings.Trim(u.Path, "/"), "0")
	if master := u.Query().Get("master_name"); master != "" {
		return fmt.Sprintf("database %s of %s, by the Sentinel at %s", database, master, u.Host)
	}
	return fmt.Sprintf("database %s at %s", database, u.Host)
}
