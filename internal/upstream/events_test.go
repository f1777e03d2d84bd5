package upstream

import (
	"bufio"
	"strings"
	"testing"
	"time"
)

func TestEventsAreReadInAnyLayout(t *testing.T) {
	const reply = `{"jsonrpc":"2.0","id":7,"result":{"n":812345678901234567}}`
	long := strings.Repeat("x", 5000)
	for name, c := range map[string]struct {
		stream, result string
		cut            bool
	}{
		"one line":            {"event: message\ndata: " + reply + "\n\n", "812345678901234567", false},
		"CRLF and comments":   {": hi\r\n\r\ndata:" + reply + "\r\n: more\r\n\r\n", "812345678901234567", false},
		"no last blank line":  {"data: " + reply + "\n", "812345678901234567", false},
		"spread over lines":   {"data: " + strings.ReplaceAll(reply, ",", ",\ndata: ") + "\n\n", "812345678901234567", false},
		"too long":            {`data: {"jsonrpc":"2.0","id":7,"result":{"a":"` + long + `"}}` + "\n\n", "xxx", true},
		"too long, and split": {`data: {"jsonrpc":"2.0","id":7,"result":` + "\ndata: " + `{"a":"` + long + `",` + "\ndata: \"b\":1}}\n\n", "xxx", true},
	} {
		stream := eventStream{reads: newLargeReads()}
		data, err := stream.next(t.Context(), bufio.NewReader(strings.NewReader("id: 3\nretry: 20\n\n"+c.stream)), 1000)
		m, ok := data.parse()
		if err != nil || !ok || m.cut != c.cut || !strings.Contains(string(m.Result), c.result) || len(m.Result) > 1300 {
			t.Errorf("%s: got %q, cut %v, %v", name, m.Result, m.cut, err)
		}
		if stream.lastID != "3" || stream.retry != 20*time.Millisecond {
			t.Errorf("%s: it would resume with %+v", name, stream)
		}
	}
}
