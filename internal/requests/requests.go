// Package requests is the only writer of a request. It opens one, takes verdicts on it, rechecks and claims
// it, records its outcome, times it out, and deletes it. It serves every kind of agent, and knows neither ADK
// nor Slack.
//
// It promises that one approval gives at most one run. A call may start only after [Attempt.Claim] has
// reported true. A request that was claimed never becomes approved again, so one whose outcome is lost ends
// unknown.
//
// To follow one request, read [Service.Open], [Service.Approve], [Service.Recheck] and [Attempt]. A caller's
// calls come in through [Service.Ask].
package requests

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

// DefaultRetention is how long ended requests and conversations are kept, unless a program chooses otherwise.
const DefaultRetention = 30 * 24 * time.Hour

// Store is where requests live. A *store.Store is one.
type Store interface {
	// Commit applies a commit whole or not at all. work.ErrStale means that something in it changed since it was read.
	Commit(ctx context.Context, c *work.Commit) error
	// Plan reads a request, with the others of its plan and the store's clock.
	Plan(ctx context.Context, id string) (approval.Plan, time.Time, error)
	// Requests reads requests in the order of ids, with the store's clock. With no IDs it reads only the clock.
	Requests(ctx context.Context, ids ...string) ([]*approval.Request, time.Time, error)
	// Versions is Requests for their versions alone. That of a request which does not exist is "".
	Versions(ctx context.Context, ids ...string) ([]string, time.Time, error)
	// OpenRequests yields every request that has not ended.
	OpenRequests(ctx context.Context) iter.Seq2[*approval.Request, error]
	// Awaiting yields the pending requests that wait for someone with one of these roles, oldest first.
	Awaiting(ctx context.Context, roles []string) iter.Seq2[*approval.Request, error]
	// Previewing yields the pending requests whose preview has one of these as its Subject.
	Previewing(ctx context.Context, subjects []string) iter.Seq2[*approval.Request, error]
	// Watch signals whenever a request may have changed, until stop is called.
	Watch(id string) (changed <-chan struct{}, stop func())
	work.ValueReader
	// Secrets returns the secrets that a conversation has met.
	Secrets(ctx context.Context, conversation string) (mask.Mask, error)
	// Epoch is when the store last lost commits, or may have, in milliseconds.
	Epoch(ctx context.Context) (int64, error)
	// LeaseLength is how long a worker's lease on a job lasts unless it is renewed.
	LeaseLength() time.Duration
	// Replica names this replica of the bot.
	Replica() string
	// Alive reports whether another replica is still running. It may take a second or two.
	Alive(ctx context.Context, replica string) (bool, error)
}

// Tokens knows callers' tokens by their digests.
type Tokens interface {
	// Ended reports whether a caller's token is known to have been revoked or removed.
	Ended(ctx context.Context, caller, digest string) (bool, error)
}

// Reader is the Service's access to tools. It looks them up and makes read-only calls, and never runs a change.
type Reader interface {
	// Read makes the read-only call of a preview or a postcheck, and returns the value that the policy's
	// expressions know as "result".
	Read(ctx context.Context, call approval.Call) (any, error)
	// ServerOf names the MCP server of a call's tool, as whoever makes the call sees it, or is "" if it has none.
	ServerOf(ctx context.Context, call approval.Call) string
	// Describe returns the call with its Server filled in, and its tool's schema. For the hosted agent's call it also sets
	// Agent to the agent or sub-agent that has the tool. The error says why whoever makes the call cannot use the tool.
	Describe(ctx context.Context, call approval.Call) (approval.Call, json.RawMessage, error)
	// RunsAsPerson reports whether a server's calls are made with the account of whoever asked.
	RunsAsPerson(server string) bool
	// MayRunAsPerson reports whether a call's tool is on such a server, or may be on one that cannot be asked just now.
	MayRunAsPerson(ctx context.Context, call approval.Call) bool
}

// Config sets up a Service. Only Mask may be left out.
type Config struct {
	Policy *policy.Policy
	Store  Store
	People people.Finder
	Reader Reader
	Tokens Tokens
	Log    *slog.Logger
	// Mask knows the bot's own credentials, and the configured secret keys.
	Mask mask.Mask
	// Retention is how long an ended request is kept. The hosted agent's own requests are instead deleted with their
	// conversation.
	Retention time.Duration
}

// Service is one replica's access to requests. All lasting state is in the Store, so any replica can act on
// any request.
type Service struct {
	cfg         Config
	callerLocks sync.Map // caller's name to *sync.Mutex; see lockCaller
	// holds has an entry for each gateway connection that waits for an outcome on this replica. It maps the Hold's
	// random ID to a chan struct{} that is closed when the wait ends.
	holds sync.Map
}

// New returns a Service. Its timers fire only while a pool serves work.Timers with [Service.FireTimer].
func New(cfg Config) *Service { return &Service{cfg: cfg} }

// load reads a request, its plan and the store's clock. The request is the plan's own element, not a copy.
func (s *Service) load(ctx context.Context, id string) (*approval.Request, approval.Plan, time.Time, error) {
	plan, now, err := s.cfg.Store.Plan(ctx, id)
	if err != nil {
		return nil, nil, now, err
	}
	return plan.Find(id), plan, now, nil
}

// Inbox is what waits for one person's vote.
type Inbox struct {
	// Cards holds the first pending step of each card, oldest first.
	Cards []*approval.View
	// Unreadable counts the requests that were passed over because their records are damaged.
	Unreadable int
}

// Awaiting lists up to limit cards that a person's vote would help. It leaves out those that they have voted
// on, and their own requests if the terms exclude the requester. A limit of zero lists all.
func (s *Service) Awaiting(ctx context.Context, person approval.Person, limit int) (Inbox, error) {
	who, err := s.cfg.People.Find(ctx, person)
	if err != nil {
		return Inbox{}, err
	}
	var inbox Inbox
	listed := map[string]bool{} // by the card's ID
	for r, err := range s.cfg.Store.Awaiting(ctx, who.Roles) {
		if errors.Is(err, work.ErrUnreadable) {
			inbox.Unreadable++
			continue
		} else if err != nil {
			return Inbox{}, err
		}
		voted := slices.ContainsFunc(r.Voters(), who.Matches)
		excluded := r.Terms.Excluded(r.Requester)
		isExcluded := excluded != nil && who.Matches(*excluded)
		if voted || isExcluded || listed[r.Card()] {
			continue
		}
		listed[r.Card()] = true
		inbox.Cards = append(inbox.Cards, r.View())
		if len(inbox.Cards) == limit {
			break
		}
	}
	return inbox, nil
}
