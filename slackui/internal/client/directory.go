package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mastbot/mastbot/slackui/internal/render"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/slack-go/slack"
	"golang.org/x/sync/singleflight"

	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file asks Slack about users, user groups and channels while the bot runs. The answers decide who may vote and
// where a card may go. They are cached briefly, because one click needs several and Slack limits how often it is asked.

// cacheTTL is how long an answer about a person or channel is believed, and so how long someone who was removed in
// Slack can still count.
const cacheTTL = 10 * time.Second

// onlyKey is the key in a cache that holds a single answer.
const onlyKey = ""

// directory is embedded in Client. It holds one cache for each kind of lookup.
type directory struct {
	members        cache[people.Member]           // by user ID
	groups         cache[[]string]                // the user IDs in each user group
	channels       cache[*slack.Channel]          // by channel ID
	links          cache[string]                  // permalinks, by channel and timestamp
	byEmail        cache[string]                  // user IDs
	channelMembers cache[[]string]                // the user IDs in each channel
	teams          cache[[]string]                // the workspaces of a Grid organisation, under onlyKey
	identity       cache[*slack.AuthTestResponse] // who the bot is, under onlyKey
}

// cache holds the answers of one Web API method, and shares a fetch among those who ask at once. It keeps no
// errors. The zero value is ready to use.
type cache[T any] struct {
	once    sync.Once
	entries *lru.Cache[string, cached[T]]
	flights singleflight.Group
	// limitedUntil is when Slack's last rate limit on this method ends, in Unix nanoseconds.
	limitedUntil atomic.Int64
}

type cached[T any] struct {
	value   T
	askedAt time.Time // when its fetch began
}

// get returns the value under key if it is younger than maxAge, and otherwise fetches it. While Slack's rate limit
// lasts, it fails without a fetch. A fetch that outlasts ctx goes on, so that a second try finds its answer.
func (c *cache[T]) get(
	ctx context.Context, key string, maxAge time.Duration, fetch func(context.Context) (T, error),
) (value T, err error) {
	const maxEntries = 2048
	c.once.Do(func() { c.entries, _ = lru.New[string, cached[T]](maxEntries) })
	if entry, ok := c.entries.Get(key); ok && time.Since(entry.askedAt) < maxAge {
		return entry.value, nil
	}
	if wait := time.Until(time.Unix(0, c.limitedUntil.Load())); wait > 0 {
		return value, &slack.RateLimitedError{RetryAfter: wait}
	}
	fetched := c.flights.DoChan(key, func() (any, error) {
		askedAt := time.Now()
		value, err := fetch(context.WithoutCancel(ctx))
		if wait, limited := RateLimited(err); limited {
			c.limitedUntil.Store(time.Now().Add(wait).UnixNano())
		} else if err == nil {
			c.entries.Add(key, cached[T]{value: value, askedAt: askedAt})
		}
		return value, err
	})
	select {
	case <-ctx.Done():
		return value, ctx.Err()
	case result := <-fetched:
		value, _ = result.Val.(T)
		return value, result.Err
	}
}

// Member says who a user is. The result's WhyBarred is "" only for a full member of the bot's workspace or Grid
// organisation. An unknown user is barred, and is not an error.
func (c *Client) Member(ctx context.Context, userID string) (people.Member, error) {
	return c.members.get(ctx, userID, cacheTTL, func(ctx context.Context) (people.Member, error) {
		m := people.Member{IDs: []string{userID}}
		self, err := c.Identify(ctx)
		if err != nil {
			return m, err
		}
		user, err := c.API.GetUserInfoContext(ctx, userID)
		switch code := ErrorCode(err); {
		case code == "user_not_found", code == "user_not_visible":
			m.WhyBarred = "not a user of this workspace"
			return m, nil
		case err != nil:
			return m, err
		case user.ID == "":
			return m, errors.New("users.info named no user")
		}
		m.IDs = append(m.IDs, user.ID, user.Enterprise.ID) // In a Grid organisation, one user can have several IDs.
		m.IDs = slices.DeleteFunc(m.IDs, func(id string) bool { return id == "" })
		m.Name = user.Name
		org := self.EnterpriseID
		inOurWorkspace := user.TeamID == self.TeamID
		inOurOrg := org != "" && (user.TeamID == org || user.Enterprise.EnterpriseID == org)
		switch {
		case user.Deleted:
			m.WhyBarred = people.Deactivated
		case user.IsBot, user.ID == "USLACKBOT":
			m.WhyBarred = people.Bot
		case user.IsStranger, !inOurWorkspace && !inOurOrg:
			m.WhyBarred = "from another workspace"
		case user.IsRestricted, user.IsUltraRestricted:
			m.WhyBarred = "a guest"
		}
		return m, nil
	})
}

// GroupMembers lists the users in a Slack user group. A deleted group has none.
func (c *Client) GroupMembers(ctx context.Context, userGroupID string) ([]string, error) {
	return c.groups.get(ctx, userGroupID, cacheTTL, func(ctx context.Context) ([]string, error) {
		teams, err := c.workspaces(ctx)
		if err != nil {
			return nil, err
		}
		for _, team := range teams {
			members, err := c.API.GetUserGroupMembersContext(ctx, userGroupID, slack.GetUserGroupMembersOptionTeamID(team))
			if ErrorCode(err) != "no_such_subteam" { // With that code, the group may be in another workspace.
				return members, err
			}
		}
		return nil, nil
	})
}

