package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// A provider is the OAuth authorisation server of an MCP server. This file finds a server's provider, registers mastbot
// as its client, and sends it refresh tokens. Throughout, "server" means the MCP server, and so does "its" in an
// error's text.

// requestTimeout bounds one request to a provider.
const requestTimeout = 10 * time.Second

// provider is a server's authorisation server, and mastbot's registration with it.
type provider struct {
	Issuer, AuthURL, TokenURL string
	// NamesItself is set if the provider has promised to give its Issuer, as "iss", when it sends the browser back.
	NamesItself bool
	Resource    string // the MCP server that the tokens are for, as RFC 8707 names it
	Scopes      []string
	// ClientSecret is set only if mastbot registered itself. A configured one is not stored.
	ClientID, ClientSecret string
	Style                  oauth2.AuthStyle // how the client's ID and secret are sent
}

// secureOnly is an HTTP transport that sends nothing over a network in the clear. The MCP server chooses which
// addresses are asked, so a request may go to loopback only if that server is on loopback itself. Unlike the SDK's own
// transport, this one reaches a company's private network.
type secureOnly struct{ serverURL string }

func (t secureOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	address := r.URL.String()
	if webaddress.CheckSecure(address) != nil || (webaddress.IsLoopback(address) && !webaddress.IsLoopback(t.serverURL)) {
		return nil, fmt.Errorf("%s is not an https address that a provider may have", r.URL.Host)
	}
	return upstream.SendOnce(http.DefaultTransport, r)
}

// providerClient returns the HTTP client for talking to a server's provider. It follows no redirect.
func providerClient(server upstream.OAuthServer) *http.Client {
	return &http.Client{
		Transport:     secureOnly{server.URL},
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// CheckProvider finds a server's provider, and returns its address. It also fails if mastbot has no client ID there,
// and no way to get one.
func CheckProvider(ctx context.Context, server upstream.OAuthServer) (string, error) {
	p, meta, err := discover(ctx, server)
	if err != nil {
		return "", err
	}
	canRegister := meta.RegistrationEndpoint != "" || meta.ClientIDMetadataDocumentSupported
	if server.ClientID == "" && !canRegister {
		return p.Issuer, errNoRegistration
	}
	return p.Issuer, nil
}

var errNoRegistration = errors.New("its provider does not let mastbot register itself; register it there by hand, and set oauth.client_id")

// discover asks a server where people sign in, and for which scopes. It also returns the provider's own metadata.
// The provider that it returns has no client ID yet.
func discover(ctx context.Context, server upstream.OAuthServer) (provider, *oauthex.AuthServerMeta, error) {
	client := providerClient(server)
	challenge, err := challengeOf(ctx, client, server.URL)
	if err != nil {
		return provider{}, nil, err
	}
	resource := resourceMetadata(ctx, client, server.URL, challenge["resource_metadata"])
	issuer := resource.AuthorizationServers[0]
	meta, err := auth.GetAuthServerMetadata(ctx, issuer, client)
	if err == nil && meta == nil {
		err = errors.New("it has no metadata")
	}
	if err != nil {
		return provider{}, nil, fmt.Errorf("its provider, %s, cannot be used: %w", issuer, err)
	}
	p := provider{
		Issuer:      meta.Issuer,
		AuthURL:     meta.AuthorizationEndpoint,
		TokenURL:    meta.TokenEndpoint,
		NamesItself: meta.AuthorizationResponseIssParameterSupported,
		Resource:    resource.Resource,
		Scopes:      slices.Clone(server.Scopes),
	}
	if p.Scopes == nil { // none are configured, so the server's own are used
		p.Scopes = strings.Fields(cmp.Or(challenge["scope"], strings.Join(resource.ScopesSupported, " ")))
	}
	// With no scopes, the provider gives its default ones. Asking for offlineScope alone would replace those.
	if len(p.Scopes) > 0 && slices.Contains(meta.ScopesSupported, offlineScope) && !slices.Contains(p.Scopes, offlineScope) {
		p.Scopes = append(p.Scopes, offlineScope)
	}
	return p, meta, nil
}

// offlineScope is the scope with which OpenID Connect asks for a refresh token.
const offlineScope = "offline_access"

// challengeOf pings a server without a token, and returns the parameters of the Bearer challenge in its answer's
// WWW-Authenticate header, such as "resource_metadata" and "scope". They are nil if there is no such challenge.
func challengeOf(ctx context.Context, client *http.Client, address string) (map[string]string, error) {
	const ping = `{"jsonrpc": "2.0", "id": 1, "method": "ping"}`
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(ping))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("the server cannot be reached: %s", describeFailure(err))
	}
	_ = response.Body.Close()
	// An error does not matter. Without a challenge, resourceMetadata tries the well-known addresses.
	challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate"))
	for _, challenge := range challenges {
		if challenge.Scheme == "bearer" {
			return challenge.Params, nil
		}
	}
	return nil, nil
}

