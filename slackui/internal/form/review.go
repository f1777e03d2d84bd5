package form

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// maxAckBytes stays under the size at which Slack silently drops a Socket Mode acknowledgement.
const maxAckBytes = 19_000

// ReviewView shows an edit's before and after, for its author to confirm. kept is the form's Overruled list, which
// the view warns about. Long values are cut until the view fits in an acknowledgement.
func ReviewView(about render.Ref, d *requests.Review, kept []string) slack.ModalViewRequest {
	r, diff := d.Call, d.Diff
	about.Draft = d.Draft
	submit := "Approve"
	consequence := "Confirming approves this call, and it runs."
	if !d.Votes {
		submit = "Save edit"
		consequence = "Saving casts no vote: approve on the card afterwards."
	} else if d.Missing > 0 {
		consequence = fmt.Sprintf("Confirming counts as your approval. It will need %d more.", d.Missing)
	}
	if len(diff) > 0 && len(r.Votes) > 0 {
		consequence += " Earlier approvals are void."
	}
	for space := (render.Room{Chars: 2800, Lines: 40}); ; space.Chars /= 2 {
		blocks := []slack.Block{render.Heading(r), render.Section("*You changed nothing.*")}
		if len(diff) > 0 {
			text, _ := render.ShowLines(diff, space)
			blocks[1] = render.Listing("Your edit: before → after", text)
		}
		if len(kept) > 0 {
			blocks = append(blocks, render.Section("⚠️ *Not changed:* the outer spaces, line ends, curly quotes or entities in "+render.Code(strings.Join(kept, ", "))+
				" are kept as they were, since Slack can alter those by itself. If you meant it, go back and tick it under *"+exactLabel+"*."))
		}
		preview, _ := render.ShowPreview("Its effect: now → after", r.Preview, space, true)
		args, whole := render.ShowArgs(r.Args, render.Room{Chars: space.Chars, Lines: 20})
		blocks = append(append(blocks, preview...), render.Listing("It will run with", args))
		if !whole {
			blocks = append(blocks, render.Footnote("Long values are cut here. They run in full."))
		}
		view := render.Modal("Review edit", render.FormReview, submit, about,
			append(blocks, render.Section(consequence), render.NoteInput("Note", "The agent reads this, and it goes in the audit record.", true))...)
		view.Close = render.Plain("Back")
		if text, _ := json.Marshal(view); len(text) <= maxAckBytes {
			return view
		}
	}
}
