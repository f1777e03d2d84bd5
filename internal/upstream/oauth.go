package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/mask"
)

// This file picks the OAuth token for each request to a server, and keeps tokens out of what a server says. It neither
// obtains nor stores tokens: package signin does that, behind the Credentials interface.

// OAuth says how people sign in to a server.
type OAuth struct {
	// AsPerson makes each call with the account of whoever asked. Otherwise all are made with one account.
	AsPerson bool
	// With no ClientID, mastbot registers itself with the server's provider.
	ClientID, ClientSecret string
	// Scopes replace those that the server names.
	Scopes []string
}

// OnBehalfOf says on whose behalf a server is used. The zero value is the hosted agent, working for no person.
type OnBehalfOf struct {
	// Caller is the caller's name, or "" for the hosted agent.
	Caller string
	// Person is the Slack ID of whoever asked, by writing to the hosted agent or through an agent of their own. It is ""
	// for anyone else, such as a pipeline that only has an owner.
	Person string
}

// WhoMakes returns on whose behalf a call is made.
func WhoMakes(call approval.Call) OnBehalfOf {
	return OnBehalfOf{Caller: call.Caller, Person: call.Asker()}
}

// Account names one sign-in, by its server and its person's Slack ID. Person is "" for the one account of a server that
// is not AsPerson.
type Account struct{ Server, Person string }

// Token is an OAuth access token.
type Token struct {
	Access string // the secret that goes in the Authorization header
	// SignIn is the ID of the sign-in that the token belongs to. It stays the same when the token is renewed.
	SignIn string
}

// Credentials holds the sign-ins.
type Credentials interface {
	// Token returns an account's token, renewed if need be. It returns ErrNotSignedIn if there is none.
	Token(ctx context.Context, account Account) (Token, error)
	// Refused notes that a server has turned a token down, so that it is not given out again.
	Refused(ctx context.Context, account Account, token Token)
}

// ErrNotSignedIn is the error for an account that has no sign-in.
var ErrNotSignedIn = errors.New("not signed in")

// notSignedIn is ErrNotSignedIn, with what to do about it.
type notSignedIn struct {
	server *server
	person string
}

func (notSignedIn) Unwrap() error { return ErrNotSignedIn }

func (e notSignedIn) Error() string {
	switch {
	case !e.server.eachPersonSignsIn():
		return fmt.Sprintf("The server %s has no sign-in. Tell the user that an approver must type `/mastbot signin %[1]s` in Slack.", e.server.name)
	case e.person == "":
		return fmt.Sprintf("The server %s takes only calls that a person makes themselves, in Slack or with a personal token.", e.server.name)
	}
	return fmt.Sprintf("The user is not signed in to the server %s. Tell them to type `/mastbot signin %[1]s` in Slack, and then to reconnect or ask again.", e.server.name)
}

func (s *server) eachPersonSignsIn() bool { return s.OAuth != nil && s.OAuth.AsPerson }

// token returns the token for a person's use of the server. It is empty for a server that takes no OAuth.
func (s *server) token(ctx context.Context, person string) (Token, error) {
	if s.OAuth == nil {
		return Token{}, nil
	}
	credentials := s.credentials.Load()
	if credentials == nil || (s.eachPersonSignsIn() && person == "") {
		return Token{}, notSignedIn{s, person}
	}
	token, err := (*credentials).Token(ctx, s.account(person))
	if errors.Is(err, ErrNotSignedIn) {
		return token, notSignedIn{s, person}
	}
	return token, err
}

// account returns the account that a person's calls use: their own, or the one that everyone shares.
func (s *server) account(person string) Account {
	if !s.eachPersonSignsIn() {
		person = ""
	}
	return Account{s.name, person}
}

// authorize gets the current token, and stores it as the one that the client's requests carry. It ends the client's
// session if that belongs to an earlier sign-in.
func (c *client) authorize(ctx context.Context) error {
	if c.OAuth == nil {
		return nil
	}
	token, err := c.token(ctx, c.person)
	if err != nil {
		return err
	}
	c.mu.Lock()
	session := c.session
	c.mu.Unlock()
	last := c.lastToken.Swap(&token)
	if last == nil { // this is the client's first token
		return nil
	}
	if last.Access != token.Access {
		c.earlierToken.Store(last) // the server may still quote it, so withoutAccessTokens must know it
	}
	if session != nil && last.SignIn != token.SignIn {
		c.discard(session)
	}
	return nil
}

// withoutAccessTokens masks the client's last two tokens in something that the server said, since it may echo them.
func (c *client) withoutAccessTokens(text []byte) []byte {
	for _, token := range []*Token{c.lastToken.Load(), c.earlierToken.Load()} {
		if token != nil && bytes.Contains(text, []byte(token.Access)) {
			text = bytes.ReplaceAll(text, []byte(token.Access), []byte(mask.Mark))
		}
	}
	return text
}

// redact takes the client's tokens, and the server's address and credentials, out of a text.
func (c *client) redact(text string) string {
	return c.server.redact(string(c.withoutAccessTokens([]byte(text))))
}

// OAuthServer is a server that people sign in to.
type OAuthServer struct {
	OAuth
	URL string
}

// OAuthServers returns the servers that take OAuth, by name.
func (s *Set) OAuthServers() map[string]OAuthServer {
	servers := map[string]OAuthServer{}
	for _, srv := range s.servers {
		if srv.OAuth != nil {
			servers[srv.name] = OAuthServer{*srv.OAuth, srv.URL}
		}
	}
	return servers
}

// UseCredentials gives the Set its sign-ins. Until then, nobody is signed in.
func (s *Set) UseCredentials(credentials Credentials) {
	for _, srv := range s.servers {
		srv.credentials.Store(&credentials)
	}
	s.SignInChanged()
}

// SignInChanged is called after someone signs in or out. Each server that takes OAuth is then asked for its tools
// again, in the background.
func (s *Set) SignInChanged() {
	for _, srv := range s.servers {
		if srv.OAuth != nil {
			srv.listAgain()
		}
	}
}

// RunsAsPerson reports whether a server's calls are made with the account of whoever asked.
func (s *Set) RunsAsPerson(name string) bool {
	return slices.ContainsFunc(s.servers, func(srv *server) bool { return srv.name == name && srv.eachPersonSignsIn() })
}

type personKey struct{}

// WithPerson notes whom the hosted agent works for, by their Slack ID. ADK gives a toolset nothing but a context.
func WithPerson(ctx context.Context, person string) context.Context {
	return context.WithValue(ctx, personKey{}, person)
}

// HostedAgentFrom returns the hosted agent, working for the person that [WithPerson] put in ctx, if any.
func HostedAgentFrom(ctx context.Context) OnBehalfOf {
	person, _ := ctx.Value(personKey{}).(string)
	return OnBehalfOf{Person: person}
}
