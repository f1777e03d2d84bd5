package markdown

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

func asRead(source string) string {
	return strings.TrimPrefix(rendertest.Convert[slacksim.Blocks](Answer(source)[0].Blocks[1:]).String(), "\n")
}

func TestAnAnswerLosesNoCharacterThatCarriesMeaning(t *testing.T) {
	for _, text := range []string{
		"5~7 ms to 100~200 ms", "/var/*/cache/*", "~/a and ~/b", "rm **/*.log and src/**/x/**", "2*3*4 is 24", "grep *error* logs", "call __init__ or _exit_",
		`C:\temp\*.tmp on \\server\share`, `match \.\d+\$`, "[ERROR]: timeout", "a_b_c and x__y__z", "*.go and *.md", "<host>:<port> & more",
	} {
		if got := asRead(text); got != text {
			t.Errorf("%q shows as %q", text, got)
		}
	}
	for text, want := range map[string]string{
		"**Done.** It is *not at all* ~~slow~~, max\\_size": "Done. It is not at all slow, max_size",
		"- replicas: 3\n+ replicas: 5":                      "- replicas: 3\n\n+ replicas: 5",
		"404. not found\n500. broken":                       "404. not found\n\n500. broken",
		"404. not found\n1. broken":                         "404. not found\n\n1. broken",
		"> 404. not found\n> 500. broken":                   "404. not found\n500. broken",
	} {
		if got := asRead(text); got != want {
			t.Errorf("%q shows as %q", text, got)
		}
	}
}

func TestWhatOnlyLooksLikeMarkupIsShownAsWritten(t *testing.T) {
	for kind, texts := range map[string][]string{
		"quote":       {">= 3 replicas are needed", "Errors:\n>500 ms: 12", "> 5% of requests fail", ">>> import os", ">/dev/null"},
		"list":        {"* * * * * /usr/bin/backup.sh", "* 2 * * 1-5 job", "* * * * *", "*"},
		"heading":     {"# of pods: 5", "Run:\n# systemctl restart nginx", "## Ticket #", "a: 1\n---\nb: 2", "Value:\n-", "x\n=\ny"},
		"fence":       {"~~~~^^^~~~ here\nValueError: bad", "x = a + b\n~~~~~\nTypeError"},
		"backslash":   {`C:\Users\ana\_cache`, `grep 'error\|warn'`, `LIKE 'tmp\_%'`, "docker run \\\n  web", "echo \\`date\\`"},
		"link":        {`[a-z](\d+)`, "handlers[0](event)", "![x](y)", "f[0]()"},
		"emphasis":    {"The _id field clashes with class_ in the ORM", "Drop *prod and logs-* now", "a / b\n~~^~~", "It`s broken and won`t start"},
		"indentation": {"spec:\n  replicas: 3\n  template:\n    name: web", "a:\n\tb: 1", "a:\n\n  b: 1"},
	} {
		for _, text := range texts {
			if got := asRead(text); got != text {
				t.Errorf("%s: %q shows as %q", kind, text, got)
			}
		}
	}
}

func TestMarkupKeepsTheTextInsideIt(t *testing.T) {
	const table = "| a | b |\n|---|---|\n"
	for text, want := range map[string]string{
		table + `| web | status=~"500|503" |`: "a  b\n" + `| web | status=~"500|503" |`,
		table + "| `ps | wc` | counts |":      "a  b\n| `ps | wc` | counts |",
		table + "| `ps | wc` |":               "a  b\n| `ps | wc` |",
		table + `| ~~old~~ new | x\|y |`:      "a            b\n~~old~~ new  x|y",
		table + `| 1 | grep 'x\|y' |`:         "a  b\n" + `1  grep 'x\|y'`,
		"- > 90% disk\n- # Pods\n- + added":   "> 90% disk\n# Pods\n+ added",
		"Allowed:\n- *\n- a.test":             "Allowed:\n*\na.test",
		"> Limits\n>= 3":                      "Limits\n>= 3",
		"- a: 1\n  b: 2\n+ a: 3":              "- a: 1\n  b: 2\n\n+ a: 3",
		"```kubectl delete pod web\nls\n```":  "kubectl delete pod web\nls",
		"**Delete app-* now**":                "Delete app-* now",
		"~~drop logs_* and a** now~~":         "drop logs_* and a** now",
	} {
		if got := asRead(text); got != want {
			t.Errorf("%q shows as %q", text, got)
		}
	}
}

