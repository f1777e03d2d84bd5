package deliver

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file delivers a card's thread: it posts the card, keeps it up to date, and posts the replies under it.
//
// A post is one Slack message that shows the card. The root is the post that replies go under, and has no TS until it is
// posted. Any other post is a copy, left by a crash or by a move to another channel.

// maxCopies is how many extra posts of a card are kept up to date. The oldest is forgotten first.
const maxCopies = 20

// hideEdits is for render.TitleOf. It leaves an edited step's arguments out of a title, which may then be shown
// outside the card's channel.
const hideEdits = true

// deliverCard brings every post of a card up to date, and posts the replies that belong under it. It then writes to
// the approvers who would not see the card.
func (s *sender) deliverCard() error {
	card := s.batch.Card
	if card == nil { // It has been deleted, so its notices have nowhere to go.
		s.batch.More = false // Otherwise the thread would be due again at once, for the rest of its notices.
		return nil
	}
	// If Redis may have lost commits, Slack may show a later state than the store has. Look before drawing over it.
	readsBack := awaitsReadBack(card)
	if readsBack {
		if err := s.readBack(); err != nil {
			return err
		}
		// readBack also returns nil when it gives up. So force an update, whose success shows that Slack could be reached.
		s.markOutdated(s.state.Root)
	}
	s.applyNotices()
	if s.state.Skipped || s.needsNoCard() {
		return s.skipCard()
	}
	// The card already shows the approval. Waiting for a quick call's end saves the update that says it is running.
	if wait := s.quickCallTimeLeft(); wait > 0 && s.state.ShowsApproval {
		return tooSoon(wait)
	}
	s.state.ShowsApproval = card.Lead().State != approval.Pending
	if !s.isInCardChannel(s.state.Root) { // It is not posted yet, or an edit put it under a rule with another channel.
		s.keepCopy(s.state.Root)
		if s.state.Root.TS != "" { // A card that moves tells its approvers afresh.
			s.state.ApproversQueued = false
		}
		s.state.Root = outgoing.Location{}
	}
	if s.state.Stamp != card.Stamp {
		if isFirstDraw := s.state.Stamp == ""; isFirstDraw {
			if s.waitsForEarlierCard() {
				return tooSoon(25 * time.Millisecond)
			}
			s.state.OriginLink = s.originLink()
		}
		s.state.Stamp = card.Stamp
		s.state.Outdated = s.state.posts()
	}
	s.markRedrawIfDue() // A send that got no answer may land late. Once it no longer can, every post is drawn again.

	// A failure of the search, or of Slack at the root, does not keep the copies from being updated. Otherwise one broken
	// channel could leave a copy's buttons live.
	searchErr := s.findLostPosts()
	rootErr := s.deliverRootAndReplies(readsBack)
	if rootErr != nil && !errors.As(rootErr, new(slackError)) {
		return rootErr
	}
	copiesErr := s.updateCopies()
	if s.isPermanent(rootErr) {
		// Returning rootErr makes the sender give up. So the other errors come first, to have their work tried again.
		return cmp.Or(copiesErr, searchErr, rootErr)
	}
	if rootErr != nil {
		return rootErr
	}
	if copiesErr != nil {
		return copiesErr
	}
	if err := s.tellApproversOutsideChannel(); err != nil {
		return err
	}
	return searchErr
}

