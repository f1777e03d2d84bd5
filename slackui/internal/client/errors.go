package client

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/slack-go/slack"
)

// This file reads the errors that calls to Slack return, so that a sender knows whether to wait, try again or give up.

// RateLimited reports whether Slack asked for a wait, and how long.
func RateLimited(err error) (time.Duration, bool) {
	if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return limited.RetryAfter, true
	}
	status, _ := errors.AsType[slack.StatusCodeError](err)
	code := ErrorCode(err)
	if status.Code == http.StatusTooManyRequests || code == "ratelimited" || code == "rate_limited" {
		return time.Second, true // Slack did not say how long.
	}
	return 0, false
}

// Backoff returns the wait before another try. It is a quarter of a second, doubled for each failure, up to most.
func Backoff(failures int, most time.Duration) time.Duration {
	doublings := min(max(failures, 0), 16) // The cap keeps the shift from overflowing.
	return min(250*time.Millisecond<<doublings, most)
}

// Failure is what to do about an error from Slack.
type Failure int

const (
	// Transient means that a retry may work. A post may have gone through all the same.
	Transient Failure = iota
	// BadToken means that the token is refused or lacks a scope, which an operator must fix.
	BadToken
	// BadDestination means that the channel takes nothing until someone acts.
	BadDestination
	// BadContent means that Slack refused this message, and may take a simpler one.
	BadContent
	// MessageGone means that the message cannot be updated, and must be posted anew.
	MessageGone
)

// ErrShared is the error for a channel that another organisation can read.
var ErrShared = errors.New("the channel is shared with another organisation")

// ErrorCode returns Slack's code for an error, such as "channel_not_found". It is "" for nil, and for an error
// without one.
func ErrorCode(err error) string {
	reply, _ := errors.AsType[slack.SlackErrorResponse](err)
	return reply.Err
}

// Classify says what to do about an error. A code that it does not know is BadContent. An error with no code is
// Transient, unless it is [ErrShared]. Nil is Transient too, so check for nil first.
func Classify(err error) Failure {
	code := ErrorCode(err)
	switch code {
	case "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "missing_scope", "not_allowed_token_type":
		return BadToken
	case "channel_not_found", "not_in_channel", "user_not_found", "cannot_dm_bot",
		"is_archived", "is_inactive", "cannot_reply_to_message", "messages_tab_disabled",
		"ekm_access_denied", "access_denied", "no_permission", "team_access_not_granted":
		return BadDestination
	case "invalid_blocks", "invalid_blocks_format", "invalid_arguments", "no_text", "block_mismatch",
		"msg_too_long", "msg_blocks_too_long", "metadata_too_large":
		return BadContent
	case "message_not_found", "cant_update_message", "edit_window_closed":
		return MessageGone
	}
	// These faults go away by themselves. "" stands for an error with no code, such as a timeout.
	transientCodes := []string{
		"", "internal_error", "fatal_error", "service_unavailable", "request_timeout", "ratelimited", "rate_limited",
		"message_limit_exceeded", "team_added_to_org", "org_login_required", "update_failed", "fetch_members_failed",
	}
	switch {
	case strings.HasPrefix(code, "restricted_action"), errors.Is(err, ErrShared):
		return BadDestination
	case slices.Contains(transientCodes, code):
		return Transient
	}
	return BadContent
}

// ClosedForGood reports whether a destination will not take a message however long one waits.
func ClosedForGood(err error) bool {
	code := ErrorCode(err)
	switch code {
	case "is_archived", "is_inactive", "cannot_reply_to_message", "messages_tab_disabled":
		return true
	}
	return strings.HasPrefix(code, "restricted_action")
}

// WithReasons returns an error's text, followed by what Slack said of the payload's faults. err must not be nil.
func WithReasons(err error) string {
	reply, _ := errors.AsType[slack.SlackErrorResponse](err)
	return strings.Join(append([]string{err.Error()}, reply.ResponseMetadata.Messages...), "; ")
}
