package requests

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/work"
)

// maxQuoteLength bounds what a request keeps of the message that led to it, and of the agent's reason.
const maxQuoteLength = 600

// Opening is what [Service.Open] makes a new plan from: the mutating calls that were proposed together, and who
// proposed them and why. It comes from the hosted agent, from a caller, or from a person's click on Undo.
type Opening struct {
	Origin approval.Origin
	// Conversation is set for the hosted agent's calls, and Direct if they were asked for in a direct or group message,
	// which makes their results private by default.
	Conversation string
	Direct       bool
	// Proof is set for a caller's call. shownClaims are those of its JWT's claims that the card and the audit log show.
	Proof       Proof
	shownClaims map[string]string
	Requester   *approval.Person
	// Asked is the message that led to the calls, and Purpose the agent's stated reason. Open masks both.
	Asked, Purpose string
	// Secrets are those already met in the conversation or the calls, which a call or its preview may repeat.
	Secrets mask.Mask
	// Doubted is set if the calls may have been made before, in commits that Redis lost. They then need a person.
	Doubted bool
	// Epoch is the store's epoch, in milliseconds. The commit fails if that has changed. Soon after a loss every call
	// needs a person, since it may repeat a call that Redis has forgotten.
	Epoch int64
	Calls []NewCall
	// undoing is set if the one call is an Undo.
	undoing *approval.Undoing
}

// lossIsRecent reports whether Redis lost commits, or may have, less than calls.BlockFor ago. That is how long
// a call stays blocked after it ends unknown.
func lossIsRecent(epoch int64, now time.Time) bool {
	return now.Sub(time.UnixMilli(epoch)) < calls.BlockFor
}

// NewCall is one call that is to become a request.
type NewCall struct {
	Call   approval.Call
	Schema json.RawMessage
	// CallID is the ID of the hosted agent's function call. Confirmation is the ID of ADK's confirmation request for
	// it, which package resume answers to go on with the call.
	CallID, Confirmation string
	// NeedsPerson asks for a card even where policy would apply the call without one.
	NeedsPerson bool
	// Obstacle, if set, is why the request lapses as soon as it is made.
	Obstacle string

	// callerActivity is what the card says of the caller's other requests. It is set only for a caller's call.
	callerActivity *approval.CallerActivity
	// cached, if set, keeps the call's preview, so that it is not read again when a stale commit is retried.
	cached *cachedPreview
}

// cachedPreview is a preview, with the salt of its digests. The preview is nil until it has been made.
type cachedPreview struct {
	preview *approval.Preview
	salt    string
}

// Open adds a new plan to commit, and returns it. Nothing is stored until that commit is sent. now is the
// store's clock. A step comes back pending, approved if policy applies it, or lapsed if it cannot go ahead.
// Open waits for the previews, which run side by side.
func (s *Service) Open(ctx context.Context, commit *work.Commit, now time.Time, o Opening) approval.Plan {
	began := time.Now()
	commit.Epoch = &o.Epoch
	secrets := s.cfg.Mask.With(o.Secrets)
	plan := make(approval.Plan, len(o.Calls))
	obstacles := make([]string, len(plan)) // why each step lapses at once, or ""
	var previews sync.WaitGroup
	for i, proposed := range o.Calls {
		proposed.Call = proposed.Call.AskedBy(o.Requester, now)
		proposed.Call.Origin = o.Origin
		cached := cmp.Or(proposed.cached, &cachedPreview{salt: rand.Text()})
		r := s.newRequest(o, proposed, cached.salt, secrets)
		plan[i] = r
		proposed.NeedsPerson = proposed.NeedsPerson || o.Doubted || lossIsRecent(o.Epoch, now)
		r.Terms, r.Authority, obstacles[i] = s.termsFor(proposed)
		if obstacles[i] == "" && r.HasCard() && s.cfg.Policy.Previewer(r.Call) != nil {
			previews.Go(func() {
				if cached.preview == nil {
					cached.preview = s.preview(ctx, r.Call, r.Salt, secrets.With(r.Mask), previewTimeout)
				}
				r.Preview = cached.preview
			})
		}
	}
	previews.Wait()
	addQuotes(plan, o, secrets)
	shareCardsByTerms(plan)

	c := s.Change(commit, now.Add(time.Since(began))) // the previews may have taken seconds
	for i, r := range plan {
		r.Created = c.now.Add(time.Duration(i) * time.Microsecond) // keeps lists in the proposed order
		r.Deadline = c.now.Add(r.Terms.ExpireAfter)
		var rolesOfVoters [][]string // nobody has voted yet
		setOpenSeats(r, rolesOfVoters)
		c.save(r)
		record := c.record(r, approval.EventRequested, approval.Person{})
		record.Forced = r.HasCard() && s.appliesWithoutCard(r.Call) // it has a card although policy says apply
		c.audit(r, record)
		if obstacles[i] != "" {
			c.lapse(r, obstacles[i])
		} else if r.Authority == approval.ByPolicy {
			c.move(r, approval.Approved)
		}
	}
	c.LapseBlockedSteps(plan)
	return plan
}

