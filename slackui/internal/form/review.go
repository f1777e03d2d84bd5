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

// leastChars is the room below which a value is not cut further.
const leastChars = 50

// ReviewView shows an edit's before and after, for its author to confirm. ignored names the fields whose change was not
// taken, because Slack may have made it. Long values are cut until the view fits in an acknowledgement.
func ReviewView(about render.Ref, review *requests.Review, ignored []string) slack.ModalViewRequest {
	const showsFailure, isOptional = true, true
	edited, diff := review.Call, review.Diff
	about.Draft = review.Draft
	submit := "Approve"
	consequence := "Confirming approves this call, and it runs."
	if !review.CastsVote {
		submit = "Save edit"
		consequence = "Saving casts no vote: approve on the card afterwards."
	} else if review.Missing > 0 {
		consequence = fmt.Sprintf("Confirming counts as your approval. It will need %d more.", review.Missing)
	}
	if len(diff) > 0 && len(edited.Votes) > 0 {
		consequence += " Earlier approvals are void."
	}
	for space := (render.Room{Chars: 2800, Lines: 40}); ; space.Chars /= 2 {
		blocks := []slack.Block{render.Heading(edited), render.Section("*You changed nothing.*")}
		if len(diff) > 0 {
			text, _ := render.ShowLines(diff, space)
			blocks[1] = render.Listing("Your edit: before → after", text)
		}
		if len(ignored) > 0 {
			blocks = append(blocks, render.Section("⚠️ *Not changed:* the outer spaces, line ends, curly quotes or entities in "+render.Code(strings.Join(ignored, ", "))+
				" are kept as they were, since Slack can alter those by itself. If you meant it, go back and tick it under *"+exactLabel+"*."))
		}
		preview, _ := render.ShowPreview("Its effect: now → after", edited.Preview, space, showsFailure)
		args, whole := render.ShowArgs(edited.Args, render.Room{Chars: space.Chars, Lines: 20})
		blocks = append(append(blocks, preview...), render.Listing("It will run with", args))
		if !whole {
			blocks = append(blocks, render.Footnote("Long values are cut here. They run in full."))
		}
		view := render.Modal("Review edit", render.FormReview, submit, about,
			append(blocks, render.Section(consequence), render.NoteInput("Note", render.NoteHint(edited), isOptional))...)
		view.Close = render.Plain("Back")
		if text, _ := json.Marshal(view); len(text) <= maxAckBytes || space.Chars < leastChars {
			return view
		}
	}
}
