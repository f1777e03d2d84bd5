// Package signin signs people in to MCP servers that take OAuth, and keeps their tokens in the sealed store.
//
// A token leaves this package only for the server that it was made for. A sign-in is attached only to the Slack user
// who both began and ended it. A refresh token is spent at most once, whichever replica renews it.
//
// A sign-in takes four steps: [Service.Begin] gives a link, the browser follows that to the provider and back
// (pages.go), and [Service.Confirm] attaches the result. [Service.Token] then gives and renews the token.
package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

const (
	// stepLife is how long each step of a sign-in waits for the next.
	stepLife = 10 * time.Minute
	// signInLife is how long a sign-in lasts after its token was last renewed.
	signInLife = 180 * 24 * time.Hour
)

// What can be wrong with a command.
var (
	ErrNoServer  = errors.New("no server of that name takes a sign-in")
	ErrWrongCode = errors.New("that code is not yours for this server, or it is used or too old")
)

// Store is where sign-ins live. A *store.Store is one.
type Store interface {
	Commit(ctx context.Context, c *work.Commit) error
	work.ValueReader
	work.ValueLister
	LastRewind(ctx context.Context) (int64, error)
}

// Service holds the sign-ins of one bot. Every exported field is required.
type Service struct {
	Store   Store
	People  people.Finder
	Servers *upstream.Set
	// URL is where browsers reach the bot.
	URL string
	Log *slog.Logger

	recent sync.Map // of recentToken, by upstream.Account
}

// attempt is a sign-in that is under way.
type attempt struct {
	Server string
	Person approval.Person
	// These are set once the browser has gone to the provider.
	Provider provider
	Verifier string // for PKCE
	// Grant is set once it has come back.
	Grant grant
}

// These hold the attempts at each step, by the digest of the secret that leads to the next. Those secrets are the
// link's ticket, OAuth's state, and the code that the person types in Slack.
var (
	links     = work.Kind[attempt]{Prefix: "signin-link:", Life: stepLife}
	redirects = work.Kind[attempt]{Prefix: "signin-state:", Life: stepLife}
	codes     = work.Kind[attempt]{Prefix: "signin-code:", Life: stepLife}
)

func digest(secret string) string { return approval.Digest("signin", secret) }

// admit returns the account that a person may sign in or out on a server.
func (s *Service) admit(ctx context.Context, p approval.Person, server string) (upstream.Account, people.Identity, error) {
	settings, exists := s.Servers.OAuthServers()[server]
	if !exists {
		return upstream.Account{}, people.Identity{}, ErrNoServer
	}
	if !settings.AsPerson {
		who, err := s.People.FindApproverOrRequester(ctx, p, nil) // with no requester, only an approver passes
		return upstream.Account{Server: server}, who, err
	}
	who, err := s.People.Find(ctx, p)
	if err == nil && who.Barred != "" {
		err = who.Refuse(people.NotAllowed)
	}
	return upstream.Account{Server: server, Person: p.SlackID}, who, err
}

// Begin returns a link that works once, for ten minutes. Only an approver may sign in a server's one account.
func (s *Service) Begin(ctx context.Context, p approval.Person, server string) (link string, _ error) {
	_, who, err := s.admit(ctx, p, server)
	if err != nil {
		return "", err
	}
	ticket := rand.Text()
	commit := &work.Commit{Label: work.LabelOperator, NewWork: true}
	links.New(digest(ticket), attempt{Server: server, Person: who.Person}).Save(commit)
	return s.URL + startPath + "?ticket=" + ticket, s.Store.Commit(ctx, commit)
}

// Confirm attaches the sign-in whose page showed a code, if the same person began it. A code that anyone else types
// is spent, and attaches nothing.
func (s *Service) Confirm(ctx context.Context, p approval.Person, server, code string) error {
	account, who, err := s.admit(ctx, p, server)
	if err != nil {
		return err
	}
	waiting, err := codes.Read(ctx, s.Store, digest(strings.ToUpper(code)))
	if err != nil {
		return err
	}
	commit := &work.Commit{Label: work.LabelOperator, Barrier: true}
	waiting.Delete(commit)
	if !waiting.Exists() || waiting.Data.Server != server || !who.Matches(waiting.Data.Person) {
		return cmp.Or(s.Store.Commit(ctx, commit), ErrWrongCode)
	}
	kept, err := grants.Read(ctx, s.Store, idOf(account))
	if err != nil {
		return err
	}
	kept.Data = waiting.Data.Grant
	kept.Save(commit)
	commit.Audit = record(approval.EventSignedIn, account, who.Person, "")
	return s.change(ctx, account, commit, kept.Exists())
}

