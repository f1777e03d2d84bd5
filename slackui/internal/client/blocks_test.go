package client

import (
	"encoding/json"
	"testing"
)

func TestTextInBlocks(t *testing.T) {
	paragraph := func(runs string) string {
		return `[{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": [` + runs + `]}]}]`
	}
	for blocks, want := range map[string]string{
		`null`: "",
		`[{"type": "divider"}, {"type": "image"}]`:                                                                                                   "[image]",
		`[{"type": "header", "text": {"type": "plain_text", "text": "<pod> &amp; node"}}]`:                                                           "<pod> & node",
		`[{"type": "section", "text": {"type": "mrkdwn", "text": "<#C1|ops>"}, "fields": [{"type": "mrkdwn", "text": "a &lt; b"}]}]`:                 "#ops\na < b",
		`[{"type": "table", "rows": [[{"type": "raw_text", "text": "a\nb"}, null, {"type": "raw_text", "text": "<c>"}]]}]`:                           "a b |  | <c>",
		paragraph(`{"type": "text", "text": "sort <in | uniq >out &amp;"}`):                                                                          "sort <in | uniq >out &amp;",
		paragraph(`{"type": "text", "text": "delete "}, {"type": "text", "text": "web", "style": {"bold": true}}, {"type": "text", "text": "-1"}`):   "delete web-1",
		paragraph(`{"type": "text", "text": "curl "}, {"type": "link", "url": "http://a.test", "text": "a.test"}, {"type": "text", "text": "/$ID"}`): "curl a.test/$ID",
		paragraph(`{"type": "link", "url": "https://c.test", "text": "docs"}`):                                                                       "docs (https://c.test)",
		paragraph(`{"type": "user", "user_id": "U0ANA"}, {"type": "text", "text": " done"}, {"type": "emoji", "name": "tada"}`):                      "U0ANA done:tada:",
	} {
		var decoded any
		if err := json.Unmarshal([]byte(blocks), &decoded); err != nil {
			t.Fatal(blocks, err)
		}
		if got := TextIn(decoded); got != want {
			t.Errorf("%s: got %q, want %q", blocks, got, want)
		}
	}
}
