package requests

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

// This file is where a caller's call comes in, from the gateway, a hook or the API. Ask first has policy judge the call.
// A call that needs a request then gets an earlier one if it is a resend, is refused if it is blocked or frozen, and
// otherwise gets a new one.

// MaxSteps is how many calls a caller's plan may have.
const MaxSteps = 50

// Errors that [Service.Ask] returns in place of an answer.
var (
	ErrKeyReused = errors.New("this key was used for another call")
	ErrTooMany   = fmt.Errorf(
		"this would pass the limit of %d requests open for one caller, where each step of a plan is one; wait for some, or withdraw them",
		MaxOpen)
)

// Question is a caller asking about a call, or about a plan of several.
type Question struct {
	// Calls holds each call with its schema. They all name the same Caller and Origin.
	Calls []NewCall
	// IsPlan is set for a plan. Every step of a plan becomes a request, even a read. Without IsPlan there is one call.
	IsPlan bool
	Proof  Proof
	// Settings are the caller's entry in the configuration. For a person's own agent, they depend on that person's groups.
	Settings policy.Caller
	// Hold is the gateway connection that will wait for the request which the question makes or joins. It is nil for
	// the API and hooks.
	Hold *Hold
	// Requester is the caller's owner, if it has one.
	Requester *approval.Person
	// Reason is why the caller says that it wants the calls.
	Reason string
	// Key is an optional idempotency key. Once a question has made a request, the caller's later questions with
	// that key get the same request. With no key, only a question that has a Hold can join an earlier request.
	Key string
}

// Proof is what a caller authenticated with: a token, or else a JWT.
type Proof struct {
	TokenDigest string
	// Claims are all those of the JWT.
	Claims approval.Args
}

// shownClaims returns, masked, those claims of the caller's JWT that its settings say to show on cards and in the audit log.
func (s *Service) shownClaims(q Question) map[string]string {
	const longest = 200
	var shown map[string]string
	for _, name := range q.Settings.Show {
		if value, has := q.Proof.Claims[name]; has {
			if shown == nil {
				shown = map[string]string{}
			}
			shown[name] = plaintext.Clip(s.cfg.Mask.Text(jsonval.StringOrJSON(value)), longest)
		}
	}
	return shown
}

// caller is the name of the caller who asks.
func (q Question) caller() string { return q.Calls[0].Call.Caller }

// digest identifies the question's call, or its whole plan.
func (q Question) digest() string {
	var digests []string
	for _, c := range q.Calls {
		digests = append(digests, c.Call.Digest(q.caller()))
	}
	if len(digests) == 1 {
		return digests[0]
	}
	return approval.Digest("plan", digests)
}

// Answer is what becomes of a Question.
type Answer struct {
	calls.Judgement
	// Call is the call as it was judged. Of a plan, it is the step that was refused, or else the first.
	Call approval.Call
	// Request is set only if the decision is calls.Park. It is already approved if policy applies the call.
	// Of a plan, it is the first step.
	Request *approval.Request
	// Earlier is set if Request was made before this question.
	Earlier bool
}

// answerFor turns the judgement on one step into the answer to the whole question. If a step of a plan is refused, the
// reason says which.
func (q Question) answerFor(step int, j calls.Judgement) Answer {
	if q.IsPlan && j.Decision != calls.Park && j.Decision != calls.Apply {
		tool := plaintext.Clip(q.Calls[step].Call.Tool, 100)
		j.Reason = strings.TrimSpace(fmt.Sprintf("The whole plan is refused because of step %d (%s). %s", step+1, tool, j.Reason))
	}
	return Answer{Judgement: j, Call: q.Calls[step].Call}
}

// keyedRequest is the request that a caller's idempotency key stands for, with the digest of its question.
type keyedRequest struct{ Request, Digest string }

// callerKeys holds each idempotency key's request, by the digest of the caller and the key.
var callerKeys = work.Kind[keyedRequest]{Prefix: "key:", Life: work.IdempotencyKeyLife}

// Ask judges a caller's calls, and opens a request for each if they need one. A read is only logged. A denial or a
// dry run is audited, and makes no request. Invalid arguments and denials are reported in the Answer, not as
// errors. One refused step refuses its whole plan.
func (s *Service) Ask(ctx context.Context, q Question) (Answer, error) {
	if len(q.Calls) == 0 || len(q.Calls) > MaxSteps {
		reason := fmt.Sprintf("a plan has from 1 to %d steps, and this has %d", MaxSteps, len(q.Calls))
		return Answer{Judgement: calls.Judgement{Decision: calls.Invalid, Reason: reason}}, nil
	}
	judged := s.judgeCalls(q)
	for {
		answer, err := s.tryAsk(ctx, q, judged)
		// Another connection may be waiting for the same call. probe finds out whether it still is, and notes that in
		// q.Hold for the next try. Only a question that has a Hold can get this error.
		if other, isOther := errors.AsType[otherHoldError](err); isOther {
			err = q.Hold.probe(ctx, other.by)
			if err == nil {
				continue
			}
		}
		if !errors.Is(err, work.ErrStale) {
			return answer, err
		}
	}
}

