package requests

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/work"
)

// Errors that [Service.Ask] returns in place of an answer.
var (
	ErrKeyReused = errors.New("this key was used for another call")
	ErrTooMany   = fmt.Errorf("this caller has %d requests open, which is the limit; wait for some, or withdraw them", MaxOpen)
)

// Question is a caller asking about a call.
type Question struct {
	// Call names its Caller and its Origin.
	Call approval.Call
	// Token is the digest of the token that the caller showed.
	Token string
	// Hold is set through the gateway. It comes to hold the request that the question makes or joins.
	Hold   *Hold
	Schema json.RawMessage
	// Requester is the caller's owner, if it has one.
	Requester *approval.Person
	Reason    string
	// Key is an optional idempotency key. Once a question has made a request, the caller's later questions with
	// that key get the same request. With no key, only a question that has a Hold can join an earlier request.
	Key string

	first *firstPreview
}

// Answer is what becomes of a Question.
type Answer struct {
	calls.Judgement
	// Call is the call as it was judged.
	Call approval.Call
	// Request is set only if the decision is calls.Park. It is already approved if policy applies the call.
	Request *approval.Request
	// Earlier is set if Request was made before this question.
	Earlier bool
}

// keyedRequest is the request that a caller's idempotency key stands for, with the digest of its call.
type keyedRequest struct{ Request, Digest string }

// callerKeys holds each idempotency key's request, by the digest of the caller and the key.
var callerKeys = work.Kind[keyedRequest]{Prefix: "key:", Life: work.KeyLife}

// Ask judges a caller's call, and opens a request for it if it needs one. A read is only logged. A denial or a
// dry run is audited, and makes no request. Invalid arguments and denials are reported in the Answer, not as
// errors.
func (s *Service) Ask(ctx context.Context, q Question) (Answer, error) {
	a := Answer{Call: q.Call.AskedBy(q.Requester, time.Now())}
	var invalid error
	a.Call.Args, invalid = approval.Normalize(q.Call.Args)
	if invalid == nil {
		invalid = schema.Parse(q.Schema).Validate(a.Call.Args)
	}
	ruling := s.cfg.Policy.JudgeAsked(a.Call)
	a.Judgement = calls.Judge(invalid, ruling, calls.OnMutation(s.cfg.Policy.OnMutation(), ruling.OnMutation))
	q.first = &firstPreview{salt: rand.Text()}
	for {
		answer, err := s.answer(ctx, q, a)
		if held, isHeld := errors.AsType[heldError](err); isHeld {
			err = cmp.Or(q.Hold.probe(ctx, held.by), work.ErrStale)
		}
		if !errors.Is(err, work.ErrStale) {
			return answer, err
		}
	}
}

// answer is one try at Ask. After work.ErrStale or a heldError, Ask tries again.
func (s *Service) answer(ctx context.Context, q Question, a Answer) (_ Answer, err error) {
	mayOpen := a.Decision != calls.Read && a.Decision != calls.Invalid
	if mayOpen && (q.first.preview != nil || s.cfg.Policy.Previewer(a.Call) == nil) { // a preview is too slow for the lock
		defer s.lockCaller(a.Call.Caller)()
	}
	commit := &work.Commit{Label: work.LabelMessage, Barrier: true, NewWork: true}
	var key *work.Value[keyedRequest]
	if q.Key != "" && a.Decision != calls.Invalid {
		if key, err = callerKeys.Read(ctx, s.cfg.Store, approval.Digest(a.Call.Caller, q.Key)); err != nil {
			return a, err
		}
		if key.Exists() && key.Data.Digest != a.Call.Digest(a.Call.Caller) {
			return a, ErrKeyReused
		}
		if key.Exists() {
			return s.earlier(ctx, a, key.Data.Request)
		}
	}
	switch a.Decision {
	case calls.Invalid:
		return a, nil
	case calls.Read:
		calls.LogRead(ctx, s.cfg.Log, a.Call, q.Requester, s.secretsIn(q, a.Call))
		return a, nil
	case calls.Park, calls.Apply:
		a, err = s.openFor(ctx, commit, q, a)
		if err != nil || a.Earlier {
			return a, err
		}
	}
	if a.Request == nil {
		a.Reason = s.secretsIn(q, a.Call).Around(a.Call.Args).Text(a.Reason)
		s.auditWithoutRequest(commit, q, a)
	} else if key != nil {
		key.Data = keyedRequest{a.Request.ID, a.Call.Digest(a.Call.Caller)}
		key.Save(commit)
	}
	return a, s.cfg.Store.Commit(ctx, commit)
}

