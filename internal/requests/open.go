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

// Opening is the mutating calls that an agent proposed together.
type Opening struct {
	Origin approval.Origin
	// Conversation is set for the hosted agent's calls, and Direct if they were asked for in a direct or group message.
	Conversation string
	Direct       bool
	// Proof and shownClaims are set for a caller's call.
	Proof       Proof
	shownClaims map[string]string
	Requester   *approval.Person
	// Asked is the message that led to the calls, and Purpose the agent's stated reason. Open masks both.
	Asked, Purpose string
	// Secrets are those met before, which a call or its preview may repeat.
	Secrets mask.Mask
	// Doubted is set if the calls may have been made before, in commits that Redis lost. They then need a person.
	Doubted bool
	// Epoch is when Redis last lost commits, or may have, in milliseconds. It must be unchanged when the plan is
	// committed. Every call needs a person soon after that time, since it may repeat a call that Redis has forgotten.
	Epoch int64
	Calls []NewCall
	// undoing is set if the one call is an Undo.
	undoing *approval.Undoing
}

// soonAfter reports whether the epoch began less than calls.BlockFor ago.
func soonAfter(epoch int64, now time.Time) bool {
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

	// outside is set for a caller's call.
	outside *approval.Outside
	// first, if set, keeps the call's preview from one try at opening it to the next.
	first *firstPreview
}

// firstPreview is a preview, with the salt of its digests. The preview is nil until it has been made.
type firstPreview struct {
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
	obstacles := make([]string, len(plan))
	var previews sync.WaitGroup
	for i, p := range o.Calls {
		p.Call = p.Call.AskedBy(o.Requester, now)
		p.Call.Origin = o.Origin
		first := cmp.Or(p.first, &firstPreview{salt: rand.Text()})
		r := &approval.Request{
			Summary: approval.Summary{
				ID:           strings.ToLower(rand.Text()[:12]),
				Origin:       o.Origin,
				Conversation: o.Conversation,
				Outside:      p.outside,
				Undoing:      o.undoing,
				Requester:    o.Requester,
				State:        approval.Pending,
				Revision:     1,
				ShownClaims:  o.shownClaims,
				RunsAsAsker:  s.cfg.Reader.RunsAsPerson(p.Call.Server),
				Doubted:      o.Doubted,
			},
			Token:        o.Proof.Token,
			Claims:       o.Proof.Claims,
			Direct:       o.Direct,
			CallID:       p.CallID,
			Confirmation: p.Confirmation,
			Call:         p.Call,
			Schema:       p.Schema,
			Salt:         first.salt,
			CheckWithin:  s.cfg.Policy.Postchecker(p.Call).Within(),
			Mask:         secrets.LearnArgs(p.Call.Args, trustedSchema(o.Origin, p.Schema)).Within(p.Call.Args),
		}
		if o.Origin != approval.FromAgent || o.undoing != nil {
			r.Retention = max(s.cfg.Retention, warnFor) // its caller's list of recent requests needs it for that long
		}
		s.noteEffect(r)
		plan[i] = r
		p.NeedsPerson = p.NeedsPerson || o.Doubted || soonAfter(o.Epoch, now)
		r.Terms, r.Authority, obstacles[i] = s.termsFor(p)
		if obstacles[i] == "" && r.HasCard() && s.cfg.Policy.Previewer(r.Call) != nil {
			previews.Go(func() {
				if first.preview == nil {
					first.preview = s.preview(ctx, r.Call, r.Salt, secrets.With(r.Mask), previewTimeout)
				}
				r.Preview = first.preview
			})
		}
	}
	previews.Wait()
	addQuotes(plan, o, secrets)
	groupIntoCards(plan)

	c := s.Change(commit, now.Add(time.Since(began)))
	for i, r := range plan {
		r.Created = c.now.Add(time.Duration(i) * time.Microsecond) // keeps lists in the proposed order
		r.Deadline = c.now.Add(r.Terms.ExpireAfter)
		countSeats(r, nil) // nobody has voted yet
		c.save(r)
		record := c.record(r, approval.EventRequested, approval.Person{})
		record.Forced = r.HasCard() && s.applies(r.Call)
		c.audit(r, record)
		if obstacles[i] != "" {
			c.lapse(r, obstacles[i])
		} else if r.Authority == approval.ByPolicy {
			c.move(r, approval.Approved)
		}
	}
	c.LapseFollowers(plan)
	return plan
}

// noteEffect sets the Effect of a hook's request, from its call as that stands.
func (s *Service) noteEffect(r *approval.Request) {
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
	if p.NeedsPerson || !s.applies(p.Call) {
		return terms, approval.ByPeople, p.Obstacle
	}
	if s.cfg.Policy.OnMutation() == calls.OnMutationApply { // the record then names the general setting as its rule
		terms.Rule = calls.Unattended
	}
	return approval.Terms{Rule: terms.Rule, Policy: terms.Policy, ExpireAfter: terms.ExpireAfter}, approval.ByPolicy, p.Obstacle
}

// applies reports whether policy lets a mutating call run without asking.
func (s *Service) applies(call approval.Call) bool {
	return s.cfg.Policy.OnMutationOf(call) == calls.OnMutationApply
}

// trustedSchema is the schema that may say what is secret. A caller's own may not, or it could hide anything from the card.
func trustedSchema(origin approval.Origin, declared json.RawMessage) *schema.Schema {
	if origin.CallerRuns() {
		return schema.Parse(nil)
	}
	return schema.Parse(declared)
}
