package deliver

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// delivery is how far a thread has got. It is stored as JSON between calls of Deliver.
type delivery struct {
	// Root is the message that the thread's replies go under: the card, or a thread's first message.
	Root outgoing.Place `json:"root,omitzero"`
	// Copies are further posts of the card, which are kept up to date too.
	Copies []outgoing.Place `json:"copies,omitempty"`
	// Shown is the Stamp of the card that its posts are to show. A Stamp changes whenever the card does.
	Shown string `json:"shown,omitempty"`
	// Behind lists the posts of the card that do not show that yet.
	Behind []outgoing.Place `json:"behind,omitempty"`
	unsure
	// Announced is the post that the conversation was given a link to.
	Announced outgoing.Place `json:"announced,omitzero"`
	// Origin is the card's mrkdwn link to its conversation, or to the card that it undoes. It may be "".
	Origin string `json:"origin,omitempty"`
	// Applied counts the waiting notices, from the first on, that applyNotices has dealt with.
	Applied int `json:"heeded,omitempty"`
	// Part counts the messages already sent of the first notice.
	Part int `json:"part,omitempty"`
	// Status is the timestamp of the "working" message that is showing, and Used lists the tools that it has named.
	Status string   `json:"status,omitempty"`
	Used   []string `json:"used,omitempty"`
	// Aliased is the post for which an entry in Subjects has been stored.
	Aliased outgoing.Place `json:"aliased,omitzero"`
	// Queued is set once the card's approvers have been added to ToTell.
	Queued bool `json:"called,omitempty"`
	// ToTell holds the users and user groups that may still need a direct message.
	ToTell []string `json:"to_tell,omitempty"`
	// Endings holds the number of each ended step's last record, by request ID.
	Endings map[string]int64 `json:"endings,omitempty"`
	// Reported is the event and time of the last record reported. A shared card's steps get one reply for all such
	// records.
	Reported string `json:"reported,omitempty"`
	// Concluded lists the latest shared cards whose end a conversation has been told.
	Concluded []string `json:"concluded,omitempty"`
	// Holds lists the timestamps of the "your message is held" replies whose buttons are live.
	Holds []string `json:"holds,omitempty"`
	// Links lists the messages that link to an open card.
	Links []cardLink `json:"links,omitempty"`
	// Skipped is set once the card's request has been summed up with others, in place of a card.
	Skipped bool `json:"skipped,omitempty"`
	// ShowsApproval is set if the card was no longer pending when its last draw began.
	ShowsApproval bool `json:"shows_approval,omitempty"`
	// Warned is set once the conversation knows that the card cannot be posted.
	Warned bool `json:"warned,omitempty"`
	// Failures counts the tries that have failed since the last save.
	Failures int `json:"failures,omitempty"`
}

// posts lists every known post of the card.
func (d *delivery) posts() []outgoing.Place {
	if d.Root.TS == "" {
		return slices.Clone(d.Copies)
	}
	return append(slices.Clone(d.Copies), d.Root)
}

// cardLink is a message in a conversation that links to a card.
type cardLink struct {
	Card string `json:"card"`
	TS   string `json:"ts"`
	Link string `json:"link"`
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
func Roots(ctx context.Context, store ProgressReader, threads ...outgoing.Thread) ([]outgoing.Place, error) {
	all, err := store.Progress(ctx, threads...)
	if err != nil {
		return nil, err
	}
	places := make([]outgoing.Place, len(threads))
	for i, progress := range all {
		d, err := decodeDelivery(progress)
		if err != nil {
			return nil, err
		}
		places[i] = d.Root
	}
	return places, nil
}