// workspaces lists the workspace IDs of an install that spans a Grid organisation. Slack's API calls them teams. For any
// other install it returns one empty ID, so that a loop over the result makes one call that names no workspace.
func (c *Client) workspaces(ctx context.Context) ([]string, error) {
	self, err := c.Identify(ctx)
	if err != nil || strings.HasPrefix(self.TeamID, "T") { // A workspace's ID begins with T, and an organisation's with E.
		return []string{""}, err
	}
	return c.teams.get(ctx, onlyKey, 10*time.Minute, func(ctx context.Context) (ids []string, _ error) {
		var query slack.ListTeamsParameters
		for {
			teams, cursor, err := c.API.ListTeamsContext(ctx, query)
			for _, team := range teams {
				ids = append(ids, team.ID)
			}
			query.Cursor = cursor
			if err != nil || cursor == "" {
				return ids, err
			}
		}
	})
}

// ChannelMembers lists the IDs of the users in a channel.
func (c *Client) ChannelMembers(ctx context.Context, channel string) ([]string, error) {
	return c.channelMembers.get(ctx, channel, cacheTTL, func(ctx context.Context) (all []string, _ error) {
		query := &slack.GetUsersInConversationParameters{ChannelID: channel, Limit: 1000}
		for {
			page, cursor, err := c.API.GetUsersInConversationContext(ctx, query)
			all = append(all, page...)
			query.Cursor = cursor
			if err != nil || cursor == "" {
				return all, err
			}
		}
	})
}

// IsDirect reports whether a conversation is a direct or group message. If Slack does not say, it is taken for one.
func (c *Client) IsDirect(ctx context.Context, id string) bool {
	if !slackid.IsChannel(id) {
		return true
	}
	channel, err := c.channelInfo(ctx, id)
	return err != nil || channel.IsIM || channel.IsMpIM
}

func (c *Client) channelInfo(ctx context.Context, id string) (*slack.Channel, error) {
	return c.channels.get(ctx, id, cacheTTL, func(ctx context.Context) (*slack.Channel, error) {
		return c.API.GetConversationInfoContext(ctx, &slack.GetConversationInfoInput{ChannelID: id})
	})
}

// EmailScope is the scope for UserWithAddress. A bot needs it only to find people by the address in their JWT.
const EmailScope = "users:read.email"

// UserWithAddress returns the ID of the user with an email address, or "" if there is none.
func (c *Client) UserWithAddress(ctx context.Context, email string) (string, error) {
	return c.byEmail.get(ctx, email, 5*time.Minute, func(ctx context.Context) (string, error) {
		user, err := c.API.GetUserByEmailContext(ctx, email)
		if ErrorCode(err) == "users_not_found" {
			return "", nil
		}
		if err != nil {
			return "", err
		}
		return user.ID, nil
	})
}

// CheckUnshared returns [ErrShared] if a channel is shared with another organisation, or is about to be. Any other
// error means that Slack did not say.
func (c *Client) CheckUnshared(ctx context.Context, id string) error {
	if !slackid.IsChannel(id) { // a direct message, which the bot has only with full members
		return nil
	}
	channel, err := c.channelInfo(ctx, id)
	if err != nil {
		return err
	}
	if channel.IsExtShared || channel.IsPendingExtShared {
		return ErrShared
	}
	return nil
}

// CheckChannel returns nil if cards can be posted to a channel, and otherwise why not. It bypasses the cache.
func (c *Client) CheckChannel(ctx context.Context, id string) error {
	channel, err := c.API.GetConversationInfoContext(ctx, &slack.GetConversationInfoInput{ChannelID: id})
	switch {
	case ErrorCode(err) == "channel_not_found":
		return fmt.Errorf("it does not exist, or is private and the bot is not in it; check the ID, or /invite @%s there", c.selfOrPlaceholder().User)
	case err != nil:
		return err
	case channel.IsExtShared, channel.IsPendingExtShared:
		return fmt.Errorf("%w; use one that is not", ErrShared)
	case channel.IsArchived:
		return errors.New("it is archived; unarchive it or use another")
	case !channel.IsMember:
		return fmt.Errorf("the bot is not in it; /invite @%s there", c.selfOrPlaceholder().User)
	}
	return nil
}

// Link returns a mrkdwn link to a message, or to its channel if Slack gives no permalink in time. label is not escaped.
func (c *Client) Link(ctx context.Context, at outgoing.Location, label string) string {
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	address, err := c.links.get(ctx, at.Channel+at.TS, 24*time.Hour, func(ctx context.Context) (string, error) {
		return c.API.GetPermalinkContext(ctx, &slack.PermalinkParameters{Channel: at.Channel, Ts: at.TS})
	})
	if err != nil || address == "" {
		return label + " in <#" + at.Channel + ">"
	}
	return "<" + render.Escape(address) + "|" + label + ">"
}
