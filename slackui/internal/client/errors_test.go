package client

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/slack-go/slack"
)

// refusal is Slack's answer with an error code, wrapped as a caller may have it.
func refusal(code string) error { return fmt.Errorf("post: %w", slack.SlackErrorResponse{Err: code}) }

func TestWhatToDoAboutEachError(t *testing.T) {
	for _, c := range []struct {
		err           error
		failure       Failure
		closedForGood bool
		wait          time.Duration // zero unless it is a rate limit
	}{
		{err: nil, failure: Transient},
		{err: context.DeadlineExceeded, failure: Transient},
		{err: slack.StatusCodeError{Code: 502}, failure: Transient},
		{err: refusal("internal_error"), failure: Transient},
		{err: &slack.RateLimitedError{RetryAfter: time.Minute}, failure: Transient, wait: time.Minute},
		{err: slack.StatusCodeError{Code: 429}, failure: Transient, wait: time.Second},
		{err: refusal("ratelimited"), failure: Transient, wait: time.Second},
		{err: refusal("rate_limited"), failure: Transient, wait: time.Second},
		{err: refusal("token_revoked"), failure: BadToken},
		{err: refusal("missing_scope"), failure: BadToken},
		{err: refusal("not_in_channel"), failure: BadDestination},
		{err: ErrShared, failure: BadDestination},
		{err: refusal("is_archived"), failure: BadDestination, closedForGood: true},
		{err: refusal("restricted_action_thread_locked"), failure: BadDestination, closedForGood: true},
		{err: refusal("invalid_blocks"), failure: BadContent},
		{err: refusal("a_code_that_is_new"), failure: BadContent},
		{err: refusal("message_not_found"), failure: MessageGone},
	} {
		if got := Classify(c.err); got != c.failure {
			t.Errorf("%v: Classify gives %d, want %d", c.err, got, c.failure)
		}
		if got := ClosedForGood(c.err); got != c.closedForGood {
			t.Errorf("%v: ClosedForGood gives %v", c.err, got)
		}
		if wait, limited := RateLimited(c.err); wait != c.wait || limited != (c.wait > 0) {
			t.Errorf("%v: RateLimited gives %s, %v", c.err, wait, limited)
		}
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	for failures, want := range map[int]time.Duration{
		-1:   250 * time.Millisecond,
		0:    250 * time.Millisecond,
		1:    500 * time.Millisecond,
		4:    4 * time.Second,
		7:    30 * time.Second,
		1000: 30 * time.Second,
	} {
		if got := Backoff(failures, 30*time.Second); got != want {
			t.Errorf("%d failures: got %s, want %s", failures, got, want)
		}
	}
}
