package client

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/slackui/internal/render"
)

// bracketed matches Slack's markup for links and mentions: <target> or <target|label>.
var bracketed = regexp.MustCompile(`<([^<>|]*)(?:\|([^<>]*))?>`)

// WithoutMarkup turns a message's markup into what its author typed. It drops mentions of self, which is the bot's
// user ID or "". For example:
//
//	<!here>                 @here
//	<#C1|ops>               #ops
//	<http://a.test|a.test>  a.test
//	<https://c.test|docs>   docs (https://c.test)
func WithoutMarkup(text, self string) string {
	return strings.TrimSpace(render.Unescape(bracketed.ReplaceAllStringFunc(text, func(markup string) string {
		parts := bracketed.FindStringSubmatch(markup)
		target, label := parts[1], parts[2]
		switch {
		case target == "@"+self:
			return ""
		case strings.HasPrefix(target, "!"):
			return cmp.Or(label, "@"+target[1:])
		case label == "":
			return target
		case strings.HasPrefix(target, "#"), strings.HasPrefix(target, "@"):
			return target[:1] + label
		}
		return linkText(target, label)
	})))
}

// linkText writes a link as plain text. label may be "".
func linkText(address, label string) string {
	switch {
	case label == "":
		return address
	case slices.Contains([]string{label, "http://" + label, "mailto:" + label}, address): // linked by Slack, not by the author
		return label
	}
	return label + " (" + address + ")"
}
