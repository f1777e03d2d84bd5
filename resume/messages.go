package resume

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	maxHeldMessages = 50
	// seenLife outlasts Slack's longest run of retries.
	seenLife = 48 * time.Hour
	// alertLife is how long a firing group is remembered after its last notification.
	alertLife  = 25 * time.Hour
	taskPrefix = "task-"
)

// Say stores a person's message for the agent. A message whose key was seen before is dropped.
func (s *Service) Say(ctx context.Context, key, conversation, userID, text string) error {
	who, err := s.identify(ctx, userID)
	switch {
	case err != nil:
		return err
	case who.Barred != "":
		return &approval.Refusal{Ground: approval.Barred, Detail: who.Barred}
	case !s.cfg.Policy.MayAsk(who.roles):
		return &approval.Refusal{Ground: approval.NotAllowed}
	}
	snapshot, err := s.cfg.Store.Conversation(ctx, conversation)
	if err != nil {
		return err
	}
	if len(snapshot.Inbox) >= maxHeldMessages {
		return &approval.Refusal{Ground: approval.Backlog}
	}
	return s.commitOnce(ctx, &work.Commit{
		Marks:    []*work.Mark{{Name: "seen:" + key, Life: seenLife}},
		Messages: []work.Message{{Conversation: conversation, Author: who.Person, Text: text, At: snapshot.Now}},
	})
}

// commitOnce commits what a new mark guards. Finding the mark already there is success.
func (s *Service) commitOnce(ctx context.Context, c *work.Commit) error {
	c.Barrier = true
	if err := s.cfg.Store.Commit(ctx, c); !errors.Is(err, work.ErrStale) {
		return err
	}
	mark, err := s.cfg.Store.Mark(ctx, c.Marks[0].Name) // the first copy may not have reached the replicas
	if err == nil && mark.Version == "" {
		return work.ErrUnconfirmed
	}
	return err
}

// opening starts a conversation that no person began.
func (s *Service) opening(id, channel, shown, prompt string) *work.Commit {
	c := change{}
	c.Messages = []work.Message{{Conversation: id, Text: prompt}}
	c.notify(id, work.Notice{
		Kind: work.Opening, Text: s.cfg.Mask.Learn(prompt).Text(shown),
		Place: work.Place{Channel: cmp.Or(channel, s.cfg.Policy.Channel())},
	})
	return &c.Commit
}

// StartTask opens a conversation in a channel, by default the policy's, and returns its ID.
// Tasks with the same non-empty key are the same task.
func (s *Service) StartTask(ctx context.Context, text, channel, key string) (string, error) {
	id := taskPrefix + approval.Digest("task", cmp.Or(key, rand.Text()))[:20]
	c := s.opening(id, channel, text, text)
	c.Marks = []*work.Mark{{Name: id, Life: s.cfg.Retention}}
	return id, s.commitOnce(ctx, c)
}

// Task is where a task stands.
type Task struct {
	ID string `json:"id"`
	// State is working, waiting (for a verdict), done or failed.
	State    string        `json:"state"`
	Answer   string        `json:"answer,omitempty"`
	Requests []TaskRequest `json:"requests"`
}

// TaskRequest is one request that a task made.
type TaskRequest struct {
	ID    string         `json:"id"`
	Tool  string         `json:"tool"`
	State approval.State `json:"state"`
}

// Task reports on a task, or returns work.ErrNotFound.
func (s *Service) Task(ctx context.Context, id string) (Task, error) {
	c, err := s.cfg.Store.Conversation(ctx, id)
	if err != nil {
		return Task{}, err
	}
	if !strings.HasPrefix(id, taskPrefix) || c.Version == "" && len(c.Inbox) == 0 {
		return Task{}, work.ErrNotFound
	}
	task := Task{ID: id, State: "done", Answer: c.Answer, Requests: []TaskRequest{}}
	if c.Turn != nil || len(c.Inbox) > 0 {
		task.State = "working"
	} else if c.Failed {
		task.State = "failed"
	}
	requests, _, err := s.cfg.Store.Requests(ctx, c.Requests...)
	for _, r := range requests {
		task.Requests = append(task.Requests, TaskRequest{r.ID, r.Call.Tool, r.State})
		if r.State == approval.Pending {
			task.State = "waiting"
		}
	}
	return task, err
}

// Alert opens one conversation for a group of alerts, however often it fires, and
// withdraws that conversation's open requests when it is resolved. People are
// shown summary, and the agent is given prompt. It returns the conversation's
// ID, or "" for a resolved group that it does not know.
func (s *Service) Alert(ctx context.Context, group string, firing bool, summary, prompt string) (string, error) {
	for {
		mark, err := s.cfg.Store.Mark(ctx, "alert:"+approval.Digest("alert", group))
		if err != nil {
			return "", err
		}
		id, c := string(mark.Value), &work.Commit{}
		switch {
		case firing && id == "":
			id = taskPrefix + strings.ToLower(rand.Text()[:20])
			c, mark.Value, mark.Life = s.opening(id, "", summary, prompt), []byte(id), alertLife
		case firing:
			mark.Life = alertLife
		case id == "":
			return "", nil
		default:
			c.Messages = []work.Message{{Conversation: id, Text: "The alert was resolved.", Resolves: true}}
		}
		c.Marks, c.Barrier = []*work.Mark{mark}, true
		if err := s.cfg.Store.Commit(ctx, c); !errors.Is(err, work.ErrStale) {
			return id, err
		}
	}
}
