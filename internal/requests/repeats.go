package requests

import (
	"context"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// This file decides what the same call means when it comes through the gateway again. MCP has no
// idempotency key, so a repeat may be a client resending, or another agent on the same token.
//
// A resend "joins" the earlier request: it waits for that one's outcome, and makes no new request. A Hold is a
// connection that waits in this way. An outcome is "owed" until it has been handed to a client, and "collected" after.

const (
	// replayFor is how long a repeat gets an outcome that was never handed over.
	replayFor = 10 * time.Minute
	// resendWithin is how long after an outcome was handed over a repeat may still be a client's resend.
	resendWithin = 30 * time.Second
	// mentionFor is how long after an outcome was handed over a repeat's card says that it is a repeat.
	mentionFor = 10 * time.Minute
)

// toJoin returns the ID of the earlier request that a question should join, or "" if it needs a new one. The earlier
// request must be for the same call or plan, and be open or have an outcome that the caller is still owed. No other
// connection may be waiting for it. If that is not known yet, the error is an otherHoldError. Ask then probes the
// hold that it names, to see whether that still has its connection, and tries again.
//
// digest identifies the question's call or plan, and own is the question's hold, which remembers what it has probed.
func (recent *recentRequests) toJoin(digest string, now time.Time, own *Hold) (string, error) {
	for _, e := range recent.Entries {
		// Only the caller's latest outcome is replayed. After any other call, the same one may be meant anew, as in
		// scaling to 2, to 3 and to 2 again.
		isLatest := e.firstStepID() == recent.Entries[len(recent.Entries)-1].firstStepID()
		canReplay := isLatest && e.Owed && e.State.MayHaveRun() && now.Sub(e.Ended) < replayFor
		// A lone call has no FirstStepID. Its Digests are those of the call as it was asked for, and as it was edited.
		isSame := e.PlanDigest == digest || (e.FirstStepID == "" && slices.Contains(e.Digests, digest))
		canJoin := isSame && (!e.State.Ended() || canReplay)
		if !canJoin {
			continue
		}
		waiting, probed := own.others[e.HeldBy.ID]
		switch {
		case !now.Before(e.HeldBy.Until): // it has no hold, or that has run out
			return e.firstStepID(), nil
		case !probed:
			return "", otherHoldError{by: e.HeldBy}
		case !waiting: // its hold has lost its connection
			return e.firstStepID(), nil
		}
		// Another connection still waits for this request, so look for a later one.
	}
	return "", nil
}

// join answers a question with the earlier request id, which toJoin chose. It stores by as the hold that now waits
// for that request, and for the rest of its plan.
func (s *Service) join(ctx context.Context, a Answer, recent *recentRequests, id string, by storedHold) (Answer, error) {
	for _, e := range recent.Entries {
		if e.firstStepID() == id {
			e.HeldBy = by
		}
	}
	commit := &work.Commit{Label: work.LabelDelivery}
	recent.save(commit)
	if err := s.cfg.Store.Commit(ctx, commit); err != nil {
		return a, err
	}
	return s.answerWithEarlier(ctx, a, id)
}

// findRepeated returns the caller's earlier request for the call with this digest, if that is open or its outcome was
// handed over within mentionFor. Otherwise it returns nil.
func (s *Service) findRepeated(ctx context.Context, recent *recentRequests, digest string) (*approval.Sibling, error) {
	for _, e := range slices.Backward(recent.open()) {
		if slices.Contains(e.Digests, digest) {
			return &approval.Sibling{ID: e.ID, State: e.State}, nil
		}
	}
	collected, err := collectedCalls.Read(ctx, s.cfg.Store, digest)
	if err != nil || !collected.Exists() {
		return nil, err
	}
	return &collected.Data, nil
}

// mayBeResent reports whether a repeat of an earlier request could be its client sending that again.
func mayBeResent(earlier *approval.Sibling, now time.Time) bool {
	return earlier != nil && (!earlier.State.Ended() || now.Sub(earlier.Collected) < resendWithin)
}

// collectedCalls holds a call's latest request whose outcome was handed over, by the call's digest, which includes its
// caller. Each is deleted after mentionFor, so findRepeated need not check its age.
var collectedCalls = work.Kind[approval.Sibling]{Prefix: "collected:", Life: mentionFor}
