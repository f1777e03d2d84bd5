package slacksim

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"
)

// This file checks Block Kit, the JSON of Slack's messages and views, against Slack's rules. The numbers in it are Slack's
// limits: characters for a text, and items for a list.

// Surface is where blocks are shown.
type Surface int

// The surfaces.
const (
	InMessage Surface = iota
	InModal
	InHome
)

// maxMessageChars limits the text in all of a message's blocks, and is checked when a message is sent. It is below the
// least at which Slack has been seen to answer msg_blocks_too_long.
const maxMessageChars = 10_000

// checker collects faults, such as "/blocks/0/text/text: has 151; must have 1 to 150". In each of its methods, at is
// the JSON pointer of what is being checked.
type checker struct {
	surface Surface
	faults  []string
}

// CheckBlocks lists what Slack would refuse in blocks.
func CheckBlocks(surface Surface, blocks Blocks) []string {
	c := &checker{surface: surface}
	most := 100
	if surface == InMessage {
		most = 50
	}
	c.count("/blocks", len(blocks), 0, most)
	c.unique("/blocks", blocks, "block_id", 255)
	for i, block := range blocks {
		c.block(fmt.Sprintf("/blocks/%d", i), block)
	}
	return c.faults
}

// CheckView lists what Slack would refuse in a view of the given size in bytes.
func CheckView(view Node, bytes int) []string {
	c := &checker{surface: InHome}
	if view.Str("type") != "home" {
		c.surface = InModal
		c.require("/type", view.Str("type") == "modal", "must be modal or home")
		c.text("/title", view.Child("title"), 24, "plain_text")
		c.optionalText("", view, "submit", 24)
		c.optionalText("", view, "close", 24)
		hasInput := view.List("blocks").Find("input") != nil
		c.require("/submit", view["submit"] != nil || !hasInput, "is needed beside an input")
	}
	c.count("/private_metadata", utf8.RuneCountInString(view.Str("private_metadata")), 0, 3000)
	c.count("/callback_id", utf8.RuneCountInString(view.Str("callback_id")), 0, 255)
	c.require("", bytes <= 250_000, "view_too_large")
	return append(c.faults, CheckBlocks(c.surface, view.List("blocks"))...)
}

func (c *checker) require(at string, ok bool, problem string) {
	if !ok {
		c.faults = append(c.faults, at+": "+problem)
	}
}

// count requires that n, a length, is from least to most.
func (c *checker) count(at string, n, least, most int) {
	c.require(at, least <= n && n <= most, fmt.Sprintf("has %d; must have %d to %d", n, least, most))
}

// unique requires that no two nodes have the same value under key, and that no value is over limit characters.
func (c *checker) unique(at string, nodes Blocks, key string, limit int) {
	seen := map[string]bool{}
	for _, n := range nodes {
		id := n.Str(key)
		c.require(at, id == "" || !seen[id], "repeats the "+key+" "+id)
		c.count(at+"/"+key, utf8.RuneCountInString(id), 0, limit)
		seen[id] = true
	}
}

// text requires a text object of one of the types, with 1 to limit characters.
func (c *checker) text(at string, n Node, limit int, types ...string) {
	c.require(at, slices.Contains(types, n.Str("type")), fmt.Sprint("must be a text object of type ", types))
	c.count(at+"/text", utf8.RuneCountInString(n.Str("text")), 1, limit)
	c.require(at, n["emoji"] == nil || n.Str("type") == "plain_text", "emoji is only for plain_text")
	c.require(at, n["verbatim"] == nil || n.Str("type") == "mrkdwn", "verbatim is only for mrkdwn")
}

// optionalText checks the plain text under key, if parent has one.
func (c *checker) optionalText(at string, parent Node, key string, limit int) {
	if parent[key] != nil {
		c.text(at+"/"+key, parent.Child(key), limit, "plain_text")
	}
}

// each requires from least to most nodes, and checks each of them.
func (c *checker) each(at string, nodes Blocks, least, most int, check func(string, Node)) {
	c.count(at, len(nodes), least, most)
	for i, n := range nodes {
		check(at+"/"+strconv.Itoa(i), n)
	}
}

