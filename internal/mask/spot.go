package mask

import (
	"regexp"
	"slices"
	"strings"
)

const (
	quoted = `"((?:[^"\\\n]|\\.)*)"|\\"([^"\\\n]*)\\"|'([^'\n]*)'`
	scheme = `^[ \t]*(?:(?:Bearer|Basic|Token|token) +)?`
	pemGap = `(?:\s|\\[rn])*`
)

// In each pattern, the last group that matched is the secret.
var (
	// Each shape starts with a literal, which keeps the search fast.
	tokenShapes = []*regexp.Regexp{
		regexp.MustCompile(`xox[abeprs]-[A-Za-z0-9-]{10,}`),
		regexp.MustCompile(`xapp-[A-Za-z0-9-]{10,}`),
		regexp.MustCompile(`gh[oprsu]_[A-Za-z0-9]{20,}`),
		regexp.MustCompile(`github_pat_\w{20,}`),
		regexp.MustCompile(`glpat-[\w-]{16,}`),
		regexp.MustCompile(`A[KS]IA[A-Z0-9]{16}`),
		regexp.MustCompile(`AIza[\w-]{30,}`),
		regexp.MustCompile(`sk_(?:live|test)_[A-Za-z0-9]{16,}`),
		regexp.MustCompile(`sk-(?:(?:proj|ant)-[\w-]{20,}|[A-Za-z0-9]{32,})`),
		regexp.MustCompile(`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`),
		regexp.MustCompile(`Bearer +([\w.~+/=-]{16,})`),
		regexp.MustCompile(`hooks\.slack\.com/services/([\w/]{20,})`),
		regexp.MustCompile(`://[^/\s:@"']*:([^/\s"]+)@`),
		regexp.MustCompile(`://([\w-]{16,})@`),
		regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----(?:` + pemGap + `(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [\w,-]+))*` +
			`(?:` + pemGap + `[A-Za-z0-9+/=]*` + pemGap + `-----END [A-Z ]*PRIVATE KEY-----)?`),
	}
	// What follows "password:", "password=", "?password=" and "--password ".
	afterColon  = regexp.MustCompile(scheme + `(?:` + quoted + `|([^\s"'\\&,;{}\[\]()<>|=:][^\s"'\\,;{}\]()<>|]*))`)
	afterEquals = regexp.MustCompile(scheme + `(?:` + quoted + `|([^\s"'\\=>][^\s"'\\]*[^\s"'\\,;)]|\w))`)
	inQuery     = regexp.MustCompile(`^([^\s"'\\&;#<>)]+)`)
	afterFlag   = regexp.MustCompile(`^ *(?:` + quoted + `|([^\s"'\\<>|;&-][^\s"'\\]*))`)

	envName = regexp.MustCompile(`name"?: *["']?([\w.-]+)["']?,?\s+"?value"?$`)
)

// spotted finds the secrets that text gives away by itself, without parsing it,
// so that it works on broken YAML and inside shell commands.
func (m Mask) spotted(text string) []Span {
	spans := m.assigned(text)
	for _, shape := range tokenShapes {
		for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
			if !strings.HasPrefix(text[match[1]:], "sha256:") { // an image's tag before its digest is no password
				spans = append(spans, Span{match[len(match)-2], match[len(match)-1]})
			}
		}
	}
	from := 0
	for document := range strings.SplitAfterSeq(text, "\n---") {
		if secretKind.MatchString(document) {
			spans = append(append(spans, flowSecrets(document, from)...), blockSecrets(document, from)...)
		}
		from += len(document)
	}
	return slices.DeleteFunc(spans, func(s Span) bool { return placeholder(text[s.Start:s.End]) })
}

// lastGroup is the span of a match's last group, moved by offset; empty if there is none.
func lastGroup(match []int, offset int) Span {
	for group := len(match) - 2; group >= 2; group -= 2 {
		if match[group] >= 0 {
			return Span{offset + match[group], offset + match[group+1]}
		}
	}
	return Span{}
}

// assigned finds the values given to secret keys.
func (m Mask) assigned(text string) (spans []Span) {
	flags := strings.Contains(text, "--")
	for i := 1; i < len(text); i++ {
		if text[i] != ':' && text[i] != '=' && (text[i] != ' ' || !flags || !alphanumeric(text[i-1])) {
			continue
		}
		key, pattern := keyBefore(text[:i]), afterColon
		if key == "value" { // an env entry, whose name came just before
			if name := envName.FindStringSubmatch(text[max(0, i-160):i]); name != nil {
				key = name[1]
			}
		}
		if text[i] == ' ' && !strings.HasPrefix(key, "--") || !m.SecretKey(key) {
			continue
		}
		switch {
		case text[i] == ' ':
			pattern = afterFlag
		case text[i] == '=' && i > len(key) && strings.ContainsRune("?&;", rune(text[i-len(key)-1])):
			pattern = inQuery
		case text[i] == '=' && text[i-1] != ' ' && strings.HasPrefix(text[i+1:], " "):
			continue // in a shell, that sets it to nothing and runs what follows
		case text[i] == '=':
			pattern = afterEquals
		}
		span := lastGroup(pattern.FindStringSubmatchIndex(text[i+1:]), i+1)
		// token = os.environ[…] is a program's text, not a secret.
		if code := text[i-1] == ' ' && strings.ContainsAny(text[span.Start:span.End], "(["); !code || text[span.Start-1] != ' ' {
			spans = append(spans, span)
		}
		i = max(i, span.End-1)
	}
	return spans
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
