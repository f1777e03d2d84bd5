package upstream

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestWhatAServersResultMeans(t *testing.T) {
	const hello = `"content": [{"type": "text", "text": "hello"}]`
	for _, c := range []struct {
		result string
		state  approval.State
		says   string
	}{
		{`{` + hello + `}`, approval.Succeeded, `{"output":"hello"}`},
		{`{` + hello + `, "isError": false}`, approval.Succeeded, `{"output":"hello"}`},
		{`{` + hello + `, "structuredContent": {"n": 1}}`, approval.Succeeded, `{"output":{"n":1},"text":"hello"}`},
		{`{"content": [{"type": "text", "text": "{\"n\": 1}"}], "structuredContent": {"n": 1}}`, approval.Succeeded, `{"output":{"n":1}}`},
		{`{` + hello + `, "isError": true}`, approval.Failed, "hello"},
		{`{"content": "full", "isError": "yes"}`, approval.Failed, "full"},
		{`{"resultType": "input_required"}`, approval.Failed, "further input"},
		{`{"resultType": "task"}`, approval.Unknown, "may not have finished"},
		{`"fine"`, approval.Unknown, "MCP's form"},
		{`null`, approval.Unknown, "MCP's form"},
	} {
		got := calls.Outcome(Result{JSON: json.RawMessage(c.result)}.Value())
		if said := jsonval.Compact(got.Result) + got.Reason; got.State != c.state || !strings.Contains(said, c.says) {
			t.Errorf("%s is %s, with %s", c.result, got.State, said)
		}
	}
}

func TestWhatAServersErrorMeans(t *testing.T) {
	s := newServer("ops", Server{}, slog.New(slog.DiscardHandler))
	for _, c := range []struct {
		reply jsonrpc.Error
		want  approval.State
	}{
		{jsonrpc.Error{Code: -32602, Message: "invalid arguments"}, approval.Failed},
		{jsonrpc.Error{Code: -32000, Message: "quota used up"}, approval.Failed},
		{jsonrpc.Error{Code: -32000, Message: "MCP error -32000: Connection closed"}, approval.Unknown},
		{jsonrpc.Error{Code: -32001, Message: "Request timed out"}, approval.Unknown},
	} {
		if got := calls.Outcome(nil, (&client{server: s}).errorFromReply(&c.reply)); got.State != c.want || !got.ToolGaveReason {
			t.Errorf("%q ends as %+v", c.reply.Message, got)
		}
	}
}

func TestOnlyBinaryDataIsLeftOutOfAResult(t *testing.T) {
	const picture = "iVBORw0KGgo="
	const image = `{"mimeType":"image/png","data":"` + picture + `"}`
	repeated := `"structuredContent":` + image + `,"content":[{"type":"text","text":` + jsonval.Compact(image) + `}]`
	for members, want := range map[string]string{
		`"structuredContent":{"mimeType":"application/json","data":"[1,2,3]"}`:                        "[1,2,3]",
		`"structuredContent":{"mimeType":"application/json","data":"1234"}`:                           "1234",
		`"structuredContent":{"mimeType":"application/xml","data":"<a/>"}`:                            "a/",
		`"structuredContent":{"mimeType":"image/png","data":"data:image/png;base64,` + picture + `"}`: "left out",
		repeated:                     "left out",
		repeated + `,"isError":true`: "left out",
	} {
		value, err := Result{JSON: json.RawMessage("{" + members + "}")}.Value()
		if said := fmt.Sprint(value, err); !strings.Contains(said, want) || strings.Contains(said, picture) {
			t.Errorf("%s became %s", members, said)
		}
	}
}

func TestACutResultSaysHowMuchOfItIsLeft(t *testing.T) {
	for _, c := range []struct{ readKiB, givenKiB int }{{68, 68}, {255, 255}, {256, 256}, {1024, 256}} {
		text := strings.Repeat("x", c.readKiB<<10-100)
		read := json.RawMessage(`{"content":[{"type":"text","text":"` + text + `"}]}`)
		given := calls.Outcome(Result{JSON: read, Size: 5_000_000, Cut: true}.Value()).Result
		if want := fmt.Sprintf("The result was 5000000 bytes and was cut to %d KiB.", c.givenKiB); given["truncated"] != want {
			t.Errorf("with %d KiB read, it says %q", c.readKiB, given["truncated"])
		}
	}
}

func TestACutErrorSaysThatItWasCut(t *testing.T) {
	read := json.RawMessage(`{"isError":true,"content":[{"type":"text","text":"2 hosts failed:"},{"type":"image","data":"iVBORw0K"}]}`)
	got := calls.Outcome(Result{JSON: read, Size: 5_000_000, Cut: true}.Value())
	if got.State != approval.Failed || !strings.Contains(got.Reason, "The result was 5000000 bytes and was cut") {
		t.Errorf("it is %s, with %q", got.State, got.Reason)
	}
}

// This takes minutes if each text is looked for along the whole list.
func TestALongListIsNotGivenTwice(t *testing.T) {
	var texts, items []string
	for i := range 40_000 {
		items = append(items, fmt.Sprintf(`{"id":%d}`, i))
		texts = append(texts, fmt.Sprintf(`{"type":"text","text":"{\"id\": %d}"}`, i))
	}
	reply := `{"content":[` + strings.Join(texts, ",") + `],"structuredContent":{"result":[` + strings.Join(items, ",") + `]}}`
	if value, err := (Result{JSON: json.RawMessage(reply)}).Value(); err != nil || value["text"] != nil {
		t.Errorf("its texts are kept too: %v", err)
	}
}
