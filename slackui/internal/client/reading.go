package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/text/jsonval"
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
		Value string `json:"value"`
	} `json:"fields,omitempty"`
	Blocks any    `json:"blocks,omitempty"`
	Files  []File `json:"files,omitempty"`
}

// Words returns the attachment's text, one part a line, or its fallback if it has none.
func (a Attachment) Words() string {
	lines := []string{a.Pretext, a.Title, a.Text, TextIn(a.Blocks)}
	for _, field := range a.Fields {
		lines = append(lines, field.Title+": "+field.Value)
	}
	return cmp.Or(strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n"), a.Fallback)
}

// TextIn gathers the text of blocks of any kind, in order.
func TextIn(blocks any) string {
	var texts []string
	separator := "\n"
	switch v := blocks.(type) {
	case string:
		return v
	case []any:
		for _, child := range v {
			texts = append(texts, TextIn(child))
			if cell, _ := child.(jsonval.Object); slices.Contains([]any{"raw_text", "text"}, cell["type"]) {
				separator = " "
			}
		}
	case jsonval.Object:
		for _, key := range []string{"text", "url", "fields", "elements", "rows"} {
			texts = append(texts, TextIn(v[key]))
		}
	}
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), separator)
}

func writtenOf(messages []slack.Message) (all []Written) {
	_ = json.Unmarshal([]byte(jsonval.Compact(messages)), &all) // both are Slack's own form
	return all
}

// ThreadBefore lists a thread's messages strictly between the timestamps since and until. An empty since means
// from the start. more reports that there were too many to read to the end.
func (c *Client) ThreadBefore(ctx context.Context, thread outgoing.Place, since, until string) (all []Written, more bool, _ error) {
	const mostPages = 10
	query := &slack.GetConversationRepliesParameters{ChannelID: thread.Channel, Timestamp: thread.TS, Oldest: since, Latest: until, Limit: 200}
	for range mostPages {
		page, _, cursor, err := c.API.GetConversationRepliesContext(ctx, query)
		if err != nil {
			return nil, false, err
		}
		all = append(all, slices.DeleteFunc(writtenOf(page), func(p Written) bool {
			return p.TS <= since || p.TS >= until || len(all) > 0 && p.TS == thread.TS // each page has the first message
		})...)
		query.Cursor = cursor
		if cursor == "" {
			return all, false, nil
		}
	}
	return all, true, nil
}

// LastAsked lists up to limit messages that a person wrote at the top of a direct message in the day before a post, the latest first.
func (c *Client) LastAsked(ctx context.Context, post conversation.Post, limit int) ([]Written, error) {
	page, err := c.API.GetConversationHistoryContext(ctx, &slack.GetConversationHistoryParameters{
		ChannelID: post.Channel, Oldest: fmt.Sprint(post.At.Add(-24 * time.Hour).Unix()), Latest: post.TS, Limit: 20,
	})
	if err != nil {
		return nil, err
	}
	asked := slices.DeleteFunc(writtenOf(page.Messages), func(p Written) bool { return p.TS >= post.TS || p.User == c.BotID() })
	return asked[:min(len(asked), limit)], nil
}

var textType = regexp.MustCompile(`^text/|json|yaml|xml|x-sh|sql|toml`)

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
