package rig

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mastbot/mastbot/internal/standin/redistest"
)

// This file is for tests of signing in to MCP servers. It has an OAuth server (Provider), an MCP server that demands its
// tokens (Guarded), and the steps that a person takes in Slack and in a browser.

//go:embed provider.mjs
var providerScript string

// NodePath returns "NODE_PATH=DIR", with which node finds the npm packages that the tests use. It finds their
// node_modules from a program that is installed in node_modules/.bin, and skips the test if that is missing.
func NodePath(t testing.TB) string {
	return "NODE_PATH=" + filepath.Dir(filepath.Dir(redistest.Need(t, "mcp-server-filesystem")))
}

// Provider is a real authorisation server on loopback. Each of its refresh tokens works once.
type Provider struct {
	*Process
	URL string
}

// NewProvider starts a Provider. It has one client registered in advance, "by-hand", which may redirect to the bot at botURL.
// Its access tokens last for tokenLife.
func NewProvider(t testing.TB, botURL string, tokenLife time.Duration) *Provider {
	t.Helper()
	port := fmt.Sprint(redistest.FreePort(t))
	env := []string{NodePath(t), "REDIRECT=" + botURL + "/oauth/callback"}
	p := Spawn(t, env, redistest.Need(t, "node"), "--input-type=module", "-e", providerScript, port, fmt.Sprint(tokenLife.Seconds()))
	if !p.Await("listening") {
		t.Fatal(p.Output())
	}
	return &Provider{Process: p, URL: "http://127.0.0.1:" + port}
}

// Tokens lists the access tokens and the refresh tokens that it has given.
// The script prints "gave GRANT_TYPE ACCESS_TOKEN REFRESH_TOKEN" for each grant, with "undefined" for a missing token.
func (p *Provider) Tokens() (all []string) {
	for _, found := range regexp.MustCompile(`gave \w+ (\S+) (\S+)`).FindAllStringSubmatch(p.Output(), -1) {
		all = append(all, found[1:]...)
	}
	return slices.DeleteFunc(all, func(token string) bool { return token == "undefined" })
}

// Renewals counts the refresh tokens that have been spent.
func (p *Provider) Renewals() int { return strings.Count(p.Output(), "gave refresh_token") }

// providerForm finds the form on a page of the Provider. It captures the form's URL, and its step: login or consent.
var providerForm = regexp.MustCompile(`(?s)action="([^"]+)".*?name="prompt" value="(\w+)"`)

// Browse follows a link in a fresh browser, signs in under any name and consents. It returns the last page.
func (p *Provider) Browse(link, name string) string {
	p.t.Helper()
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	response, err := browser.Get(link)
	for {
		if err != nil {
			p.t.Fatal(err)
		}
		page, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		form := providerForm.FindStringSubmatch(string(page))
		if form == nil {
			return string(page)
		}
		response, err = browser.PostForm(form[1], url.Values{"prompt": {form[2]}, "login": {name}, "password": {"any"}})
	}
}

var (
	signInLink    = regexp.MustCompile(`http://\S+ticket=\w+`)
	signInCommand = regexp.MustCompile(`/mastbot (signin [^<]+)<`)
)

// SignInLink has a user type "/mastbot signin SERVER", and returns the link in the answer.
func (w *World) SignInLink(user, server string) string {
	w.T.Helper()
	answer := w.Slash(user, "signin", server)
	if !signInLink.MatchString(answer) {
		w.T.Fatal(answer)
	}
	return signInLink.FindString(answer)
}

// TypeCommandOf finishes a sign-in. Its last page in the browser shows a "/mastbot signin" command. The user types
// that in Slack, and the bot's answer is returned.
func (w *World) TypeCommandOf(user, page string) string {
	w.T.Helper()
	command := signInCommand.FindStringSubmatch(page)
	if command == nil || !strings.Contains(page, "One more step") {
		w.T.Fatal(page)
	}
	return w.Slash(user, command[1])
}

// SignIn takes someone through a whole sign-in to a server, under a name at the provider.
func (w *World) SignIn(p *Provider, user, server, name string) {
	w.T.Helper()
	if answer := w.TypeCommandOf(user, p.Browse(w.SignInLink(user, server), name)); !strings.Contains(answer, "You are signed in") {
		w.T.Fatal(answer)
	}
}

// Guarded is a real MCP server that takes only a Provider's tokens. Its tools are get_me, write, and one that is named
// for whoever lists them, such as get_ana_notes. Each answers with the name in the token that it was called with,
// and with the token itself.
type Guarded struct {
	URL string
	// Refusing makes it answer each call of write with a 401, after noting it.
	Refusing atomic.Bool

	mu     sync.Mutex
	writes []string
}

// Writes lists the calls of write so far, each as the name in its token and its arguments.
func (g *Guarded) Writes() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.writes)
}

// NewGuarded starts a Guarded.
func NewGuarded(t testing.TB, p *Provider) *Guarded {
	t.Helper()
	mux := http.NewServeMux()
	listener := httptest.NewServer(mux)
	t.Cleanup(func() { listener.CloseClientConnections(); listener.Close() })
	g := &Guarded{URL: listener.URL + "/mcp"}
	// The verifier checks a token's audience against ClientID. The Provider makes that the URL of the MCP server.
	verifier := oidc.NewVerifier(p.URL, oidc.NewRemoteKeySet(context.Background(), p.URL+"/jwks"), &oidc.Config{ClientID: g.URL})
	guard := auth.RequireBearerToken(func(ctx context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		verified, err := verifier.Verify(ctx, token)
		if err != nil {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{UserID: verified.Subject, Expiration: verified.Expiry}, nil
	}, &auth.RequireBearerTokenOptions{ResourceMetadataURL: listener.URL + "/metadata"})
	mux.Handle("/metadata", auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{
		Resource: g.URL, AuthorizationServers: []string{p.URL}, ScopesSupported: []string{"tools"},
	}))
	mux.Handle("/mcp", guard(g.noteWrites(mcp.NewStreamableHTTPHandler(serverFor, nil))))
	return g
}

// noteWrites records each call of write before next sees it, and refuses it if Refusing is set.
func (g *Guarded) noteWrites(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		var message struct{ Params mcp.CallToolParamsRaw }
		if json.Unmarshal(body, &message) == nil && message.Params.Name == "write" {
			g.mu.Lock()
			g.writes = append(g.writes, auth.TokenInfoFromContext(r.Context()).UserID+" "+string(message.Params.Arguments))
			g.mu.Unlock()
			if g.Refusing.Load() {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// serverFor builds the MCP server for the person whose token is on a request.
func serverFor(r *http.Request) *mcp.Server {
	name := auth.TokenInfoFromContext(r.Context()).UserID
	server := mcp.NewServer(&mcp.Implementation{Name: "guarded"}, &mcp.ServerOptions{Instructions: "Read notes://mine first."})
	for _, tool := range []string{"get_me", "write", "get_" + name + "_notes"} {
		definition := &mcp.Tool{Name: tool, InputSchema: Args{"type": "object", "additionalProperties": true}}
		server.AddTool(definition, func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text := "you are " + call.Extra.TokenInfo.UserID + ", by " + call.Extra.Header.Get("Authorization")
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
		})
	}
	notes := &mcp.Resource{Name: "notes", URI: "notes://mine"}
	server.AddResource(notes, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "the notes of " + name}}}, nil
	})
	server.AddPrompt(&mcp.Prompt{Name: "review"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "review for " + name}}}}, nil
	})
	return server
}
