// Package client makes the calls of Slack's Web API: it posts, reads threads and looks people up.
//
// [Classify] sorts each error into a [Failure], so that a caller knows whether to try again. Answers about who someone is
// and whether a channel is shared are cached for ten seconds. Start at [Connect].
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slack-go/slack"
)

// Credentials say how to reach Slack. Spaces around a value are ignored.
type Credentials struct {
	// BotToken is required, and begins with xoxb-.
	BotToken string
	// AppToken, which begins with xapp-, selects Socket Mode.
	AppToken string
	// SigningSecret selects HTTP, if there is no AppToken.
	SigningSecret string
	// APIURL replaces Slack's Web API base.
	APIURL string
}

// trimAndCheck trims the values in place, and says how to fix one that is missing or of the wrong kind.
func (c *Credentials) trimAndCheck() error {
	for _, value := range []*string{&c.BotToken, &c.AppToken, &c.SigningSecret, &c.APIURL} {
		*value = strings.TrimSpace(*value)
	}
	switch {
	case c.BotToken == "":
		return errors.New("SLACK_BOT_TOKEN is not set; copy the Bot User OAuth Token (xoxb-…) from the app's OAuth & Permissions page")
	case strings.HasPrefix(c.BotToken, "xapp-") && strings.HasPrefix(c.AppToken, "xoxb-"):
		return errors.New("SLACK_BOT_TOKEN and SLACK_APP_TOKEN are swapped: the bot token begins with xoxb- and the app token with xapp-")
	case strings.HasPrefix(c.BotToken, "xapp-"), strings.HasPrefix(c.BotToken, "xoxp-"):
		return errors.New("SLACK_BOT_TOKEN holds another kind of token; it needs the Bot User OAuth Token, which begins with xoxb-")
	case strings.HasPrefix(c.AppToken, "xox"):
		return errors.New("SLACK_APP_TOKEN holds another kind of token; it needs an app-level token, which begins with xapp-")
	case c.AppToken == "" && c.SigningSecret == "":
		return errors.New("there is no way for Slack to reach the bot; set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET for HTTP")
	}
	return nil
}

// Scopes maps each bot scope that mastbot needs to what it needs it for.
func Scopes() map[string]string {
	return map[string]string{
		"app_mentions:read": "hear mentions",
		"im:history":        "hear direct messages",
		"chat:write":        "post cards and replies",
		"commands":          "answer /mastbot",
		"users:read":        "tell members from guests, bots and outsiders",
		"channels:read":     "see whether a channel is shared outside",
		"groups:read":       "see whether a private channel is shared outside",
		"usergroups:read":   "read the user groups named under groups",
		"channels:history":  "give the agent the thread that it is mentioned in, find a card whose post was never confirmed, and notice a restored Redis",
		"groups:history":    "do the same in a private channel",
		"mpim:history":      "give the agent the thread in a group message",
		"files:read":        "give the agent the text files that people attach",
		"mpim:read":         "see whether a group message is shared outside",
	}
}

// Optional reports whether the bot can work without a scope, at the cost of the features that need it. It leaves out
// usergroups:read, for which that depends on whether the policy names a Slack user group.
func Optional(scope string) bool {
	return slices.Contains([]string{"channels:history", "groups:history", "mpim:history", "mpim:read", "files:read"}, scope)
}

// ThreadsAtOnce is how many queues of notices (outgoing.Thread) one replica delivers at a time. As many idle
// connections to Slack are kept.
const ThreadsAtOnce = 64

// CallTimeout bounds one call of the Web API.
const CallTimeout = 10 * time.Second

// Client is an authenticated connection to Slack's Web API, with brief caches.
// It satisfies people.Directory, through which the rest of the bot looks people up.
type Client struct {
	credentials Credentials
	API         *slack.Client
	http        *http.Client
	self        atomic.Pointer[slack.AuthTestResponse] // nil until Slack has answered
	health                                             // whether Slack can be reached
	directory                                          // the caches
}

// ErrUnreachable is wrapped by the error for a Slack that does not answer.
var ErrUnreachable = errors.New("cannot reach Slack")

func (c *Credentials) apiURL() string {
	return strings.TrimRight(cmp.Or(c.APIURL, slack.APIURL), "/") + "/"
}

// New returns a Client that has not asked Slack anything yet.
func New(credentials Credentials, transport http.RoundTripper, more ...slack.Option) *Client {
	c := &Client{credentials: credentials, http: &http.Client{Timeout: CallTimeout, Transport: transport}}
	options := []slack.Option{
		slack.OptionAppLevelToken(credentials.AppToken),
		slack.OptionHTTPClient(c.http),
		slack.OptionAPIURL(credentials.apiURL()),
	}
	c.API = slack.New(credentials.BotToken, append(options, more...)...)
	return c
}

