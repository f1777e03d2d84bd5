package render

import (
	"cmp"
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

// This file has the small pieces from which every message is built, and keeps other people's text from acting as markup.
//
// Text from a model, tool, alert or person goes into rich_text or plain_text, which Slack shows as sent. Mrkdwn is for
// the bot's own words, and for short names that Code or safeName has made safe. To spell out a character is to write its
// code, such as ⟨U+202E⟩, so that it cannot hide or reorder anything.

const (
	noCaption = "" // for a listing or a quote with nothing above it
	noBlockID = "" // leaves it to Slack to make up a block's ID
)

// SpellProse writes out invisible characters as [plaintext.SpellInvisible] does, but leaves the joiners and spaces that
// emoji and some languages need. It also turns CRLF into LF.
func SpellProse(text string) string {
	const nonJoiner, joiner, emojiSelector = '\u200c', '\u200d', '\ufe0f'
	return plaintext.SpellIf(strings.ReplaceAll(text, "\r\n", "\n"), func(r rune) bool {
		return plaintext.Invisible(r) && r != nonJoiner && r != joiner && r != emojiSelector && !unicode.Is(unicode.Zs, r)
	})
}

// VisibleExcerpt writes out the invisible characters in text, and cuts it to limit characters. It does not escape it.
func VisibleExcerpt(text string, limit int) string {
	// The first cut saves spelling out a huge text. The second is needed because spelling makes a text longer.
	return plaintext.Clip(plaintext.SpellInvisible(plaintext.Clip(text, limit)), limit)
}

// proseExcerpt is [VisibleExcerpt] with [SpellProse].
func proseExcerpt(text string, limit int) string {
	return plaintext.Clip(SpellProse(plaintext.Clip(text, limit)), limit)
}

// Escape turns &, < and > into entities, so that text cannot form a link or a mention in Slack's angle brackets.
// It leaves markup such as * and _ alone.
var Escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

// safeName makes an identifier safe for mrkdwn. Mrkdwn has no escape for marks such as * and ~, so they are spelled out.
func safeName(identifier string) string {
	const maxChars = 100
	isUnsafe := func(r rune) bool { return plaintext.Invisible(r) || strings.ContainsRune("`*~@|\n", r) }
	return Escape(plaintext.Clip(plaintext.SpellIf(identifier, isUnsafe), maxChars))
}

// Code returns text as a mrkdwn code span, cut to maxTitleChars characters. Backticks and line breaks are spelled out,
// since they could end the span.
func Code(text string) string {
	isUnsafe := func(r rune) bool { return plaintext.Invisible(r) || r == '`' || r == '\n' }
	spelled := plaintext.SpellIf(plaintext.Clip(text, maxTitleChars), isUnsafe)
	return "`" + Escape(plaintext.Clip(spelled, maxTitleChars)) + "`"
}

// mention writes the mrkdwn that notifies a user or a user group.
func mention(id string) string {
	if slackid.IsUserGroup(id) {
		return "<!subteam^" + id + ">"
	}
	return "<@" + id + ">"
}

// Person names someone without notifying them.
func Person(p approval.Person) string {
	// Name comes from the configuration. Anyone can choose their own SlackName, so the ID stands beside it.
	if p.Name == "" && p.SlackName != "" {
		return safeName(p.SlackName) + " (" + p.SlackID + ")"
	}
	return safeName(p.String()) // That is Name, or else the Slack ID.
}

// namesOf names some people without notifying them.
func namesOf(all []approval.Person) string {
	var names []string
	for _, p := range all {
		names = append(names, Person(p))
	}
	return strings.Join(names, " and ")
}

// mentionsOf names some people with mentions, which notify them.
func mentionsOf(all []approval.Person) string {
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
		lastBreak := strings.LastIndexByte(text[:end], '\n')
		if end < len(text) && lastBreak > end/2 {
			end = lastBreak + 1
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
	const escape = false // m.Text is escaped already.
	return []slack.MsgOption{
		slack.MsgOptionText(m.Text, escape),
		slack.MsgOptionBlocks(m.Blocks...),
		slack.MsgOptionParse(false),
		slack.MsgOptionDisableLinkUnfurl(),
		slack.MsgOptionDisableMediaUnfurl(),
	}
}

// PlainMessage returns a message of the bot's own words, followed by more blocks. words is mrkdwn, and is not escaped.
func PlainMessage(words string, more ...slack.Block) Message {
	return Message{Text: words, Blocks: append([]slack.Block{Section(words)}, more...)}
}

// Plain returns a text object that Slack shows as sent, so it is safe for anyone's text.
func Plain(text string) *slack.TextBlockObject {
	const emoji, verbatim = false, false // So :tada: stays as typed. Only mrkdwn can be verbatim.
	return slack.NewTextBlockObject(slack.PlainTextType, text, emoji, verbatim)
}

func mrkdwn(words string) *slack.TextBlockObject {
	const emoji, verbatim = false, true // verbatim keeps Slack from making links and mentions of bare text.
	return slack.NewTextBlockObject(slack.MarkdownType, words, emoji, verbatim)
}

// Section returns a paragraph of mrkdwn. The caller must escape any text that is not the bot's own.
func Section(words string) slack.Block { return slack.NewSectionBlock(mrkdwn(words), nil, nil) }

// Footnote is [Section] in small print.
func Footnote(words string) slack.Block { return slack.NewContextBlock(noBlockID, mrkdwn(words)) }

// Literal returns unstyled rich text, which Slack shows as sent.
func Literal(text string) []slack.RichTextSectionElement {
	return []slack.RichTextSectionElement{slack.NewRichTextSectionTextElement(text, nil)}
}

// Preformatted is [Literal] in a box with a fixed-width font. It shows "(empty)" for no text, which Slack would refuse.
func Preformatted(text string) slack.RichTextElement {
	return &slack.RichTextPreformatted{Type: slack.RTEPreformatted, Elements: Literal(cmp.Or(text, "(empty)"))}
}

// captioned returns a rich text block with body under a bold caption, which may be "".
func captioned(caption string, body slack.RichTextElement) slack.Block {
	if caption == "" {
		return slack.NewRichTextBlock(noBlockID, body)
	}
	bold := slack.NewRichTextSectionTextElement(caption, &slack.RichTextSectionTextStyle{Bold: true})
	return slack.NewRichTextBlock(noBlockID, slack.NewRichTextSection(bold), body)
}

// Listing shows text exactly, in a box. caption may be "". The caller must spell out invisible characters first.
func Listing(caption, text string) slack.Block { return captioned(caption, Preformatted(text)) }

// clippedQuote quotes someone else's prose, cut to limit characters. It returns one block, or none for a blank text.
func clippedQuote(caption, text string, limit int) []slack.Block {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	text = proseExcerpt(text, limit)
	return []slack.Block{captioned(caption, &slack.RichTextQuote{Type: slack.RTEQuote, Elements: Literal(text)})}
}

// mergeRichText makes one block of several rich text blocks, since a message holds only fifty blocks. It drops blocks
// of any other kind, and returns nil if nothing is left.
func mergeRichText(blocks []slack.Block) []slack.Block {
	var elements []slack.RichTextElement
	for _, block := range blocks {
		if rich, is := block.(*slack.RichTextBlock); is {
			elements = append(elements, rich.Elements...)
		}
	}
	if len(elements) == 0 {
		return nil
	}
	return []slack.Block{slack.NewRichTextBlock(noBlockID, elements...)}
}

// countChars estimates how many characters Slack counts in some blocks. It adds up every "text" member of their JSON,
// with one character to spare for each.
func countChars(blocks []slack.Block) (characters int) {
	var decoded any
	_ = json.Unmarshal([]byte(jsonval.Compact(blocks)), &decoded) // Blocks always encode as valid JSON.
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
