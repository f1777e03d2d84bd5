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

const (
	// recentFor is how long a replica uses a token without looking at the store again.
	recentFor = 500 * time.Millisecond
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
	// URL is that of the server at the time. The tokens go to no other.
	URL      string
	Provider provider
	// Rewind is the store's last rewind at the time. A later one ends the sign-in, since it may have undone a sign-out,
	// or brought back a refresh token that was spent.
	Rewind int64

	Access, Refresh string
	// RenewAt and Expires are zero for a token that does not expire.
	RenewAt, Expires time.Time
	// Renewer is set, and Refresh is empty, while one replica renews the token. It has until RenewBy.
	Renewer string
	RenewBy time.Time
}

// grants holds each account's sign-in.
var grants = work.Kind[grant]{Prefix: "signin:", Life: signInLife}

func idOf(account upstream.Account) string { return account.Person + ":" + account.Server }

// take notes a provider's answer. refresh is the earlier refresh token, which stays if the answer has none.
func (g *grant) take(token *oauth2.Token, refresh string) {
	g.Access = token.AccessToken
	g.Refresh = cmp.Or(token.RefreshToken, refresh)
	g.Expires = token.Expiry
	g.RenewAt = token.Expiry
	if !token.Expiry.IsZero() {
		g.RenewAt = token.Expiry.Add(-min(time.Until(token.Expiry)/2, 2*time.Minute))
	}
}

// hasCome reports whether a time has been reached. The zero time means never.
func hasCome(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

// isUsable reports whether a sign-in is for a server as it is configured now, and from after the store's last rewind.
func (s *Service) isUsable(ctx context.Context, g grant) (bool, error) {
	rewind, err := s.Store.LastRewind(ctx)
	server := s.Servers.OAuthServers()[g.Account.Server]
	return server.URL == g.URL && server.AsPerson == (g.Account.Person != "") && rewind == g.Rewind, err
}

type recentToken struct {
	upstream.Token
	until time.Time
}

// Token implements upstream.Credentials.
func (s *Service) Token(ctx context.Context, account upstream.Account) (upstream.Token, error) {
	stored, _ := s.recent.Load(account)
	if recent, _ := stored.(recentToken); time.Now().Before(recent.until) {
		return recent.Token, nil
	}
	for {
		until := time.Now().Add(recentFor)
		g, err := s.current(ctx, account)
		if errors.Is(err, work.ErrStale) && queue.Sleep(ctx, 20*time.Millisecond) {
			continue
		} else if err != nil {
			return upstream.Token{}, err
		}
		if !g.RenewAt.IsZero() && g.RenewAt.Before(until) {
			until = g.RenewAt
		}
		token := upstream.Token{Access: g.Access, SignIn: g.ID}
		s.recent.Store(account, recentToken{token, until})
		return token, nil
	}
}

// current returns a sign-in with a token that is good now. After work.ErrStale, another try may find one.
func (s *Service) current(ctx context.Context, account upstream.Account) (grant, error) {
	kept, err := grants.Read(ctx, s.Store, idOf(account))
	if err != nil {
		return grant{}, err
	}
	g := kept.Data
	if !kept.Exists() {
		return g, upstream.ErrNotSignedIn
	}
	switch usable, err := s.isUsable(ctx, g); {
	case err != nil:
		return g, err
	case !usable:
		return g, upstream.ErrNotSignedIn
	case !hasCome(g.RenewAt) && hasCome(g.Expires): // it is within renewAgainAfter
		return g, fmt.Errorf("the sign-in to %s could not be renewed a moment ago; try again shortly", account.Server)
	case !hasCome(g.RenewAt):
		return g, nil
	case g.Refresh != "":
		return s.renew(context.WithoutCancel(ctx), kept)
	case g.Renewer != "" && !hasCome(g.RenewBy): // a renewal is under way
		return g, work.ErrStale
	case !hasCome(g.Expires): // it cannot be renewed, but is good until it expires
		return g, nil
	}
	commit := &work.Commit{Label: work.LabelOperator, Audit: record(approval.EventSignedOut, account, approval.Person{}, "Its token has expired, and cannot be renewed.")}
	kept.Delete(commit)
	return g, cmp.Or(s.Store.Commit(ctx, commit), upstream.ErrNotSignedIn)
}

// renew takes the refresh token out of the store, spends it, and stores what the provider gives for it.
func (s *Service) renew(ctx context.Context, kept *work.Value[grant]) (grant, error) {
	ctx, cancel := context.WithTimeout(ctx, renewWithin)
	defer cancel()
	g := kept.Data
	renewer := work.NewToken()
	kept.Data.Refresh = ""
	kept.Data.Renewer = renewer
	kept.Data.RenewBy = time.Now().Add(renewWithin)
	commit := &work.Commit{Label: work.LabelOperator, Barrier: true}
	kept.Save(commit)
	failure := s.Store.Commit(ctx, commit)
	if work.NotWritten(failure) {
		return g, failure
	}
	// If the commit is in doubt, the refresh token is not sent, and endRenewal puts it back.
	if failure == nil {
		var token *oauth2.Token
		server := s.Servers.OAuthServers()[g.Account.Server]
		token, failure = g.Provider.refresh(ctx, server, g.Refresh)
		switch {
		case failure == nil:
			g.take(token, g.Refresh)
		case mayBeSpent(failure, g.Provider.ClientID == server.ClientID):
			g.Refresh = ""
		default:
			g.RenewAt = time.Now().Add(renewAgainAfter)
		}
	}
	if err := s.endRenewal(ctx, renewer, g); err != nil {
		return g, err
	}
	switch {
	case failure == nil, !hasCome(g.Expires):
		return g, nil
	case g.Refresh == "":
		return g, work.ErrStale // the next try ends the sign-in
	}
	return g, fmt.Errorf("the sign-in to %s cannot be renewed just now: %s; try again in a moment", g.Account.Server, describe(failure))
}

// endRenewal stores a sign-in, unless it has been ended or replaced since its renewal began. It tries until ctx ends.
func (s *Service) endRenewal(ctx context.Context, renewer string, g grant) error {
	g.Renewer = ""
	for {
		kept, err := grants.Read(ctx, s.Store, idOf(g.Account))
		if err == nil && kept.Data.Renewer != renewer {
			return work.ErrStale
		}
		if err == nil {
			commit := &work.Commit{Label: work.LabelOperator, Barrier: true}
			kept.Data = g
			kept.Save(commit)
			err = s.Store.Commit(ctx, commit)
		}
		if err == nil || !queue.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// Refused implements upstream.Credentials. The next use of the account renews its token, or ends its sign-in.
func (s *Service) Refused(ctx context.Context, account upstream.Account, token upstream.Token) {
	s.recent.Delete(account)
	kept, err := grants.Read(ctx, s.Store, idOf(account))
	if err != nil || kept.Data.Access != token.Access {
		return
	}
	commit := &work.Commit{Label: work.LabelOperator}
	kept.Data.RenewAt = time.Now().Add(-time.Minute) // past, on every replica's clock
	kept.Data.Expires = kept.Data.RenewAt
	kept.Save(commit)
	_ = s.Store.Commit(ctx, commit) // the next refusal tries again
}