// SignOut deletes a person's sign-in to a server, and reports whether there was one.
func (s *Service) SignOut(ctx context.Context, p approval.Person, server string) (bool, error) {
	account, who, err := s.admit(ctx, p, server)
	if err != nil {
		return false, err
	}
	return s.end(ctx, account, who.Person, "")
}

// end deletes an account's sign-in, and reports whether it had one. by is zero unless a person asked for that.
func (s *Service) end(ctx context.Context, account upstream.Account, by approval.Person, reason string) (bool, error) {
	for {
		kept, err := grants.Read(ctx, s.Store, idOf(account))
		if err != nil || !kept.Exists() {
			return false, err
		}
		commit := &work.Commit{Label: work.LabelOperator, Barrier: true, Audit: record(approval.EventSignedOut, account, by, reason)}
		kept.Delete(commit)
		if err := s.change(ctx, account, commit, true); !errors.Is(err, work.ErrStale) { // true waits for every replica
			return true, err
		}
	}
}

// change commits a sign-in or its end. If that replaces another, it returns only once no replica can still use the old one.
func (s *Service) change(ctx context.Context, account upstream.Account, commit *work.Commit, replaces bool) error {
	if err := s.Store.Commit(ctx, commit); err != nil {
		return err
	}
	s.recent.Delete(account)
	s.Servers.SignInChanged()
	if replaces {
		queue.Sleep(ctx, recentFor)
	}
	return nil
}

func record(event approval.Event, account upstream.Account, by approval.Person, reason string) []work.Audit {
	r := approval.Record{Time: time.Now().UTC(), Event: event, Server: account.Server, Actor: by, Reason: reason}
	if account.Person != "" {
		r.Requester = &approval.Person{SlackID: account.Person}
	}
	if by != (approval.Person{}) {
		r.Via = approval.ViaSlack
	}
	return []work.Audit{{Record: r}}
}

// SignedIn lists who is signed in to each server. For a server with one account, that is who signed it in.
func (s *Service) SignedIn(ctx context.Context) (map[string][]approval.Person, error) {
	all := map[string][]approval.Person{}
	for kept, err := range grants.All(ctx, s.Store) {
		if err != nil {
			return nil, err
		}
		if usable, err := s.isUsable(ctx, kept.Data); err != nil {
			return nil, err
		} else if usable {
			all[kept.Data.Account.Server] = append(all[kept.Data.Account.Server], kept.Data.By)
		}
	}
	return all, nil
}

// Forget deletes the sign-ins of someone who has left, by their Slack ID. A failure is only logged.
func (s *Service) Forget(ctx context.Context, person string) {
	for server, settings := range s.Servers.OAuthServers() {
		if !settings.AsPerson {
			continue
		}
		if _, err := s.end(ctx, upstream.Account{Server: server, Person: person}, approval.Person{}, "They have left the workspace."); err != nil {
			s.Log.WarnContext(ctx, "cannot delete the sign-in of someone who has left", "user", person, "error", err)
		}
	}
}

// Tidy deletes the sign-ins from before a rewind, and those of people who have left, now and then until ctx ends.
func (s *Service) Tidy(ctx context.Context) {
	const every = 15 * time.Minute
	for len(s.Servers.OAuthServers()) > 0 {
		for kept, err := range grants.All(ctx, s.Store) {
			if err != nil {
				continue
			}
			account := kept.Data.Account
			if who, err := s.People.Find(ctx, kept.Data.By); err == nil && who.Barred != "" && account.Person != "" {
				s.Forget(ctx, account.Person)
			} else if rewind, err := s.Store.LastRewind(ctx); err == nil && rewind > kept.Data.Rewind {
				_, _ = s.end(ctx, account, approval.Person{}, "Redis lost data after it was made.") // the next round tries again
			}
		}
		if !queue.Sleep(ctx, every) {
			return
		}
	}
}
