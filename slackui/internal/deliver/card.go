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

// maxCopies is how many extra posts of a card are kept up to date. The oldest is forgotten first.
const maxCopies = 20

// deliverCard brings a card into line with its requests, posts the records that
// belong under it, and tells those who would not see it.
func (s *sender) deliverCard() error {
	card := s.out.Card
	if card == nil { // It has been deleted, so its notices have nowhere to go.
		s.out.More = false
		return nil
	}
	readsBack := awaitsReadBack(card)
	if readsBack {
		if err := s.readBack(); err != nil {
			return err
		}
		// readBack also returns nil when it gives up. So force an update, whose success shows that Slack could be reached.
		s.outdate(s.state.Root)
	}
	s.applyNotices()
	if s.state.Skipped || s.needsNoCard() {
		return s.skipCard()
	}
	// The card already shows the approval. Waiting for a quick call's end saves the update that says it is running.
	if wait := s.mayEndWithin(); wait > 0 && s.state.ShowsApproval {
		return tooSoon(wait)
	}
	s.state.ShowsApproval = card.Lead().State != approval.Pending
	if !s.isHome(s.state.Root) { // It is not posted yet, or an edit put it under a rule with another channel.
		s.keepCopy(s.state.Root)
		s.state.Queued = s.state.Queued && s.state.Root.TS == "" // A card that moves tells its approvers afresh.
		s.state.Root = outgoing.Place{}
	}
	if s.state.Shown != card.Stamp { // The card has changed. Shown is "" before its first draw.
		if s.state.Shown == "" && s.aheadOfItsTurn() {
			return tooSoon(25 * time.Millisecond)
		}
		if s.state.Shown == "" {
			s.state.Origin = s.originLink()
		}
		s.state.Shown = card.Stamp
		s.state.Behind = s.state.posts()
	}
	s.redrawIfDue()
	searchErr := s.findLostPosts()
	err := s.showRoot()
	if err == nil && card.Lead().Undoing != nil {
		err = s.Requests.NoteUndo(s.ctx, card.ID, s.Client.Link(s.ctx, s.state.Root, "Open its card"))
	}
	if err == nil && readsBack {
		err = s.Requests.NoteReadBack(s.ctx, card.ID)
	}
	for s.sent < len(s.out.Notices) && err == nil {
		switch n := s.out.Notices[s.sent]; n.Kind {
		case outgoing.Refused:
			s.tellRefused(n)
			err = s.reply()
		case outgoing.News:
			err = s.reply(render.ThreadNotice(n))
		default:
			err = s.report(n.Record)
		}
	}
	if err != nil && !errors.As(err, new(slackError)) {
		return err
	}
	// One broken channel must not leave a copy's buttons live.
	copiesErr := s.showCopies()
	if s.isPermanent(err) { // giving up must wait for all that can still be done
		return cmp.Or(copiesErr, searchErr, err)
	}
	if err := cmp.Or(err, copiesErr); err != nil {
		return err
	}
	return cmp.Or(s.tellOutsiders(), searchErr)
}

// quickCall is how long after its last vote a call is given to end, before Slack is told any more of it.
const quickCall = time.Second

// mayEndWithin is what is left of quickCall, for a card that is approved or running. Otherwise it is not positive.
func (s *sender) mayEndWithin() time.Duration {
	r := s.out.Card.Lead()
	if r.State == approval.Pending || r.State.Ended() || len(r.Votes) == 0 {
		return 0
	}
	return quickCall - time.Since(r.Votes[len(r.Votes)-1].At).Abs()
}

// applyNotices updates the list of the card's posts, and of those that are out of date, from new notices. Each
// notice is applied once, however long it waits behind a reply.
func (s *sender) applyNotices() {
	for _, n := range s.out.Notices[min(s.state.Applied, len(s.out.Notices)):] {
		switch n.Kind {
		case outgoing.Clicked:
			s.adopt(n.Place)
		case outgoing.Overwritten:
			s.adopt(n.Place)
			s.outdate(n.Place)
			s.state.noteSend(n.Place)
		case outgoing.CardSought: // an update finds out whether it is still there
			s.outdate(s.state.Root)
		}
	}
	s.state.Applied = len(s.out.Notices)
}

// tellRefused tells someone why their stored click did not count.
func (s *sender) tellRefused(n outgoing.Notice) {
	refusal := &people.Refusal{Ground: people.Ground(n.Text), Request: s.out.Card.Lead()}
	// The true leaves an edited step's arguments out of the title.
	words := "Your click on " + render.Code(render.TitleOf(s.out.Card, true)) + " did not count. " + render.RefusalWords(refusal)
	switch refusal.Ground {
	case people.Barred, people.NotAllowed:
		words = "Your click did not count: you may not decide that call."
	case people.Overdue:
		words = render.RefusalWords(refusal)
	}
	s.Client.Whisper(s.ctx, s.Log, client.Audience{User: n.Person.SlackID, Channel: cmp.Or(s.state.Root.Channel, s.channel())}, words)
}

// channel is where the thread's card belongs: a channel, or the person in whose direct messages it is.
func (s *sender) channel() string { return s.out.Card.Lead().Terms.Channel }

// isHome reports whether a post is where the card belongs. A card for a person belongs in a direct message, whose
// ID begins with D.
func (s *sender) isHome(post outgoing.Place) bool {
	return post.Channel == s.channel() || slackid.IsUser(s.channel()) && strings.HasPrefix(post.Channel, "D")
}