// Connect checks the bot token with Slack. If the error wraps [ErrUnreachable], the Client is still returned, and
// works once Slack answers. With any other error the Client is nil.
func Connect(ctx context.Context, credentials Credentials) (*Client, error) {
	return connect(ctx, credentials)
}

// ConnectForLookups is Connect for a command that only looks things up. Its calls wait out Slack's rate limits.
func ConnectForLookups(ctx context.Context, credentials Credentials) (*Client, error) {
	return connect(ctx, credentials, slack.OptionRetry(5))
}

func connect(ctx context.Context, credentials Credentials, options ...slack.Option) (*Client, error) {
	if err := credentials.trimAndCheck(); err != nil {
		return nil, err
	}
	c := New(credentials, newTransport(), options...)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := c.Identify(ctx)
	if Classify(err) == BadToken {
		return nil, fmt.Errorf("SLACK_BOT_TOKEN was refused (%w); copy it again from the app's OAuth & Permissions page", err)
	}
	if err != nil {
		return c, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return c, nil
}

// newTransport returns the transport for calls to Slack, which replaces a dead connection within two calls' timeouts.
func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: ThreadsAtOnce,
		IdleConnTimeout:     time.Minute,
		// All calls share one HTTP/2 connection. Without pings, one that falls silent is used until TCP gives up on it.
		HTTP2: &http.HTTP2Config{SendPingTimeout: CallTimeout, PingTimeout: CallTimeout / 2},
	}
}

// Identify returns who the bot is, asking Slack if that is not known yet.
func (c *Client) Identify(ctx context.Context) (*slack.AuthTestResponse, error) {
	if self := c.self.Load(); self != nil {
		return self, nil
	}
	// c.self keeps the answer. The cache only shares a call that is under way.
	const maxAge = 0
	return c.identity.get(ctx, onlyKey, maxAge, c.authenticate)
}

// authenticate asks Slack who the bot is. It records whether the token worked and, if so, the answer.
func (c *Client) authenticate(ctx context.Context) (*slack.AuthTestResponse, error) {
	self, err := c.API.AuthTestContext(ctx)
	c.tokenWorks.Store(err == nil)
	if err == nil {
		c.self.Store(self)
	}
	return self, err
}

// selfOrPlaceholder returns who the bot is, or placeholder names until Slack has answered. It is never nil.
func (c *Client) selfOrPlaceholder() *slack.AuthTestResponse {
	return cmp.Or(c.self.Load(), &slack.AuthTestResponse{User: "mastbot", Team: "a workspace that has not answered yet"})
}

// BotUserID returns the bot's user ID. It is "" until Slack has answered.
func (c *Client) BotUserID() string { return c.selfOrPlaceholder().UserID }

// IsSelf reports whether a user ID is known to be the bot's own. A missing ID never is.
func (c *Client) IsSelf(user string) bool { return user != "" && user == c.BotUserID() }

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// UsesSocket reports whether Slack reaches the bot by Socket Mode, and not by HTTP.
func (c *Client) UsesSocket() bool { return c.credentials.AppToken != "" }

// Identity names the bot and its workspace.
func (c *Client) Identity() string {
	return fmt.Sprintf("@%s in %s", c.selfOrPlaceholder().User, c.selfOrPlaceholder().Team)
}

// MissingScopes lists the [Scopes] that the token lacks, in sorted order. It is empty if Slack has not said which
// it has.
func (c *Client) MissingScopes() (missing []string) {
	header := c.selfOrPlaceholder().Header.Get("X-OAuth-Scopes")
	granted := strings.FieldsFunc(header, func(r rune) bool { return r == ',' || r == ' ' })
	for scope := range Scopes() {
		if header != "" && !slices.Contains(granted, scope) {
			missing = append(missing, scope)
		}
	}
	slices.Sort(missing)
	return missing
}

// CheckAppToken asks Slack for a socket's address, without connecting to it.
func (c *Client) CheckAppToken(ctx context.Context) error {
	if _, _, err := c.API.StartSocketModeContext(ctx); err != nil {
		return RefusedAppToken(err)
	}
	return nil
}

// RefusedAppToken wraps the error from opening a socket with advice on how to fix the app token.
func RefusedAppToken(err error) error {
	return fmt.Errorf("SLACK_APP_TOKEN did not open a socket (%w); it needs the connections:write scope, and Socket Mode must be on", err)
}

// Verifier begins to check a request's signature. It fails if the headers hold none, or an old one. The caller
// must write the body to the result, and then call Ensure.
func (c *Client) Verifier(header http.Header) (slack.SecretsVerifier, error) {
	return slack.NewSecretsVerifier(header, c.credentials.SigningSecret)
}
