package approval

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// A key is secret when it ends in one of these, whatever its case and separators.
	secretEndings = []string{
		"password", "passwords", "passwd", "passphrase", "secret", "token", "authorization", "credential", "credentials",
		"cookie", "apikey", "apikeys", "privatekey", "accesskey", "secretkey", "signingkey", "encryptionkey",
		"licensekey", "accountkey", "clientkey", "clientkeydata",
	}
	// Under a secret key, these point at a secret rather than hold one.
	referenceEndings = []string{"name", "ref", "path", "mode", "namespace", "type"}

	// Each shape starts with a literal, which keeps the search fast. The last group is the secret.
	tokenShapes = []*regexp.Regexp{
		regexp.MustCompile(`xox[abeprs]-[A-Za-z0-9-]{10,}`),
		regexp.MustCompile(`xapp-[A-Za-z0-9-]{10,}`),
		regexp.MustCompile(`gh[oprsu]_[A-Za-z0-9]{20,}`),
		regexp.MustCompile(`github_pat_\w{20,}`),
		regexp.MustCompile(`glpat-[\w-]{16,}`),
		regexp.MustCompile(`A(?:KIA|SIA)[A-Z0-9]{16}`),
		regexp.MustCompile(`AIza[\w-]{30,}`),
		regexp.MustCompile(`sk_(?:live|test)_[A-Za-z0-9]{16,}`),
		regexp.MustCompile(`sk-(?:(?:proj|ant)-[\w-]{20,}|[A-Za-z0-9]{32,})`),
		regexp.MustCompile(`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`),
		regexp.MustCompile(`Bearer +([\w.~+/=-]{16,})`),
		regexp.MustCompile(`hooks\.slack\.com/services/([\w/]{20,})`),
		regexp.MustCompile(`://[^/\s:@"']*:([^/\s"]+)@`),
		regexp.MustCompile(`://([\w-]{16,})@`),
		regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,\\]|-\w)*(?:-----END [A-Z ]*PRIVATE KEY-----)?`),
	}
	// What follows "password:" or "password=". The first group that matched is the secret.
	assigned = regexp.MustCompile(`^[ \t]*(?:(?:Bearer|Basic|Token|token) +)?(?:"((?:[^"\\\n]|\\.)*)"|\\"([^"\\\n]*)\\"|'([^'\n]*)'|([^\s"'\\&,;{}\[\]()<>|=:][^\s"'\\&,;{}\]()<>|]*))`)
	// In "invalid token: expired" the last word is masked, but is not then hunted elsewhere.
	plainWord = regexp.MustCompile(`^[A-Z]?[a-z]{0,11}\.?$`)
	variable  = regexp.MustCompile(`^\$(?:\{\w+\}|[A-Z_]*)$`)
)

// SecretKey reports whether a key of this name holds a secret.
func (m Mask) SecretKey(key string) bool {
	key = squash(key)
	return endsIn(key, secretEndings) || key == "pwd" || key == "pass" ||
		key != "" && slices.ContainsFunc(m.Keys, func(own string) bool { return squash(own) == key })
}

// secretIn reports whether the member key of parent is a secret, given whether parent is.
func (m Mask) secretIn(parent any, key string, parentSecret bool) bool {
	object, _ := parent.(Args)
	name, _ := object["name"].(string)
	return parentSecret && !endsIn(squash(key), referenceEndings) ||
		m.SecretKey(key) ||
		key == "value" && m.SecretKey(name) ||
		(key == "data" || key == "stringData") && isKubernetesSecret(parent)
}

func isKubernetesSecret(value any) bool {
	object, _ := value.(Args)
	kind, _ := object["kind"].(string)
	return strings.EqualFold(kind, "secret")
}

// spotted finds the secrets that text gives away by itself: token shapes, and
// values assigned to a secret key.
func (m Mask) spotted(text string) (spans []Span) {
	for _, shape := range tokenShapes {
		for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
			spans = append(spans, Span{match[len(match)-2], match[len(match)-1]})
		}
	}
	for i := 0; i < len(text); i++ {
		if text[i] != ':' && text[i] != '=' || !m.SecretKey(keyBefore(text[:i])) {
			continue
		}
		match := assigned.FindStringSubmatchIndex(text[i+1:])
		for group := 2; group < len(match); group += 2 {
			if match[group] < match[group+1] {
				spans = append(spans, Span{i + 1 + match[group], i + 1 + match[group+1]})
			}
		}
		if match != nil {
			i += match[1]
		}
	}
	return slices.DeleteFunc(spans, func(s Span) bool { return placeholder(text[s.Start:s.End]) })
}

// keyBefore returns the word that text ends in, past closing quotes and spaces.
func keyBefore(text string) string {
	text = strings.TrimRight(text[max(0, len(text)-80):], "\"'\\ ")
	start := len(text)
	for start > 0 && (alphanumeric(text[start-1]) || text[start-1] == '_' || text[start-1] == '-') {
		start--
	}
	return text[start:]
}

// placeholder reports whether a value in a secret's place is plainly not one.
func placeholder(value string) bool {
	return value == "true" || value == "false" || value == "null" ||
		strings.HasPrefix(value, MaskMark) || variable.MatchString(value)
}

// mayHideSecret reports whether parsing text could find a secret that spotted
// would not. Parsing costs far more than looking.
func (m Mask) mayHideSecret(text string) bool {
	if !strings.Contains(text, ":") {
		return false
	}
	squashed := squash(text)
	mentions := func(word string) bool { return strings.Contains(squashed, squash(word)) }
	return slices.ContainsFunc(secretEndings, mentions) || slices.ContainsFunc(m.Keys, mentions)
}

// squash lowers a name's case and drops its separators.
func squash(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == '.' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

func endsIn(word string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) })
}

func alphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
