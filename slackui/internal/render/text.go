package render

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/slackid"
)

// Text from a model, tool, alert or person goes into rich_text or plain_text, which Slack shows as sent.
// mrkdwn is for the bot's own words, and for short names that Code or name has made safe.

// SpellProse writes out invisible characters as [plaintext.Spell] does, but leaves the joiners and spaces that
// emoji and some languages need. It also turns CRLF into LF.
func SpellProse(text string) string {
	return plaintext.SpellIf(strings.ReplaceAll(text, "\r\n", "\n"), func(r rune) bool {
		return plaintext.Invisible(r) && r != '\u200c' && r != '\u200d' && r != '\ufe0f' && !unicode.Is(unicode.Zs, r)
	})
}

// Excerpt writes out the invisible characters in text, and cuts it to limit characters. It does not escape it.
func Excerpt(text string, limit int) string {
	return plaintext.Clip(plaintext.Spell(plaintext.Clip(text, limit)), limit)
}

// Escape turns &, < and > into entities, so that text cannot form a link or a mention in Slack's angle brackets.
// It leaves markup such as * and _ alone.
var Escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

// name makes an identifier safe for mrkdwn, which has no escape for its own markup.
func name(identifier string) string {
	return Escape(plaintext.Clip(plaintext.SpellIf(identifier, func(r rune) bool {
		return plaintext.Invisible(r) || strings.ContainsRune("`*~@|\n", r)
	}), 100))
}

// Code returns text as a mrkdwn code span, cut to maxTitle characters. Backticks and line breaks are spelled out,
// since they could end the span.
func Code(text string) string {
	return "`" + Escape(plaintext.Clip(plaintext.SpellIf(plaintext.Clip(text, maxTitle), func(r rune) bool {
		return plaintext.Invisible(r) || r == '`' || r == '\n'
	}), maxTitle)) + "`"
}

func mention(id string) string {
	if slackid.IsUserGroup(id) {
		return "<!subteam^" + id + ">"
	}
	return "<@" + id + ">"
}

// Person names someone without notifying them.
func Person(p approval.Person) string {
	if p.Name == "" && p.SlackName != "" { // anyone can choose such a name, so the ID stands beside it
		return name(p.SlackName) + " (" + p.SlackID + ")"
	}
	return name(p.String())
}

func persons(all []approval.Person) string {
	var names []string
	for _, p := range all {
		names = append(names, Person(p))
	}
	return strings.Join(names, " and ")
}

func mentions(all []approval.Person) string {
	var names []string
	for _, p := range all {
		names = append(names, mention(p.SlackID))
	}
	return strings.Join(names, " and ")
}

// Date shows a time in each reader's own zone.
func Date(t time.Time) string {
	return fmt.Sprintf("<!date^%d^{date_short_pretty} at {time}|%s>", t.Unix(), t.UTC().Format("2 Jan 15:04 UTC"))
}

// Size writes a count of bytes for a person. A KB is 1,000 bytes.
func Size(bytes int) string {
	if bytes < 1000 {
		return fmt.Sprintf("%d bytes", bytes)
	}
	return fmt.Sprintf("%.1f KB", float64(bytes)/1000)
}

func shortDigest(digest string) string { return digest[:min(len(digest), 12)] }

// Split cuts text into parts of at most limit characters, which must be positive. It cuts at a line's end if there
// is one in the second half of a part. Empty text has no parts.
func Split(text string, limit int) (parts []string) {
	for text != "" {
		end := 0
		for count := 0; end < len(text) && count < limit; count++ {
			_, width := utf8.DecodeRuneInString(text[end:])
			end += width
		}
		if line := strings.LastIndexByte(text[:end], '\n'); end < len(text) && line > end/2 {
			end = line + 1
		}
		parts = append(parts, text[:end])
		text = text[end:]
	}
	return parts
}

// Message is something to post. Text is its notification, already escaped.
type Message struct {
	Text   string
	Blocks []slack.Block
}

// Options returns the options that post m as it is, with Slack's parsing and link previews turned off.
func (m Message) Options() []slack.MsgOption {
	return []slack.MsgOption{
		// m.Text is escaped already, so slack-go must not escape it again.
		slack.MsgOptionText(m.Text, false), slack.MsgOptionBlocks(m.Blocks...), slack.MsgOptionParse(false),
		slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl(),
	}
}

// Says returns a message of the bot's own words, followed by more blocks. words is mrkdwn, and is not escaped.
func Says(words string, more ...slack.Block) Message {
	return Message{words, append([]slack.Block{Section(words)}, more...)}
}

// Plain returns a text object that Slack shows as sent, so it is safe for anyone's text.
func Plain(text string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, text, false, false)
}

func mrkdwn(words string) *slack.TextBlockObject {
	// The last argument is verbatim, which keeps Slack from making links and mentions of bare text.
	return slack.NewTextBlockObject(slack.MarkdownType, words, false, true)
}

// Section returns a paragraph of mrkdwn. The caller must escape any text that is not the bot's own.
func Section(words string) slack.Block { return slack.NewSectionBlock(mrkdwn(words), nil, nil) }

// Footnote is [Section] in small print.
func Footnote(words string) slack.Block { return slack.NewContextBlock("", mrkdwn(words)) }

// Literal returns unstyled rich text, which Slack shows as sent.
func Literal(text string) []slack.RichTextSectionElement {
	return []slack.RichTextSectionElement{slack.NewRichTextSectionTextElement(text, nil)}
}

// Preformatted is [Literal] in a box with a fixed-width font.
func Preformatted(text string) slack.RichTextElement {
	return &slack.RichTextPreformatted{Type: slack.RTEPreformatted, Elements: Literal(text)}
}

func captioned(caption string, body slack.RichTextElement) slack.Block {
	if caption == "" {
		return slack.NewRichTextBlock("", body)
	}
	bold := slack.NewRichTextSectionTextElement(caption, &slack.RichTextSectionTextStyle{Bold: true})
	return slack.NewRichTextBlock("", slack.NewRichTextSection(bold), body)
}

// Listing shows text exactly, in a box. caption may be "". The caller must spell out invisible characters first.
func Listing(caption, text string) slack.Block { return captioned(caption, Preformatted(text)) }

// quote shows someone else's prose, or nothing if there is none.
func quote(caption, text string, limit int) []slack.Block {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	text = plaintext.Clip(SpellProse(plaintext.Clip(text, limit)), limit)
	return []slack.Block{captioned(caption, &slack.RichTextQuote{Type: slack.RTEQuote, Elements: Literal(text)})}
}

// joined makes one block of several rich text blocks, since a message holds only fifty.
func joined(blocks []slack.Block) []slack.Block {
	var elements []slack.RichTextElement
	for _, block := range blocks {
		if rich, is := block.(*slack.RichTextBlock); is {
			elements = append(elements, rich.Elements...)
		}
	}
	if len(elements) == 0 {
		return nil
	}
	return []slack.Block{slack.NewRichTextBlock("", elements...)}
}

// weight is about how many characters Slack counts in some blocks.
func weight(blocks []slack.Block) (characters int) {
	var decoded any
	_ = json.Unmarshal([]byte(jsonval.Compact(blocks)), &decoded) // blocks are JSON
	var count func(key string, value any)
	count = func(key string, value any) {
		if text, isText := value.(string); isText && key == "text" {
			characters += utf8.RuneCountInString(text) + 1
		}
		for key, child := range jsonval.Children(value) {
			count(key, child)
		}
	}
	count("", decoded)
	return characters
}

// Unescape undoes [Escape].
var Unescape = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace
