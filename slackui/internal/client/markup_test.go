package client

import "testing"

func TestMarkupBecomesWhatItsAuthorTyped(t *testing.T) {
	got := WithoutMarkup("<@U0BOT> is <http://a.test|a.test> &lt;b&gt; &amp;lt; in <#C1|ops>? <!here> <https://c.test|docs> <@U0ANA>", "U0BOT")
	if got != "is a.test <b> &lt; in #ops? @here docs (https://c.test) @U0ANA" {
		t.Fatal(got)
	}
}
