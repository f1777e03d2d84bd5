package slackui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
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

func (c *Credentials) check() error {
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
		"channels:history":  "find a card whose post was never confirmed",
		"groups:history":    "find such a card in a private channel",
	}
}

// Optional reports whether the bot works without a scope, if less well.
func Optional(scope string) bool {
	return strings.HasSuffix(scope, ":history") && scope != "im:history"
}

const callTimeout = 10 * time.Second

// Client is an authenticated connection to Slack's Web API, with brief caches.
// It satisfies people.Directory.
type Client struct {
	credentials Credentials
	api         *slack.Client
	http        *http.Client
	self        *slack.AuthTestResponse
	directory
}

// Connect checks the credentials with Slack.
func Connect(ctx context.Context, credentials Credentials) (*Client, error) {
	if err := credentials.check(); err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: LanesAtOnce, IdleConnTimeout: time.Minute}
	c := &Client{credentials: credentials, http: &http.Client{Timeout: callTimeout, Transport: transport}}
	c.api = slack.New(credentials.BotToken, slack.OptionAppLevelToken(credentials.AppToken), slack.OptionHTTPClient(c.http),
		slack.OptionAPIURL(strings.TrimRight(cmp.Or(credentials.APIURL, slack.APIURL), "/")+"/"))
	var err error
	if c.self, err = c.api.AuthTestContext(ctx); classify(err) == badToken {
		return nil, fmt.Errorf("SLACK_BOT_TOKEN was refused (%w); copy it again from the app's OAuth & Permissions page", err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach Slack: %w", err)
	}
	return c, nil
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// UsesSocket reports whether Slack reaches the bot by Socket Mode, and not by HTTP.
func (c *Client) UsesSocket() bool { return c.credentials.AppToken != "" }

// Identity names the bot and its workspace.
func (c *Client) Identity() string { return fmt.Sprintf("@%s in %s", c.self.User, c.self.Team) }

// MissingScopes lists the Scopes that the token lacks, as far as Slack says.
func (c *Client) MissingScopes() (missing []string) {
	header := c.self.Header.Get("X-OAuth-Scopes")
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
	if _, _, err := c.api.StartSocketModeContext(ctx); err != nil {
		return refusedAppToken(err)
	}
	return nil
}

func refusedAppToken(err error) error {
	return fmt.Errorf("SLACK_APP_TOKEN did not open a socket (%w); it needs the connections:write scope, and Socket Mode must be on", err)
}

// failure is what to do about an error from Slack.
type failure int

const (
	transient      failure = iota // retry; a post may have gone through
	badToken                      // nothing works until an operator acts
	badDestination                // this channel takes nothing until someone acts
	badContent                    // say it more plainly
	messageGone                   // post it anew
)

var errShared = errors.New("the channel is shared with another organisation")

func errorCode(err error) string {
	reply, _ := errors.AsType[slack.SlackErrorResponse](err)
	return reply.Err
}

func classify(err error) failure {
	code := errorCode(err)
	switch code {
	case "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "missing_scope", "not_allowed_token_type":
		return badToken
	case "channel_not_found", "not_in_channel", "is_archived", "is_inactive", "cannot_reply_to_message", "messages_tab_disabled", "ekm_access_denied":
		return badDestination
	case "invalid_blocks", "invalid_blocks_format", "invalid_arguments", "msg_too_long", "msg_blocks_too_long", "no_text", "metadata_too_large", "block_mismatch":
		return badContent
	case "message_not_found", "cant_update_message", "edit_window_closed":
		return messageGone
	}
	if strings.HasPrefix(code, "restricted_action") || errors.Is(err, errShared) {
		return badDestination
	}
	return transient
}