// judgeCalls says what policy makes of a question. It answers with the most serious refusal among the calls, or else for
// the first call. It also changes q.Calls in place: each call gets its requester, its time and normalized arguments.
func (s *Service) judgeCalls(q Question) Answer {
	var answers []Answer
	for i := range q.Calls {
		c := &q.Calls[i]
		// The preview is made when the request is opened, and kept here for any retry. The salt is for its digests.
		c.cached = &cachedPreview{salt: rand.Text()}
		c.Call = c.Call.AskedBy(q.Requester, time.Now())
		var invalid error // the first thing that is wrong with the call
		c.Call.Args, invalid = approval.Normalize(c.Call.Args)
		if invalid == nil {
			invalid = cmp.Or(c.Call.CheckPlaceAndFiles(), schema.Parse(c.Schema).Validate(c.Call.Args))
		}
		ruling := s.cfg.Policy.JudgeAsked(c.Call)
		if reason := q.Settings.Refusal(c.Call); reason != "" { // the caller may not use this server or tool
			ruling = approval.Ruling{Class: approval.Denied, Reason: reason}
		}
		if q.IsPlan {
			ruling = s.cfg.Policy.AsStep(c.Call, ruling) // a read counts as a change, so that it waits for the steps before it
		}
		onMutation := calls.OnMutation(s.cfg.Policy.OnMutation(), ruling.OnMutation) // the rule's, or else the policy's
		judgement := calls.Judge(invalid, ruling, onMutation)
		answers = append(answers, q.answerFor(i, judgement))
	}
	for _, refusal := range []calls.Decision{calls.Invalid, calls.Denied, calls.DryRun} {
		if i := slices.IndexFunc(answers, func(a Answer) bool { return a.Decision == refusal }); i >= 0 {
			return answers[i]
		}
	}
	return answers[0]
}

// tryAsk is one try at Ask. It acts on a, which is the answer from judgeCalls, and returns the final one. After
// work.ErrStale or an otherHoldError, Ask tries again.
func (s *Service) tryAsk(ctx context.Context, q Question, a Answer) (_ Answer, err error) {
	if a.Decision == calls.Invalid || a.Decision == calls.LeftToAgent {
		return a, nil
	}
	// The lock makes one caller's questions on this replica go one by one, so that their commits do not conflict. That
	// only saves retries, so it is not taken if a preview, which is slow, has yet to be made.
	needsPreview := func(c NewCall) bool { return c.cached.preview == nil && s.cfg.Policy.Previewer(c.Call) != nil }
	if a.Decision != calls.Read && !slices.ContainsFunc(q.Calls, needsPreview) {
		defer s.lockCaller(q.caller())()
	}
	// NewWork has the commit refused if Redis is nearly full.
	commit := &work.Commit{Label: work.LabelMessage, WaitForRedisReplicas: true, NewWork: true}
	var key *work.Value[keyedRequest]
	if q.Key != "" {
		key, err = callerKeys.Read(ctx, s.cfg.Store, approval.Digest(q.caller(), q.Key))
		switch {
		case err != nil:
			return a, err
		case key.Exists() && key.Data.Digest != q.digest():
			return a, ErrKeyReused
		case key.Exists():
			return s.answerWithEarlier(ctx, a, key.Data.Request)
		}
	}
	switch a.Decision {
	case calls.Read:
		calls.LogRead(ctx, s.cfg.Log, a.Call, q.Requester, s.secretsIn(q))
		return a, nil
	case calls.Park, calls.Apply:
		a, err = s.openFor(ctx, commit, q, a)
		if err != nil || a.Earlier {
			return a, err
		}
	}
	if a.Request == nil { // it was denied, or is a dry run
		a.Reason = s.secretsIn(q).WithSecretsOf(a.Call.Args).Text(a.Reason)
		s.auditWithoutRequest(commit, q, a)
	} else if key != nil {
		key.Data = keyedRequest{Request: a.Request.ID, Digest: q.digest()}
		key.Save(commit)
	}
	return a, s.cfg.Store.Commit(ctx, commit)
}

// secretsIn returns a mask for the bot's own secrets, and for those in the arguments of a question's calls.
func (s *Service) secretsIn(q Question) mask.Mask {
	secrets := s.cfg.Mask
	for _, c := range q.Calls {
		secrets = secrets.LearnArgs(c.Call.Args, trustedSchema(c.Call.Origin, c.Schema))
	}
	return secrets
}

