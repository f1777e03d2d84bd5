package slacksim

import (
	"fmt"
	"slices"
	"strings"
)

// This file holds the workspace's messages, and the helpers with which tests read their Block Kit JSON.
// Its unexported methods of Sim run with the lock held.

// Node is a JSON object: a piece of Block Kit, a payload, or the arguments or answer of a Web API call.
type Node map[string]any

// Str returns a string member, or "".
func (n Node) Str(key string) string {
	s, _ := n[key].(string)
	return s
}

// Child returns an object member, or nil.
func (n Node) Child(key string) Node {
	child, _ := n[key].(map[string]any)
	return child
}

// List returns a member that is a list of objects.
func (n Node) List(key string) (nodes Blocks) {
	items, _ := n[key].([]any)
	for _, item := range items {
		node, _ := item.(map[string]any)
		nodes = append(nodes, node)
	}
	return nodes
}

// Blocks is a list of Block Kit objects.
type Blocks []Node

// Find lists the objects of a type, at any depth, in reading order.
func (b Blocks) Find(types ...string) (found Blocks) {
	for _, n := range b {
		if slices.Contains(types, n.Str("type")) {
			found = append(found, n)
		}
		if n != nil {
			inner := Blocks{n.Child("label"), n.Child("text"), n.Child("element"), n.Child("hint"), n.Child("accessory")}
			found = append(found, slices.Concat(inner, n.List("fields"), n.List("elements")).Find(types...)...)
		}
	}
	return found
}

// String is the text that a reader sees, with mrkdwn as sent.
func (b Blocks) String() string {
	var text strings.Builder
	for _, n := range b.Find("plain_text", "mrkdwn", "text", "link", "rich_text_section", "rich_text_preformatted", "rich_text_quote") {
		if n.Str("type") != "text" && n.Str("type") != "link" {
			text.WriteString("\n")
		}
		text.WriteString(n.Str("text") + n.Str("url"))
	}
	return strings.TrimPrefix(text.String(), "\n")
}

// Buttons lists the buttons' labels.
func (b Blocks) Buttons() (labels []string) {
	for _, button := range b.Find("button") {
		labels = append(labels, button.Child("text").Str("text"))
	}
	return labels
}

func (b Blocks) button(label string) Node {
	if i := slices.Index(b.Buttons(), label); i >= 0 {
		return b.Find("button")[i]
	}
	return nil
}

// Step cuts a card that shows several steps down to one step's heading, with the button beside it. So a test can click
// that step's button, though others have the same label. Steps count from 1, and a heading begins like "*1.* ".
func (m Message) Step(number int) Message {
	m.Blocks = slices.DeleteFunc(slices.Clone(m.Blocks), func(block Node) bool {
		return !strings.HasPrefix(block.Child("text").Str("text"), fmt.Sprintf("*%d.* ", number))
	})
	return m
}

// Message is a message as it stood when it was read.
type Message struct {
	Channel      string `json:"channel"`
	TS           string `json:"ts"`
	ThreadTS     string `json:"thread_ts,omitempty"`
	User         string `json:"user"`
	Text         string `json:"text"`
	Blocks       Blocks `json:"blocks,omitempty"`
	BotID        string `json:"bot_id,omitempty"`
	Files        []Node `json:"files,omitempty"`
	Attachments  []Node `json:"attachments,omitempty"`
	EphemeralFor string `json:"only_for,omitempty"` // who sees an ephemeral message
}

// String is the text that a reader sees.
func (m Message) String() string {
	if len(m.Blocks) > 0 {
		return m.Blocks.String()
	}
	return m.Text
}

// DM is the ID of a user's direct channel with the app.
func DM(user string) string { return "D" + user[1:] }

// add stores a new message. A reply to a message that does not exist lands in the channel.
func (s *Sim) add(m Message) Message {
	m.TS = s.nextTS()
	if root := s.byTS[m.ThreadTS]; root == nil || root.Channel != m.Channel {
		m.ThreadTS = ""
	} else {
		s.replies[m.ThreadTS] = append(s.replies[m.ThreadTS], &m)
	}
	s.messages = append(s.messages, &m)
	s.byTS[m.TS] = &m
	s.callOnMessage(m)
	return m
}

func (s *Sim) callOnMessage(m Message) {
	if s.onMessage != nil {
		s.onMessage(m)
	}
}

// Messages lists the messages that keep accepts, oldest first.
func (s *Sim) Messages(keep func(Message) bool) []Message {
	return slices.DeleteFunc(underLock(s, func() []Message { return copies(s.messages) }), func(m Message) bool { return !keep(m) })
}

func copies(messages []*Message) []Message {
	out := make([]Message, len(messages))
	for i, m := range messages {
		out[i] = *m
	}
	return out
}

// Reload returns a message as it stands now; the zero Message if it was deleted.
func (s *Sim) Reload(m Message) Message {
	return underLock(s, func() Message {
		if now := s.byTS[m.TS]; now != nil {
			return *now
		}
		return Message{}
	})
}

// Replies lists the replies under a message.
func (s *Sim) Replies(root Message) []Message {
	return underLock(s, func() []Message { return copies(s.replies[root.TS]) })
}

// Delete removes a message, as an administrator can.
func (s *Sim) Delete(m Message) { s.change(func() { s.remove(m.TS) }) }

func (s *Sim) remove(ts string) {
	gone := s.byTS[ts]
	s.messages = slices.DeleteFunc(s.messages, func(other *Message) bool { return other == gone })
	if gone != nil {
		s.replies[gone.ThreadTS] = slices.DeleteFunc(s.replies[gone.ThreadTS], func(other *Message) bool { return other == gone })
	}
	delete(s.byTS, ts)
}
