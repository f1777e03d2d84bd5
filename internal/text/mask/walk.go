package mask

import (
	"encoding/json"
	"slices"
	"sort"
	"strings"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// finder works out what a Mask hides in a JSON value.
type finder struct {
	mask    Mask
	known   *index   // finds the Mask's Values in a text
	judging *judging // nil unless the masks are being judged
	// found, if set, is called with each secret that is found other than through the Mask's Values. certain says
	// that it may be learnt even if it reads like an ordinary word.
	found func(secret string, certain bool)
}

func (m Mask) finder() *finder { return &finder{mask: m, known: newIndex(m.Values)} }

// judging collects what decides whether a call's masks are sure.
type judging struct {
	hides    bool                // whether anything is masked
	doubtful map[string]bool     // by argument
	assigned map[string][]string // the arguments in which each variable is given a masked value
	used     map[string]bool     // the variables that are used other than as a secret
}

func (k *finder) value(value any, at place) *Hidden {
	switch v := value.(type) {
	case string:
		return k.text(v, at, nil)
	case float64, json.Number:
		if text := jsonval.Text(v); !isCount(text, at) {
			return k.text(text, at, nil)
		}
	case []any:
		return k.list(v, at)
	case jsonval.Object:
		return k.object(v, at)
	}
	return nil
}

// isCount reports whether a number under a key that only may hold a secret is a count. It is if the key is plural,
// as bonus_tokens is, or if the number is short and no PIN.
func isCount(number string, at place) bool {
	return at.secrecy <= likely && at.secrecy > ordinary && (strings.HasSuffix(at.key, "s") || len(number) < 6 && !strings.EqualFold(at.key, "pin"))
}

func (k *finder) object(object jsonval.Object, at place) (hidden *Hidden) {
	for key, child := range object {
		inner := k.mask.byFile(at.within(object, key, k.mask.strengthIn(object, key, at.secrecy)), child)
		// Digits under "pin" are a secret, though a short number would otherwise pass for a name or a count.
		if strings.EqualFold(key, "pin") && inner.secrecy == likely && strings.Trim(scalarText(child), "0123456789") == "" {
			inner.secrecy = declared
		}
		var member *Hidden
		if text, isText := child.(string); isText && key == "patch" && isKubernetesSecret(object) {
			member = k.text(text, inner, secretData(text))
		} else if rows, isList := child.([]any); isList && key != "columns" && object["columns"] != nil {
			member = k.rows(rows, object["columns"], inner)
		} else {
			member = k.value(child, inner)
		}
		inKey := k.text(key, place{argument: inner.argument}, nil)
		hidden = hidden.withMember(key, inKey.Spans(), member)
	}
	return hidden
}

// list reads a list, which may be the words of a command.
func (k *finder) list(items []any, at place) (hidden *Hidden) {
	secrets := k.secretsInWords(at.program, items)
	for i, item := range items {
		if text, isText := item.(string); isText {
			own := at
			if i == 1 && len(items) == 2 && at.secrecy == ordinary && k.mask.SecretKey(scalarText(items[0])) { // a name and its value
				own.secrecy = possible
				own.guessed = true
			}
			hidden = hidden.withItem(i, k.text(text, own, secrets[i]))
		} else {
			hidden = hidden.withItem(i, k.value(item, at))
		}
	}
	return hidden
}

// secretsInWords finds the secrets in each item of a list that is read as a command. program is its first word, if that is given apart.
func (k *finder) secretsInWords(program string, items []any) map[int][]finding {
	var c command
	var starts []int // of each item, as if they stood in one line
	secrets := map[int][]finding{}
	length := 0
	for i, item := range items {
		text, _ := item.(string)
		if i > 0 && strings.HasPrefix(c.words[i-1].text, "-") && !strings.HasPrefix(text, "-") {
			if flag := c.words[i-1].text; !strings.Contains(flag, "=") && !isSwitch(flag) && isSecret(text, k.mask.strengthOf(flag)) {
				secrets[i] = []finding{{end: len(text), trust: trustOfWord(text)}}
			}
		}
		c.words = append(c.words, word{text, length})
		starts = append(starts, length)
		length += len(text) + 1
	}
	if program != "" {
		// The start -1 puts the program before every item, since it is in none of them.
		c.words = slices.Insert(c.words, 0, word{program, -1})
	}
	for _, secret := range c.secrets() {
		if i := sort.SearchInts(starts, secret.start+1) - 1; i >= 0 && isSecret(secret.text, strong) {
			start := secret.start - starts[i]
			secrets[i] = append(secrets[i], finding{start: start, end: start + len(secret.text), trust: trustOfWord(secret.text)})
		}
	}
	return secrets
}

// text reads one string. more are secrets in it that its surroundings give away.
func (k *finder) text(text string, at place, more []finding) *Hidden {
	if isSecret(text, at.secrecy) {
		return k.whole(text, at)
	}
	s := k.mask.scan(text, at.reading(text))
	s.findings = append(s.findings, more...)
	if len(s.findings) == 0 && isConnectionKey(at.key) && holdsRandomText(text) {
		return k.whole(text, at)
	}
	if k.found != nil {
		for _, f := range s.findings {
			k.found(text[f.start:f.end], f.certain)
		}
	}
	findings := k.find(s)
	if j := k.judging; j != nil {
		s.usedVariables(j.used)
		for _, f := range findings {
			j.hides = true
			j.doubtful[at.argument] = j.doubtful[at.argument] || f.trust == doubtful || f.trust == sureAsData && s.reading != asData
			j.assigned[f.variable] = append(j.assigned[f.variable], at.argument)
		}
	}
	return inSpans(spansOf(findings))
}

// whole hides a value that is a secret from end to end.
func (k *finder) whole(secret string, at place) *Hidden {
	if k.found != nil {
		k.found(secret, at.secrecy >= strong && !lettersOnly(secret))
	}
	if j := k.judging; j != nil {
		j.hides = true
		j.doubtful[at.argument] = j.doubtful[at.argument] || at.guessed && trustOf(strings.TrimSpace(secret)) != sure
		j.assigned[at.key] = append(j.assigned[at.key], at.argument)
	}
	return inSpans([]Span{{0, len(secret)}})
}

// find adds the known secrets to what a scan found. One that is known only from elsewhere is doubtful.
func (k *finder) find(s *scan) []finding {
	own := spansOf(s.findings)
	findings := s.findings
	k.known.each(s.text, func(start, end int) {
		for len(own) > 0 && own[0].End < end {
			own = own[1:]
		}
		switch last := len(findings) - 1; {
		case len(own) > 0 && own[0].Start <= start: // the scan has already found all of it
		case last >= len(s.findings) && start <= findings[last].end: // it overlaps or touches the known secret before it
			findings[last].end = max(findings[last].end, end)
		default:
			findings = append(findings, finding{start: start, end: end})
		}
	})
	return findings
}

func holdsRandomText(text string) bool {
	parts := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(";=:@/,&? ", r) })
	return slices.ContainsFunc(parts, func(part string) bool { return looksRandom(part) && !resourceName().MatchString(part) })
}

// lettersOnly reports whether a value could be a name or a word, and has no digit to set it apart from one.
func lettersOnly(value string) bool {
	return looksLikeName(value) && !strings.ContainsAny(value, "0123456789 ")
}
