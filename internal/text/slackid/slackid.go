// Package slackid knows what Slack's IDs look like.
package slackid

import (
	"regexp"
)

var (
	user      = regexp.MustCompile(`^[UW][A-Z0-9]{2,}$`)
	userGroup = regexp.MustCompile(`^S[A-Z0-9]{2,}$`)
	channel   = regexp.MustCompile(`^[CG][A-Z0-9]{2,}$`)
)

// IsUserGroup reports whether id has the form of a user group's ID.
func IsUserGroup(id string) bool { return userGroup.MatchString(id) }

// IsChannel reports whether id has the form of a channel's ID.
func IsChannel(id string) bool { return channel.MatchString(id) }

// IsUser reports whether id has the form of a user's ID.
func IsUser(id string) bool { return user.MatchString(id) }
