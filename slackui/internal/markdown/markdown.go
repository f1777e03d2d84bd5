// Package markdown turns a model's Markdown answer into Slack messages.
//
// An answer cannot mention anyone, and a link always shows where it leads.
// A long answer is split over several messages. Start at [Answer].
package markdown

import (
	"bytes"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/slack-go/slack"
	"github.com/yuin/goldmark/ast"

	"github.com/mastbot/mastbot/slackui/internal/render"

	east "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

const (
	answerChars    = 2800 // in one message
	maxAnswerParts = 40   // messages
	// spanCost is counted for each run of text on top of its length, which bounds how many runs a message holds.
	spanCost = 20
)

// Answer renders the agent's Markdown as rich text, which cannot mention anyone. Each link shows its own address.
// A long answer takes up to maxAnswerParts messages. If it is longer still, one more message says that it was cut.
func Answer(source string) []render.Message {
	w := &answerWriter{}
	w.source = []byte(plaintext.Clip(source, answerChars*maxAnswerParts))
	document := answerParser.Parser().Parse(text.NewReader(w.source))
	w.writeBlocks(document, nesting{})
	if len(w.elements)+len(w.messages) == 0 { // The Markdown drew nothing, so the source is shown as it is.
		w.writeParagraph([]span{{text: source}}, nesting{})
	}
	w.flush()
	wasClipped := len(w.source) < len(source)
	if len(w.messages) > maxAnswerParts || wasClipped {
		kept := w.messages[:min(len(w.messages), maxAnswerParts)]
		return append(kept, render.PlainMessage("The agent's answer was cut here: it is too long for Slack."))
	}
	return w.messages
}

// answerWriter walks a parsed answer and fills one message after another.
type answerWriter struct {
	source   []byte
	messages []render.Message // those that are finished

	// The rest is about the message that is being filled.
	elements []slack.RichTextElement
	text     strings.Builder // its plain text, from which its notification is made
	used     int             // its characters, plus spanCost for each run of text
}

// nesting says which quote or list a paragraph is inside. The zero value is the top level.
type nesting struct {
	quoted bool
	depth  int  // of lists
	item   bool // the paragraph gets a list item's bullet or number
	number int  // of an item in an ordered list; 0 for a bullet
}

// span is a run of text in one style. If link is set, the text is also the link's address.
type span struct {
	text  string
	style slack.RichTextSectionTextStyle
	link  bool
}

// flush ends the message being filled. It adds no message if that is empty.
func (w *answerWriter) flush() {
	if len(w.elements) > 0 {
		w.messages = append(w.messages, render.Message{
			Text:   "Agent: " + render.Notification(w.text.String()),
			Blocks: []slack.Block{render.Footnote("🤖 *Agent*"), slack.NewRichTextBlock("", w.elements...)},
		})
	}
	w.elements = nil
	w.used = 0
	w.text.Reset()
}

// reserve counts text against the current message, and begins a new message if it does not fit. It reports whether
// it began one.
func (w *answerWriter) reserve(text string) (began bool) {
	cost := utf8.RuneCountInString(text) + spanCost
	began = w.used+cost > answerChars+spanCost
	if began {
		w.flush()
	}
	w.used += cost
	w.text.WriteString(text)
	return began
}

// writeBlocks writes each child of parent: its paragraphs, headings, lists, quotes, code and tables. HTML is shown as text.
func (w *answerWriter) writeBlocks(parent ast.Node, in nesting) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		switch n := node.(type) {
		case *ast.Heading:
			w.writeParagraph(w.spansOf(n, slack.RichTextSectionTextStyle{Bold: true}), in)
		case *ast.FencedCodeBlock:
			w.writeCode(fencedCode(n, w.source))
		case *ast.CodeBlock:
			w.writeCode(string(n.Lines().Value(w.source)))
		case *ast.HTMLBlock:
			raw := n.Lines().Value(w.source)
			if n.HasClosure() {
				raw = append(raw, n.ClosureLine.Value(w.source)...)
			}
			w.writeParagraph([]span{{text: strings.TrimRight(string(raw), "\n")}}, in)
		case *ast.Blockquote:
			w.writeBlocks(n, nesting{quoted: true, depth: in.depth})
		case *ast.List:
			if markersCarryMeaning(n, w.source) { // as the + and - of a diff do
				w.writeListWithMarkers(n, in)
			} else {
				w.writeList(n, in)
			}
		case *ast.ThematicBreak:
			w.writeParagraph([]span{{text: "---"}}, in)
		case *east.Table:
			w.writeCode(w.tableText(n))
		case *ast.Paragraph, *ast.TextBlock:
			w.writeParagraph(w.spansOf(n, slack.RichTextSectionTextStyle{}), in)
			in.item = false // Only an item's first paragraph gets its marker.
		}
	}
}

