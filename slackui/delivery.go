package slackui

import (
	"context"
	"encoding/json"

	"github.com/mastbot/mastbot/internal/lane"
)

// delivery is how far a lane has got.
type delivery struct {
	// Root is the message that the lane's replies go under: the card, or a thread's first message.
	Root lane.Place `json:"root,omitzero"`
	// Copies are further posts of the card, which are kept up to date too.
	Copies []lane.Place `json:"copies,omitempty"`
	// Shown is the stamp of the card that its posts are to show.
	Shown string `json:"shown,omitempty"`
	// Behind lists the posts of the card that do not show that yet.
	Behind []lane.Place `json:"behind,omitempty"`
	// Announced is the post that the conversation was given a link to.
	Announced lane.Place `json:"announced,omitzero"`
	// Origin links a card to its conversation.
	Origin string `json:"origin,omitempty"`
	// Part counts the messages already sent of the first notice.
	Part int `json:"part,omitempty"`
	// Status is the "working" message that is showing, and Used the tools that it has named.
	Status string   `json:"status,omitempty"`
	Used   []string `json:"used,omitempty"`
	// Warned is set once the conversation knows that the card cannot be posted.
	Warned   bool `json:"warned,omitempty"`
	Failures int  `json:"failures,omitempty"`
}

func decodeDelivery(progress *lane.Progress) (d delivery, err error) {
	if progress.State != nil {
		err = json.Unmarshal(progress.State, &d)
	}
	return d, err
}

// roots returns the message that each lane's replies go under; a zero Place if it is not posted yet.
func (ui *UI) roots(ctx context.Context, lanes ...lane.Lane) ([]lane.Place, error) {
	all, err := ui.store.Progress(ctx, lanes...)
	if err != nil {
		return nil, err
	}
	roots := make([]lane.Place, len(lanes))
	for i, progress := range all {
		d, err := decodeDelivery(progress)
		if err != nil {
			return nil, err
		}
		roots[i] = d.Root
	}
	return roots, nil
}
