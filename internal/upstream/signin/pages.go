package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/work"
)

// This file is the browser's part of a sign-in, which is steps 2 and 3 in the package's comment. Between the steps, the
// attempt is stored under the digest of a secret that works once: first in links, then in redirects, and then in codes.

// The paths that browsers and providers reach.
const (
	startPath    = "/oauth/start"
	callbackPath = "/oauth/callback"
	metadataPath = "/oauth/client.json" // describes mastbot to a provider that takes a URL as a client's ID
)

// Handler serves everything under /oauth/.
func (s *Service) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+startPath, s.start)
	mux.HandleFunc("GET "+callbackPath, s.callback)
	mux.HandleFunc("GET "+metadataPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(&oauthex.ClientRegistrationResponse{
			ClientID:                   s.URL + metadataPath,
			ClientRegistrationMetadata: clientMetadata(s.URL),
		})
	})
	return mux
}

// start spends a link, and sends the browser to the provider.
func (s *Service) start(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodHead { // a program that only checks links must not spend this one
		return
	}
	ctx := r.Context()
	link, err := links.Read(ctx, s.Store, digest(r.FormValue("ticket")))
	if err != nil {
		s.showStoreFailure(ctx, w, unknownServer, err)
		return
	}
	if !link.Exists() {
		showFailure(w, http.StatusNotFound, unknownServer, "This link has been used, or is more than ten minutes old.")
		return
	}
	a := link.Data
	server := s.Servers.OAuthServers()[a.Server]
	a.Provider, err = register(ctx, server, s.URL) // finds the server's provider, and gets mastbot a client ID there
	if err != nil {
		s.Log.WarnContext(ctx, "cannot begin a sign-in", "server", a.Server, "error", err)
		showFailure(w, http.StatusBadGateway, a.Server, "The server's provider cannot be used just now. If that goes on, whoever runs mastbot can see why with mastbot check.")
		return
	}
	a.Verifier = oauth2.GenerateVerifier()
	state := rand.Text()
	commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
	link.Delete(commit)
	redirects.New(digest(state), a).Save(commit)
	switch err := s.Store.Commit(ctx, commit); {
	case errors.Is(err, work.ErrStale):
		showFailure(w, http.StatusConflict, a.Server, "This link has just been used.")
		return
	case err != nil:
		s.showStoreFailure(ctx, w, a.Server, err)
		return
	}
	options := []oauth2.AuthCodeOption{
		oauth2.S256ChallengeOption(a.Verifier),
		oauth2.SetAuthURLParam("resource", a.Provider.Resource),
	}
	// OpenID Connect gives a refresh token only if the person is asked for consent.
	if slices.Contains(a.Provider.Scopes, offlineScope) {
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent"))
	}
	keepPrivate(w)
	http.Redirect(w, r, a.Provider.config(server, s.URL).AuthCodeURL(state, options...), http.StatusFound)
}

// callback gets the tokens, and shows the command with which the person who began the sign-in can attach them.
func (s *Service) callback(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	a, err := s.spendState(ctx, r.FormValue("state"))
	switch {
	case errors.Is(err, work.ErrNotFound), errors.Is(err, work.ErrStale):
		showFailure(w, http.StatusNotFound, unknownServer, "This sign-in has ended, or took more than ten minutes.")
		return
	case err != nil:
		s.showStoreFailure(ctx, w, a.Server, err)
		return
	}
	if problem := s.fetchTokens(ctx, &a, r.URL.Query()); problem != "" {
		showFailure(w, http.StatusBadRequest, a.Server, problem)
		return
	}
	code := rand.Text()[:12]
	commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
	codes.New(digest(code), a).Save(commit)
	if err := s.Store.Commit(ctx, commit); err != nil {
		s.showStoreFailure(ctx, w, a.Server, err)
		return
	}
	name := cmp.Or(a.Person.Name, a.Person.SlackName, a.Person.SlackID)
	show(w, http.StatusOK, page{
		Title:   "One more step",
		Words:   fmt.Sprintf("This sign-in was begun by %s in Slack. If that is you, type this there within ten minutes:", name),
		Command: "/mastbot signin " + a.Server + " " + code,
		Warning: "Give this code to nobody. With it, whoever began the sign-in could act as you. If that was someone else, close this page.",
	})
}

