package slacksim

import (
	"slices"
	"strconv"
)

// pageSize is smaller than Slack's, so that a client which ignores the cursor is found out.
const pageSize = 50

// page answers with one page of items under a key, and the cursor to the next.
func page[T any](args Node, key string, items []T) Node {
	from, _ := strconv.Atoi(args.Str("cursor"))
	to, next := min(from+pageSize, len(items)), ""
	if to < len(items) {
		next = strconv.Itoa(to)
	}
	return Node{"ok": true, key: items[min(from, to):to], "has_more": next != "", "response_metadata": Node{"next_cursor": next}}
}

func (s *Sim) members(args Node) Node {
	channel, exists := s.channel(args.Str("channel"))
	if !exists {
		return fail("channel_not_found")
	}
	ids := []string{}
	for _, user := range s.users {
		if !slices.Contains(channel.Absent, user.ID) {
			ids = append(ids, user.ID)
		}
	}
	return page(args, "members", ids)
}

// history lists a channel's messages, without replies, newest first.
func (s *Sim) history(args Node) Node {
	channel, exists := s.channel(args.Str("channel"))
	if !exists {
		return fail("channel_not_found")
	}
	messages := []*Message{}
	for _, m := range slices.Backward(s.messages) {
		if m.TS < args.Str("oldest") {
			break
		}
		if m.Channel == channel.ID && m.ThreadTS == "" && m.OnlyFor == "" {
			messages = append(messages, new(*m))
		}
	}
	return page(args, "messages", messages)
}
