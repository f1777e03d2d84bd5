package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/webaddress"
	"github.com/mastbot/mastbot/internal/upstream"
)

const requestTimeout = 10 * time.Second

// provider is a server's authorisation server, and mastbot's registration with it.
type provider struct {
	Issuer, AuthURL, TokenURL string
	// NamesItself is set if it has promised to add its iss when it sends the browser back.
	NamesItself bool
	Resource    string // the MCP server that the tokens are for, as RFC 8707 names it
	Scopes      []string
	// ClientSecret is set only if mastbot registered itself. A configured one is not stored.
	ClientID, ClientSecret string
	Style                  oauth2.AuthStyle // how the client's ID and secret are sent
}

// secureOnly sends nothing in the clear. It lets a request go to loopback only for a server that is there itself, since
// a server names the addresses that are asked. Unlike the SDK's own transport, it reaches a company's private network.
type secureOnly struct{ server string }

func (t secureOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	address := r.URL.String()
	if webaddress.CheckSecure(address) != nil || webaddress.IsLoopback(address) && !webaddress.IsLoopback(t.server) {
		return nil, fmt.Errorf("%s is not an https address that a provider may have", r.URL.Host)
	}
	return http.DefaultTransport.RoundTrip(r)
}

func clientFor(server upstream.OAuthServer) *http.Client {
	return &http.Client{
		Transport: secureOnly{server.URL}, Timeout: requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// CheckProvider finds a server's provider, and returns its address.
func CheckProvider(ctx context.Context, server upstream.OAuthServer) (string, error) {
	p, meta, err := discover(ctx, server)
	if err == nil && server.ClientID == "" && meta.RegistrationEndpoint == "" && !meta.ClientIDMetadataDocumentSupported {
		err = errNoRegistration
	}
	return p.Issuer, err
}

var errNoRegistration = errors.New("its provider does not let mastbot register itself; register it there by hand, and set oauth.client_id")

// discover asks a server where people sign in, and for which scopes.
func discover(ctx context.Context, server upstream.OAuthServer) (provider, *oauthex.AuthServerMeta, error) {
	client := clientFor(server)
	challenge, err := challengeOf(ctx, client, server.URL)
	if err != nil {
		return provider{}, nil, err
	}
	resource := resourceMetadata(ctx, client, server.URL, challenge["resource_metadata"])
	meta, err := auth.GetAuthServerMetadata(ctx, resource.AuthorizationServers[0], client)
	if err != nil || meta == nil {
		return provider{}, nil, fmt.Errorf("its provider, %s, cannot be used: %w", resource.AuthorizationServers[0], cmp.Or(err, errors.New("it has no metadata")))
	}
	p := provider{
		Issuer: meta.Issuer, AuthURL: meta.AuthorizationEndpoint, TokenURL: meta.TokenEndpoint,
		NamesItself: meta.AuthorizationResponseIssParameterSupported, Resource: resource.Resource, Scopes: slices.Clone(server.Scopes),
	}
	if p.Scopes == nil {
		p.Scopes = strings.Fields(cmp.Or(challenge["scope"], strings.Join(resource.ScopesSupported, " ")))
	}
	// With no scopes, the provider gives its default ones. Asking for offline alone would replace those.
	if len(p.Scopes) > 0 && slices.Contains(meta.ScopesSupported, offline) && !slices.Contains(p.Scopes, offline) {
		p.Scopes = append(p.Scopes, offline)
	}
	return p, meta, nil
}

// offline is the scope with which OpenID Connect asks for a refresh token.
const offline = "offline_access"

// challengeOf returns the parameters with which a server turns down a request that has no token. They are nil if it
// gives no Bearer challenge.
func challengeOf(ctx context.Context, client *http.Client, address string) (map[string]string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "ping"}`))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("the server cannot be reached: %s", describe(err))
	}
	_ = response.Body.Close()
	challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate")) // without one, the usual places are tried
	for _, challenge := range challenges {
		if challenge.Scheme == "bearer" {
			return challenge.Params, nil
		}
	}
	return nil, nil
}

// resourceMetadata finds a server's metadata, which names at least one provider. It looks at named, the URL in the
// server's challenge, and then in the usual places. A server that has no metadata is its own provider.
func resourceMetadata(ctx context.Context, client *http.Client, address, named string) *oauthex.ProtectedResourceMetadata {
	const wellKnown = "/.well-known/oauth-protected-resource"
	u, _ := url.Parse(address) // the configuration has been checked
	origin := u.Scheme + "://" + u.Host
	for _, place := range []string{named, origin + wellKnown + strings.TrimSuffix(u.Path, "/"), origin + wellKnown} {
		for _, resource := range []string{address, origin, origin + "/"} {
			if found, err := oauthex.GetProtectedResourceMetadata(ctx, place, resource, client); err == nil && found != nil && len(found.AuthorizationServers) > 0 {
				return found
			}
		}
	}
	return &oauthex.ProtectedResourceMetadata{Resource: address, AuthorizationServers: []string{origin}}
}

// clientMetadata describes the bot at an address to a provider.
func clientMetadata(botURL string) oauthex.ClientRegistrationMetadata {
	return oauthex.ClientRegistrationMetadata{
		ClientName: "mastbot", RedirectURIs: []string{botURL + callbackPath}, TokenEndpointAuthMethod: "none",
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}
}

// register finds a server's provider, and says who mastbot is to it: by the configured ID, by its own metadata
// document, or else by registering. Each sign-in registers anew, so that none depends on what a provider may forget.
func register(ctx context.Context, server upstream.OAuthServer, botURL string) (provider, error) {
	p, meta, err := discover(ctx, server)
	if err != nil {
		return p, err
	}
	p.Style = oauth2.AuthStyleInParams // left to the library, a refused request would be sent again in the other style
	switch {
	case server.ClientID != "":
		p.ClientID = server.ClientID
		methods := meta.TokenEndpointAuthMethodsSupported
		if server.ClientSecret != "" && (methods == nil || slices.Contains(methods, "client_secret_basic")) {
			p.Style = oauth2.AuthStyleInHeader
		}
	case meta.ClientIDMetadataDocumentSupported && strings.HasPrefix(botURL, "https://"):
		p.ClientID = botURL + metadataPath
	case meta.RegistrationEndpoint == "":
		return p, errNoRegistration
	default:
		registered, err := oauthex.RegisterClient(ctx, meta.RegistrationEndpoint, new(clientMetadata(botURL)), clientFor(server))
		if err != nil {
			return p, fmt.Errorf("its provider did not let mastbot register itself: %w", err)
		}
		p.ClientID, p.ClientSecret = registered.ClientID, registered.ClientSecret
		if registered.TokenEndpointAuthMethod == "client_secret_basic" {
			p.Style = oauth2.AuthStyleInHeader
		}
	}
	return p, nil
}

func (p provider) secret(server upstream.OAuthServer) string {
	if p.ClientID == server.ClientID {
		return server.ClientSecret
	}
	return p.ClientSecret
}

func (p provider) config(server upstream.OAuthServer, botURL string) *oauth2.Config {
	return &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.secret(server), Scopes: p.Scopes, RedirectURL: botURL + callbackPath,
		Endpoint: oauth2.Endpoint{AuthURL: p.AuthURL, TokenURL: p.TokenURL, AuthStyle: p.Style},
	}
}

// refresh spends a refresh token, in one request. It does not use the library's own renewal, which cannot name the resource.
func (p provider) refresh(ctx context.Context, server upstream.OAuthServer, token string) (*oauth2.Token, error) {
	request := clientcredentials.Config{
		ClientID: p.ClientID, ClientSecret: p.secret(server), TokenURL: p.TokenURL, AuthStyle: p.Style,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token}, "resource": {p.Resource}},
	}
	return request.Token(context.WithValue(ctx, oauth2.HTTPClient, clientFor(server)))
}

// mayBeSpent reports whether a renewal that failed may have used its refresh token up, or shown it to be useless.
// isConfigured is set if the client is one from the configuration, whose secret an operator can correct.
func mayBeSpent(err error, isConfigured bool) bool {
	if dial, _ := errors.AsType[*net.OpError](err); dial != nil && dial.Op == "dial" {
		return false
	}
	refusal, _ := errors.AsType[*oauth2.RetrieveError](err)
	if refusal == nil {
		return true
	}
	status := refusal.Response.StatusCode
	isTurnedAway := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || isConfigured && refusal.ErrorCode == "invalid_client"
	return !isTurnedAway
}

// describe words the failure of a request. It quotes neither an address nor a provider's answer, which may hold a token.
func describe(err error) string {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return strings.TrimSpace("its provider answered " + strconv.Itoa(refusal.Response.StatusCode) + " " + plaintext.Clip(refusal.ErrorCode, 30))
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err.Error()
	}
	return "its provider's answer could not be used"
}
