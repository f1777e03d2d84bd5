package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/oauth2"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

// This file gives out the access token of a sign-in, and renews it shortly before it expires.
//
// A refresh token must be sent at most once, whichever replica renews. So the replica first takes the refresh token out
// of the store, then sends it to the provider, and then stores the answer. The other replicas wait meanwhile. If that
// replica dies, the sign-in ends when its access token expires.

const (
	// cacheFor is how long a replica uses a token without looking at the store again.
	cacheFor = 500 * time.Millisecond
	// renewWithin is how long a replica has to renew a token, before the others take its refresh token for lost.
	renewWithin = 2 * requestTimeout
	// renewAgainAfter is the pause after a provider has turned a renewal away.
	renewAgainAfter = 5 * time.Second
)

// grant is what a provider gave for one sign-in.
type grant struct {
	ID      string // random, and new for each sign-in
	Account upstream.Account
	By      approval.Person // who signed in
	// URL is the MCP server's address at the time of the sign-in. The tokens go to no other.
	URL      string
	Provider provider
	// Rewind is the store's LastRewind at the time of the sign-in. A later rewind ends the sign-in, since it may have
	// undone a sign-out, or brought back a refresh token that was spent.
	Rewind int64

	Access, Refresh string // the tokens
	// RenewAt is when to renew the access token, and Expires is when it stops working. Both are zero for a token that
	// does not expire.
	RenewAt, Expires time.Time
	// While one replica renews the token, Refresh is empty and Renewer is a random ID of that renewal. The replica has
	// until RenewBy.
	Renewer string
	RenewBy time.Time
}

// grants holds each account's sign-in.
var grants = work.Kind[grant]{Prefix: "signin:", Life: signInLife}

func idOf(account upstream.Account) string { return account.Person + ":" + account.Server }

// setTokens stores a provider's answer in g. earlierRefresh stays as the refresh token if the answer has none.
// The renewal is due two minutes before the token expires, or halfway through its life if that is later.
func (g *grant) setTokens(token *oauth2.Token, earlierRefresh string) {
	g.Access = token.AccessToken
	g.Refresh = cmp.Or(token.RefreshToken, earlierRefresh)
	g.Expires = token.Expiry
	g.RenewAt = token.Expiry
	if !token.Expiry.IsZero() {
		margin := min(time.Until(token.Expiry)/2, 2*time.Minute)
		g.RenewAt = token.Expiry.Add(-margin)
	}
}