// resourceMetadata finds the metadata of the server at address. The result names at least one provider. It looks first
// at fromChallenge, the URL that the server's challenge gave, and then at the well-known addresses. A server that has no
// metadata is its own provider.
func resourceMetadata(ctx context.Context, client *http.Client, address, fromChallenge string) *oauthex.ProtectedResourceMetadata {
	const wellKnown = "/.well-known/oauth-protected-resource"
	u, _ := url.Parse(address) // the configuration has been checked
	origin := u.Scheme + "://" + u.Host
	metadataURLs := []string{fromChallenge, origin + wellKnown + strings.TrimSuffix(u.Path, "/"), origin + wellKnown}
	// The SDK takes metadata only if it is about the expected resource, and a server may call itself any of these.
	resources := []string{address, origin, origin + "/"}
	for _, metadataURL := range metadataURLs {
		for _, resource := range resources {
			found, err := oauthex.GetProtectedResourceMetadata(ctx, metadataURL, resource, client)
			if err == nil && found != nil && len(found.AuthorizationServers) > 0 {
				return found
			}
		}
	}
	return &oauthex.ProtectedResourceMetadata{Resource: address, AuthorizationServers: []string{origin}}
}

// clientMetadata is how mastbot describes itself to a provider. botURL is where browsers reach the bot.
func clientMetadata(botURL string) oauthex.ClientRegistrationMetadata {
	return oauthex.ClientRegistrationMetadata{
		ClientName:              "mastbot",
		RedirectURIs:            []string{botURL + callbackPath},
		TokenEndpointAuthMethod: "none",
		GrantTypes:              []string{"authorization_code", "refresh_token"},
		ResponseTypes:           []string{"code"},
	}
}

// register finds a server's provider, and gets mastbot a client ID there. That is the configured ID, or else the URL of
// mastbot's own metadata if the provider takes that, or else a new registration. Each sign-in registers anew, so that
// none depends on what a provider may forget.
func register(ctx context.Context, server upstream.OAuthServer, botURL string) (provider, error) {
	p, meta, err := discover(ctx, server)
	if err != nil {
		return p, err
	}
	// A style is always set. With none, the oauth2 library would send a refused request again in the other style.
	p.Style = oauth2.AuthStyleInParams
	switch {
	case server.ClientID != "":
		p.ClientID = server.ClientID
		methods := meta.TokenEndpointAuthMethodsSupported // if it lists none, RFC 8414 makes client_secret_basic the default
		if server.ClientSecret != "" && (methods == nil || slices.Contains(methods, "client_secret_basic")) {
			p.Style = oauth2.AuthStyleInHeader
		}
	case meta.ClientIDMetadataDocumentSupported && strings.HasPrefix(botURL, "https://"):
		p.ClientID = botURL + metadataPath
	case meta.RegistrationEndpoint == "":
		return p, errNoRegistration
	default:
		registered, err := oauthex.RegisterClient(ctx, meta.RegistrationEndpoint, new(clientMetadata(botURL)), providerClient(server))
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

// secret returns the client's secret: from the configuration if the client ID is the configured one, and otherwise from
// the registration.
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
// It borrows the client-credentials flow, which takes any parameters, and overrides that flow's grant_type.
func (p provider) refresh(ctx context.Context, server upstream.OAuthServer, token string) (*oauth2.Token, error) {
	request := clientcredentials.Config{
		ClientID: p.ClientID, ClientSecret: p.secret(server), TokenURL: p.TokenURL, AuthStyle: p.Style,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token}, "resource": {p.Resource}},
	}
	return request.Token(context.WithValue(ctx, oauth2.HTTPClient, providerClient(server)))
}

// mayBeSpent reports whether a renewal that failed may have used its refresh token up, or shown it to be useless.
// isConfiguredClient is set if the client ID is from the configuration. An operator can correct such a client's secret,
// so "invalid_client" then does not make the refresh token useless.
func mayBeSpent(err error, isConfiguredClient bool) bool {
	if errors.Is(err, upstream.ErrUnsent) {
		return false
	}
	refusal, _ := errors.AsType[*oauth2.RetrieveError](err)
	if refusal == nil { // no clear answer came, so the provider may have acted
		return true
	}
	status := refusal.Response.StatusCode
	isBusy := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	hasWrongSecret := isConfiguredClient && refusal.ErrorCode == "invalid_client"
	return !isBusy && !hasWrongSecret
}

// describeFailure says, for a person, why a request failed. It quotes neither the URL nor the body of a provider's answer,
// which may hold a token.
func describeFailure(err error) string {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return strings.TrimSpace("its provider answered " + strconv.Itoa(refusal.Response.StatusCode) + " " + plaintext.Clip(refusal.ErrorCode, 30))
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err.Error()
	}
	return "its provider's answer could not be used"
}
