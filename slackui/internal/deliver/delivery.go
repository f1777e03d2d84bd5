package deliver

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// delivery is how far the sending of one thread's notices has got. It is stored as JSON between calls of Deliver.
// A thread is usually a card's or a conversation's, and most fields serve only one of the two.
type delivery struct {
	// Root is the message that the replies go under: the card, or a thread's first message. Its TS is "" until it is posted.
	Root outgoing.Location `json:"root,omitzero"`
	// Copies are further posts of the card, which are kept up to date too. A crash can leave one, and so can an edit
	// that moves the card to another channel.
	Copies []outgoing.Location `json:"copies,omitempty"`
	// Stamp identifies the state of the card that the posts are to show. It changes whenever the card does.
	Stamp string `json:"shown,omitempty"`
	// Outdated lists the posts of the card that need an update.
	Outdated []outgoing.Location `json:"behind,omitempty"`
	// unsure keeps track of sends of the card that may still take effect.
	unsure
	// Announced is the post of the card that its conversation was given a link to.
	Announced outgoing.Location `json:"announced,omitzero"`
	// OriginLink is the card's mrkdwn link to its conversation, or to the card that it undoes. It may be "".
	OriginLink string `json:"origin,omitempty"`
	// NoticesApplied counts the waiting notices, from the first on, that applyNotices has dealt with.
	NoticesApplied int `json:"heeded,omitempty"`
	// PartsSent counts the messages of the first waiting notice that are posted already. A long answer takes several.
	PartsSent int `json:"part,omitempty"`
	// WorkingTS is the timestamp of the "working" message that a conversation shows, or "".
	WorkingTS string `json:"status,omitempty"`
	// ToolsUsed lists the tools that the agent has used since that message was posted.
	ToolsUsed []string `json:"used,omitempty"`
	// SubjectStoredFor is the post of the card for which an entry in Subjects has been stored.
	SubjectStoredFor outgoing.Location `json:"aliased,omitzero"`
	// ApproversQueued is set once the card's approvers have been added to ApproversToMessage.
	ApproversQueued bool `json:"called,omitempty"`
	// ApproversToMessage holds the users and user groups that may still need a direct message which asks for their vote.
	ApproversToMessage []string `json:"to_tell,omitempty"`
	// Endings holds the number of each ended step's last audit record, by request ID. It is kept only for a shared card,
	// whose steps' endings get a single reply, after the last.
	Endings map[string]int64 `json:"endings,omitempty"`
	// Reported is the event and time of the last audit record that was dealt with. The steps of a shared card get
	// one reply for all records with the same event and time.
	Reported string `json:"reported,omitempty"`
	// Concluded lists the IDs of the latest shared cards whose end a conversation has been told.
	Concluded []string `json:"concluded,omitempty"`
	// Holds lists the timestamps of the "your message is held" replies whose buttons are live.
	Holds []string `json:"holds,omitempty"`
	// Links lists a conversation's messages that link to an open card.
	Links []cardLink `json:"links,omitempty"`
	// Skipped is set if the card is never to be posted, because its request ended first. A summary lists it instead.
	Skipped bool `json:"skipped,omitempty"`
	// ShowsApproval is set if the card was no longer pending when its last draw began. The next draw may then wait
	// for a quick call to end, which saves the update that says it is running.
	ShowsApproval bool `json:"shows_approval,omitempty"`
	// WarnedOfNoCard is set once the conversation knows that the card cannot be posted.
	WarnedOfNoCard bool `json:"warned,omitempty"`
	// Failures counts the tries in a row that Slack has failed.
	Failures int `json:"failures,omitempty"`
}

// posts lists every known post of the card.
func (d *delivery) posts() []outgoing.Location {
	if d.Root.TS == "" {
		return slices.Clone(d.Copies)
	}
	return append(slices.Clone(d.Copies), d.Root)
}

// cardLink is a message in a conversation that links to a card.
type cardLink struct {
	Card string `json:"card"` // the card's ID
	TS   string `json:"ts"`   // the timestamp of the message that holds the link
	Link string `json:"link"` // in mrkdwn
}

func decodeDelivery(progress *outgoing.Progress) (d delivery, err error) {
	if progress.State != nil {
		err = json.Unmarshal(progress.State, &d)
	}
	return d, err
}

// ProgressReader reads how far threads have got. A *store.Store is one.
type ProgressReader interface {
	Progress(ctx context.Context, threads ...outgoing.Thread) ([]*outgoing.Progress, error)
}

// Roots returns the message that each thread's replies go under, in the order given. A message that is not posted
// yet has no TS.
func Roots(ctx context.Context, store ProgressReader, threads ...outgoing.Thread) ([]outgoing.Location, error) {
	all, err := store.Progress(ctx, threads...)
	if err != nil {
		return nil, err
	}
	roots := make([]outgoing.Location, len(threads))
	for i, progress := range all {
		d, err := decodeDelivery(progress)
		if err != nil {
			return nil, err
		}
		roots[i] = d.Root
	}
	return roots, nil
}