// writeList writes a list with Slack's own bullets or numbers.
func (w *answerWriter) writeList(list *ast.List, in nesting) {
	for item, i := list.FirstChild(), 0; item != nil; item, i = item.NextSibling(), i+1 {
		inner := nesting{depth: in.depth + 1, item: true}
		if list.IsOrdered() {
			inner.number = max(list.Start+i, 1)
		}
		w.writeBlocks(item, inner)
	}
}

// fencedCode returns the code in a fenced block. What follows the opening fence on its line is dropped only if it is one
// word with code below it, as in ```go. Anything else there, as in ```kubectl get pods, is taken for code too.
func fencedCode(fence *ast.FencedCodeBlock, source []byte) string {
	body := string(fence.Lines().Value(source))
	if fence.Info == nil {
		return body
	}
	info := string(fence.Info.Value(source))
	if body != "" && !strings.ContainsAny(info, " \t") {
		return body
	}
	return info + "\n" + body
}

// writeCode writes text in a box with a fixed-width font, over several messages if need be.
func (w *answerWriter) writeCode(text string) {
	for _, part := range render.Split(plaintext.SpellInvisible(strings.TrimRight(text, "\n")), answerChars) {
		w.reserve(part)
		w.elements = append(w.elements, render.Preformatted(part))
	}
}

// writeParagraph writes spans as one paragraph, which goes on in the next message if this one fills up.
// Invisible characters are spelt out, as in ⟨U+202E⟩.
func (w *answerWriter) writeParagraph(spans []span, in nesting) {
	var contents *[]slack.RichTextSectionElement // of the paragraph in the current message
	for _, s := range spans {
		for _, part := range render.Split(render.SpellProse(s.text), answerChars) {
			newMessage := w.reserve(part)
			if newMessage || contents == nil {
				contents = w.openParagraph(in)
			}
			switch style := s.style; {
			case s.link:
				const noLabel = "" // Slack then shows the address itself.
				*contents = append(*contents, slack.NewRichTextSectionLinkElement(part, noLabel, nil))
			case style == slack.RichTextSectionTextStyle{}:
				*contents = append(*contents, render.Literal(part)...)
			default:
				*contents = append(*contents, slack.NewRichTextSectionTextElement(part, &style))
			}
		}
	}
	w.text.WriteString(" ") // keeps paragraphs apart in the notification
}

// openParagraph begins a paragraph in the current message, and returns the slice to which its text is to be appended.
// A plain paragraph that follows another goes into the same element, after a blank line.
func (w *answerWriter) openParagraph(in nesting) *[]slack.RichTextSectionElement {
	const maxIndent = 4
	body := slack.NewRichTextSection()
	switch {
	case in.quoted:
		q := &slack.RichTextQuote{Type: slack.RTEQuote}
		w.elements = append(w.elements, q)
		return &q.Elements
	case in.item:
		list := slack.NewRichTextList(slack.RTEListBullet, min(in.depth-1, maxIndent), body)
		if in.number > 0 {
			list.Style = slack.RTEListOrdered
			list.Offset = in.number - 1
		}
		w.elements = append(w.elements, list)
	default:
		if n := len(w.elements); n > 0 {
			if previous, ok := w.elements[n-1].(*slack.RichTextSection); ok {
				previous.Elements = append(previous.Elements, render.Literal("\n\n")...)
				return &previous.Elements
			}
		}
		w.elements = append(w.elements, body)
	}
	return &body.Elements
}

