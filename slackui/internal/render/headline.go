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

// This file gives a call a title of one line, for headers and notifications. No tool says which of its arguments is the
// target, so that is guessed from their names. The arguments that follow the target are in headline_details.go.

var (
	// plainTarget matches one plain word, such as deploy/web or nginx:1.25. A target stands in a title without its key,
	// so one with spaces could pass for more of the title.
	plainTarget = lazy.Regexp(`^[\pL\pN_./-][\pL\pN_./=+-]*(?::[\pL\pN_.-]+)?$`)
	// targetKeys lists the arguments that may name what a call acts on. The first that a call has is used.
	targetKeys = []string{"name", "deployment", "pod", "service", "path", "file", "file_path", "filename", "table", "host", "target", "id"}
	// targetSuffixes end the names of other such arguments, like pullNumber. They count after those in targetKeys.
	targetSuffixes = []string{"name", "id", "number", "key", "branch"}
)

// The most characters in a title.
const (
	maxTitleChars = 150 // in a notification
	maxHeader     = 72  // in a header, which must leave room on a phone for the call itself
)

// maxToolChars is the most characters of a title that a tool's name may take.
const maxToolChars = 64

// headline names a call in at most limit characters. It gives the tool and the target, and then the other arguments,
// the most telling first: "scale web in prod replicas=3". If anything is cut or left out, it ends with the start of
// the digest, such as " #3fa9", to tell similar calls apart.
func headline(tool string, args approval.Args, digest string, limit int) string {
	target := targetOf(args)
	// whole is set while the title leaves nothing out. A title that names a manifest leaves out its body.
	whole := !target.inManifest
	title := VisibleExcerpt(cmp.Or(strings.TrimSpace(tool), "(unnamed tool)"), maxToolChars)
	for _, word := range target.words {
		shown := word
		if strings.Contains(word, "/") { // A long path may take only half of the title.
			shown = clipMiddle(word, limit/2)
		}
		title += " " + shown
		whole = whole && shown == word
	}
	details := detailsOf(args, target.used, limit)
	if len(target.others) > 0 { // A manifest's other objects come first, in brackets and with no key.
		others := oneLine("("+strings.Join(target.others, ", ")+")", limit)
		details = slices.Insert(details, 0, detail{rank: rankSubject, label: " ", value: others})
	}
	room := limit - utf8.RuneCountInString(title)
	rest, fits := fitDetails(details, room)
	if whole && fits && room >= 0 {
		return title + rest
	}
	tag := ""
	if digest != "" {
		tag = " #" + digest[:min(len(digest), 4)]
	}
	rest, _ = fitDetails(details, room-len(tag))
	return plaintext.Clip(title+rest, limit-len(tag)) + tag
}

// callTarget is what a call acts on.
type callTarget struct {
	words      []string // such as Deployment, web, in, prod
	used       []string // the keys of the arguments that the words stand for, which the title need not repeat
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

// nameOf names a call's arguments or a Kubernetes object, in words such as "Deployment web in prod" or
// "7 in acme/shop". Any of the parts may be missing. used has the keys that the words stand for.
func nameOf(subject approval.Args) (words, used []string) {
	// take returns a key's value and notes the key as used. It returns "" if the value cannot stand in a name.
	take := func(key string) string {
		word, ok := targetWord(subject[key])
		if !ok {
			return ""
		}
		used = append(used, key)
		return word
	}
	keys := slices.Clone(targetKeys)
	for _, key := range slices.Sorted(maps.Keys(subject)) {
		lower := strings.ToLower(key)
		if slices.ContainsFunc(targetSuffixes, func(suffix string) bool { return strings.HasSuffix(lower, suffix) }) {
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
	if slices.Contains(used, "kind") { // Beside a kind, the apiVersion is not worth its room.
		used = append(used, "apiVersion")
	}
	return slices.DeleteFunc(words, func(word string) bool { return word == "" }), used
}

// targetWord returns a value as text, and reports whether it is a string or a number that makes one short, plain word
// with no invisible characters.
func targetWord(value any) (word string, ok bool) {
	const maxBytes = 80
	if _, isBool := value.(bool); value == nil || isBool || !IsScalar(value) {
		return "", false
	}
	word = jsonval.StringOrJSON(value)
	return word, len(word) <= maxBytes && plainTarget().MatchString(word) && plaintext.SpellInvisible(word) == word
}

// manifestOf finds the first argument whose text is a Kubernetes manifest. It returns that argument's key, and the
// kind, name and namespace of each object. It returns no objects for a call whose other arguments name its target.
// An approval.Args is any JSON object, so here it holds a Kubernetes object too.
func manifestOf(args approval.Args) (key string, objects []approval.Args) {
	const maxManifestBytes = 128 << 10
	if args["repo"] != nil || slices.ContainsFunc(targetKeys, func(key string) bool { return args[key] != nil }) {
		return "", nil
	}
	for _, key := range slices.Sorted(maps.Keys(args)) {
		text, _ := args[key].(string)
		if len(text) > maxManifestBytes || !strings.Contains(text, "kind") || !strings.Contains(text, "metadata") {
			continue
		}
		documents, _ := jsonval.ParseYAML(text)
		hasMetadata := false
		for _, document := range documents {
			if document == nil {
				continue
			}
			object, _ := document.(approval.Args)
			metadata, ok := object["metadata"].(approval.Args)
			hasMetadata = hasMetadata || ok
			objects = append(objects, approval.Args{
				"kind":      object["kind"],
				"name":      metadata["name"],
				"namespace": metadata["namespace"],
			})
		}
		if hasMetadata {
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
	const minStepChars = 50
	title := stepTitle
	if hideEdits {
		title = stepTitleHidingEdit
	}
	var titles []string
	for _, r := range card.Steps {
		titles = append(titles, title(r, max(maxTitleChars/len(card.Steps), minStepChars)))
	}
	if !card.Shared() {
		return titles[0]
	}
	return plaintext.Clip(fmt.Sprintf("%d steps: %s", len(titles), strings.Join(titles, ", ")), maxTitleChars)
}

// headerOf is the title at the top of a card. For a shared card it lists only the tools, since the steps follow.
func headerOf(card *approval.Card) string {
	if !card.Shared() {
		return HeadlineOf(card.Steps[0])
	}
	var tools []string
	for _, r := range card.Steps {
		tools = append(tools, VisibleExcerpt(r.Tool, maxToolChars))
	}
	return plaintext.Clip(fmt.Sprintf("%d steps: %s", len(tools), strings.Join(slices.Compact(tools), ", ")), maxHeader)
}

// actionAndTarget names a step by its tool and its target alone, in at most limit characters.
func actionAndTarget(r *approval.View, limit int) string {
	words := targetOf(r.Args).words
	return VisibleExcerpt(strings.Join(append([]string{r.Tool}, words...), " "), limit)
}

// stepTitle names a step's call as it would run now, with any edit, in at most limit characters.
func stepTitle(r *approval.View, limit int) string {
	return headline(r.Tool, r.Args, r.Digest, limit)
}

// stepTitleHidingEdit is stepTitle for readers outside the card's channel. It names an edited step by its tool alone,
// because they may not see the new arguments, and the agent's own are no longer what runs.
func stepTitleHidingEdit(r *approval.View, limit int) string {
	if r.Proposed != nil {
		return VisibleExcerpt(r.Tool, limit)
	}
	return stepTitle(r, limit)
}
