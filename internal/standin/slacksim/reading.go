package slacksim

import (
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// This file answers the Web API methods that list things, and serves the files of messages.
// The methods that return an answer to the Web API run with the Sim's lock held.

// pageSize is smaller than Slack's, so that a client which ignores the cursor is found out.
const pageSize = 50

// page answers with one page of items under a key, and the cursor to the next. A cursor is an index into items.
func page[T any](args Node, key string, items []T) Node {
	from, _ := strconv.Atoi(args.Str("cursor"))
	to, next := min(from+pageSize, len(items)), ""
	if to < len(items) {
		next = strconv.Itoa(to)
	}
	return Node{"ok": true, key: items[min(from, to):to], "has_more": next != "", "response_metadata": Node{"next_cursor": next}}
}

// members answers conversations.members. Every user is in a channel, unless its Absent lists them.
func (s *Sim) members(args Node) Node {
	channel, exists := s.channel(args.Str("channel"))
	if !exists {
		return refusal("channel_not_found")
	}
	ids := []string{}
	for _, user := range s.users {
		if !slices.Contains(channel.Absent, user.ID) {
			ids = append(ids, user.ID)
		}
	}
	return page(args, "members", ids)
}

// inRange reports whether a message is after the argument "oldest" and before "latest". Either may be left out.
func inRange(args Node, m Message) bool {
	latest := args.Str("latest")
	return m.TS > args.Str("oldest") && (latest == "" || m.TS < latest)
}

// history answers conversations.history. It lists a channel's messages, without replies or ephemeral ones, newest first.
// With the argument "oldest" and no "latest", its pages begin with the oldest messages.
// Source: github.com/slackhq/slack-api-docs/issues/4.
func (s *Sim) history(args Node) Node {
	channel, exists := s.channel(args.Str("channel"))
	if !exists {
		return refusal("channel_not_found")
	}
	messages, oldest := []*Message{}, args.Str("oldest")
	from, _ := strconv.Atoi(args.Str("cursor"))
	order := slices.Backward(s.messages)
	fromOldest := oldest != "" && args.Str("latest") == ""
	if fromOldest {
		order = slices.All(s.messages)
	}
	for _, m := range order {
		pastOldest := !fromOldest && m.TS < oldest
		enough := len(messages) > from+pageSize // one more than the page, so that page sees that there is another
		if pastOldest || enough {
			break
		}
		if inRange(args, *m) && m.Channel == channel.ID && m.ThreadTS == "" && m.EphemeralFor == "" {
			messages = append(messages, new(*m))
		}
	}
	answer := page(args, "messages", messages)
	if fromOldest { // each page is still newest first
		onPage, _ := answer["messages"].([]*Message)
		slices.Reverse(onPage)
	}
	return answer
}

// thread answers conversations.replies. It lists a thread's first message, on every page, and the replies that are
// in range, without ephemeral ones.
func (s *Sim) thread(args Node) Node {
	channel, exists := s.channel(args.Str("channel"))
	if !exists {
		return refusal("channel_not_found")
	}
	root := s.byTS[args.Str("ts")]
	if root == nil || root.Channel != channel.ID {
		return refusal("thread_not_found")
	}
	replies := slices.DeleteFunc(copies(s.replies[root.TS]), func(m Message) bool { return m.EphemeralFor != "" || !inRange(args, m) })
	answer := page(args, "messages", replies)
	some, _ := answer["messages"].([]Message)
	answer["messages"] = append([]Message{*root}, some...)
	return answer
}

// Status is what the app's status line says in a thread.
func (s *Sim) Status(root Message) string {
	return underLock(s, func() string { return s.statuses[root.TS] })
}

// Upload stores a file, for a Message to carry.
func (s *Sim) Upload(name, mimetype, content string) Node {
	id := rand.Text()
	s.change(func() { s.files[id] = content })
	return Node{"id": id, "name": name, "mimetype": mimetype, "url_private": s.base + "/files/" + id}
}

// serveFile answers anyone who may not have the file with a page to sign in, as Slack does.
func (s *Sim) serveFile(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, underLock(s, func() string {
		if r.Header.Get("Authorization") != "Bearer "+s.BotToken || !slices.Contains(s.scopes, "files:read") {
			return "<html>Sign in</html>"
		}
		return s.files[r.PathValue("id")]
	}))
}

// list lists the users, the channels or the user groups. A group's handle is its ID in lower case, without the S0.
func (s *Sim) list(call Call) Node {
	// Source: Slack's method reference.
	limit, _ := strconv.Atoi(call.Args.Str("limit"))
	switch team := call.Args.Str("team_id"); {
	case s.install.Team == EnterpriseID && team == "": // an app installed across a Grid organisation must name a workspace
		return refusal("missing_argument")
	case call.Method == "conversations.list" && limit >= 1000:
		return refusal("invalid_limit")
	case team != "" && team != TeamID: // another workspace of the organisation, which is empty
		return Node{"ok": true}
	}
	switch call.Method {
	case "conversations.list":
		return page(call.Args, "channels", s.channels)
	case "users.list":
		var members []any
		for _, u := range s.users {
			members = append(members, s.userInfo(u.ID)["user"])
		}
		return page(call.Args, "members", members)
	}
	groups := []Node{}
	for id := range s.groups {
		groups = append(groups, Node{"id": id, "handle": strings.ToLower(strings.TrimPrefix(id, "S0"))})
	}
	return Node{"ok": true, "usergroups": groups}
}
