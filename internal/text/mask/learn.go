package mask

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// This file adds secrets to a Mask's Values. A secret is learnt where its key or its shape gives it away. It is then
// masked wherever else it appears, such as in an error message or in the model's answer.

const (
	// maxNesting is how many times a string inside a string is parsed in search of secrets.
	maxNesting = 3
	// maxValues bounds the secrets that are remembered. A long secret is kept in pieces, each of which counts.
	maxValues = 4096
	// maxEncodedSecret is the length in bytes of the longest secret whose URL and base64 forms are learnt too.
	maxEncodedSecret = 512
)

// Learn returns a Mask that also knows the secrets in a JSON value. It learns only those that are unlikely to be
// anything else, so that a log line cannot hide a deployment's name.
func (m Mask) Learn(value any) Mask {
	l := newLearner(m)
	l.walk(value, 0)
	return m.With(Mask{Values: l.found})
}

// LearnArgs is [Mask.Learn] that also adds to Keys the names which the schema declares secret. declared must not
// be nil.
func (m Mask) LearnArgs(args jsonval.Object, declared *schema.Schema) Mask {
	return m.With(Mask{Keys: declared.SecretNames(args)}).Learn(args)
}

// WithSecrets returns a Mask that also knows these secrets, even if they read like ordinary words. It skips any that
// is shorter than four bytes, or is a placeholder such as null or $TOKEN.
func (m Mask) WithSecrets(secrets ...string) Mask {
	const certain = true
	l := newLearner(m)
	for _, secret := range secrets {
		l.add(secret, certain)
	}
	return m.With(Mask{Values: l.found})
}

// WithSecretsOf returns a Mask for the text that goes with some values, such as a call's reason or its result.
// It also hides each secret that m hides in those values, even one that reads like an ordinary word.
func (m Mask) WithSecretsOf(values ...any) Mask {
	var secrets []string
	for _, value := range values {
		m.Find(value).eachSecret(value, func(secret string) { secrets = append(secrets, secret) })
	}
	return m.WithSecrets(secrets...)
}

// Recent returns a Mask that keeps only the latest 4096 Values.
func (m Mask) Recent() Mask {
	return Mask{Keys: m.Keys, Values: m.Values[max(0, len(m.Values)-maxValues):]}
}

// learner collects the secrets that a Mask should remember.
type learner struct {
	walker *walker
	found  []string // the new Values
	// YAML aliases can repeat a text many times. These two see that each is dealt with only once.
	parsed map[string]bool // the strings that have been parsed as YAML
	added  map[string]bool // the secrets that have been added to found
}

func newLearner(m Mask) *learner {
	l := &learner{parsed: map[string]bool{}, added: map[string]bool{}}
	// The walker gets none of m's Values, since only new secrets are of interest.
	l.walker = &walker{mask: Mask{Keys: m.Keys}, onSecret: l.add}
	return l
}

// walk learns the secrets that masking finds in a value. It then parses the YAML and JSON inside the value's
// strings, and learns from those too. nesting counts the strings that were parsed to reach this value.
func (l *learner) walk(value any, nesting int) {
	l.walker.findInValue(value, surroundings{}) // calls l.add for each secret
	if nesting < maxNesting {
		l.descend(value, nesting)
	}
}

// descend looks at every depth of a value for secrets that are encoded: in a string that holds YAML or JSON, or in
// the base64 data of a Kubernetes Secret.
func (l *learner) descend(value any, nesting int) {
	for _, child := range jsonval.Children(value) {
		l.descend(child, nesting)
	}
	switch v := value.(type) {
	case string:
		if !l.parsed[v] && l.mayNestSecret(v) {
			l.parsed[v] = true
			documents, _ := jsonval.ParseYAML(v)
			// A document that is only a string or a number has no keys, and its text has already been read.
			structured := slices.DeleteFunc(documents, func(d any) bool { return scalarText(d) != "" })
			l.walk(structured, nesting+1)
		}
	case jsonval.Object:
		if isKubernetesSecret(v) {
			l.addDecoded(v["data"])
		}
	}
}

// nestingKey fits a key and its colon, if what follows is a line break, a {, a [, YAML's alias sign *, or the word
// "secret", as in "kind: Secret".
var nestingKey = lazy.Regexp(`(?i)([\w.-]{1,120})\\?["']?:\s*(?:\n|[{\[*]|\\?["']?secret\b)`)

// mayNestSecret reports whether text is worth parsing as YAML, which costs far more than this check. It is if a secret
// key has a structure under it, or if the text may hold a Kubernetes Secret or one of AWS's SecureString parameters.
func (l *learner) mayNestSecret(text string) bool {
	if strings.Contains(text, "SecureString") {
		return true
	}
	for rest := text; ; {
		colon := strings.IndexByte(rest, ':')
		if colon < 0 {
			return false
		}
		before := strings.TrimRight(rest[max(0, colon-maxKeyLength):colon], `"'\`)
		endsWord := func(r rune) bool { return r > unicode.MaxASCII || !isWordByte(byte(r)) }
		key := before[strings.LastIndexFunc(before, endsWord)+1:] // the last word before the colon
		if key == "kind" || l.walker.mask.SecretKey(key) {
			if nestingKey().MatchString(key + rest[colon:min(colon+20, len(rest))]) {
				return true
			}
		}
		rest = rest[colon+1:]
	}
}

// add notes a secret in the forms that it takes when it is quoted, indented or encoded. Unless certain is set,
// it keeps only what is unlikely to be anything else.
func (l *learner) add(secret string, certain bool) {
	secret = strings.TrimSpace(secret)
	multiline := strings.Contains(secret, "\n")
	if len(secret) < minSecret || len(l.found) >= maxValues || l.added[secret] || isPlaceholder(secret) {
		return
	}
	if !certain && !multiline && !isDistinctive(secret) {
		return
	}
	l.added[secret] = true
	var forms []string
	if certain || !multiline {
		forms = plainAndEscaped(secret)
	}
	if len(secret) >= minEmbeddedSecret && len(secret) <= maxEncodedSecret && !multiline {
		forms = append(forms, url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
		if plain, err := url.PathUnescape(secret); err == nil {
			forms = append(forms, plain)
		}
	}
	// A secret of several lines may be indented differently elsewhere, so each line is also learnt alone.
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if multiline && isDistinctive(line) {
			forms = append(forms, line)
		}
	}
	for _, form := range slices.Compact(forms) {
		parts := cutIntoPieces(form)
		room := max(maxValues-len(l.found), 0)
		l.found = append(l.found, parts[:min(len(parts), room)]...)
	}
}

// plainAndEscaped returns text, and text as it stands inside a JSON string.
func plainAndEscaped(text string) []string { return []string{text, jsonEscaped(text)} }

// addDecoded learns the base64 values in a Kubernetes Secret's data in their decoded form.
func (l *learner) addDecoded(data any) {
	for _, value := range jsonval.Children(data) {
		plain, err := base64.StdEncoding.DecodeString(jsonval.StringOrJSON(value))
		if err != nil || !utf8.Valid(plain) {
			continue
		}
		const certain = false // a Secret also holds ordinary words, such as a user's name
		l.add(string(plain), certain)
		l.walker.findInValue(string(plain), surroundings{}) // it may be a whole file, with secrets of its own
	}
}