func (c *checker) block(at string, n Node) {
	anyText := func(limit int) func(string, Node) {
		return func(at string, n Node) { c.text(at, n, limit, "plain_text", "mrkdwn") }
	}
	switch n.Str("type") {
	case "divider":
	case "header":
		c.text(at+"/text", n.Child("text"), 150, "plain_text")
	case "section":
		c.each(at+"/fields", n.List("fields"), 0, 10, anyText(2000))
		if n["text"] != nil || n["fields"] == nil {
			anyText(3000)(at+"/text", n.Child("text"))
		}
		if n["accessory"] != nil {
			c.element(at+"/accessory", n.Child("accessory"))
		}
	case "context":
		c.each(at+"/elements", n.List("elements"), 1, 10, anyText(3000))
	case "actions":
		c.unique(at, n.List("elements"), "action_id", 255)
		c.each(at+"/elements", n.List("elements"), 1, 25, c.element)
	case "input":
		c.text(at+"/label", n.Child("label"), 2000, "plain_text")
		c.optionalText(at, n, "hint", 2000)
		c.element(at+"/element", n.Child("element"))
	case "rich_text":
		c.each(at+"/elements", n.List("elements"), 1, 1000, c.richText)
	default:
		c.require(at, false, "is a block that the stand-in does not know")
	}
}

func (c *checker) richText(at string, n Node) {
	switch n.Str("type") {
	case "rich_text_section", "rich_text_preformatted", "rich_text_quote", "rich_text_list":
		c.each(at+"/elements", n.List("elements"), 1, 1000, c.richText)
	case "text":
		c.require(at, n.Str("text") != "", "has no text")
	case "link":
		c.count(at+"/url", len(n.Str("url")), 1, 3000)
	default:
		c.require(at, false, "is rich text that the stand-in does not know")
	}
}

// element checks a button or an input's control.
func (c *checker) element(at string, n Node) {
	c.optionalText(at, n, "placeholder", 150)
	switch n.Str("type") {
	case "button":
		c.text(at+"/text", n.Child("text"), 75, "plain_text")
		c.count(at+"/value", utf8.RuneCountInString(n.Str("value")), 0, 2000)
		c.require(at+"/style", slices.Contains([]any{nil, "primary", "danger"}, n["style"]), "must be primary or danger")
		if confirm := n.Child("confirm"); confirm != nil {
			c.text(at+"/confirm/text", confirm.Child("text"), 300, "plain_text", "mrkdwn")
			for key, limit := range map[string]int{"title": 100, "confirm": 30, "deny": 30} {
				c.text(at+"/confirm/"+key, confirm.Child(key), limit, "plain_text")
			}
		}
	case "plain_text_input":
		c.count(at+"/max_length", maxLength(n), 1, 3000)
		c.count(at+"/initial_value", utf8.RuneCountInString(n.Str("initial_value")), 0, maxLength(n))
	case "number_input":
		_, err := strconv.ParseFloat(n.Str("initial_value"), 64)
		c.require(at, c.surface == InModal && n["is_decimal_allowed"] != nil, "needs a modal, and is_decimal_allowed")
		c.require(at+"/initial_value", n["initial_value"] == nil || err == nil, "must be a number, as a string")
	case "checkboxes":
		c.each(at+"/options", n.List("options"), 1, 10, func(at string, option Node) {
			c.text(at+"/text", option.Child("text"), 75, "plain_text", "mrkdwn")
		})
		c.unique(at, n.List("options"), "value", 150)
		for _, initial := range n.List("initial_options") {
			c.require(at+"/initial_options", hasOption(n.List("options"), initial), "must equal one of the options")
		}
	case "static_select":
		c.menu(at, n)
	default:
		c.require(at, false, "is an element that the stand-in does not know")
	}
}

func hasOption(all Blocks, option Node) bool {
	return slices.ContainsFunc(all, func(o Node) bool { return reflect.DeepEqual(o, option) })
}

// maxLength is the most characters that an input takes: its max_length, or else Slack's own limit.
func maxLength(input Node) int {
	if n, ok := input["max_length"].(float64); ok {
		return int(n)
	}
	return 3000
}

// options lists the options of a menu or of checkboxes, with those in groups.
func options(menu Node) Blocks {
	all := menu.List("options")
	for _, group := range menu.List("option_groups") {
		all = append(all, group.List("options")...)
	}
	return all
}

func (c *checker) menu(at string, n Node) {
	list := func(at string, n Node) {
		c.each(at+"/options", n.List("options"), 1, 100, func(at string, option Node) {
			c.text(at+"/text", option.Child("text"), 75, "plain_text")
			c.require(at+"/value", option.Str("value") != "", "is empty")
		})
	}
	if n["option_groups"] == nil {
		list(at, n)
	} else {
		c.require(at, n["options"] == nil, "has both options and option_groups")
		c.each(at+"/option_groups", n.List("option_groups"), 1, 100, list)
	}
	c.unique(at, options(n), "value", 150)
	initial := n.Child("initial_option")
	c.require(at+"/initial_option", initial == nil || hasOption(options(n), initial), "must equal one of the options")
}
