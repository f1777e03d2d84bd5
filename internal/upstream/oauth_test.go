package upstream

import (
	"context"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// oneToken is a Credentials that gives the same token to everyone.
type oneToken Token

func (o oneToken) Token(context.Context, Account) (Token, error) { return Token(o), nil }
func (oneToken) Refused(context.Context, Account, Token)         {}

func TestALateReplyDoesNotShowTheTokenBefore(t *testing.T) {
	first := oneToken{Access: "first-token", SignIn: "1"}
	for name, second := range map[string]oneToken{
		"a renewal":     {Access: "second-token", SignIn: "1"},
		"a new sign-in": {Access: "second-token", SignIn: "2"},
	} {
		serverSide, clientSide := mcp.NewInMemoryTransports()
		if _, err := mcp.NewServer(&mcp.Implementation{Name: "s"}, nil).Connect(t.Context(), serverSide, nil); err != nil {
			t.Fatal(err)
		}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "c"}, nil).Connect(t.Context(), clientSide, nil)
		if err != nil {
			t.Fatal(err)
		}
		c := &client{server: &server{}, session: &connection{ClientSession: session}}
		c.OAuth = &OAuth{}
		for _, credentials := range []Credentials{first, second} {
			c.credentials.Store(&credentials)
			if err := c.authorize(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if got := string(c.withoutAccessTokens([]byte("first-token second-token"))); strings.Contains(got, "token") {
			t.Errorf("after %s, a reply reads %q", name, got)
		}
		_ = session.Close()
	}
}