// hasCome reports whether a time has been reached. The zero time means never.
func hasCome(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

// isUsable reports whether a sign-in is for a server as it is configured now, and from after the store's last rewind.
func (s *Service) isUsable(ctx context.Context, g grant) (bool, error) {
	rewind, err := s.Store.LastRewind(ctx)
	server := s.Servers.OAuthServers()[g.Account.Server]
	isPersonal := g.Account.Person != ""
	sameSettings := server.URL == g.URL && server.AsPerson == isPersonal
	return sameSettings && rewind == g.Rewind, err
}

// cachedToken is a token that this replica may give out, until a time, without reading the store.
type cachedToken struct {
	upstream.Token
	until time.Time
}

// Token returns an account's access token, renewed if that is due. It waits while another replica renews it. The error
// is upstream.ErrNotSignedIn if the account has no usable sign-in. It implements upstream.Credentials.
func (s *Service) Token(ctx context.Context, account upstream.Account) (upstream.Token, error) {
	entry, _ := s.cache.Load(account)
	if cached, _ := entry.(cachedToken); time.Now().Before(cached.until) {
		return cached.Token, nil
	}
	for {
		// The time counts from before the read, so no token stays cached for longer than cacheFor after a sign-out.
		until := time.Now().Add(cacheFor)
		g, err := s.readOrRenew(ctx, account)
		if errors.Is(err, work.ErrStale) && queue.Sleep(ctx, 20*time.Millisecond) {
			continue
		}
		if err != nil {
			return upstream.Token{}, err
		}
		if !g.RenewAt.IsZero() && g.RenewAt.Before(until) {
			until = g.RenewAt
		}
		token := upstream.Token{Access: g.Access, SignIn: g.ID}
		s.cache.Store(account, cachedToken{token, until})
		return token, nil
	}
}

// readOrRenew returns an account's sign-in, with an access token that is good now. It renews the token if that is due,
// and deletes a sign-in whose token has expired and cannot be renewed. work.ErrStale means that it should be called again.
func (s *Service) readOrRenew(ctx context.Context, account upstream.Account) (grant, error) {
	stored, err := grants.Read(ctx, s.Store, idOf(account))
	if err != nil {
		return grant{}, err
	}
	g := stored.Data
	if !stored.Exists() {
		return g, upstream.ErrNotSignedIn
	}
	usable, err := s.isUsable(ctx, g)
	switch {
	case err != nil:
		return g, err
	case !usable:
		return g, upstream.ErrNotSignedIn
	case !hasCome(g.RenewAt) && hasCome(g.Expires): // a renewal has just failed, and the next is put off by renewAgainAfter
		return g, fmt.Errorf("the sign-in to %s could not be renewed a moment ago; try again shortly", account.Server)
	case !hasCome(g.RenewAt):
		return g, nil
	case g.Refresh != "":
		// The renewal outlasts ctx, since one that is cut short loses the refresh token.
		return s.renew(context.WithoutCancel(ctx), stored)
	case g.Renewer != "" && !hasCome(g.RenewBy): // a renewal is under way
		return g, work.ErrStale
	case !hasCome(g.Expires): // it cannot be renewed, but is good until it expires
		return g, nil
	}
	commit := &work.Commit{Label: work.LabelAdmin}
	commit.Audit = auditOf(approval.EventSignedOut, account, approval.Person{}, "Its token has expired, and cannot be renewed.")
	stored.Delete(commit)
	if err := s.Store.Commit(ctx, commit); err != nil {
		return g, err
	}
	return g, upstream.ErrNotSignedIn
}

// renew takes the refresh token out of the store, spends it, and stores what the provider gives for it.
func (s *Service) renew(ctx context.Context, stored *work.Value[grant]) (grant, error) {
	ctx, cancel := context.WithTimeout(ctx, renewWithin)
	defer cancel()
	g := stored.Data // this copy keeps the refresh token
	renewer := work.NewToken()
	stored.Data.Refresh = ""
	stored.Data.Renewer = renewer
	stored.Data.RenewBy = time.Now().Add(renewWithin)
	commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
	stored.Save(commit)
	failure := s.Store.Commit(ctx, commit)
	if work.NotWritten(failure) {
		return g, failure
	}
	// After any other error, the commit may or may not have been written. The refresh token is then not sent, and
	// endRenewal puts it back.
	why := storeFailed
	if failure == nil {
		failure = s.spendRefreshToken(ctx, &g)
		why = describeFailure(failure)
	}
	if err := s.endRenewal(ctx, renewer, g); err != nil {
		return g, err
	}
	switch {
	case failure == nil:
		return g, nil
	case !hasCome(g.Expires): // the old access token is still good
		return g, nil
	case g.Refresh == "":
		return g, work.ErrStale // the next try ends the sign-in
	}
	return g, fmt.Errorf("the sign-in to %s cannot be renewed just now: %s; try again in a moment", g.Account.Server, why)
}

// spendRefreshToken sends g's refresh token to the provider once, and changes g to match the answer. After a failure,
// g keeps its refresh token only if that is certainly still good.
func (s *Service) spendRefreshToken(ctx context.Context, g *grant) error {
	server := s.Servers.OAuthServers()[g.Account.Server]
	isConfiguredClient := g.Provider.ClientID == server.ClientID
	token, err := g.Provider.refresh(ctx, server, g.Refresh)
	switch {
	case err == nil:
		g.setTokens(token, g.Refresh)
	case mayBeSpent(err, isConfiguredClient):
		g.Refresh = ""
	default:
		g.RenewAt = time.Now().Add(renewAgainAfter)
	}
	return err
}

// endRenewal stores g as the result of the renewal whose ID is renewer. It returns work.ErrStale if the sign-in has been
// ended or replaced since that renewal began. After any other error it tries again, until ctx ends.
func (s *Service) endRenewal(ctx context.Context, renewer string, g grant) error {
	g.Renewer = ""
	for {
		stored, err := grants.Read(ctx, s.Store, idOf(g.Account))
		if err == nil {
			if stored.Data.Renewer != renewer {
				return work.ErrStale
			}
			commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
			stored.Data = g
			stored.Save(commit)
			err = s.Store.Commit(ctx, commit)
		}
		if err == nil {
			return nil
		}
		if !queue.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// Refused marks a token as expired, because its server has turned it down. The next use of the account then renews the
// token, or ends the sign-in. It implements upstream.Credentials.
func (s *Service) Refused(ctx context.Context, account upstream.Account, token upstream.Token) {
	s.cache.Delete(account)
	stored, err := grants.Read(ctx, s.Store, idOf(account))
	if err != nil || stored.Data.Access != token.Access {
		return
	}
	commit := &work.Commit{Label: work.LabelAdmin}
	stored.Data.RenewAt = time.Now().Add(-time.Minute) // past, on every replica's clock
	stored.Data.Expires = stored.Data.RenewAt
	stored.Save(commit)
	_ = s.Store.Commit(ctx, commit) // the next refusal tries again
}
