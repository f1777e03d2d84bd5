package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

var (
	// A target stands in a title without its key, so it is held to one plain word.
	safeTarget = lazy.Regexp(`^[\pL\pN_./-][\pL\pN_./=+-]*(?::[\pL\pN_.-]+)?$`)
	// targetKeys lists the arguments that may name what a call acts on. The first that a call has is used.
	targetKeys = []string{"name", "deployment", "pod", "service", "path", "file", "file_path", "filename", "table", "host", "target", "id"}
)

// A title is this long at most in a notification, and in a header, where it must leave a phone room for the call.
const (
	maxTitle  = 150
	maxHeader = 72
)

// headline names a call in at most limit characters. It gives the action and target, such as "scale web in prod",
// and then the other arguments by rank. If anything is cut or left out, it ends with the start of the digest, to
// tell similar calls apart.
func headline(tool string, args approval.Args, digest string, limit int) string {
	target := targetOf(args)
	// whole is set while the title leaves nothing out. A manifest's name always leaves out its body.
	whole := !target.inManifest
	title := Excerpt(cmp.Or(strings.TrimSpace(tool), "(unnamed tool)"), 64)
	for _, word := range target.words {
		shown := word
		if strings.Contains(word, "/") {
			shown = clipMiddle(word, limit/2)
		}
		title += " " + shown
		whole = whole && shown == word
	}
	details := detailsOf(args, target.used, limit)
	if len(target.others) > 0 {
		others := detail{rank: rankSubject, label: " ", value: oneLine("("+strings.Join(target.others, ", ")+")", limit)}
		details = slices.Insert(details, 0, others)
	}
	room := limit - utf8.RuneCountInString(title)
	if rest, fits := fitDetails(details, room); whole && fits && room >= 0 {
		return title + rest
	}
	tag := strings.TrimSuffix(" #"+digest[:min(len(digest), 4)], " #")
	rest, _ := fitDetails(details, room-len(tag))
	return plaintext.Clip(title+rest, limit-len(tag)) + tag
}

// callTarget is what a call acts on.
type callTarget struct {
	words      []string
	used       []string // the arguments that the words stand for
	inManifest bool     // the words name the first object of a manifest
	others     []string // the names of the manifest's other objects
}

// targetOf names the Kubernetes objects that a call carries, or else what its arguments name.
func targetOf(args approval.Args) callTarget {
	key, objects := manifestOf(args)
	if len(objects) == 0 {
		words, used := nameOf(args)
		return callTarget{words: words, used: used}
	}
	target := callTarget{inManifest: true}
	target.words, _ = nameOf(objects[0])
	if len(target.words) > 0 {
		target.used = []string{key}
	}
	for _, object := range objects[1:] {
		words, _ := nameOf(object)
		target.others = append(target.others, cmp.Or(strings.Join(words, " "), "?"))
	}
	if len(target.others) > 0 {
		target.words = append(target.words, fmt.Sprintf("+%d more", len(target.others)))
	}
	return target
}

// nameOf returns the words that name a call or an object, and the keys that those stand for.
func nameOf(subject approval.Args) (words, used []string) {
	// take returns a key's value and notes the key as used. It returns "" unless the value is one short, plain word.
	take := func(key string) string {
		value := subject[key]
		text := jsonval.Text(value)
		if _, isBool := value.(bool); value == nil || isBool || !IsScalar(value) || len(text) > 80 || !safeTarget().MatchString(text) || plaintext.Spell(text) != text {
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

// manifestOf returns the argument that holds Kubernetes objects, and the kind, name and namespace of each.
// It returns none for a call whose other arguments name its target.
func manifestOf(args approval.Args) (key string, objects []approval.Args) {
	if args["repo"] != nil || slices.ContainsFunc(targetKeys, func(key string) bool { return args[key] != nil }) {
		return "", nil
	}
	for _, key := range slices.Sorted(maps.Keys(args)) {
		text, _ := args[key].(string)
		if len(text) > 128<<10 || !strings.Contains(text, "kind") || !strings.Contains(text, "metadata") {
			continue
		}
		documents, _ := jsonval.ParseYAML(text)
		named := false
		for _, document := range documents {
			if document == nil {
				continue
			}
			object, _ := document.(approval.Args)
			metadata, ok := object["metadata"].(approval.Args)
			named = named || ok
			objects = append(objects, approval.Args{"kind": object["kind"], "name": metadata["name"], "namespace": metadata["namespace"]})
		}
		if named {
			return key, objects
		}
		objects = nil
	}
	return "", nil
}

// HeadlineOf names a request's call in one line that fits a header. The result is plain text, and is not escaped.
func HeadlineOf(r *approval.View) string { return headline(r.Tool, r.Args, r.Digest, maxHeader) }

// TitleOf names a card in plain text. With hideEdits an edited step is named without its arguments, for readers
// outside the card's channel.
func TitleOf(card *approval.Card, hideEdits bool) string {
	var titles []string
	for _, r := range card.Steps {
		titles = append(titles, stepTitle(r, hideEdits, max(maxTitle/len(card.Steps), 50)))
	}
	if !card.Shared() {
		return titles[0]
	}
	return plaintext.Clip(fmt.Sprintf("%d steps: %s", len(titles), strings.Join(titles, ", ")), maxTitle)
}

// headerOf is the title at the top of a card. For a shared card it lists only the tools, since the steps follow.
func headerOf(card *approval.Card) string {
	if !card.Shared() {
		return HeadlineOf(card.Steps[0])
	}
	var tools []string
	for _, r := range card.Steps {
		tools = append(tools, Excerpt(r.Tool, 64))
	}
	return plaintext.Clip(fmt.Sprintf("%d steps: %s", len(tools), strings.Join(slices.Compact(tools), ", ")), maxHeader)
}

// shortTitle names a step by its action and target alone.
func shortTitle(r *approval.View, limit int) string {
	words := targetOf(r.Args).words
	return Excerpt(strings.Join(append([]string{r.Tool}, words...), " "), limit)
}

func stepTitle(r *approval.View, hideEdits bool, limit int) string {
	if hideEdits && r.Proposed != nil { // the proposed arguments are not what runs
		return Excerpt(r.Tool, limit)
	}
	return headline(r.Tool, r.Args, r.Digest, limit)
}
