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
	maxAnswerParts = 40
)

// Answer renders the agent's Markdown as rich text, which cannot mention anyone. Each link shows its own address.
// A long answer takes up to maxAnswerParts messages. If it is longer still, one more message says that it was cut.
func Answer(source string) []render.Message {
	w := &answerWriter{}
	w.source = []byte(plaintext.Clip(source, answerChars*maxAnswerParts))
	w.blocks(markdown.Parser().Parse(text.NewReader(w.source)), nesting{})
	if len(w.elements)+len(w.messages) == 0 { // The Markdown drew nothing, so the source is shown as it is.
		w.paragraph([]span{{text: source}}, nesting{})
	}
	w.flush()
	if len(w.messages) > maxAnswerParts || len(w.source) < len(source) {
		return append(w.messages[:min(len(w.messages), maxAnswerParts)], render.Says("The agent's answer was cut here: it is too long for Slack."))
	}
	return w.messages
}

// answerWriter walks a parsed answer and fills one message after another.
type answerWriter struct {
	source   []byte
	messages []render.Message
	elements []slack.RichTextElement
	text     strings.Builder // of the message being filled
	weight   int             // its characters, plus an allowance for each piece of text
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
		w.messages = append(w.messages, render.Message{Text: "Agent: " + render.Notification(w.text.String()),
			Blocks: []slack.Block{render.Footnote("🤖 *Agent*"), slack.NewRichTextBlock("", w.elements...)}})
	}
	w.elements = nil
	w.weight = 0
	w.text.Reset()
}

// reserve counts text against the current message, and begins a new message if it does not fit. It reports whether
// it began one.
func (w *answerWriter) reserve(text string) (began bool) {
	// Each piece costs 20 more than its length, which bounds how many pieces a message holds.
	weight := utf8.RuneCountInString(text) + 20
	began = w.weight+weight > answerChars+20
	if began {
		w.flush()
	}
	w.weight += weight
	w.text.WriteString(text)
	return began
}

func (w *answerWriter) blocks(parent ast.Node, in nesting) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		switch n := node.(type) {
		case *ast.Heading:
			w.paragraph(w.inline(n, slack.RichTextSectionTextStyle{Bold: true}), in)
		case *ast.FencedCodeBlock:
			w.code(fenced(n, w.source))
		case *ast.CodeBlock:
			w.code(string(n.Lines().Value(w.source)))
		case *ast.HTMLBlock:
			raw := n.Lines().Value(w.source)
			if n.HasClosure() {
				raw = append(raw, n.ClosureLine.Value(w.source)...)
			}
			w.paragraph([]span{{text: strings.TrimRight(string(raw), "\n")}}, in)
		case *ast.Blockquote:
			w.blocks(n, nesting{quoted: true, depth: in.depth})
		case *ast.List:
			if ownsItsMarkers(n, w.source) {
				w.markedLines(n, in)
				continue
			}
			for item, i := n.FirstChild(), 0; item != nil; item, i = item.NextSibling(), i+1 {
				inner := nesting{depth: in.depth + 1, item: true}
				if n.IsOrdered() {
					inner.number = max(n.Start+i, 1)
				}
				w.blocks(item, inner)
			}
		case *ast.ThematicBreak:
			w.paragraph([]span{{text: "---"}}, in)
		case *east.Table:
			w.code(w.table(n))
		case *ast.Paragraph, *ast.TextBlock:
			w.paragraph(w.inline(n, slack.RichTextSectionTextStyle{}), in)
			in.item = false // Only an item's first paragraph gets its marker.
		}
	}
}

// fenced is a fence's code. That includes its opening line, unless the line only names the language of the code below.
func fenced(fence *ast.FencedCodeBlock, source []byte) string {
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

func (w *answerWriter) code(text string) {
	for _, part := range render.Split(plaintext.Spell(strings.TrimRight(text, "\n")), answerChars) {
		w.reserve(part)
		w.elements = append(w.elements, render.Preformatted(part))
	}
}

func (w *answerWriter) paragraph(spans []span, in nesting) {
	var open *[]slack.RichTextSectionElement
	for _, s := range spans {
		for _, part := range render.Split(render.SpellProse(s.text), answerChars) {
			newMessage := w.reserve(part)
			if newMessage || open == nil {
				open = w.open(in)
			}
			switch style := s.style; {
			case s.link:
				*open = append(*open, slack.NewRichTextSectionLinkElement(part, "", nil))
			case style == slack.RichTextSectionTextStyle{}:
				*open = append(*open, render.Literal(part)...)
			default:
				*open = append(*open, slack.NewRichTextSectionTextElement(part, &style))
			}
		}
	}
	w.text.WriteString(" ")
}

// open starts a paragraph's element, and returns its contents to add to.
func (w *answerWriter) open(in nesting) *[]slack.RichTextSectionElement {
	body := slack.NewRichTextSection()
	switch {
	case in.quoted:
		q := &slack.RichTextQuote{Type: slack.RTEQuote}
		w.elements = append(w.elements, q)
		return &q.Elements
	case in.item:
		list := slack.NewRichTextList(slack.RTEListBullet, min(in.depth-1, 4), body)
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

// inline flattens a node's children into spans, and merges neighbours that have the same style.
func (w *answerWriter) inline(parent ast.Node, style slack.RichTextSectionTextStyle) (spans []span) {
	add := func(more ...span) {
		for _, s := range more {
			if last := len(spans) - 1; last >= 0 && !s.link && !spans[last].link && s.style == spans[last].style {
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
			add(labelled(w.inline(n, style), string(n.Destination))...)
			add(span{text: strings.TrimRight(" "+string(n.Title), " "), style: style})
		case *ast.Image:
			add(labelled(w.inline(n, style), string(n.Destination))...)
		case *ast.Emphasis:
			inner.Bold = style.Bold || n.Level == 2
			inner.Italic = style.Italic || n.Level == 1
			add(w.inline(n, inner)...)
		default:
			inner.Code = style.Code || n.Kind() == ast.KindCodeSpan
			inner.Strike = style.Strike || n.Kind() == east.KindStrikethrough
			add(w.inline(n, inner)...)
		}
	}
	for i, s := range spans {
		if !s.link && !s.style.Code {
			spans[i].text = unescapeNames(s.text)
		}
	}
	return spans
}

// lineEnd is the line break after a text, if there is one, with the backslash that Markdown takes for part of it.
func lineEnd(n *ast.Text, source []byte) string {
	switch {
	case n.HardLineBreak() && bytes.HasPrefix(source[n.Segment.Stop:], []byte(`\`)):
		return "\\\n"
	case n.HardLineBreak(), n.SoftLineBreak():
		return "\n"
	}
	return ""
}

// labelled writes a link as "label (address)", so that a label cannot hide where the link leads.
func labelled(label []span, address string) []span {
	if len(label) == 0 || len(label) == 1 && label[0].text == address {
		return []span{addressSpan(address)}
	}
	return append(label, span{text: " ("}, addressSpan(address), span{text: ")"})
}

// addressSpan links only a plain web address: user info, or a lookalike letter, could pass for another host.
func addressSpan(address string) span {
	u, err := url.Parse(address)
	odd := strings.ContainsFunc(address, func(r rune) bool { return r <= ' ' || r > '~' || r == '|' })
	return span{text: address, link: err == nil && !odd && len(address) < 2000 && u.User == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")}
}
