// Package slackid tells Slack's kinds of ID apart by their form. It never asks Slack, so an ID that passes may
// not exist.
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

// IsChannel reports whether id has the form of a public or private channel's ID. A direct message's ID, which
// begins with D, does not.
func IsChannel(id string) bool { return channel.MatchString(id) }

// IsUser reports whether id has the form of a user's ID.
func IsUser(id string) bool { return user.MatchString(id) }
