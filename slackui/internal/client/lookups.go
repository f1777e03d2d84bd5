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

// This file turns names that a person types, such as @ana and #approvals, into Slack IDs for mastbot init. Slack cannot
// look up a name, so these functions read its whole lists of users and channels.

// PeopleNamed returns the people behind some handles, each a user's or a user group's, without the @. It leaves
// out guests, bots, people of other organisations and deactivated accounts. Each person's Name is their own handle.
// It fails if a handle is unknown or ambiguous.
func (c *Client) PeopleNamed(ctx context.Context, handles ...string) (found []approval.Person, _ error) {
	if len(handles) == 0 {
		return nil, nil
	}
	users, groups, err := c.usersAndGroups(ctx)
	if err != nil {
		return nil, err
	}
	users = slices.DeleteFunc(users, func(u slack.User) bool {
		isGuest := u.IsRestricted || u.IsUltraRestricted
		return u.Deleted || u.IsBot || isGuest || u.IsStranger
	})
	for _, handle := range handles {
		ids, err := c.idsForHandle(ctx, users, groups, handle)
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

// usersAndGroups lists the users and the user groups of every workspace. A user who is in several is listed once.
func (c *Client) usersAndGroups(ctx context.Context) (users []slack.User, groups []slack.UserGroup, _ error) {
	teams, err := c.workspaces(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, team := range teams {
		members, err := c.API.GetUsersContext(ctx, slack.GetUsersOptionLimit(pageLimit), slack.GetUsersOptionTeamID(team))
		if err != nil {
			return nil, nil, err
		}
		users = append(users, members...)
		teamGroups, err := c.API.GetUserGroupsContext(ctx, slack.GetUserGroupsOptionTeamID(team))
		// A workspace whose plan or scopes give no user groups counts as having none.
		hasNoGroups := slices.Contains([]string{"plan_upgrade_required", "paid_teams_only", "missing_scope"}, ErrorCode(err))
		if err != nil && !hasNoGroups {
			return nil, nil, err
		}
		groups = append(groups, teamGroups...)
	}
	slices.SortStableFunc(users, func(a, b slack.User) int { return strings.Compare(a.ID, b.ID) })
	return slices.CompactFunc(users, func(a, b slack.User) bool { return a.ID == b.ID }), groups, nil
}

// pageLimit is the most items that Slack gives in one page of a list.
const pageLimit = 999

// idsForHandle returns the ID of the one user with a handle or display name, or the members of the group with that handle.
func (c *Client) idsForHandle(ctx context.Context, users []slack.User, groups []slack.UserGroup, handle string) (ids []string, _ error) {
	for _, u := range users {
		shownAs := cmp.Or(u.Profile.DisplayName, u.RealName, u.Profile.RealName)
		if strings.EqualFold(u.Name, handle) || strings.EqualFold(shownAs, handle) {
			ids = append(ids, u.ID)
		}
	}
	group := slices.IndexFunc(groups, func(g slack.UserGroup) bool { return strings.EqualFold(g.Handle, handle) })
	switch {
	case len(ids) > 1, len(ids) == 1 && group >= 0: // Anyone can choose a display name, so it is unsafe to pick one match.
		return nil, errors.New("more than one account or group goes by that; give the member ID")
	case group >= 0:
		return c.GroupMembers(ctx, groups[group].ID)
	case ids == nil:
		return nil, errors.New("no full member or user group goes by that")
	}
	return ids, nil
}

// ChannelNamed returns the ID of the unarchived channel with a name, given without the #. Case is ignored.
func (c *Client) ChannelNamed(ctx context.Context, name string) (string, error) {
	teams, err := c.workspaces(ctx)
	if err != nil {
		return "", err
	}
	var ids []string
	for _, team := range teams {
		id, err := c.channelIn(ctx, team, name)
		if err != nil {
			return "", fmt.Errorf("#%s: %w", name, err)
		}
		if id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	switch len(ids) {
	case 0:
		return "", fmt.Errorf("#%s: there is no such channel; if it is private, invite the bot first", name)
	case 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("#%s: more than one workspace has such a channel; give its ID", name)
}

// channelIn is ChannelNamed for one workspace. It returns "" if there is no such channel.
func (c *Client) channelIn(ctx context.Context, team, name string) (string, error) {
	query := &slack.GetConversationsParameters{
		TeamID:          team,
		Types:           []string{"public_channel", "private_channel"},
		ExcludeArchived: true,
		Limit:           pageLimit,
	}
	hasName := func(channel slack.Channel) bool { return strings.EqualFold(channel.Name, name) }
	for {
		channels, cursor, err := c.API.GetConversationsContext(ctx, query)
		if i := slices.IndexFunc(channels, hasName); i >= 0 {
			return channels[i].ID, nil
		}
		query.Cursor = cursor
		if err != nil || cursor == "" {
			return "", err
		}
	}
}
