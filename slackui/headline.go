package slackui

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/internal/plaintext"
)

var (
	// A target stands in a title without its key, so it is held to one plain word.
	safeTarget = regexp.MustCompile(`^[\pL\pN_./-][\pL\pN_./=+-]*(?::[\pL\pN_.-]+)?$`)
	maskSize   = regexp.MustCompile(mask.Mark + ` \(\d+ bytes\)`)
	scriptKeys = []string{"command", "cmd", "script", "sql", "query", "statement"}
	targetKeys = []string{"name", "deployment", "pod", "service", "path", "file", "file_path", "filename", "table", "host", "target", "id"}
)

// A title is this long at most in a notification, and in a header, where it must leave a phone room for the call.
const (
	maxTitle  = 150
	maxHeader = 72
)

// headline names a call: its action and target, such as "scale web in prod", and then as many of
// its other arguments as fit. Where some do not, the start of its digest tells it from its like.
func headline(tool string, args approval.Args, digest string, limit int) string {
	words, used := targetOf(args)
	whole, command := true, ""
	for i, word := range words {
		if letters := []rune(word); len(letters) > limit/2 && strings.Contains(word, "/") { // a path's end says most
			words[i], whole = "…"+string(letters[len(letters)-limit/2:]), false
		}
	}
	title := strings.Join(append([]string{excerpt(cmp.Or(strings.TrimSpace(tool), "(unnamed tool)"), 64)}, words...), " ")
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(args)), func(key string) bool { return slices.Contains(used, key) })
	slices.SortStableFunc(rest, func(a, b string) int { return rankInTitle(a, args[a]) - rankInTitle(b, args[b]) })
	for _, key := range rest {
		rank, text := rankInTitle(key, args[key]), maskSize.ReplaceAllString(excerpt(jsonval.Literal(args[key]), 3*limit), mask.Mark)
		switch {
		case rank == script && command == "":
			command = ": " + strings.Join(strings.Fields(strings.ReplaceAll(strings.TrimSpace(text), "\n", " ⏎ ")), " ")
		case rank == brief && (command == "" || len(title)+len(key)+len(text) < limit/2):
			title += " " + showKey(key) + "=" + text
		default:
			whole = false
		}
	}
	title += command
	if whole && utf8.RuneCountInString(title) <= limit {
		return title
	}
	tag := " #" + digest[:min(len(digest), 4)]
	return plaintext.Clip(title, limit-len(tag)) + strings.TrimSuffix(tag, " #")
}

// The order of arguments in a title.
const (
	script = iota // a command or a statement, which says most
	brief
	bulky // left out
)

func rankInTitle(key string, value any) int {
	text, isText := value.(string)
	switch {
	case isText && slices.Contains(scriptKeys, strings.ToLower(key)):
		return script
	case strings.Contains(text, "\n"), len(text) > 80, !isText && len(jsonval.Compact(value)) > 80:
		return bulky
	}
	return brief
}

// targetOf returns the words that name what a call acts on, and the arguments that those stand for.
func targetOf(args approval.Args) (words, used []string) {
	subject := subjectOf(args)
	take := func(key string) string {
		value := subject[key]
		text := jsonval.Text(value)
		if _, isBool := value.(bool); value == nil || isBool || !isScalar(value) || len(text) > 80 || !safeTarget.MatchString(text) || plaintext.Spell(text) != text {
			return ""
		}
		used = append(used, key)
		return text
	}
	keys := slices.Clone(targetKeys)
	for _, key := range slices.Sorted(maps.Keys(subject)) {
		lower := strings.ToLower(key)
		if slices.ContainsFunc([]string{"name", "id", "number", "key", "branch"}, func(s string) bool { return strings.HasSuffix(lower, s) }) {
			keys = append(keys, key)
		}
	}
	words = append(words, take("kind"))
	if i := slices.IndexFunc(keys, func(key string) bool { return subject[key] != nil }); i >= 0 {
		words = append(words, take(keys[i]))
	}
	if repo := take("repo"); repo != "" {
		words = append(words, "in", strings.TrimPrefix(take("owner")+"/"+repo, "/"))
	} else if namespace := take("namespace"); namespace != "" {
		words = append(words, "in", namespace)
	}
	if slices.Contains(used, "kind") {
		used = append(used, "apiVersion")
	}
	return slices.DeleteFunc(words, func(word string) bool { return word == "" }), used
}

// subjectOf returns what names a call's target: the one Kubernetes object that it carries, or else its arguments.
func subjectOf(args approval.Args) approval.Args {
	if args["repo"] != nil || slices.ContainsFunc(targetKeys, func(key string) bool { return args[key] != nil }) {
		return args
	}
	for _, key := range slices.Sorted(maps.Keys(args)) {
		text, _ := args[key].(string)
		if len(text) > 128<<10 || !strings.Contains(text, "kind") || !strings.Contains(text, "metadata") {
			continue
		}
		if documents, _ := jsonval.ParseYAML(text); len(documents) == 1 {
			object, _ := documents[0].(approval.Args)
			if metadata, ok := object["metadata"].(approval.Args); ok {
				return approval.Args{"kind": object["kind"], "name": metadata["name"], "namespace": metadata["namespace"]}
			}
		}
	}
	return args
}

func headlineOf(r *approval.View) string { return headline(r.Tool, r.Args, r.Digest, maxHeader) }

// titleOf names a card. With asProposed it leaves out what people have edited, for readers outside the card's channel.
func titleOf(card *approval.Card, asProposed bool) string {
	var titles []string
	for _, r := range card.Steps {
		titles = append(titles, stepTitle(r, asProposed, max(maxTitle/len(card.Steps), 50)))
	}
	if !card.Shared() {
		return titles[0]
	}
	return plaintext.Clip(fmt.Sprintf("%d steps: %s", len(titles), strings.Join(titles, ", ")), maxTitle)
}

// headerOf is titleOf for the top of a card, whose steps follow in full.
func headerOf(card *approval.Card) string {
	if !card.Shared() {
		return headlineOf(card.Steps[0])
	}
	var tools []string
	for _, r := range card.Steps {
		tools = append(tools, excerpt(r.Tool, 64))
	}
	return plaintext.Clip(fmt.Sprintf("%d steps: %s", len(tools), strings.Join(slices.Compact(tools), ", ")), maxHeader)
}

// shortTitle names a step by its action and target alone.
func shortTitle(r *approval.View, limit int) string {
	words, _ := targetOf(r.Args)
	return excerpt(strings.Join(append([]string{r.Tool}, words...), " "), limit)
}

func stepTitle(r *approval.View, asProposed bool, limit int) string {
	if asProposed && r.Proposed != nil {
		return headline(r.Tool, r.Proposed, "", limit)
	}
	return headline(r.Tool, r.Args, r.Digest, limit)
}
