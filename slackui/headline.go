package slackui

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/plaintext"
)

var (
	// A target goes into notifications, so it is held to what cannot be markup or a link.
	safeTarget = regexp.MustCompile(`^[\pL\pN_./-][\pL\pN_./=+-]*(?::[\pL\pN_.-]+)?$`)
	targetKeys = []string{"name", "deployment", "pod", "service", "path", "file", "filename", "table", "host", "target", "id"}
)

// headline names a call's action and its target, such as "scale web in prod".
func headline(tool string, args approval.Args) string {
	text := func(object approval.Args, key string) string {
		value, given := object[key]
		if s := jsonval.Text(value); given && isScalar(value) && value != nil && len(s) < 300 && safeTarget.MatchString(s) && plaintext.Spell(s) == s {
			if runes := []rune(s); len(runes) > 48 {
				return "…" + string(runes[len(runes)-47:])
			}
			return s
		}
		return ""
	}
	subject := subjectOf(args)
	keys := slices.Clone(targetKeys)
	for _, key := range slices.Sorted(maps.Keys(subject)) {
		lower := strings.ToLower(key)
		if slices.ContainsFunc([]string{"name", "id", "number", "key", "branch"}, func(s string) bool { return strings.HasSuffix(lower, s) }) {
			keys = append(keys, key)
		}
	}
	target, place := "", text(subject, "namespace")
	if i := slices.IndexFunc(keys, func(key string) bool { return subject[key] != nil }); i >= 0 {
		target = text(subject, keys[i])
	}
	if repo := text(subject, "repo"); repo != "" {
		place = strings.TrimPrefix(text(subject, "owner")+"/"+repo, "/")
	}
	if len(subject) == 1 && target == "" && place == "" {
		target = text(subject, slices.Collect(maps.Keys(subject))[0])
	}
	words := []string{excerpt(cmp.Or(strings.TrimSpace(tool), "(unnamed tool)"), 64), text(subject, "kind"), target}
	if place != "" {
		words = append(words, "in", place)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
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

func headlineOf(r *approval.View) string { return headline(r.Tool, r.Args) }
