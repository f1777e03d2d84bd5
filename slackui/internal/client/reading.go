package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// Written is a message, in just the fields that the agent is given.
type Written struct {
	Carried
	Subtype  string `json:"subtype"`
	User     string `json:"user"`
	BotID    string `json:"bot_id"`
	Username string `json:"username"` // of an app
	Text     string `json:"text"`
	TS       string `json:"ts"`
	ThreadTS string `json:"thread_ts"`
	Blocks   any    `json:"blocks"`
}

// Carried is the files and attachments of a message.
type Carried struct {
	Files       []File       `json:"files,omitempty"`
	Attachments []Attachment `json:"attachments,omitempty"`
}

// File describes an uploaded file. [Client.Download] reads its content.
type File struct {
	Name     string `json:"name"`
	Mimetype string `json:"mimetype"`
	Mode     string `json:"mode"`
	Address  string `json:"url_private"`
}

// Attachment is a forwarded message, a pasted table, or the body of an app's message.
type Attachment struct {
	AuthorID   string `json:"author_id,omitempty"`
	AuthorName string `json:"author_name,omitempty"`
	Pretext    string `json:"pretext,omitempty"`
	Title      string `json:"title,omitempty"`
	Text       string `json:"text,omitempty"`
	Fallback   string `json:"fallback,omitempty"`
	Fields     []struct {
		Title string `json:"title"`
		Value any    `json:"value"`
	} `json:"fields,omitempty"`
	Blocks any    `json:"blocks,omitempty"`
	Files  []File `json:"files,omitempty"`
}

// page is one page of conversations.history or conversations.replies.
type page struct {
	OK       bool      `json:"ok"`
	Error    string    `json:"error"`
	Messages []Written `json:"messages"`
	Metadata struct {
		Cursor string `json:"next_cursor"`
	} `json:"response_metadata"`
}

// readPage calls a method that lists messages. It does not use slack-go, which fails a whole page over one field
// of an unexpected type. Its errors have slack-go's types.
func (c *Client) readPage(ctx context.Context, method string, query url.Values) (p page, _ error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, c.credentials.apiURL()+method+"?"+query.Encode(), nil)
	if err != nil {
		return p, err
	}
	r.Header.Set("Authorization", "Bearer "+c.credentials.BotToken)
	response, err := c.http.Do(r)
	if err != nil {
		return p, err
	}
	defer func() { _ = response.Body.Close() }()
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil && response.StatusCode == http.StatusTooManyRequests {
		return p, &slack.RateLimitedError{RetryAfter: time.Duration(seconds) * time.Second}
	}
	if response.StatusCode != http.StatusOK {
		return p, slack.StatusCodeError{Code: response.StatusCode, Status: response.Status}
	}
	err = json.NewDecoder(response.Body).Decode(&p)
	// A field of the wrong type is no failure, since the decoder still fills in all the others.
	if err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
		return p, err
	}
	if !p.OK {
		return p, slack.SlackErrorResponse{Err: p.Error}
	}
	return p, nil
}

// ThreadBefore lists a thread's messages strictly between the timestamps since and until. An empty since means
// from the start. more reports that there were too many to read to the end.
func (c *Client) ThreadBefore(ctx context.Context, thread outgoing.Place, since, until string) (all []Written, more bool, _ error) {
	const mostPages = 10
	query := url.Values{"channel": {thread.Channel}, "ts": {thread.TS}, "oldest": {cmp.Or(since, "0")}, "latest": {until}, "limit": {"200"}}
	for range mostPages {
		page, err := c.readPage(ctx, "conversations.replies", query)
		if err != nil {
			return nil, false, err
		}
		all = append(all, slices.DeleteFunc(page.Messages, func(p Written) bool {
			return p.TS <= since || p.TS >= until || len(all) > 0 && p.TS == thread.TS // each page has the first message
		})...)
		query.Set("cursor", page.Metadata.Cursor)
		if page.Metadata.Cursor == "" {
			return all, false, nil
		}
	}
	return all, true, nil
}

// LastAsked lists up to limit messages that a person wrote at the top of a direct message in the day before a post, the latest first.
func (c *Client) LastAsked(ctx context.Context, post conversation.Post, limit int) ([]Written, error) {
	page, err := c.readPage(ctx, "conversations.history", url.Values{
		"channel": {post.Channel}, "oldest": {fmt.Sprint(post.At.Add(-24 * time.Hour).Unix())}, "latest": {post.TS}, "limit": {"20"},
	})
	if err != nil {
		return nil, err
	}
	asked := slices.DeleteFunc(page.Messages, func(p Written) bool { return p.TS >= post.TS || p.User == c.BotID() })
	return asked[:min(len(asked), limit)], nil
}

var textType = regexp.MustCompile(`^text/|[/+-](?:(?:nd)?jsonl?|yaml|xml|sh|shellscript|sql|toml)(?:;|$)`)

// Download returns the first limit bytes of a text file, made valid UTF-8, and reports whether it has more. It
// fetches only from Slack's file host or the host of APIURL, since the request carries the bot token. Its errors
// are worded for the person who attached the file.
func (c *Client) Download(ctx context.Context, f File, limit int) (text string, more bool, _ error) {
	address, err := url.Parse(f.Address)
	api, _ := url.Parse(c.credentials.APIURL)
	switch {
	case !textType.MatchString(f.Mimetype) && f.Mode != "snippet":
		return "", false, errors.New("it is not a text file")
	case slices.Contains(c.MissingScopes(), "files:read"):
		return "", false, errors.New("the Slack app lacks the scope files:read")
	case err != nil, address.Host == "", (address.Scheme != "https" || address.Host != "files.slack.com") && (api == nil || address.Host != api.Host):
		return "", false, errors.New("it is not stored in Slack") // and the bot token goes nowhere else
	}
	kept := &firstBytes{limit: limit}
	if err := c.API.GetFileContext(ctx, f.Address, kept); err != nil && !errors.Is(err, io.ErrShortWrite) {
		return "", false, errors.New("the download failed")
	}
	return strings.ToValidUTF8(strings.TrimPrefix(string(kept.bytes), "\ufeff"), "\ufffd"), kept.overflowed, nil
}

// firstBytes keeps the start of a download. Its short write at the limit ends the copy.
type firstBytes struct {
	bytes      []byte
	limit      int
	overflowed bool
}

func (b *firstBytes) Write(p []byte) (int, error) {
	n := min(len(p), b.limit-len(b.bytes))
	b.bytes = append(b.bytes, p[:n]...)
	b.overflowed = n < len(p)
	return n, nil
}
