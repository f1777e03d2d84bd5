package slacksim

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/slack-go/slack"
)

func TestBlocksThatSlackRefuses(t *testing.T) {
	text := func(n int) string { return fmt.Sprintf(`{"type": "plain_text", "text": %q}`, strings.Repeat("é", n)) }
	input := func(element string) string {
		return `{"type": "input", "label": ` + text(1) + `, "element": ` + element + `}`
	}
	for blocks, refused := range map[string]bool{
		`{"type": "header", "text": ` + text(150) + `}`:                                           false,
		`{"type": "header", "text": ` + text(151) + `}`:                                           true,
		`{"type": "section", "text": ` + text(0) + `}`:                                            true,
		`{"type": "section"}`:                                                                     true,
		strings.Repeat(`{"type": "divider"},`, 50) + `{"type": "divider"}`:                        true,
		`{"type": "divider", "block_id": "a"}, {"type": "divider", "block_id": "a"}`:              true,
		`{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": []}]}`:      true,
		input(`{"type": "number_input", "is_decimal_allowed": true}`):                             true,
		input(`{"type": "plain_text_input", "max_length": 1, "initial_value": "ab"}`):             true,
		input(`{"type": "static_select", "options": [{"value": "a", "text": ` + text(76) + `}]}`): true,
	} {
		var parsed Blocks
		if err := json.Unmarshal([]byte("["+blocks+"]"), &parsed); err != nil || (CheckBlocks(InMessage, parsed) != nil) != refused {
			t.Errorf("%.100s: want refused=%t (%v)", blocks, refused, err)
		}
	}
}

func start(t *testing.T) (*Sim, *slack.Client) {
	s, err := Start(nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s, slack.New(s.BotToken, slack.OptionAPIURL(s.URL), slack.OptionAppLevelToken(s.AppToken))
}

func TestATriggerWorksOnceAndNotLate(t *testing.T) {
	s, api := start(t)
	fresh, late := s.As("U1").interaction("").Str("trigger_id"), s.As("U1").interaction("").Str("trigger_id")
	s.change(func() { s.triggers[late].issued = time.Now().Add(-triggerLife) })
	view := slack.ModalViewRequest{Type: slack.VTModal, Title: slack.NewTextBlockObject("plain_text", "t", false, false)}
	for _, c := range [][2]string{{fresh, "<nil>"}, {fresh, "exchanged_trigger_id"}, {late, "expired_trigger_id"}, {"made up", "invalid_trigger_id"}} {
		if _, err := api.OpenView(c[0], view); fmt.Sprint(err) != c[1] {
			t.Errorf("got %v, want %s", err, c[1])
		}
	}
}

func TestAnOversizedAcknowledgementIsDropped(t *testing.T) {
	s, api := start(t)
	_, address, err := api.StartSocketModeContext(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	conn, response, err := websocket.DefaultDialer.Dial(address, nil)
	if err != nil || response.Body.Close() != nil || conn.ReadJSON(new(Node)) != nil {
		t.Fatal(err)
	}
	go func() {
		var envelope Node
		_ = conn.ReadJSON(&envelope)
		_ = conn.WriteJSON(Node{"envelope_id": envelope["envelope_id"], "payload": strings.Repeat("x", maxAckBytes)})
		_ = conn.Close()
	}()
	if _, err := s.Deliver("", Interaction, Node{}); !errors.Is(err, ErrNoAck) || len(s.Violations()) != 1 {
		t.Fatal(err, s.Violations())
	}
}

func TestOnlyANewPostTakesAUsersIDAsItsChannel(t *testing.T) {
	s, api := start(t)
	s.SetScopes("chat:write", "im:history", "im:read", "channels:history", "channels:read")
	s.SetUser(User{ID: "U0ANA"})
	text := slack.MsgOptionText("hello", false)
	direct, ts, err := api.PostMessage("U0ANA", text)
	if err != nil || direct != DM("U0ANA") {
		t.Fatal(direct, err)
	}
	for channel, want := range map[string]string{direct: "<nil>", "U0ANA": "channel_not_found"} {
		errs := map[string]error{}
		_, errs["history"] = api.GetConversationHistory(&slack.GetConversationHistoryParameters{ChannelID: channel})
		_, _, _, errs["replies"] = api.GetConversationReplies(&slack.GetConversationRepliesParameters{ChannelID: channel, Timestamp: ts})
		_, errs["info"] = api.GetConversationInfo(&slack.GetConversationInfoInput{ChannelID: channel})
		_, _, errs["members"] = api.GetUsersInConversation(&slack.GetUsersInConversationParameters{ChannelID: channel})
		_, _, _, errs["update"] = api.UpdateMessage(channel, ts, text)
		for method, err := range errs {
			if fmt.Sprint(err) != want {
				t.Errorf("%s of %s: got %v, want %s", method, channel, err, want)
			}
		}
	}
}

func TestMessagesAreListedBetweenOldestAndLatest(t *testing.T) {
	s, api := start(t)
	s.SetScopes("im:history")
	ts := map[string]string{}
	s.change(func() {
		for _, text := range []string{"a", "b", "c", "d"} {
			ts[text] = s.add(Message{Channel: "D0ANA", Text: text}).TS
		}
		for _, text := range []string{"x", "y", "z"} {
			ts[text] = s.add(Message{Channel: "D0ANA", ThreadTS: ts["a"], Text: text}).TS
		}
	})
	texts := func(messages []slack.Message) (all string) {
		for _, m := range messages {
			all += m.Text
		}
		return all
	}
	for _, c := range []struct{ oldest, latest, history, replies string }{
		{"", "", "dcba", "axyz"},
		{"", "c", "ba", "a"},
		{"a", "d", "cb", "a"},
		{"b", "", "dc", "axyz"},
		{"x", "z", "", "ay"},
	} {
		oldest, latest := ts[c.oldest], ts[c.latest]
		history, err := api.GetConversationHistory(&slack.GetConversationHistoryParameters{ChannelID: "D0ANA", Oldest: oldest, Latest: latest})
		if err != nil {
			t.Fatal(err)
		}
		replies, _, _, err := api.GetConversationReplies(&slack.GetConversationRepliesParameters{ChannelID: "D0ANA", Timestamp: ts["a"], Oldest: oldest, Latest: latest})
		if err != nil || texts(history.Messages) != c.history || texts(replies) != c.replies {
			t.Errorf("%+v: got %q and %q (%v)", c, texts(history.Messages), texts(replies), err)
		}
	}
}
