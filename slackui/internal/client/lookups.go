package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
)

// PeopleNamed returns the people behind some handles, each a user's or a user group's, without the @. It leaves
// out guests, bots, strangers and deactivated accounts. Each person's Name is their own handle. It fails if a
// handle is unknown or ambiguous.
func (c *Client) PeopleNamed(ctx context.Context, handles ...string) (found []approval.Person, _ error) {
	users, err := c.API.GetUsersContext(ctx, slack.GetUsersOptionLimit(1000))
	if err != nil {
		return nil, err
	}
	users = slices.DeleteFunc(users, func(u slack.User) bool {
		return u.Deleted || u.IsBot || u.IsRestricted || u.IsUltraRestricted || u.IsStranger
	})
	for _, handle := range handles {
		ids, err := c.idsBehind(ctx, users, handle)
		if err != nil {
			return nil, fmt.Errorf("@%s: %w", handle, err)
		}
		for _, u := range users {
			if slices.Contains(ids, u.ID) {
				found = append(found, approval.Person{Name: u.Name, SlackID: u.ID})
			}
		}
	}
	return found, nil
}

func (c *Client) idsBehind(ctx context.Context, users []slack.User, handle string) (ids []string, _ error) {
	for _, u := range users {
		if strings.EqualFold(u.Name, handle) || strings.EqualFold(u.Profile.DisplayName, handle) {
			ids = append(ids, u.ID)
		}
	}
	groups, err := c.API.GetUserGroupsContext(ctx)
	group := slices.IndexFunc(groups, func(g slack.UserGroup) bool { return strings.EqualFold(g.Handle, handle) })
	switch {
	case len(ids) > 1, len(ids) == 1 && group >= 0: // anyone can choose a display name
		return nil, errors.New("more than one account or group goes by that; give the member ID")
	case group >= 0:
		return c.GroupMembers(ctx, groups[group].ID)
	case ids == nil:
		return nil, cmp.Or(err, errors.New("no full member or user group goes by that"))
	}
	return ids, nil
}

// ChannelNamed returns the ID of the unarchived channel with a name, given without the #. Case is ignored.
func (c *Client) ChannelNamed(ctx context.Context, name string) (string, error) {
	for query := (&slack.GetConversationsParameters{Types: []string{"public_channel", "private_channel"}, ExcludeArchived: true, Limit: 1000}); ; {
		channels, cursor, err := c.API.GetConversationsContext(ctx, query)
		if i := slices.IndexFunc(channels, func(channel slack.Channel) bool { return strings.EqualFold(channel.Name, name) }); i >= 0 {
			return channels[i].ID, nil
		}
		query.Cursor = cursor
		if err != nil || cursor == "" {
			return "", fmt.Errorf("#%s: %w", name, cmp.Or(err, errors.New("there is no such channel; if it is private, invite the bot first")))
		}
	}
}
