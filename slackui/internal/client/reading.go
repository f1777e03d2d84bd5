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

// This file reads messages and files from Slack, mostly to give the hosted agent the thread that it is mentioned in.
// Slack names a message by its timestamp, or TS, such as "1700000000.000200". Timestamps can be compared as text.

// ReadMessage is a message as it is read from Slack, in just the fields that mastbot uses.
type ReadMessage struct {
	Carried
	Subtype  string `json:"subtype"`
	User     string `json:"user"`
	BotID    string `json:"bot_id"`
	Username string `json:"username"` // of an app
	Text     string `json:"text"`
	TS       string `json:"ts"`
	ThreadTS string `json:"thread_ts"`
	Blocks   any    `json:"blocks"` // decoded JSON, whose text [TextIn] gathers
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
	Mode     string `json:"mode"` // "snippet" for text that was pasted as a file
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
	// IsAppUnfurl is set for an app's preview of a link.
	IsAppUnfurl bool `json:"is_app_unfurl,omitempty"`
}

// page is one page of conversations.history or conversations.replies.
type page struct {
	OK       bool          `json:"ok"`
	Error    string        `json:"error"`
	Messages []ReadMessage `json:"messages"`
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
	if response.StatusCode == http.StatusTooManyRequests {
		if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
			return p, &slack.RateLimitedError{RetryAfter: time.Duration(seconds) * time.Second}
		}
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
func (c *Client) ThreadBefore(ctx context.Context, thread outgoing.Location, since, until string) (all []ReadMessage, more bool, _ error) {
	const maxPages = 10
	query := url.Values{
		"channel": {thread.Channel},
		"ts":      {thread.TS},
		"oldest":  {cmp.Or(since, "0")},
		"latest":  {until},
		"limit":   {"200"},
	}
	for range maxPages {
		page, err := c.readPage(ctx, "conversations.replies", query)
		if err != nil {
			return nil, false, err
		}
		wanted := slices.DeleteFunc(page.Messages, func(m ReadMessage) bool {
			isRepeat := len(all) > 0 && m.TS == thread.TS // Slack puts the thread's first message on every page.
			return m.TS <= since || m.TS >= until || isRepeat
		})
		all = append(all, wanted...)
		query.Set("cursor", page.Metadata.Cursor)
		if page.Metadata.Cursor == "" {
			return all, false, nil
		}
	}
	return all, true, nil
}

// LastAsked lists the messages that came before post in its direct message, the latest first. It looks back one
// day and 20 messages at most. It leaves out the bot's own messages, and all replies in threads.
func (c *Client) LastAsked(ctx context.Context, post conversation.Post) ([]ReadMessage, error) {
	page, err := c.readPage(ctx, "conversations.history", url.Values{
		"channel": {post.Channel},
		"oldest":  {fmt.Sprint(post.At.Add(-24 * time.Hour).Unix())},
		"latest":  {post.TS},
		"limit":   {"20"},
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(page.Messages, func(m ReadMessage) bool { return m.TS >= post.TS || c.IsSelf(m.User) }), nil
}

// textMIMEType matches types such as text/plain, application/json and application/x-yaml.
var textMIMEType = regexp.MustCompile(`^text/|[/+-](?:(?:nd)?jsonl?|yaml|xml|sh|shellscript|sql|toml)(?:;|$)`)

// Download returns the first limit bytes of a text file, made valid UTF-8, and reports whether it has more. It
// fetches only from Slack's file host or the host of APIURL, since the request carries the bot token. Its errors
// are worded for the person who attached the file.
func (c *Client) Download(ctx context.Context, f File, limit int) (text string, more bool, _ error) {
	switch {
	case !textMIMEType.MatchString(f.Mimetype) && f.Mode != "snippet":
		return "", false, errors.New("it is not a text file")
	case slices.Contains(c.MissingScopes(), "files:read"):
		return "", false, errors.New("the Slack app lacks the scope files:read")
	case !c.mayGetBotToken(f.Address):
		return "", false, errors.New("it is not stored in Slack")
	}
	kept := &firstBytes{limit: limit}
	err := c.API.GetFileContext(ctx, f.Address, kept)
	if err != nil && !errors.Is(err, io.ErrShortWrite) {
		return "", false, errors.New("the download failed")
	}
	const byteOrderMark, replacementCharacter = "\ufeff", "\ufffd"
	text = strings.TrimPrefix(string(kept.bytes), byteOrderMark)
	return strings.ToValidUTF8(text, replacementCharacter), kept.overflowed, nil
}

// mayGetBotToken reports whether an address is on Slack's file host, over HTTPS, or has the scheme and host of
// APIURL, if that is set.
func (c *Client) mayGetBotToken(fileAddress string) bool {
	address, err := url.Parse(fileAddress)
	if err != nil || address.Host == "" {
		return false
	}
	if address.Scheme == "https" && address.Host == "files.slack.com" {
		return true
	}
	api, err := url.Parse(c.credentials.APIURL)
	return err == nil && address.Scheme == api.Scheme && address.Host == api.Host
}

// firstBytes keeps the start of a download. At the limit it writes less than it is given, which ends the copy with
// io.ErrShortWrite.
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