// spendState deletes and returns the attempt that waits for an OAuth state. The error is work.ErrNotFound if there is
// none, and work.ErrStale if it has just been spent.
func (s *Service) spendState(ctx context.Context, state string) (attempt, error) {
	stored, err := redirects.Read(ctx, s.Store, digest(state))
	if err != nil || !stored.Exists() {
		return attempt{}, cmp.Or(err, work.ErrNotFound)
	}
	commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
	stored.Delete(commit)
	return stored.Data, s.Store.Commit(ctx, commit)
}

// fetchTokens trades the provider's code for tokens, and puts them in a.Grant. answer is the query with which the
// provider sent the browser back. The result is a sentence that tells the person what went wrong, or "".
func (s *Service) fetchTokens(ctx context.Context, a *attempt, answer url.Values) (problem string) {
	if refusal := answer.Get("error"); refusal != "" {
		return "The provider did not sign you in. It said: " + plaintext.Clip(refusal+" "+answer.Get("error_description"), 300)
	}
	// An answer may leave out its issuer only if the provider has not promised to name it (RFC 9207).
	issuer := answer.Get("iss")
	mustMatch := issuer != "" || a.Provider.NamesItself
	if mustMatch && issuer != a.Provider.Issuer {
		return "The answer is not from the server's own provider."
	}
	server := s.Servers.OAuthServers()[a.Server]
	oauthCtx := context.WithValue(ctx, oauth2.HTTPClient, providerClient(server))
	token, err := a.Provider.config(server, s.URL).Exchange(oauthCtx, answer.Get("code"),
		oauth2.VerifierOption(a.Verifier), oauth2.SetAuthURLParam("resource", a.Provider.Resource))
	if err != nil {
		return "No token was given: " + describeFailure(err) + "."
	}
	rewind, err := s.Store.LastRewind(ctx)
	if err != nil || rewind < 0 { // it is negative while the store recovers from a rewind
		return "The sign-in could not be stored."
	}
	a.Grant = grant{
		ID:       work.NewToken(),
		Account:  upstream.Account{Server: a.Server},
		By:       a.Person,
		URL:      server.URL,
		Provider: a.Provider,
		Rewind:   rewind, // a later rewind ends this sign-in
	}
	if server.AsPerson {
		a.Grant.Account.Person = a.Person.SlackID
	}
	a.Grant.setTokens(token, "") // there is no earlier refresh token
	return ""
}

type page struct{ Title, Words, Command, Warning string }

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Parse(`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"><title>mastbot</title>
<body style="font: 18px/1.5 system-ui; max-width: 34em; margin: 2em auto; padding: 0 1em">
<h1>{{.Title}}</h1>
<p>{{.Words}}</p>
<p><code style="user-select: all; font-weight: bold">{{.Command}}</code></p>
<p>{{.Warning}}</p>
`))
})

// unknownServer is given to showFailure when there is no attempt to tell the server's name.
const unknownServer = ""

// showFailure shows a page that says what went wrong, and how to begin again.
func showFailure(w http.ResponseWriter, status int, server, words string) {
	show(w, status, page{
		Title:   "You are not signed in",
		Words:   words + " To begin again, type this in Slack:",
		Command: "/mastbot signin " + cmp.Or(server, "SERVER"),
	})
}

// storeFailed tells a person that the fault is neither theirs nor the provider's.
const storeFailed = "mastbot's store is not working"

// showStoreFailure logs an error of the store, and shows a page that says so.
func (s *Service) showStoreFailure(ctx context.Context, w http.ResponseWriter, server string, err error) {
	s.Log.WarnContext(ctx, "cannot read or store a sign-in", "error", err)
	showFailure(w, http.StatusServiceUnavailable, server, "The sign-in cannot go on, as "+storeFailed+" just now.")
}

func show(w http.ResponseWriter, status int, p page) {
	keepPrivate(w)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = pageTemplate().Execute(w, p)
}

// keepPrivate keeps a response, whose address or text holds a secret, out of caches, Referer headers and frames.
func keepPrivate(w http.ResponseWriter) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
}