// deliverRootAndReplies draws the root, and then delivers the waiting notices under it. It stops at the first error.
// With wasReadBack, it also records that the card has been checked in Slack, which lets it take votes again.
func (s *sender) deliverRootAndReplies(wasReadBack bool) error {
	card := s.batch.Card
	if err := s.drawRoot(); err != nil {
		return err
	}
	if card.Lead().Undoing != nil { // This is an Undo. The card of the call that it takes back links to it.
		link := s.Client.Link(s.ctx, s.state.Root, "Open its card")
		if err := s.Requests.NoteUndo(s.ctx, card.ID, link); err != nil {
			return err
		}
	}
	if wasReadBack {
		if err := s.Requests.NoteReadBack(s.ctx, card.ID); err != nil {
			return err
		}
	}
	for s.dequeued < len(s.batch.Notices) { // Each case dequeues at least one notice, or fails.
		var err error
		switch n := s.batch.Notices[s.dequeued]; n.Kind {
		case outgoing.Refused:
			s.tellRefused(n)
			err = s.dequeueNotice()
		case outgoing.News: // Alerts have joined the incident, or have resolved.
			err = s.postAndDequeue(render.ThreadNotice(n))
		default: // A notice with no audit record, such as one that applyNotices has dealt with, is only dequeued.
			err = s.deliverRecord(n.Record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// quickCall is how long after its last vote a call is given to end, before Slack is told any more of it.
const quickCall = time.Second

// quickCallTimeLeft is what is left of quickCall, for a card that is approved or running. Otherwise it is not positive.
func (s *sender) quickCallTimeLeft() time.Duration {
	r := s.batch.Card.Lead()
	if r.State == approval.Pending || r.State.Ended() || len(r.Votes) == 0 {
		return 0
	}
	lastVote := r.Votes[len(r.Votes)-1]
	return quickCall - time.Since(lastVote.At).Abs()
}

// applyNotices updates the list of the card's posts, and of those that are out of date, from new notices. Each
// notice is applied once, however long it waits behind a reply.
func (s *sender) applyNotices() {
	for _, n := range s.batch.Notices[min(s.state.NoticesApplied, len(s.batch.Notices)):] {
		switch n.Kind {
		case outgoing.Clicked: // The click may have been on a post that a crash kept from being saved.
			s.trackPost(n.Location)
		case outgoing.Overwritten: // An earlier sender made a send that it could not save, and that may land late.
			s.trackPost(n.Location)
			s.markOutdated(n.Location)
			s.state.noteSend(n.Location) // This schedules a redraw for when that send can no longer land.
		case outgoing.RepostIfDeleted: // Someone is looking for the card. An update finds out whether it was deleted.
			s.markOutdated(s.state.Root)
		}
	}
	s.state.NoticesApplied = len(s.batch.Notices)
}

// tellRefused tells someone, privately, why their deferred verdict did not count.
func (s *sender) tellRefused(n outgoing.Notice) {
	refusal := &people.Refusal{Ground: people.Ground(n.Text), Request: s.batch.Card.Lead()}
	title := render.TitleOf(s.batch.Card, hideEdits)
	words := "Your click on " + render.Code(title) + " did not count. " + render.RefusalWords(refusal)
	switch refusal.Ground {
	case people.Barred, people.NotAllowed: // They are barred or hold no role, so they are not shown the title.
		words = "Your click did not count: you may not decide that call."
	case people.Overdue: // Their objection is still not judged, and no longer holds the call back.
		words = render.RefusalWords(refusal)
	}
	to := client.Audience{User: n.Person.SlackID, Channel: cmp.Or(s.state.Root.Channel, s.cardChannel())}
	s.Client.PostPrivately(s.ctx, s.Log, to, words)
}

// cardChannel is where the thread's card belongs: a channel, or the person in whose direct messages it is.
func (s *sender) cardChannel() string { return s.batch.Card.Lead().Terms.Channel }

// isInCardChannel reports whether a post is where the card belongs. A card for a person belongs in a direct message, whose
// ID begins with D.
func (s *sender) isInCardChannel(post outgoing.Location) bool {
	return post.Channel == s.cardChannel() || slackid.IsUser(s.cardChannel()) && strings.HasPrefix(post.Channel, "D")
}

// notifyConversation adds to commit a notice for the conversation that the thread's card comes from, if there is one.
func (s *sender) notifyConversation(commit *work.Commit, n outgoing.Notice) {
	if r := s.batch.Card.Lead(); r.Origin == approval.FromAgent {
		commit.Notify(outgoing.ForConversation(r.Conversation), n)
	}
}

// trackPost keeps a post of the card up to date from now on, unless it is known already. The post becomes the root
// if there is none and it is in the right channel. Otherwise it becomes a copy.
func (s *sender) trackPost(post outgoing.Location) {
	switch {
	case post.TS == "", post == s.state.Root, slices.Contains(s.state.Copies, post):
		return
	case s.state.Root.TS == "" && s.isInCardChannel(post):
		s.state.Root = post
	default:
		s.keepCopy(post)
	}
	s.markOutdated(post)
}

// markOutdated notes that a post of the card needs an update. It ignores a location with no TS.
func (s *sender) markOutdated(post outgoing.Location) {
	if post.TS != "" && !slices.Contains(s.state.Outdated, post) {
		s.state.Outdated = append(s.state.Outdated, post)
	}
}

// keepCopy adds a post to the copies, once. It ignores a location with no TS.
func (s *sender) keepCopy(post outgoing.Location) {
	if post.TS == "" || slices.Contains(s.state.Copies, post) {
		return
	}
	s.state.Copies = append(s.state.Copies, post)
	if excess := len(s.state.Copies) - maxCopies; excess > 0 {
		s.state.Copies = s.state.Copies[excess:]
	}
}

// renderAndSend calls send with the card, and again with a shorter one if Slack refuses its content.
func (s *sender) renderAndSend(send func(render.Message) error) error {
	const inFull, shortened = false, true
	card := s.batch.Card
	err := send(render.Card(card, s.state.OriginLink, inFull))
	if client.Classify(err) != client.BadContent {
		return err
	}
	s.Log.Error("Slack refused a card's content; sending a shorter one", "request", card.ID, "error", client.WithReasons(err))
	return send(render.Card(card, s.state.OriginLink, shortened))
}

// drawRoot updates the root if it is out of date. It posts the card if there is no root, or the root was deleted.
// The conversation of an open card is given a link to each new root.
func (s *sender) drawRoot() error {
	card := s.batch.Card
	lead := card.Lead()
	oldRoot := s.state.Root
	if oldRoot.TS != "" && !slices.Contains(s.state.Outdated, oldRoot) {
		return nil
	}
	err := s.renderAndSend(func(m render.Message) error {
		if oldRoot.TS != "" {
			err := s.updateCard(oldRoot, m)
			if client.Classify(err) != client.MessageGone {
				return err
			}
		}
		return s.postCard(m) // This sets s.state.Root.
	})
	if err != nil {
		return err
	}
	root := s.state.Root
	s.state.noteChannelID(s.cardChannel(), root.Channel)
	var commit work.Commit
	if s.state.SubjectStoredFor != root {
		isNewPost := root != oldRoot
		if err := s.addSubject(&commit, isNewPost); err != nil {
			return err
		}
		s.state.SubjectStoredFor = root
	}
	if s.state.Announced != root && !lead.State.Ended() {
		s.state.Announced = root
		title := render.TitleOf(card, hideEdits)
		s.notifyConversation(&commit, outgoing.Notice{Kind: outgoing.CardPosted, Request: card.ID, Text: title, Location: root})
	}
	s.state.Outdated = slices.DeleteFunc(s.state.Outdated, func(p outgoing.Location) bool { return p == oldRoot })
	return s.saveAndResetFailures(commit)
}

// addSubject adds to commit an entry in Subjects, which says that the Slack thread under the root is about this card.
// Unless the root is new, it reads the entry first, since there may be one already.
func (s *sender) addSubject(commit *work.Commit, isNew bool) (err error) {
	subject := Subjects.New(ConversationAt(s.state.Root), "")
	if !isNew {
		subject, err = Subjects.Read(s.ctx, s.Store, ConversationAt(s.state.Root))
		if err != nil {
			return err
		}
	}
	subject.Data = string(s.thread)
	subject.Save(commit)
	return nil
}

// updateCopies updates the copies that are out of date. One that can no longer be reached counts as updated.
func (s *sender) updateCopies() error {
	for _, at := range slices.Clone(s.state.Outdated) {
		if at == s.state.Root {
			continue
		}
		err := s.renderAndSend(func(m render.Message) error { return s.updateCard(at, m) })
		gone := client.Classify(err) == client.MessageGone ||
			errors.Is(err, client.ErrShared) || // Another organisation can read the channel.
			client.ClosedForGood(err) ||
			client.ErrorCode(err) == "channel_not_found"
		if err != nil && !gone {
			return err
		}
		s.state.Outdated = slices.DeleteFunc(s.state.Outdated, func(p outgoing.Location) bool { return p == at })
		if err := s.saveAndResetFailures(work.Commit{}); err != nil {
			return err
		}
	}
	return nil
}

// waitsForEarlierCard reports whether to hold this card back, because the card of the plan's previous step is not
// posted yet. A plan reads best in order, but no card waits long for that.
func (s *sender) waitsForEarlierCard() bool {
	const longestWait = 2 * time.Second
	first := s.batch.Card.Steps[0]
	beginsPlan := first.IndexInPlan() < 1
	if beginsPlan || time.Since(first.Created).Abs() > longestWait {
		return false
	}
	previous := first.Steps[first.IndexInPlan()-1] // A request's Steps are those of its whole plan.
	posts, err := Roots(s.ctx, s.Store, outgoing.ForCard(previous.Card))
	return err == nil && posts[0].TS == ""
}

// originLink returns a mrkdwn link to the card that an Undo undoes, or to the conversation of a pending request.
// It returns "" if there is none, if that is not posted yet, or if the conversation is a direct message.
func (s *sender) originLink() string {
	r := s.batch.Card.Lead()
	if r.Undoing != nil {
		if posts, err := Roots(s.ctx, s.Store, outgoing.ForCard(r.Undoing.Card)); err == nil && posts[0].TS != "" {
			return s.Client.Link(s.ctx, posts[0], "The first call")
		}
	}
	if r.Origin != approval.FromAgent {
		return ""
	}
	thread, inSlack := threadOf(r.Conversation)
	if !inSlack { // The conversation is a task's or an alert's, so the bot began its Slack thread.
		posts, err := Roots(s.ctx, s.Store, outgoing.ForConversation(r.Conversation))
		if err != nil || posts[0].TS == "" {
			return ""
		}
		thread = posts[0]
	}
	isDirectMessage := thread.Channel[0] == 'D'
	if isDirectMessage || r.State != approval.Pending {
		return ""
	}
	return s.Client.Link(s.ctx, thread, "Conversation")
}