// newRequest returns the pending request for one call of an opening. It has no terms, preview or times yet.
func (s *Service) newRequest(o Opening, proposed NewCall, salt string, secrets mask.Mask) *approval.Request {
	call := proposed.Call
	r := &approval.Request{
		Summary: approval.Summary{
			ID:             strings.ToLower(rand.Text()[:12]),
			Origin:         o.Origin,
			Conversation:   o.Conversation,
			CallerActivity: proposed.callerActivity,
			Undoing:        o.undoing,
			Requester:      o.Requester,
			State:          approval.Pending,
			Revision:       1,
			ShownClaims:    o.shownClaims,
			RunsAsAsker:    s.cfg.Reader.RunsAsPerson(call.Server),
			Doubted:        o.Doubted,
		},
		TokenDigest:  o.Proof.TokenDigest,
		JWTClaims:    o.Proof.Claims,
		Direct:       o.Direct,
		CallID:       proposed.CallID,
		Confirmation: proposed.Confirmation,
		Call:         call,
		Schema:       proposed.Schema,
		Salt:         salt,
		CheckWithin:  s.cfg.Policy.Postchecker(call).Within(), // zero if the rule has no postcheck
		// The request keeps only the secrets that occur in its own call.
		Mask: secrets.LearnArgs(call.Args, trustedSchema(o.Origin, proposed.Schema)).OnlyValuesIn(call.ShownParts()),
	}
	// The hosted agent's own requests are deleted with their conversation. Any other is kept for at least as long as
	// a new card may have to warn that it repeats this one.
	if o.Origin != approval.FromAgent || o.undoing != nil {
		r.Retention = max(s.cfg.Retention, warnOfRepeatFor)
	}
	s.setEffect(r)
	return r
}

// setEffect sets the Effect of a hook's request from its current call. It does nothing for any other request.
func (s *Service) setEffect(r *approval.Request) {
	if r.Origin == approval.FromHook {
		r.Effect = new(s.cfg.Policy.Effect(r.Call, r.Mask.Args(r.Call.Args)))
	}
}

// addQuotes gives each step what was asked and the agent's reason, masked. Either may repeat a secret of any step.
func addQuotes(plan approval.Plan, o Opening, secrets mask.Mask) {
	if o.Purpose == "" && o.Asked == "" {
		return
	}
	for _, r := range plan {
		secrets = secrets.With(r.Secrets())
	}
	purpose := plaintext.Clip(secrets.Markdown(o.Purpose), maxQuoteLength)
	asked := plaintext.Clip(secrets.Text(o.Asked), maxQuoteLength)
	for _, r := range plan {
		r.Purpose, r.Asked = purpose, asked
	}
}

// termsFor returns a new request's terms, and whether people or policy decide it. obstacle says why it cannot go
// ahead, or is "". Terms with no channel make no card.
func (s *Service) termsFor(p NewCall) (_ approval.Terms, _ approval.Authority, obstacle string) {
	terms, denial := s.cfg.Policy.Terms(p.Call)
	if denial != nil {
		return approval.Terms{Policy: s.cfg.Policy.Digest()}, approval.ByPolicy, "Policy denies it: " + denial.Error()
	}
	if p.NeedsPerson || !s.appliesWithoutCard(p.Call) {
		return terms, approval.ByPeople, p.Obstacle
	}
	// Policy applies the call. If the top-level setting says apply, the record gives "on_mutation: apply" as its rule.
	if s.cfg.Policy.OnMutation() == calls.OnMutationApply {
		terms.Rule = calls.Unattended
	}
	cardless := approval.Terms{Rule: terms.Rule, Policy: terms.Policy, ExpireAfter: terms.ExpireAfter}
	return cardless, approval.ByPolicy, p.Obstacle
}

func (s *Service) appliesWithoutCard(call approval.Call) bool {
	return s.cfg.Policy.OnMutationOf(call) == calls.OnMutationApply
}

// trustedSchema returns the schema to go by in deciding which arguments are secret. A schema that a caller sent for
// its own tool is replaced by an empty one. Otherwise the caller could hide any argument by calling it secret.
func trustedSchema(origin approval.Origin, declared json.RawMessage) *schema.Schema {
	if origin.CallerRuns() {
		return schema.Parse(nil)
	}
	return schema.Parse(declared)
}