// tellConversation adds a notice for the conversation that the thread's card comes from, if there is one.
func (s *sender) tellConversation(commit *work.Commit, n outgoing.Notice) {
	if r := s.out.Card.Lead(); r.Origin == approval.FromAgent {
		commit.Notify(outgoing.ForConversation(r.Conversation), n)
	}
}

// adopt keeps a post of the card up to date from now on.
func (s *sender) adopt(post outgoing.Place) {
	switch {
	case post.TS == "", post == s.state.Root, slices.Contains(s.state.Copies, post):
		return
	case s.state.Root.TS == "" && s.isHome(post):
		s.state.Root = post
	default:
		s.keepCopy(post)
	}
	s.outdate(post)
}

// outdate notes that a post of the card needs an update. It ignores a place with no TS.
func (s *sender) outdate(post outgoing.Place) {
	if post.TS != "" && !slices.Contains(s.state.Behind, post) {
		s.state.Behind = append(s.state.Behind, post)
	}
}

func (s *sender) keepCopy(p outgoing.Place) {
	if p.TS != "" && !slices.Contains(s.state.Copies, p) {
		s.state.Copies = append(s.state.Copies, p)[max(len(s.state.Copies)+1-maxCopies, 0):]
	}
}

// withCard calls send with the card, and again with a shorter one if Slack refuses its content. The last argument of
// render.Card asks for the shorter one.
func (s *sender) withCard(send func(render.Message) error) error {
	err := send(render.Card(s.out.Card, s.state.Origin, false))
	if client.Classify(err) != client.BadContent {
		return err
	}
	s.Log.Error("Slack refused a card's content; sending a shorter one", "request", s.out.Card.ID, "error", client.WithReasons(err))
	return send(render.Card(s.out.Card, s.state.Origin, true))
}

// showRoot updates the card, or posts it if there is none or it was deleted.
func (s *sender) showRoot() error {
	r := s.out.Card.Lead()
	at := s.state.Root
	if at.TS != "" && !slices.Contains(s.state.Behind, at) {
		return nil
	}
	var commit work.Commit
	err := s.withCard(func(m render.Message) (err error) {
		if at.TS != "" {
			err = s.updateCard(at, m)
			if client.Classify(err) != client.MessageGone {
				return err
			}
		}
		return s.postCard(m)
	})
	if err != nil {
		return err
	}
	if s.state.Aliased != s.state.Root { // This post is not yet known to have its entry in Subjects.
		if err := s.noteSubject(&commit, s.state.Root != at); err != nil {
			return err
		}
		s.state.Aliased = s.state.Root
	}
	if s.state.Announced != s.state.Root && !r.State.Ended() {
		s.state.Announced = s.state.Root
		// The conversation may be in another channel, so the title leaves out an edited step's arguments.
		s.tellConversation(&commit, outgoing.Notice{Kind: outgoing.CardPosted, Request: s.out.Card.ID, Text: render.TitleOf(s.out.Card, true), Place: s.state.Root})
	}
	s.state.Behind = slices.DeleteFunc(s.state.Behind, func(p outgoing.Place) bool { return p == at })
	return s.save(commit)
}

// noteSubject adds to commit that the Slack thread under the root is about this card. Unless the root is new, it
// reads the entry first, since there may be one already.
func (s *sender) noteSubject(commit *work.Commit, isNew bool) (err error) {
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

// showCopies updates the copies that are out of date. One that is gone for good is left.
func (s *sender) showCopies() error {
	for _, at := range slices.Clone(s.state.Behind) {
		if at == s.state.Root {
			continue
		}
		err := s.withCard(func(m render.Message) error { return s.updateCard(at, m) })
		gone := client.Classify(err) == client.MessageGone || errors.Is(err, client.ErrShared) || client.ClosedForGood(err) || client.ErrorCode(err) == "channel_not_found"
		if err != nil && !gone {
			return err
		}
		s.state.Behind = slices.DeleteFunc(s.state.Behind, func(p outgoing.Place) bool { return p == at })
		if err := s.save(work.Commit{}); err != nil {
			return err
		}
	}
	return nil
}

// aheadOfItsTurn reports whether the card of the step before is about to be
// posted. A plan reads best in order, but no card waits long for that.
func (s *sender) aheadOfItsTurn() bool {
	r := s.out.Card.Steps[0]
	if r.Position() < 1 || time.Since(r.Created).Abs() > 2*time.Second {
		return false
	}
	posts, err := Roots(s.ctx, s.Store, outgoing.ForCard(r.Steps[r.Position()-1].Card))
	return err == nil && posts[0].TS == ""
}

// originLink returns a mrkdwn link to the card that an Undo undoes, or to the conversation of a pending request.
// It returns "" if there is none, if it is a direct message, or if it is not posted yet.
func (s *sender) originLink() string {
	r := s.out.Card.Lead()
	if r.Undoing != nil {
		if posts, err := Roots(s.ctx, s.Store, outgoing.ForCard(r.Undoing.Card)); err == nil && posts[0].TS != "" {
			return s.Client.Link(s.ctx, posts[0], "The first call")
		}
	}
	if r.Origin != approval.FromAgent {
		return ""
	}
	thread, inSlack := threadOf(r.Conversation)
	if !inSlack {
		posts, err := Roots(s.ctx, s.Store, outgoing.ForConversation(r.Conversation))
		if err != nil || posts[0].TS == "" {
			return ""
		}
		thread = posts[0]
	}
	if thread.Channel[0] == 'D' || r.State != approval.Pending {
		return ""
	}
	return s.Client.Link(s.ctx, thread, "Conversation")
}
