// Package signin signs people in to MCP servers that take OAuth, and keeps their tokens in the sealed store.
//
// A token leaves this package only for the server that it was made for. A sign-in is attached only to the Slack user
// who both began and ended it. A refresh token is spent at most once, whichever replica renews it.
//
// A sign-in takes four steps:
//
//  1. A person types /mastbot signin in Slack, and [Service.Begin] gives them a link.
//  2. The link sends their browser to the provider, which is the server's OAuth authorisation server (pages.go).
//  3. The provider sends the browser back. mastbot gets the tokens, and shows a code (pages.go).
//  4. The person types that code in Slack, and [Service.Confirm] attaches the tokens to their account.
//
// [Service.Token] then gives out the token, and renews it.
package signin

import (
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

// These errors say what is wrong with a person's command to sign in or out.
var (
	ErrNoServer  = errors.New("no server of that name takes a sign-in")
	ErrWrongCode = errors.New("that code is not yours for this server, or it is used or too old")
)

// Store is where sign-ins live. A *store.Store is one.
type Store interface {
	Commit(ctx context.Context, c *work.Commit) error
	work.ValueReader
	work.ValueLister
	// LastRewind returns a number that changes each time that Redis loses commits. It is negative during the recovery.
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

	cache sync.Map // of cachedToken, by upstream.Account
}

// attempt is a sign-in that is under way.
type attempt struct {
	Server string
	Person approval.Person
	// These are set once the browser has gone to the provider.
	Provider provider
	Verifier string // for PKCE
	// Grant holds the tokens. It is set once the browser has come back.
	Grant grant
}

// These hold the attempts that wait for their next step. The key is the digest of the secret that leads to that step.
// For links it is the ticket in the link, for redirects OAuth's state, and for codes the code that the person types.
var (
	links     = work.Kind[attempt]{Prefix: "signin-link:", Life: stepLife}
	redirects = work.Kind[attempt]{Prefix: "signin-state:", Life: stepLife}
	codes     = work.Kind[attempt]{Prefix: "signin-code:", Life: stepLife}
)

func digest(secret string) string { return approval.Digest("signin", secret) }

// allowedAccount checks that a person may sign in or out on a server, and returns the account that this concerns. That
// is their own if the server makes each call as whoever asked (AsPerson). Otherwise it is the server's one account, which
// has no Person, and which only an approver may change.
func (s *Service) allowedAccount(ctx context.Context, p approval.Person, server string) (upstream.Account, people.Identity, error) {
	settings, exists := s.Servers.OAuthServers()[server]
	if !exists {
		return upstream.Account{}, people.Identity{}, ErrNoServer
	}
	if !settings.AsPerson {
		who, err := s.People.FindApproverOrRequester(ctx, p, nil) // with no requester, only an approver passes
		return upstream.Account{Server: server}, who, err
	}
	who, err := s.People.Find(ctx, p)
	if err == nil && who.WhyBarred != "" {
		err = who.Refuse(people.NotAllowed)
	}
	return upstream.Account{Server: server, Person: p.SlackID}, who, err
}

// Begin returns a link that works once, for ten minutes. Only an approver may sign in a server's one account.
func (s *Service) Begin(ctx context.Context, p approval.Person, server string) (link string, _ error) {
	_, who, err := s.allowedAccount(ctx, p, server)
	if err != nil {
		return "", err
	}
	ticket := rand.Text()
	commit := &work.Commit{Label: work.LabelAdmin, NewWork: true}
	links.New(digest(ticket), attempt{Server: server, Person: who.Person}).Save(commit)
	return s.URL + startPath + "?ticket=" + ticket, s.Store.Commit(ctx, commit)
}

// Confirm attaches the sign-in whose page showed a code, if the same person began it. A code that anyone else types
// is spent, and attaches nothing.
func (s *Service) Confirm(ctx context.Context, p approval.Person, server, code string) error {
	account, who, err := s.allowedAccount(ctx, p, server)
	if err != nil {
		return err
	}
	pending, err := codes.Read(ctx, s.Store, digest(strings.ToUpper(code)))
	if err != nil {
		return err
	}
	commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
	pending.Delete(commit)
	isTheirs := pending.Exists() && pending.Data.Server == server && who.Matches(pending.Data.Person)
	if !isTheirs {
		if err := s.Store.Commit(ctx, commit); err != nil { // this spends the code
			return err
		}
		return ErrWrongCode
	}
	stored, err := grants.Read(ctx, s.Store, idOf(account))
	if err != nil {
		return err
	}
	hadEarlier := stored.Exists()
	stored.Data = pending.Data.Grant
	stored.Save(commit)
	commit.Audit = auditOf(approval.EventSignedIn, account, who.Person, noReason)
	if err := s.commitChange(ctx, account, commit); err != nil {
		return err
	}
	if hadEarlier {
		outwaitCaches(ctx)
	}
	return nil
}

// SignOut deletes a person's sign-in to a server, and reports whether there was one.
func (s *Service) SignOut(ctx context.Context, p approval.Person, server string) (bool, error) {
	account, who, err := s.allowedAccount(ctx, p, server)
	if err != nil {
		return false, err
	}
	return s.deleteSignIn(ctx, account, who.Person, noReason)
}

// deleteSignIn deletes an account's sign-in, and reports whether it had one. by and reason are for the audit record.
// by is the person who signed out, or zero if mastbot ended the sign-in itself.
func (s *Service) deleteSignIn(ctx context.Context, account upstream.Account, by approval.Person, reason string) (bool, error) {
	for {
		stored, err := grants.Read(ctx, s.Store, idOf(account))
		if err != nil || !stored.Exists() {
			return false, err
		}
		commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
		commit.Audit = auditOf(approval.EventSignedOut, account, by, reason)
		stored.Delete(commit)
		err = s.commitChange(ctx, account, commit)
		if errors.Is(err, work.ErrStale) {
			continue
		}
		if err != nil {
			return true, err
		}
		outwaitCaches(ctx)
		return true, nil
	}
}

// commitChange commits a sign-in or its end. It then drops this replica's cached token, and has the servers' tools
// listed again.
func (s *Service) commitChange(ctx context.Context, account upstream.Account, commit *work.Commit) error {
	if err := s.Store.Commit(ctx, commit); err != nil {
		return err
	}
	s.cache.Delete(account)
	s.Servers.SignInChanged()
	return nil
}

// outwaitCaches waits until no replica can still have a cached token of a sign-in that has just been ended or replaced.
func outwaitCaches(ctx context.Context) { queue.Sleep(ctx, cacheFor) }

// noReason is the reason in the audit record of something that a person asked for.
const noReason = ""

// auditOf returns the audit record of a sign-in or its end. by is zero if no person asked for it.
func auditOf(event approval.Event, account upstream.Account, by approval.Person, reason string) []work.Audit {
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
// It leaves out a sign-in from before a rewind, or from before its server's URL or AsPerson changed.
func (s *Service) SignedIn(ctx context.Context) (map[string][]approval.Person, error) {
	all := map[string][]approval.Person{}
	for stored, err := range grants.All(ctx, s.Store) {
		if err != nil {
			return nil, err
		}
		g := stored.Data
		usable, err := s.isUsable(ctx, g)
		if err != nil {
			return nil, err
		}
		if usable {
			all[g.Account.Server] = append(all[g.Account.Server], g.By)
		}
	}
	return all, nil
}

// Forget deletes the personal sign-ins of someone who has left, by their Slack ID. A failure is only logged.
func (s *Service) Forget(ctx context.Context, person string) {
	for server, settings := range s.Servers.OAuthServers() {
		if !settings.AsPerson {
			continue
		}
		account := upstream.Account{Server: server, Person: person}
		if _, err := s.deleteSignIn(ctx, account, approval.Person{}, "They have left the workspace."); err != nil {
			s.Log.WarnContext(ctx, "cannot delete the sign-in of someone who has left", "user", person, "error", err)
		}
	}
}

// Tidy runs until ctx ends. Every 15 minutes it deletes the sign-ins from before a rewind, and the personal ones of people
// who are now barred. It returns at once if no server takes OAuth.
func (s *Service) Tidy(ctx context.Context) {
	const every = 15 * time.Minute
	for len(s.Servers.OAuthServers()) > 0 {
		for stored, err := range grants.All(ctx, s.Store) {
			if err == nil {
				s.deleteIfObsolete(ctx, stored.Data)
			}
		}
		if !queue.Sleep(ctx, every) {
			return
		}
	}
}

// deleteIfObsolete deletes a person's own sign-in if they are now barred, and any sign-in from before a rewind. It
// ignores errors, since Tidy's next round tries again.
func (s *Service) deleteIfObsolete(ctx context.Context, g grant) {
	who, err := s.People.Find(ctx, g.By)
	if err == nil && who.WhyBarred != "" && g.Account.Person != "" {
		s.Forget(ctx, g.Account.Person)
		return
	}
	rewind, err := s.Store.LastRewind(ctx)
	if err == nil && rewind > g.Rewind {
		_, _ = s.deleteSignIn(ctx, g.Account, approval.Person{}, "Redis lost data after it was made.")
	}
}
