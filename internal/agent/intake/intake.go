// Package intake stores what is said to the hosted agent: people's messages, tasks, and requests to stop. Each
// has a key, so that one which is sent again is stored only once.
//
// Start at [Intake.Say]. Package resume takes the messages from the store and runs the agent.
package intake

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/policy"
)

const taskPrefix = "task-"

var (
	// seenEvents holds a flag for each stored event, by its key. It outlasts Slack's longest run of retries.
	seenEvents = work.Kind[work.Flag]{Prefix: "seen:", Life: 48 * time.Hour}
	// startedTasks holds a flag for each task that has begun, by its conversation's ID. It needs no Prefix, since
	// those IDs begin with taskPrefix. Once the flag's Life is over, the task's key can be used again.
	startedTasks = work.Kind[work.Flag]{Life: work.IdempotencyKeyLife}
)

// Store is where messages wait. A *store.Store is one.
type Store interface {
	Commit(ctx context.Context, c *work.Commit) error
	work.ValueReader
	// Peek reads a conversation, with only the first message of its inbox.
	Peek(ctx context.Context, id string) (work.Snapshot, error)
	Requests(ctx context.Context, ids ...string) ([]*approval.Request, time.Time, error)
}

// Intake takes messages and tasks. Every field but Mask is required.
type Intake struct {
	Policy *policy.Policy
	Store  Store
	People people.Finder
	// Mask knows the bot's own credentials, and the configured secret keys.
	Mask mask.Mask
}

// Say stores a person's message for the agent. m.Author must not be nil. A message whose key was seen before
// is dropped without an error. If the author may not ask, or the inbox is full, the error is a
// *people.Refusal.
func (in *Intake) Say(ctx context.Context, key string, m conversation.Message) error {
	who, err := in.People.Find(ctx, *m.Author)
	switch {
	case err != nil:
		return err
	case who.WhyBarred != "", !in.Policy.MayAsk(who.Roles):
		return who.Refuse(people.NotAllowed)
	}
	m.Author = &who.Person
	err = in.commitOnce(ctx, seenEvents, key, func(commit *work.Commit) error {
		commit.Messages = []conversation.Message{m}
		commit.NewWork = true // New work is refused when Redis is nearly full.
		return nil
	})
	if errors.Is(err, work.ErrBacklog) {
		return &people.Refusal{Ground: people.Backlog}
	}
	return err
}

// commitOnce commits what fill adds, along with a flag under id. If the flag is there already, it stores
// nothing and returns nil. It calls fill again if something else changed meanwhile.
func (in *Intake) commitOnce(ctx context.Context, flags work.Kind[work.Flag], id string, fill func(*work.Commit) error) error {
	for {
		commit := &work.Commit{Label: work.LabelMessage, WaitForRedisReplicas: true}
		flags.New(id, work.Flag{}).Save(commit) // This makes the commit fail with ErrStale if the flag exists.
		if err := fill(commit); err != nil {
			return err
		}
		if err := in.Store.Commit(ctx, commit); !errors.Is(err, work.ErrStale) {
			return err
		}
		// Find out whether the flag was the cause. If so, this read waits until the commit that stored it has reached
		// Redis's replicas.
		found, err := flags.Read(ctx, in.Store, id)
		if err != nil || found.Exists() {
			return err
		}
	}
}

// Start describes a conversation that no person began: a task from the API, or an alert's.
type Start struct {
	// Key names the conversation, and must not be empty.
	Key string
	// Channel is where its thread begins. The default is the policy's.
	Channel string
	// People are shown Summary, and the agent is given Prompt.
	Summary, Prompt string
	// PeopleOnly opens the thread without setting the agent to work.
	PeopleOnly bool
}

// conversationID is the same for every Start with the same Key.
func (s Start) conversationID() string {
	return taskPrefix + approval.Digest("task", s.Key)[:20]
}

// Begin adds the start of a conversation to a commit, and returns the conversation's ID.
func (in *Intake) Begin(c *work.Commit, start Start) string {
	id := start.conversationID()
	c.NewWork = true
	first := conversation.Message{Conversation: id, Text: start.Prompt, Shown: start.Summary, PeopleOnly: start.PeopleOnly}
	c.Messages = append(c.Messages, first)
	// The Slack thread opens with the summary, in which any secret of the prompt is masked.
	secrets := in.Mask.Learn(start.Prompt)
	c.Notify(outgoing.ForConversation(id), outgoing.Notice{
		Kind:     outgoing.Opening,
		Text:     secrets.Text(start.Summary),
		Location: outgoing.Location{Channel: cmp.Or(start.Channel, in.Policy.Channel())},
	})
	return id
}

// StartTask opens a conversation in a channel, by default the policy's, and returns its ID.
// Tasks with the same non-empty key are the same task.
func (in *Intake) StartTask(ctx context.Context, text, channel, key string) (string, error) {
	start := Start{Key: cmp.Or(key, rand.Text()), Channel: channel, Summary: text, Prompt: text}
	id := start.conversationID()
	return id, in.commitOnce(ctx, startedTasks, id, func(commit *work.Commit) error {
		in.Begin(commit, start)
		return nil
	})
}

// Task is where a task stands. Answer is the start of the agent's last answer, with secrets masked.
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
func (in *Intake) Task(ctx context.Context, id string) (Task, error) {
	snapshot, err := in.Store.Peek(ctx, id)
	if err != nil {
		return Task{}, err
	}
	c := snapshot.Conversation
	if !strings.HasPrefix(id, taskPrefix) || !snapshot.Exists() {
		return Task{}, work.ErrNotFound
	}
	task := Task{ID: id, State: "done", Answer: c.Answer, Requests: []TaskRequest{}}
	if c.Turn != nil || len(snapshot.Inbox) > 0 {
		task.State = "working"
	} else if c.Failed {
		task.State = "failed"
	}
	made, _, err := in.Store.Requests(ctx, c.Requests...)
	for _, r := range made {
		task.Requests = append(task.Requests, TaskRequest{ID: r.ID, Tool: r.Call.Tool, State: r.State})
		if r.State == approval.Pending {
			task.State = "waiting"
		}
	}
	return task, err
}
