package calls

import (
	"maps"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
)

// BlockFor is how long a caller may not ask again for a call that was rejected, edited into another, or ended unknown.
const BlockFor = 10 * time.Minute

// Blocked is the calls that one agent may not ask for again yet, by their digests. The zero value blocks none.
// A caller's block lasts for BlockFor. The hosted agent's lasts until a person writes to it.
type Blocked map[string]Block

// Block is why one call is blocked, and for how long.
type Block struct {
	// Words says what became of the call.
	Words string `json:"words"`
	// Request and Until are set for a caller.
	Request string    `json:"request,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	// Earlier counts the messages that were waiting for the hosted agent already, and so do not lift the block.
	Earlier int `json:"earlier,omitempty"`
}

// Add blocks the call of a request that was rejected or ended unknown, and the original of a call that was
// edited. An expired call is blocked only for the hosted agent. proposed is the digest of the call as it was asked
// for, and digest is that of the call as it stands. Make both with Call.Digest, giving it the caller's name or the
// conversation's ID, as those who look a call up do. waiting counts the messages in the hosted agent's inbox.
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
	if r.State == approval.Expired && r.Origin != approval.FromAgent { // nobody said no, and a caller has no person who could ask again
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

// Check denies a call that would become a request, if it is blocked or approvals are frozen. frozen says why
// they are, or is "". Ignore the Judgement unless barred is true.
func (b Blocked) Check(frozen, digest string, now time.Time) (_ Judgement, barred bool) {
	if frozen != "" {
		return Judgement{Decision: Denied, Reason: frozen, Advice: "Propose no change until that is lifted, and tell the user."}, true
	}
	reason := b.Reason(digest, now)
	return Judgement{Decision: Denied, Reason: reason, Advice: noWorkaround}, reason != ""
}

// Expire forgets the blocks whose time is up. Call it only on a caller's blocks: the hosted agent's have no
// Until, and would all go.
func (b Blocked) Expire(now time.Time) {
	maps.DeleteFunc(b, func(_ string, block Block) bool { return !now.Before(block.Until) })
}

// MessageTaken notes that the hosted agent has taken its next message. One that a person wrote after a block lifts it.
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

// IsBarred reports whether the reason for a denial is one that [Blocked.Check] gives, and so none of the policy's.
func IsBarred(reason string) bool {
	return strings.HasPrefix(reason, "The same call ") || strings.HasPrefix(reason, "Approvals ") && strings.Contains(reason, " are frozen, by ")
}