func (s *Service) secretsIn(q Question, call approval.Call) mask.Mask {
	return s.cfg.Mask.LearnArgs(call.Args, trustedSchema(call.Origin, q.Schema))
}

// earlier answers with a request that exists already, whatever policy now says of the call.
func (s *Service) earlier(ctx context.Context, a Answer, id string) (_ Answer, err error) {
	a.Judgement = calls.Judgement{Decision: calls.Park}
	a.Earlier = true
	a.Request, _, _, err = s.load(ctx, id)
	return a, err
}

// openFor adds a request to commit, unless the caller's list of recent requests or a freeze answers the question.
func (s *Service) openFor(ctx context.Context, commit *work.Commit, q Question, a Answer) (Answer, error) {
	recent, err := s.readRecent(ctx, a.Call.Caller)
	if err != nil {
		return a, err
	}
	now, err := s.refresh(ctx, recent)
	if err != nil {
		return a, err
	}
	digest := a.Call.Digest(a.Call.Caller)
	if q.Hold != nil {
		same, err := recent.toJoin(digest, now, q.Hold)
		if err != nil {
			return a, err
		} else if same != nil {
			return s.join(ctx, a, recent, same, q.Hold.take(same.ID, now))
		}
	}
	frozen, err := s.Frozen(ctx)
	if err != nil {
		return a, err
	}
	if bar, barred := recent.Blocked.Check(frozen, digest, now); barred {
		a.Judgement = bar
		return a, nil
	}
	uncounted := a.Call.Origin == approval.FromHook && a.Decision == calls.Apply
	if len(recent.open()) >= MaxOpen && !uncounted {
		return a, ErrTooMany
	}
	epoch, err := s.cfg.Store.Epoch(ctx)
	if err != nil {
		return a, err
	}
	terms, _ := s.cfg.Policy.Terms(a.Call) // Open deals with a refusal
	outside := recent.outside(digest, terms.Channel, now)
	needsPerson := outside.Repeats != nil
	if q.Hold != nil && !needsPerson {
		outside.Repeats, err = s.repeated(ctx, recent, digest)
		if err != nil {
			return a, err
		}
		needsPerson = mayBeResent(outside.Repeats, now) && !s.cfg.Policy.Repeatable(a.Call)
	}
	r := s.Open(ctx, commit, now, Opening{
		Origin: a.Call.Origin, Outside: outside, Token: q.Token, Epoch: epoch, Doubted: soonAfter(epoch, now),
		Requester: q.Requester, Purpose: q.Reason, Secrets: s.secretsIn(q, a.Call).Within(a.Call.Args),
		Calls: []NewCall{{Call: a.Call, Schema: q.Schema, NeedsPerson: needsPerson, first: q.first}},
	})[0]
	if !appliedForHook(r) {
		e := newEntry(r, digest)
		if !r.State.Ended() {
			commit.Token = work.NewToken() // which becomes the request's version
			e.Version = commit.Token
		}
		if q.Hold != nil {
			e.Owed = true
			e.HeldBy = q.Hold.take(r.ID, now)
		}
		recent.Entries = append(recent.Entries, e)
		recent.save(commit)
	}
	a.Decision = calls.Park
	a.Request = r
	return a, nil
}

// auditWithoutRequest records a call that was denied or was a dry run, and so made no request.
func (s *Service) auditWithoutRequest(commit *work.Commit, q Question, a Answer) {
	commit.Barrier = false
	record := calls.RecordWithoutRequest(a.Judgement, a.Call, q.Requester, s.secretsIn(q, a.Call))
	record.Time = time.Now().UTC()
	record.Request = strings.ToLower(work.NewToken())
	record.Policy = s.cfg.Policy.Digest()
	commit.Audit = append(commit.Audit, work.Audit{Record: record})
}