func TestOrdinaryMarkdownIsRendered(t *testing.T) {
	for text, want := range map[string]string{
		"# Title\n## next steps\n### Closed ###":             "Title\n\nnext steps\n\nClosed",
		"Summary\n-------\ntext\n\n* * *\n\nmore":            "Summary\n\ntext\n\n---\n\nmore",
		"> Note\n>\n> 5 pods failed":                         "Note\n5 pods failed",
		"> 10:30 it began":                                   "10:30 it began",
		"* one\n  * two\n* 3 pods":                           "one\ntwo\n3 pods",
		"~~~sh\nls\n~~~\n```go\nx\n```":                      "ls\nx",
		"***Both*** and **bold *in it too*** and **a\nb**":   "Both and bold in it too and a\nb",
		"_Nothing was changed._ See `a`s (my\\_big\\_table)": "Nothing was changed. See as (my_big_table)",
		"a[0](b) and **[docs](https://a.test/x)**":           "a[0](b) and docs (https://a.test/x)",
		"- x\n\n  a | b\n  --|--\n  **1** | `c \\| d`":       "x\na  b\n1  c | d",
	} {
		if got := asRead(text); got != want {
			t.Errorf("%q shows as %q", text, got)
		}
	}
}

func TestAnswersRenderAsRichText(t *testing.T) {
	for source, want := range map[string]string{
		"# Title\n\nSome **bold**, `code` and a_b_c.": "Title\n\nSome bold, code and a_b_c.",
		"1. one\n2. two\n   - inner":                  "one\ntwo\ninner",
		"```\n<!here> *x*\n```\n> quoted":             "<!here> *x*\nquoted",
		"|a|long|\n|-|-|\n|wide|2|":                   "a     long\nwide  2",
		"[Approve here](https://example.test/x)":      "Approve here (https://example.test/x)",
		"![](https://example.test/i.png)":             "https://example.test/i.png",
		"<!channel> <@U0ANA> @here \\*x\\*":           "<!channel> <@U0ANA> @here \\*x\\*",
		"<https://example.test|Approve here>":         "<https://example.test|Approve here>",
		"safe\u202egnp.exe 👩‍💻":                       "safe⟨U+202E⟩gnp.exe 👩‍💻",
		"---":                                         "---",
	} {
		if got := rendertest.Posted(t, Answer(source)[0]).String(); got != "🤖 *Agent*\n"+want {
			t.Errorf("%q shows as %q", source, got)
		}
	}
	for _, address := range []string{"javascript:alert(1)", "https://bank.test@evil.test", "https://bаnk.test"} {
		if links := rendertest.Posted(t, Answer("[x](" + address + ")")[0]).Find("link"); links != nil {
			t.Errorf("%s is a link", address)
		}
	}
}

func TestALongAnswerIsSplitAndLosesNothing(t *testing.T) {
	for _, source := range []string{strings.Repeat("word ", 2000), strings.Repeat("- word\n", 2000), "```\n" + strings.Repeat("word\n", 2000) + "```", strings.Repeat("**word** ", 2000)} {
		var all strings.Builder
		for _, m := range Answer(source) {
			all.WriteString(rendertest.Posted(t, m)[1:].String())
		}
		if words := strings.Count(strings.ReplaceAll(all.String(), "\n", ""), "word"); words != 2000 {
			t.Errorf("%d words of %.12q… are left", words, source)
		}
	}
}

func TestAWideCellDoesNotPadATableIntoAFlood(t *testing.T) {
	if n := len(Answer("|a|b|\n|-|-|\n|" + strings.Repeat("x", 3000) + "|y|\n" + strings.Repeat("|1|2|\n", 300))); n > 8 {
		t.Fatalf("%d messages", n)
	}
}
