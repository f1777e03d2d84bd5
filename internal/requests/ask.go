package requests

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/calls"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/internal/schema"
	"github.com/mastbot/mastbot/internal/work"
)

// What a caller can be told in place of an answer.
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
	// Key, if set, makes every question that has it the same request. With none, the call itself does, for a while.
	Key string
}

// Answer is what becomes of a Question.
type Answer struct {
	calls.Judgement
	// Call is the call as it was judged.
	Call approval.Call
	// Request is set under calls.Park, and Earlier if it was made before this question.
	Request *approval.Request
	Earlier bool
}

// keyed is what a caller's key stands for.
type keyed struct{ Request, Digest string }

// Ask judges a caller's call, and opens a request for it if it needs one. A read is only logged.
func (s *Service) Ask(ctx context.Context, q Question) (Answer, error) {
	a := Answer{Call: q.Call.AskedBy(q.Requester, time.Now())}
	var invalid error
	a.Call.Args, invalid = approval.Normalize(q.Call.Args)
	if invalid == nil {
		invalid = schema.Parse(q.Schema).Validate(a.Call.Args)
	}
	a.Judgement = calls.Judge(invalid, s.cfg.Policy.JudgeAsked(a.Call), s.cfg.Policy.OnMutation())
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

func (s *Service) answer(ctx context.Context, q Question, a Answer) (_ Answer, err error) {
	if a.Fate != calls.Read && a.Fate != calls.Invalid && s.cfg.Policy.Previewer(a.Call) == nil { // a preview may be slow
		defer s.atDesk(a.Call.Caller)()
	}
	commit := &work.Commit{Label: work.LabelMessage, Barrier: true}
	var key *work.Mark
	if q.Key != "" && a.Fate != calls.Invalid {
		if key, err = s.cfg.Store.Mark(ctx, "key:"+approval.Digest(a.Call.Caller, q.Key)); err != nil {
			return a, err
		}
		var earlier keyed
		if json.Unmarshal(key.Value, &earlier) == nil && earlier.Digest != a.Call.Digest(a.Call.Caller) {
			return a, ErrKeyReused
		} else if earlier.Request != "" {
			return s.earlier(ctx, a, earlier.Request)
		}
	}
	switch a.Fate {
	case calls.Invalid:
		return a, nil
	case calls.Read:
		calls.LogRead(ctx, s.cfg.Log, a.Call, q.Requester, s.secretsIn(q, a.Call))
		return a, nil
	case calls.Park, calls.Apply:
		if a, err = s.openFor(ctx, commit, q, a); err != nil || a.Earlier {
			return a, err
		}
	}
	if a.Request == nil {
		a.Reason = s.secretsIn(q, a.Call).Around(a.Call.Args).Text(a.Reason)
		s.auditUnmade(commit, q, a)
	} else if key != nil {
		key.Value, key.Life = []byte(jsonval.Compact(keyed{a.Request.ID, a.Call.Digest(a.Call.Caller)})), work.KeyLife
		commit.Marks = append(commit.Marks, key)
	}
	return a, s.cfg.Store.Commit(ctx, commit)
}

func (s *Service) secretsIn(q Question, call approval.Call) mask.Mask {
	return s.cfg.Mask.LearnArgs(call.Args, trustedSchema(call.Origin, q.Schema))
}

func (s *Service) earlier(ctx context.Context, a Answer, id string) (_ Answer, err error) {
	a.Judgement, a.Earlier = calls.Judgement{Fate: calls.Park}, true
	a.Request, _, _, err = s.load(ctx, id)
	return a, err
}

// openFor adds a request to commit, unless the caller's docket or a freeze answers the question.
func (s *Service) openFor(ctx context.Context, commit *work.Commit, q Question, a Answer) (Answer, error) {
	d, err := s.readDocket(ctx, a.Call.Caller)
	if err != nil {
		return a, err
	}
	now, err := s.refresh(ctx, d)
	if err != nil {
		return a, err
	}
	digest := a.Call.Digest(a.Call.Caller)
	if q.Hold != nil {
		same, err := d.toJoin(digest, now, q.Hold)
		if err != nil {
			return a, err
		} else if same != nil {
			return s.join(ctx, a, d, same, q.Hold.take(same.ID, now))
		}
	}
	frozen, err := s.Frozen(ctx)
	if err != nil {
		return a, err
	}
	if bar, barred := calls.Bar(frozen, d.settled(digest, now)); barred {
		a.Judgement = bar
		return a, nil
	}
	uncounted := a.Call.Origin == approval.FromHook && a.Fate == calls.Apply
	if len(d.open()) >= MaxOpen && !uncounted {
		return a, ErrTooMany
	}
	era, err := s.cfg.Store.Era(ctx)
	if err != nil {
		return a, err
	}
	terms, _ := s.cfg.Policy.Terms(a.Call) // Open deals with a refusal
	outside := d.outside(digest, terms.Channel, now)
	needsPerson := outside.Repeats != nil
	if q.Hold != nil && !needsPerson {
		if outside.Repeats, err = s.repeated(ctx, d, digest); err != nil {
			return a, err
		}
		needsPerson = mayBeResent(outside.Repeats, now) && !s.cfg.Policy.Repeatable(a.Call)
	}
	r := s.Open(ctx, commit, now, Opening{
		Origin: a.Call.Origin, Outside: outside, Token: q.Token, Era: era, Doubted: soonAfter(era, now),
		Requester: q.Requester, Purpose: q.Reason, Secrets: s.secretsIn(q, a.Call).Within(a.Call.Args),
		Calls: []Proposal{{Call: a.Call, Schema: q.Schema, NeedsPerson: needsPerson}},
	})[0]
	if !appliedForHook(r) {
		e := newEntry(r, digest)
		if q.Hold != nil {
			e.Owed, e.HeldBy = true, q.Hold.take(r.ID, now)
		}
		d.Entries = append(d.Entries, e)
		d.save(commit)
	}
	a.Fate, a.Request = calls.Park, r
	return a, nil
}

// auditUnmade records a call that was denied or was a dry run, and so made no request.
func (s *Service) auditUnmade(commit *work.Commit, q Question, a Answer) {
	commit.Barrier = false
	record := calls.Unmade(a.Judgement, a.Call, q.Requester, s.secretsIn(q, a.Call))
	record.Time, record.Request, record.Policy = time.Now().UTC(), strings.ToLower(work.NewToken()), s.cfg.Policy.Digest()
	commit.Audit = append(commit.Audit, work.Audit{Record: record})
}
