package mask

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/schema"
)

// maxNesting is how many times a string inside a string is parsed in search of secrets.
const maxNesting = 3

// A plain word in a secret's place, as in "id-token: write", is masked there but
// not hunted elsewhere, where it would hide what an approver needs. A password is hunted all the same.
var plainWord = regexp.MustCompile(`^[A-Z]?[a-z]{0,11}\.?$`)

// Learn returns a Mask that also knows the secrets in a JSON value.
func (m Mask) Learn(value any) Mask {
	l := newLearner(m)
	l.walk(value, "", false, 0)
	if len(l.found) == 0 {
		return m
	}
	return m.With(Mask{Values: l.found})
}

// LearnArgs is Learn, helped by what the schema marks as secret.
func (m Mask) LearnArgs(args jsonval.Object, declared *schema.Schema) Mask {
	return m.With(Mask{Keys: declared.SecretNames(args)}).Learn(args)
}

// Knowing returns a Mask that also knows these secrets.
func (m Mask) Knowing(secrets ...string) Mask {
	l := newLearner(m)
	for _, secret := range secrets {
		l.add(secret)
	}
	return m.With(Mask{Values: l.found})
}

type learner struct {
	mask  Mask
	found []string
	// YAML aliases can repeat a text many times, and each is dealt with once.
	searched map[nestedText]bool
	added    map[string]bool
}

type nestedText struct {
	text    string
	nesting int
}

func newLearner(m Mask) *learner {
	return &learner{mask: m, searched: map[nestedText]bool{}, added: map[string]bool{}}
}

// walk searches the value that stands under key.
func (l *learner) walk(value any, key string, secret bool, nesting int) {
	if text := scalarText(value); secret && text != "" {
		if !plainWord.MatchString(text) || l.mask.passwordKey(key) || nesting == 0 && l.mask.SecretKey(key) {
			l.add(text)
		}
		return
	}
	switch v := value.(type) {
	case string:
		l.search(v, nesting)
	case []any:
		for i, child := range v {
			if i > 0 && l.mask.secretFlag(v[i-1]) {
				l.walk(child, jsonval.Text(v[i-1]), true, nesting)
			} else {
				l.walk(child, key, secret, nesting)
			}
		}
	case jsonval.Object:
		for name, child := range v {
			prose := nesting > 0 && !secret && strings.Contains(name, " ")
			if name == "value" {
				key = pairName(v)
			} else {
				key = name
			}
			l.walk(child, key, !prose && l.mask.secretIn(v, name, secret), nesting)
			if text, isText := child.(string); isText && isKubernetesSecret(v) {
				l.search("kind: Secret\n"+text, maxNesting) // it may be a patch to that Secret
			} else if name == "data" && isKubernetesSecret(v) {
				l.addDecoded(child)
			}
		}
	}
}

func (l *learner) search(text string, nesting int) {
	if l.searched[nestedText{text, nesting}] {
		return
	}
	l.searched[nestedText{text, nesting}] = true
	for _, span := range l.mask.spotted(text) {
		found, before := text[span.Start:span.End], text[max(0, span.Start-80):span.Start]
		password := strings.HasPrefix(text[span.End:], "@") || l.mask.passwordKey(keyBefore(strings.TrimRight(before, `="' `)))
		if password || !plainWord.MatchString(found) {
			l.add(found)
		}
	}
	if nesting < maxNesting && l.mask.mayHideSecret(text) {
		documents, _ := jsonval.ParseYAML(text)
		l.walk(documents, "", false, nesting+1)
	}
}

// mayHideSecret reports whether text is worth parsing, which costs far more than looking.
func (m Mask) mayHideSecret(text string) bool {
	if !strings.Contains(text, ":") {
		return false
	}
	squashed := squash(text)
	mentions := func(word string) bool { return strings.Contains(squashed, squash(word)) }
	return mentions("pass") || slices.ContainsFunc(secretEndings, mentions) || slices.ContainsFunc(m.Keys, mentions)
}

// add notes a secret in the forms it takes when it is quoted, indented or encoded.
func (l *learner) add(secret string) {
	secret = strings.TrimSpace(secret)
	if len(secret) < minSecret || placeholder(secret) || l.added[secret] {
		return
	}
	l.added[secret] = true
	l.found = append(l.found, withQuoted(secret)...)
	if len(secret) >= minEmbeddedSecret && len(secret) <= 512 {
		l.found = append(l.found, url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
		if plain, err := url.PathUnescape(secret); err == nil && len(plain) >= minSecret {
			l.found = append(l.found, plain)
		}
	}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= minEmbeddedSecret {
			l.found = append(l.found, line)
		}
	}
}

// withQuoted returns text, and text as it stands inside a JSON string.
func withQuoted(text string) []string {
	literal := jsonval.Compact(text)
	return []string{text, literal[1 : len(literal)-1]}
}

func (l *learner) addDecoded(data any) {
	for key, value := range jsonval.Children(data) {
		if plain, err := base64.StdEncoding.DecodeString(jsonval.Text(value)); err == nil && utf8.Valid(plain) {
			l.walk(string(plain), key, true, maxNesting)
		}
	}
}
