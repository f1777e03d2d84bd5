package form

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// maxAckBytes limits the review, which goes to Slack inside the acknowledgement of the Edit form's submit. In Socket
// Mode, Slack silently drops an acknowledgement that is much larger.
const maxAckBytes = 19_000

// minValueChars is the room below which values are not cut further, even if the view is still too large.
const minValueChars = 50

// ReviewView returns the modal that follows the Edit form. It shows the edit's before and after, for its author to
// confirm. about says which card is being edited, and comes back with the submit. ignored names the fields whose change
// was not taken, because Slack may have made it. Long values are cut until the view fits in maxAckBytes.
func ReviewView(about render.Ref, review *requests.Review, ignored []string) slack.ModalViewRequest {
	const noteIsOptional = true
	about.Draft = review.Draft // The edit is stored as a draft, which the submit names.
	submit, consequence := confirmationWords(review)
	for space := (render.Room{Chars: 2800, Lines: 40}); ; space.Chars /= 2 {
		blocks := showEdit(review, ignored, space)
		blocks = append(blocks, render.Section(consequence), render.NoteInput("Note", render.NoteHint(review.Call), noteIsOptional))
		view := render.Modal("Review edit", render.FormReview, submit, about, blocks...)
		view.Close = render.Plain("Back")
		encoded, _ := json.Marshal(view)
		if len(encoded) <= maxAckBytes || space.Chars < minValueChars {
			return view
		}
	}
}

// confirmationWords returns the label of the submit button, and the sentences that say what pressing it does.
func confirmationWords(review *requests.Review) (submit, consequence string) {
	submit = "Approve"
	consequence = "Confirming approves this call, and it runs."
	if !review.CastsVote {
		submit = "Save edit"
		consequence = "Saving casts no vote: approve on the card afterwards."
	} else if review.Missing > 0 {
		consequence = fmt.Sprintf("Confirming counts as your approval. It will need %d more.", review.Missing)
	}
	if len(review.Diff) > 0 && len(review.Call.Votes) > 0 { // those are the votes from before the edit
		consequence += " Earlier approvals are void."
	}
	return submit, consequence
}

// showEdit draws what an edit changes, the edited call's preview, and its arguments. space limits each of those separately.
func showEdit(review *requests.Review, ignored []string, space render.Room) []slack.Block {
	const showFailure = true // of the preview
	edited := review.Call
	blocks := []slack.Block{render.Heading(edited)}
	if len(review.Diff) > 0 {
		text, _ := render.ShowLines(review.Diff, space)
		blocks = append(blocks, render.Listing("Your edit: before → after", text))
	} else {
		blocks = append(blocks, render.Section("*You changed nothing.*"))
	}
	if len(ignored) > 0 {
		warning := "⚠️ *Not changed:* the outer spaces, line ends, curly quotes or entities in " + render.Code(strings.Join(ignored, ", ")) +
			" are kept as they were, since Slack can alter those by itself. If you meant it, go back and tick it under *" + exactLabel + "*."
		blocks = append(blocks, render.Section(warning))
	}
	preview, _ := render.ShowPreview("Its effect: now → after", edited.Preview, space, showFailure)
	blocks = append(blocks, preview...)
	args, whole := render.ShowArgs(edited.Args, render.Room{Chars: space.Chars, Lines: 20})
	blocks = append(blocks, render.Listing("It will run with", args))
	if !whole {
		blocks = append(blocks, render.Footnote("Long values are cut here. They run in full."))
	}
	return blocks
}
