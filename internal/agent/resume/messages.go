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

const (
	// askedKept bounds how much of a message the turn's cards quote.
	askedKept = 600
	// newsAtOnce bounds the news of alerts that one turn is given, in bytes. The rest has the next turn.
	newsAtOnce     = 100 << 10
	newsLinesShown = 12
)

// takeMessage begins a turn with the first message of the inbox, or with all the news at its front. News is a
// message with a Gap, which tells of changed alerts. It waits until the conversation has been quiet for that long.
func (w *worker) takeMessage(ctx context.Context) (*work.Reschedule, error) {
	m := w.inbox[0]
	c := w.conv
	r := w.newRun()
	if wait := c.Active.Add(m.Gap).Sub(w.now()); m.Gap > 0 && wait > 0 {
		return &work.Reschedule{After: wait}, nil
	}
	r.taken = 1
	if m.Gap > 0 {
		w.tellNews(r.pending)
		for ; r.taken < len(w.inbox) && w.inbox[r.taken].Gap > 0 && len(m.Text) < newsAtOnce; r.taken++ {
			m.Text += "\n\n" + w.inbox[r.taken].Text
		}
	}
	w.take(r.pending, r.taken)
	if m.Resolves {
		r.pending.Notify(w.thread(), outgoing.Notice{Kind: outgoing.Resolved})
		c.Aside = "Every alert of this thread has resolved."
		return nil, w.cfg.Store.Commit(ctx, r.pending)
	}
	asked := w.secrets().Learn(m.Text).Text(cmp.Or(m.Shown, m.Text))
	c.Turn = &conversation.Turn{Requester: m.Author, Asked: plaintext.Clip(asked, askedKept), Epoch: m.Epoch}
	c.Failed = false
	return r.do(ctx, genai.NewContentFromText(w.prompt(ctx, r.pending, m), genai.RoleUser))
}

// take removes count messages from the front of the inbox, here and in commit. The first message ever taken
// decides who owns the session.
func (w *worker) take(commit *work.Commit, count int) {
	c := w.conv
	if c.User == "" {
		c.User = c.ID // so that tasks do not share ADK's per-user state
		if author := w.inbox[0].Author; author != nil {
			c.User = author.SlackID
		}
	}
	for _, m := range w.inbox[:count] {
		c.Blocked.MessageTaken(m.Author != nil)
	}
	commit.Take = count
	w.inbox = w.inbox[count:]
	// Both of these count messages from the front of the inbox.
	c.Notified = max(c.Notified-count, 0)
	c.Told = max(c.Told-count, 0)
	c.Active = w.storeTime
}

// prompt is a message as the agent gets it: who wrote it and when, its text, and what it points at.
func (w *worker) prompt(ctx context.Context, commit *work.Commit, m conversation.Message) string {
	c := w.conv
	paragraphs := []string{m.Text}
	if post := m.Post; post != nil {
		speaker := cmp.Or(m.Author.Name, m.Author.SlackName, m.Author.SlackID)
		brief := w.cfg.Brief(ctx, *post, c.Read)
		c.Read = post.TS
		c.Turn.Unvetted = brief.Unvetted
		c.Turn.Direct = brief.Direct
		paragraphs = []string{fmt.Sprintf("[%s, %s]\n%s", speaker, post.At.UTC().Format("Mon 2006-01-02 15:04 UTC"), m.Text)}
		for _, text := range brief.Quoted {
			w.learn(text)
		}
		if brief.Quotations != "" {
			paragraphs = append(paragraphs, jsonval.Text(w.cfg.Mask.Scrub(brief.Quotations)))
		}
		if missing := strings.Join(brief.Missing, "\n"); missing != "" {
			paragraphs = append(paragraphs, "(You were not given these, and the person has been told so:\n"+missing+")")
			commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.Unread, Text: w.secrets().Text(missing)})
		}
	}
	if c.Aside != "" {
		paragraphs = append(paragraphs, "(Before this message: "+c.Aside+")")
		c.Aside = ""
	}
	return strings.Join(paragraphs, "\n\n")
}

// untoldNews returns the news in the inbox that the thread has yet to hear.
func (w *worker) untoldNews() []conversation.Message {
	return slices.DeleteFunc(slices.Clone(w.inbox[min(w.conv.Told, len(w.inbox)):]), func(m conversation.Message) bool { return m.Gap == 0 })
}

// tellNews tells the thread, and any other threads, of the alerts that have joined or resolved, in one notice.
func (w *worker) tellNews(commit *work.Commit, others ...outgoing.Thread) {
	var lines []string
	for _, m := range w.untoldNews() {
		lines = append(lines, strings.Split(m.Shown, "\n")...)
	}
	if lines == nil {
		return
	}
	if more := len(lines) - newsLinesShown; more > 0 {
		lines = append(lines[:newsLinesShown], fmt.Sprintf("…and %d more lines like these. The agent is given every alert.", more))
	}
	for _, to := range append(others, w.thread()) {
		commit.Notify(to, outgoing.Notice{Kind: outgoing.News, Text: w.secrets().Text(strings.Join(lines, "\n"))})
	}
	w.conv.Told = len(w.inbox)
	w.conv.ToldAt = w.now()
}
