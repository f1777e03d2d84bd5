package slacksim

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"
)

// This file plays a user of Slack.

// eventRetries are the waits before each try at an event. Slack's are a hundred times as long.
var eventRetries = []time.Duration{0, 0, 600 * time.Millisecond, 3 * time.Second}

// Person does what a user does in Slack's client. An action sends the app the payload that Slack would, and waits
// for the acknowledgement.
type Person struct {
	ID       string
	sim      *Sim
	endpoint string // set by Via; if it is "", the Sim uses the app's endpoints or sockets in turn
}

// As returns the Person with a Slack user ID.
func (s *Sim) As(user string) Person { return Person{ID: user, sim: s} }

// Via sends the person's actions to one HTTP endpoint.
func (p Person) Via(endpoint string) Person {
	p.endpoint = endpoint
	return p
}

// Say posts text to a channel, or to the thread under threadTS. The app hears
// of it if it is in a DM, or holds @mastbot.
func (p Person) Say(channel, threadTS, text string) (Message, error) {
	return p.Post(Message{Channel: channel, ThreadTS: threadTS, Text: text})
}

// Post is Say for a message with more than text.
func (p Person) Post(m Message) (Message, error) {
	m.User = p.ID
	m.Text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@mastbot", "<@"+BotUserID+">").Replace(m.Text)
	p.sim.change(func() { m = p.sim.add(m) }) // gives m its timestamp
	isDM := m.Channel[0] == 'D'
	if !isDM && !strings.Contains(m.Text, BotUserID) {
		return m, nil
	}
	return m, p.Announce(m)
}

// Announce sends the event for a message, under a new event ID, and retries as Slack does.
func (p Person) Announce(m Message) error {
	event := Node{
		"type": "app_mention", "user": m.User, "text": m.Text, "channel": m.Channel, "ts": m.TS,
		"bot_id": m.BotID, "files": m.Files, "attachments": m.Attachments,
	}
	if m.Channel[0] == 'D' {
		event["type"], event["channel_type"] = "message", "im"
	}
	if m.ThreadTS != "" {
		event["thread_ts"] = m.ThreadTS
	}
	return p.emit(event)
}

// emit delivers an event, and tries again until it is acknowledged or eventRetries runs out.
func (p Person) emit(event Node) (err error) {
	shared := underLock(p.sim, func() bool { c, _ := p.sim.channel(event.Str("channel")); return c.SharedOutside })
	payload := Node{"type": "event_callback", "team_id": TeamID, "event_id": "Ev" + rand.Text(), "event": event, "is_ext_shared_channel": shared}
	for _, wait := range eventRetries {
		time.Sleep(wait)
		_, err = p.sim.Deliver(p.endpoint, Event, payload)
		if err == nil {
			break
		}
	}
	return err
}

// interaction begins the payload of a click or a submit. It issues the trigger ID with which the app may open a modal.
func (p Person) interaction(kind string) Node {
	id := rand.Text()
	p.sim.mu.Lock()
	defer p.sim.mu.Unlock()
	if p.sim.deliveries%256 == 0 { // now and then, forget old triggers
		maps.DeleteFunc(p.sim.triggers, func(_ string, t *trigger) bool { return time.Since(t.issued) > time.Minute })
	}
	p.sim.triggers[id] = &trigger{user: p.ID, issued: time.Now()}
	return Node{"type": kind, "user": Node{"id": p.ID, "team_id": TeamID}, "team": Node{"id": TeamID}, "trigger_id": id}
}

// press builds the payload for a click on the button with a label. It sends nothing.
func (p Person) press(blocks Blocks, label string) (Node, error) {
	button := blocks.button(label)
	if button == nil {
		return nil, fmt.Errorf("there is no %q button among %q", label, blocks.Buttons())
	}
	payload := p.interaction("block_actions")
	payload["actions"] = []Node{{
		"type": "button", "action_id": button["action_id"], "value": button["value"], "text": button["text"], "action_ts": underLock(p.sim, p.sim.nextTS),
	}}
	return payload, nil
}