// answerWithEarlier answers with a request that exists already, whatever policy now says of the call.
func (s *Service) answerWithEarlier(ctx context.Context, a Answer, id string) (_ Answer, err error) {
	a.Judgement = calls.Judgement{Decision: calls.Park}
	a.Earlier = true
	a.Request, _, _, err = s.load(ctx, id)
	return a, err
}

// openFor adds a question's new requests to commit, and answers with the first. It adds nothing in these cases:
//   - The question joins an earlier request for the same call. The answer then has Earlier set.
//   - A call is frozen, or is blocked because of how it ended last time. The answer is then a denial, with no Request.
//   - The caller has too many open requests. The error is then ErrTooMany.
//   - Another connection may be waiting for the same call. The error is then an otherHoldError.
func (s *Service) openFor(ctx context.Context, commit *work.Commit, q Question, a Answer) (Answer, error) {
	recent, err := s.readRecent(ctx, q.caller())
	if err != nil {
		return a, err
	}
	now, err := s.refreshRecent(ctx, recent)
	if err != nil {
		return a, err
	}
	if q.Hold != nil {
		earlierID, err := recent.toJoin(q.digest(), now, q.Hold)
		if err != nil {
			return a, err
		}
		if earlierID != "" {
			hold := q.Hold.attach(earlierID, now)
			return s.join(ctx, a, recent, earlierID, hold)
		}
	}
	freezes, err := ReadFreezes(ctx, s.cfg.Store)
	if err != nil {
		return a, err
	}
	for i := range q.Calls {
		c := &q.Calls[i]
		digest := c.Call.Digest(q.caller())
		frozen := s.frozenFor(freezes, c.Call) // who froze the call and why, or ""
		if denial, denied := recent.Blocked.Check(frozen, digest, now); denied {
			return q.answerFor(i, denial), nil
		}
		if err := s.checkForRepeat(ctx, q, c, digest, recent, now); err != nil {
			return a, err
		}
	}
	// A hook's call that policy applies never counts against the limit, since agents often drop those unreported.
	uncounted := a.Call.Origin == approval.FromHook && a.Decision == calls.Apply
	if len(recent.open())+len(q.Calls) > MaxOpen && !uncounted {
		return a, ErrTooMany
	}
	epoch, err := s.cfg.Store.Epoch(ctx)
	if err != nil {
		return a, err
	}
	plan := s.Open(ctx, commit, now, Opening{
		Origin:      a.Call.Origin,
		Proof:       q.Proof,
		shownClaims: s.shownClaims(q),
		Epoch:       epoch,
		Doubted:     lossIsRecent(epoch, now), // the calls may repeat lost ones, so they need a person
		Requester:   q.Requester,
		Purpose:     q.Reason,
		Secrets:     s.secretsIn(q),
		Calls:       q.Calls,
	})
	if !appliedForHook(plan[0]) { // a hook's call that got no card stays out of the caller's recent requests
		recent.add(commit, q, plan, now)
	}
	a.Decision = calls.Park // even for an applied call, whose request is already approved
	a.Request = plan[0]
	return a, nil
}

// checkForRepeat sets c.callerActivity. It also sets c.NeedsPerson, which forces a card, if running the call unasked
// could run it twice. That is so in two cases:
//   - The same call may have run before, without the caller knowing.
//   - The call came through the gateway, may be a client's resend, and has no rule that says it is safe to repeat.
func (s *Service) checkForRepeat(
	ctx context.Context, q Question, c *NewCall, digest string, recent *recentRequests, now time.Time,
) (err error) {
	terms, _ := s.cfg.Policy.Terms(c.Call) // Open deals with a refusal
	c.callerActivity = recent.summaryForCard(digest, terms.Channel, now)
	c.NeedsPerson = c.callerActivity.Repeats != nil // the first case; Repeats is the earlier request for the same call
	if q.Hold != nil && !c.NeedsPerson {            // the second case
		c.callerActivity.Repeats, err = s.findRepeated(ctx, recent, digest)
		c.NeedsPerson = mayBeResent(c.callerActivity.Repeats, now) && !s.cfg.Policy.Repeatable(c.Call)
	}
	return err
}

// auditWithoutRequest records a call that was denied or was a dry run, and so made no request.
func (s *Service) auditWithoutRequest(commit *work.Commit, q Question, a Answer) {
	// Nothing runs after this commit, so it need not wait for the Redis replicas.
	commit.WaitForRedisReplicas = false
	record := calls.RecordWithoutRequest(a.Judgement, a.Call, q.Requester, s.secretsIn(q))
	record.Time = time.Now().UTC()
	record.Request = strings.ToLower(work.NewToken()) // an ID for the record alone
	record.Claims = s.shownClaims(q)
	record.Policy = s.cfg.Policy.Digest()
	commit.Audit = append(commit.Audit, work.Audit{Record: record})
}
