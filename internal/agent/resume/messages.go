package resume

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file takes a message from a conversation's inbox, and begins a turn with it.
//
// A message has a Text for the agent, and may have a shorter form, Shown, for people. Most come from a person or a task.
// Two kinds come from alerts, after the one that opened the conversation:
//   - News says that another alert has fired, or that some but not all have resolved. Its NewsInterval is set. It goes
//     both to the agent and to the people in the Slack thread.
//   - A message with Resolves set says that all have resolved.

const (
	// askedKept bounds how much of a message the turn's cards quote, in characters.
	askedKept = 600
	// newsAtOnce bounds the news of alerts that one turn is given, in bytes. The rest has the next turn.
	newsAtOnce = 100 << 10
	// newsLinesShown bounds the lines of news that one notice shows to people.
	newsLinesShown = 12
)

// takeMessage begins a turn with the first message of the inbox, or with all the news at its front. News waits until
// the conversation has been quiet for its NewsInterval. A message that all alerts have resolved begins no turn, nor does
// one for people only. The agent hears of those with the next message. The inbox must not be empty.
//
// It returns a Reschedule if the conversation must now wait, and nil if it can go straight on to its next step.
func (w *worker) takeMessage(ctx context.Context) (*work.Reschedule, error) {
	m := w.inbox[0]
	c := w.conv
	r := w.newRun()
	isNews := m.NewsInterval > 0
	if wait := c.LastProgressAt.Add(m.NewsInterval).Sub(w.now()); isNews && wait > 0 {
		return &work.Reschedule{After: wait}, nil
	}
	r.taken = 1
	if isNews {
		w.tellAlertNews(r.nextCommit)
		for _, later := range w.inbox[1:] { // Join the news that follows to this message.
			if later.NewsInterval <= 0 || len(m.Text) >= newsAtOnce {
				break
			}
			m.Text += "\n\n" + later.Text
			m.PeopleOnly = m.PeopleOnly && later.PeopleOnly
			r.taken++
		}
	}
	w.takeFromInbox(r.nextCommit, r.taken)
	if m.Resolves {
		r.nextCommit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.Resolved})
		c.NoteForNextMessage = "Every alert of this thread has resolved."
		return nil, w.cfg.Store.Commit(ctx, r.nextCommit)
	}
	if m.PeopleOnly {
		note := strings.TrimSpace(c.NoteForNextMessage + "\n" + m.Text)
		c.NoteForNextMessage = plaintext.Clip(note, newsAtOnce)
		return nil, w.cfg.Store.Commit(ctx, r.nextCommit)
	}
	// The turn's cards quote the message, with any secrets in it masked.
	secrets := w.secrets().Learn(m.Text)
	asked := secrets.Text(cmp.Or(m.Shown, m.Text))
	// The Epoch lets the turn tell whether Redis may have lost commits since the message was stored.
	c.Turn = &conversation.Turn{Requester: m.Author, Asked: plaintext.Clip(asked, askedKept), Epoch: m.Epoch}
	c.Failed = false
	prompt := w.preparePrompt(ctx, r.nextCommit, m)
	return r.execute(ctx, genai.NewContentFromText(prompt, genai.RoleUser))
}

// takeFromInbox removes count messages from the front of the inbox, here and in commit. The first message ever taken
// decides who owns the session.
func (w *worker) takeFromInbox(commit *work.Commit, count int) {
	c := w.conv
	if c.User == "" {
		c.User = c.ID // so that tasks do not share ADK's per-user state
		if author := w.inbox[0].Author; author != nil {
			c.User = author.SlackID
		}
	}
	for _, m := range w.inbox[:count] {
		fromPerson := m.Author != nil
		c.Blocked.MessageTaken(fromPerson) // A person's new message lets the agent propose a blocked call again.
	}
	commit.TakeFromInbox = count
	w.inbox = w.inbox[count:]
	// Two counts start at the front of the inbox: the messages whose authors were told to wait, and those whose news
	// the thread has heard.
	c.HeldNotified = max(c.HeldNotified-count, 0)
	c.NewsTold = max(c.NewsTold-count, 0)
	c.LastProgressAt = w.storeTime
}

// preparePrompt returns a message as the agent gets it. A person's has who wrote it and when, its text, and its brief,
// which is the files and earlier Slack messages that go with it.
//
// It also records in the conversation what the brief shows, such as how far the thread has been read. If part of the
// brief could not be read, it adds a notice of that to commit. The conversation's Turn must be set already.
func (w *worker) preparePrompt(ctx context.Context, commit *work.Commit, m conversation.Message) string {
	c := w.conv
	paragraphs := []string{m.Text}
	if post := m.Post; post != nil { // a person wrote it in Slack, so it has an Author
		speaker := cmp.Or(m.Author.Name, m.Author.SlackName, m.Author.SlackID)
		brief := w.cfg.Brief(ctx, *post, c.ReadUpTo)
		c.ReadUpTo = post.TS
		// Unvetted text is from an app, or from someone who may not use the agent. From then on every change gets a card.
		c.Unvetted = c.Unvetted || brief.Unvetted
		c.Turn.Direct = brief.Direct // it is in a direct or group message, so the calls' results stay private
		paragraphs = []string{fmt.Sprintf("[%s, %s]\n%s", speaker, post.At.UTC().Format("Mon 2006-01-02 15:04 UTC"), m.Text)}
		for _, text := range brief.QuotedTexts {
			w.learnSecrets(text)
		}
		if brief.Quotations != "" {
			paragraphs = append(paragraphs, jsonval.StringOrJSON(w.cfg.Mask.HideKnownValues(brief.Quotations)))
		}
		if missing := strings.Join(brief.Missing, "\n"); missing != "" {
			paragraphs = append(paragraphs, "(You were not given these, and the person has been told so:\n"+missing+")")
			commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.LeftOutOfInput, Text: w.secrets().Text(missing)})
		}
	}
	c.Turn.Unvetted = c.Unvetted
	if c.NoteForNextMessage != "" {
		paragraphs = append(paragraphs, "(Before this message: "+c.NoteForNextMessage+")")
		c.NoteForNextMessage = ""
	}
	return strings.Join(paragraphs, "\n\n")
}

// untoldAlertNews returns the news in the inbox that the thread has yet to hear.
func (w *worker) untoldAlertNews() []conversation.Message {
	told := min(w.conv.NewsTold, len(w.inbox))
	untold := slices.Clone(w.inbox[told:])
	return slices.DeleteFunc(untold, func(m conversation.Message) bool { return m.NewsInterval == 0 })
}

// tellAlertNews adds to commit one notice of all the untold news, for the conversation's thread and for each of others.
func (w *worker) tellAlertNews(commit *work.Commit, others ...outgoing.Thread) {
	var lines []string
	secrets := w.secrets()
	for _, m := range w.untoldAlertNews() {
		secrets = secrets.Learn(m.Text) // Shown may repeat a secret that only the whole alert gives away.
		lines = append(lines, strings.Split(m.Shown, "\n")...)
	}
	if lines == nil {
		return
	}
	if more := len(lines) - newsLinesShown; more > 0 {
		lines = append(lines[:newsLinesShown], fmt.Sprintf("…and %d more lines like these. The agent is given every alert.", more))
	}
	for _, to := range append(others, w.thread()) {
		commit.Notify(to, outgoing.Notice{Kind: outgoing.News, Text: secrets.Text(strings.Join(lines, "\n"))})
	}
	w.conv.NewsTold = len(w.inbox)
	w.conv.ToldAt = w.now()
}