// spansOf flattens a node's children into spans, and merges neighbours that have the same style. style is that of the
// node itself, to which its children add their own.
func (w *answerWriter) spansOf(parent ast.Node, style slack.RichTextSectionTextStyle) (spans []span) {
	add := func(more ...span) {
		for _, s := range more {
			last := len(spans) - 1
			continuesLast := last >= 0 && !s.link && !spans[last].link && s.style == spans[last].style
			if continuesLast {
				spans[last].text += s.text
			} else {
				spans = append(spans, s)
			}
		}
	}
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		inner := style
		switch n := node.(type) {
		case *ast.Text:
			add(span{text: string(n.Value(w.source)) + lineEnd(n, w.source), style: style})
		case *ast.String:
			add(span{text: string(n.Value), style: style})
		case *ast.RawHTML:
			add(span{text: string(n.Segments.Value(w.source)), style: style})
		case *ast.AutoLink:
			if address := addressSpan(string(n.Label(w.source))); address.link {
				add(address)
			} else {
				add(span{text: "<" + address.text + ">", style: style})
			}
		case *ast.Link:
			add(labelledLink(w.spansOf(n, style), string(n.Destination))...)
			add(span{text: strings.TrimRight(" "+string(n.Title), " "), style: style}) // as in [label](address "title")
		case *ast.Image:
			add(labelledLink(w.spansOf(n, style), string(n.Destination))...)
		case *ast.Emphasis:
			inner.Bold = style.Bold || n.Level == 2
			inner.Italic = style.Italic || n.Level == 1
			add(w.spansOf(n, inner)...)
		default:
			inner.Code = style.Code || n.Kind() == ast.KindCodeSpan
			inner.Strike = style.Strike || n.Kind() == east.KindStrikethrough
			add(w.spansOf(n, inner)...)
		}
	}
	for i, s := range spans {
		if !s.link && !s.style.Code {
			spans[i].text = unescapeNames(s.text) // my\_table becomes my_table
		}
	}
	return spans
}

// lineEnd returns the line break after a text, or "". Markdown takes a backslash at the end of a line for part of the
// break. It is put back, since it may be continuing a shell command.
func lineEnd(n *ast.Text, source []byte) string {
	switch {
	case n.HardLineBreak() && bytes.HasPrefix(source[n.Segment.Stop:], []byte(`\`)):
		return "\\\n"
	case n.HardLineBreak(), n.SoftLineBreak():
		return "\n"
	}
	return ""
}

// labelledLink writes a link as "label (address)", so that a label cannot hide where the link leads.
func labelledLink(label []span, address string) []span {
	if len(label) == 0 || len(label) == 1 && label[0].text == address {
		return []span{addressSpan(address)}
	}
	return append(label, span{text: " ("}, addressSpan(address), span{text: ")"})
}

// addressSpan returns a plain web address as a link, and any other address as text. One with user info, as in
// https://bank.test@evil.test, or with a lookalike letter could pass for another host.
func addressSpan(address string) span {
	const maxBytes = 2000
	u, err := url.Parse(address)
	isWeb := err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" && u.User == nil
	// Only printable ASCII is allowed, and no |, which begins a link's label in Slack.
	hasOddCharacter := strings.ContainsFunc(address, func(r rune) bool { return r <= ' ' || r > '~' || r == '|' })
	return span{text: address, link: isWeb && !hasOddCharacter && len(address) < maxBytes}
}
