package client

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file gets plain text out of the blocks and attachments of other people's messages, so that the hosted agent can
// read them. Blocks are walked as decoded JSON, which also works for kinds that slack-go does not know.

// plain is [WithoutMarkup] for text in which every mention is kept.
func plain(markup string) string { return WithoutMarkup(markup, "") }

// Words returns the attachment's plain text, one part a line, or its fallback if it has none.
func (a Attachment) Words() string {
	lines := []string{plain(a.Pretext), plain(a.Title), plain(a.Text), TextIn(a.Blocks)}
	for _, field := range a.Fields {
		lines = append(lines, plain(field.Title)+": "+plain(TextIn(field.Value)))
	}
	return cmp.Or(joinTexts(lines, "\n"), plain(a.Fallback))
}

// IsPastedTable reports whether the attachment holds only tables that its message's author pasted.
func (a Attachment) IsPastedTable() bool {
	blocks, _ := a.Blocks.([]any)
	onlyTables := len(blocks) > 0 && !slices.ContainsFunc(blocks, func(item any) bool {
		block, _ := item.(jsonval.Object)
		return block["type"] != "table"
	})
	hasOwnAuthor := a.AuthorID != "" || a.AuthorName != "" || a.IsAppUnfurl
	return onlyTables && !hasOwnAuthor && len(a.Files) == 0 && a.Words() == TextIn(a.Blocks)
}

// textKeys lists, in reading order, the members in which blocks and their elements keep what they show.
var textKeys = []string{"title", "subtitle", "text", "body", "url", "alt_text", "fields", "elements", "child_blocks"}

// TextIn gathers the plain text in decoded JSON blocks of any kind, in order. Markup is taken out of mrkdwn, and rich text
// is kept as it is. A block with no text is named by its type, such as "[image]". A table gives a line for each row, with
// " | " between its cells.
func TextIn(blocks any) string {
	switch v := blocks.(type) {
	case nil:
		return ""
	case []any:
		return textInList(v)
	case jsonval.Object:
		return textInObject(v)
	}
	return jsonval.StringOrJSON(blocks)
}

func textInList(items []any) string {
	var texts []string
	separator := "\n"
	for _, item := range items {
		texts = append(texts, TextIn(item))
		if element, _ := item.(jsonval.Object); element["type"] == "text" { // These items are runs of one paragraph.
			separator = ""
		}
	}
	return joinTexts(texts, separator)
}

func textInObject(block jsonval.Object) string {
	kind := TextIn(block["type"])
	switch kind {
	case "mrkdwn":
		return plain(TextIn(block["text"]))
	case "plain_text":
		return render.Unescape(TextIn(block["text"]))
	case "link":
		return linkText(TextIn(block["url"]), TextIn(block["text"]))
	case "emoji":
		return ":" + TextIn(block["name"]) + ":"
	}
	var texts []string
	for _, key := range textKeys {
		texts = append(texts, TextIn(block[key]))
	}
	for _, row := range jsonval.Children(block["rows"]) {
		var cells []string
		for _, cell := range jsonval.Children(row) { // An empty cell is null, and keeps its column.
			cells = append(cells, strings.ReplaceAll(TextIn(cell), "\n", " "))
		}
		texts = append(texts, strings.Join(cells, " | "))
	}
	// An element with no text of its own, such as a mention, is known by one of these members.
	fallback := cmp.Or(TextIn(block["value"]), TextIn(block["name"]), TextIn(block["user_id"]), TextIn(block["channel_id"]))
	text := cmp.Or(joinTexts(texts, "\n"), fallback)
	mayBeEmpty := kind == "" || kind == "divider" || strings.Contains(kind, "text")
	if text == "" && !mayBeEmpty {
		return "[" + kind + "]"
	}
	return text
}

// joinTexts joins the texts that are not empty.
func joinTexts(texts []string, separator string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), separator)
}