// ClickPayload is what Slack would send for a click on a message as the person last saw it.
func (p Person) ClickPayload(m Message, label string) (Node, error) {
	payload, err := p.press(m.Blocks, label)
	if err != nil {
		return nil, err
	}
	id := rand.Text()
	p.sim.mu.Lock()
	defer p.sim.mu.Unlock()
	p.sim.responses[id] = &responseURL{channel: m.Channel, user: p.ID, issued: time.Now()}
	container := Node{"type": "message", "message_ts": m.TS, "channel_id": m.Channel}
	if m.ThreadTS != "" {
		container["thread_ts"] = m.ThreadTS
	}
	payload["container"] = container
	payload["channel"] = Node{"id": m.Channel}
	payload["response_url"] = p.sim.base + "/response/" + id
	payload["message"] = Node{"ts": m.TS, "text": m.Text, "blocks": m.Blocks}
	return payload, nil
}

// Click presses a button on a message as the person last saw it. Slack does not retry a click.
func (p Person) Click(m Message, label string) error {
	payload, err := p.ClickPayload(m, label)
	if err != nil {
		return err
	}
	_, err = p.sim.Deliver(p.endpoint, Interaction, payload)
	return err
}

// Modal returns the modal that the person is looking at, or nil.
func (p Person) Modal() *View { return underLock(p.sim, func() *View { return p.sim.topModal(p.ID) }) }

// CloseModal closes the modal on top.
func (p Person) CloseModal() {
	p.sim.change(func() { p.sim.closeTopModal(p.ID) })
}

var errNoModal = errors.New("no modal is open")

// payload is the view as Slack sends it to the app. state is what its inputs hold, or nil.
func (v *View) payload(state Node) Node {
	view := maps.Clone(v.Node)
	view["id"], view["state"] = v.ID, Node{"values": state}
	return view
}

// ClickInModal presses a button in the modal on top.
func (p Person) ClickInModal(label string) error {
	view := p.Modal()
	if view == nil {
		return errNoModal
	}
	payload, err := p.press(view.Blocks(), label)
	if err != nil {
		return err
	}
	payload["container"] = Node{"type": "view", "view_id": view.ID}
	payload["view"] = view.payload(nil)
	_, err = p.sim.Deliver(p.endpoint, Interaction, payload)
	return err
}

// Submit fills in the modal on top, by label, and submits it. It returns the modal that then shows, or nil.
func (p Person) Submit(typed map[string]string) (*View, error) {
	view := p.Modal()
	if view == nil || view.Node["submit"] == nil {
		return view, errNoModal
	}
	rewrites := underLock(p.sim, func() Rewrites { return p.sim.rewrites })
	state, err := view.State(typed, rewrites)
	if err != nil {
		return view, err
	}
	payload := p.interaction("view_submission")
	payload["view"] = view.payload(state)
	body, err := p.sim.Deliver(p.endpoint, Interaction, payload)
	if err != nil {
		return view, err
	}
	var response Node
	_ = json.Unmarshal(body, &response) // an empty answer closes the modal
	p.sim.change(func() { p.sim.applyResponse(p.ID, view, response, len(body)) })
	return p.Modal(), nil
}

// Command runs /mastbot in a channel, with words after it, and returns the private reply.
// If Slack would refuse that reply, it is listed in [Sim.Violations], and the Message is zero.
func (p Person) Command(channel string, words ...string) (m Message, err error) {
	payload := Node{"command": "/mastbot", "text": strings.Join(words, " "), "user_id": p.ID, "channel_id": channel, "team_id": TeamID}
	body, err := p.sim.Deliver(p.endpoint, Command, payload)
	call := Call{Method: "command"} // the reply is checked as if it were a Web API call that posts a message
	if err == nil {
		err = json.Unmarshal(body, &call.Args)
	}
	p.sim.change(func() {
		if err == nil && p.sim.checkContent(call) == nil {
			m = p.sim.add(Message{Channel: channel, User: BotUserID, EphemeralFor: p.ID, Text: call.Args.Str("text"), Blocks: call.Args.List("blocks")})
		}
	})
	return m, err
}

// OpenHome opens the app's Home tab.
func (p Person) OpenHome() error {
	return p.emit(Node{"type": "app_home_opened", "user": p.ID, "tab": "home", "channel": DM(p.ID)})
}

// Home returns the person's Home tab, or nil.
func (p Person) Home() *View { return underLock(p.sim, func() *View { return p.sim.homes[p.ID] }) }
