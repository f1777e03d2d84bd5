package calls

import (
	"maps"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
)

// This file keeps an agent from asking again at once for a call that was just turned down, or that may have run.
// Add notes each request that ends, and Check is asked before a new request is made.

// BlockFor is how long a caller may not ask again for a call that was rejected, edited into another, or ended unknown.
const BlockFor = 10 * time.Minute

// Blocked holds the calls that one agent may not ask for again yet, by their digests. The zero value blocks none.
// A caller's block lasts for BlockFor. The hosted agent's lasts until a person writes to it.
type Blocked map[string]Block

// Block is why one call is blocked, and for how long.
type Block struct {
	// Words says what became of the call, such as "was rejected". It follows "The same call" in a sentence.
	Words string `json:"words"`
	// Request is the ID of the request that caused the block, and Until is when the block ends. Both are set only
	// for a caller.
	Request string    `json:"request,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	// Earlier counts the messages in the hosted agent's inbox that were written before the block began. Taking one
	// of those does not lift the block.
	Earlier int `json:"earlier,omitempty"`
}

// Add notes how a request ended. It blocks the call if it was rejected or ended unknown, or if it was the hosted
// agent's and expired. If the call was edited, it also blocks the original, unless it is a caller's and expired.
//
// proposed is the digest of the call as it was asked for, and digest is that of the call after any edit. Make both
// with Call.Digest, salted with the caller's name or the conversation's ID, or a later lookup will not match.
// waiting counts the messages in the hosted agent's inbox.
func (b *Blocked) Add(r *approval.Request, proposed, digest string, waiting int) {
	block := Block{Earlier: waiting}
	if r.Origin != approval.FromAgent {
		block = Block{Request: r.ID, Until: r.Ended.Add(BlockFor)}
	}
	add := func(digest, words string) {
		if *b == nil {
			*b = Blocked{}
		}
		block.Words = words
		(*b)[digest] = block
	}
	// A caller may repeat an expired call: nobody said no, and it has no person whose message could lift a block.
	if r.State == approval.Expired && r.Origin != approval.FromAgent {
		return
	}
	if proposed != digest {
		add(proposed, "was replaced by a person's edit")
	}
	switch r.State {
	case approval.Rejected:
		add(digest, "was rejected")
	case approval.Expired:
		add(digest, "expired")
	case approval.Unknown:
		add(digest, "ended with its outcome unknown")
	}
}

// Reason says why a call is blocked, or is "" if it is not.
func (b Blocked) Reason(digest string, now time.Time) string {
	switch block, found := b[digest]; {
	case !found:
		return ""
	case block.Until.IsZero(): // the hosted agent's block
		return "The same call " + block.Words + " since a person last wrote."
	case now.Before(block.Until):
		return "The same call " + block.Words + " less than ten minutes ago (request " + block.Request + ")."
	}
	return ""
}

// Check denies a call that would become a request, if it is blocked or a freeze covers it. frozen is the sentence that
// says who froze approvals and why, or is "" if no freeze covers the call. Ignore the Judgement unless barred is true.
func (b Blocked) Check(frozen, digest string, now time.Time) (_ Judgement, barred bool) {
	if frozen != "" {
		return Judgement{Decision: Denied, Reason: frozen, Advice: "Propose no change until that is lifted, and tell the user."}, true
	}
	reason := b.Reason(digest, now)
	return Judgement{Decision: Denied, Reason: reason, Advice: noWorkaroundAdvice}, reason != ""
}

// Expire forgets the blocks whose time is up. Call it only on a caller's blocks: the hosted agent's have no
// Until, and would all go.
func (b Blocked) Expire(now time.Time) {
	maps.DeleteFunc(b, func(_ string, block Block) bool { return !now.Before(block.Until) })
}

// MessageTaken notes that the hosted agent has taken the next message from its inbox. If a person wrote that message,
// it lifts each block that began before it was written.
func (b Blocked) MessageTaken(fromPerson bool) {
	for digest, block := range b {
		switch {
		case block.Earlier > 0:
			block.Earlier--
			b[digest] = block
		case fromPerson:
			delete(b, digest)
		}
	}
}

// IsBlockOrFreeze reports whether a denial came from a block or a freeze, and not from the policy. It goes by the wording
// of the reason, so it must be kept in step with [Blocked.Reason] and with the sentence that requests.Freeze stores.
func IsBlockOrFreeze(reason string) bool {
	isBlock := strings.HasPrefix(reason, "The same call ")
	isFreeze := strings.HasPrefix(reason, "Approvals ") && strings.Contains(reason, " are frozen, by ")
	return isBlock || isFreeze
}
