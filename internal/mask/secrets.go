package mask

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/jsonval"
)

var (
	// A key is secret when it ends in one of these, whatever its case and separators.
	passwordEndings = []string{"password", "passwords", "passwd", "passphrase"}
	secretEndings   = []string{
		"secret", "token", "authorization", "credential", "credentials", "cookie", "apikey", "apikeys", "appkey", "privatekey",
		"accesskey", "secretkey", "secretkeybase", "signingkey", "encryptionkey", "licensekey", "accountkey", "clientkey", "clientkeydata",
	}
	// Under a secret key, these point at a secret rather than hold one.
	referenceEndings = []string{"name", "ref", "path", "mode", "namespace", "type"}

	variable = regexp.MustCompile(`^\$(?:\{\w+\}|[A-Z_]*)$`)
)

// SecretKey reports whether a key of this name holds a secret.
func (m Mask) SecretKey(key string) bool {
	squashed := squash(key)
	return endsIn(squashed, secretEndings) || squashed == "secrets" || squashed == "tokens" || m.passwordKey(key)
}

func (m Mask) passwordKey(key string) bool {
	squashed, lastWord := squash(key), strings.ToLower(key[strings.LastIndexAny(key, "_-.")+1:])
	return endsIn(squashed, passwordEndings) || lastWord == "pass" || lastWord == "pwd" && key != "PWD" ||
		key != "" && slices.ContainsFunc(m.Keys, func(own string) bool { return squash(own) == squashed })
}

// secretIn reports whether the member key of parent is a secret, given whether parent is.
func (m Mask) secretIn(parent any, key string, parentSecret bool) bool {
	object, _ := parent.(jsonval.Object)
	return parentSecret && !endsIn(squash(key), referenceEndings) ||
		m.SecretKey(key) ||
		strings.EqualFold(key, "value") && m.SecretKey(pairName(object)) ||
		(key == "data" || key == "stringData") && isKubernetesSecret(object)
}

// pairName is the name in an object such as {"name": "DB_PASSWORD", "value": …}.
func pairName(object jsonval.Object) string {
	for _, key := range []string{"name", "key", "Name", "Key"} {
		if name, ok := object[key].(string); ok {
			return name
		}
	}
	return ""
}

// secretFlag reports whether a list's item is a flag, such as --password, whose value is the next.
func (m Mask) secretFlag(item any) bool {
	flag, _ := item.(string)
	return strings.HasPrefix(flag, "--") && keyBefore(flag) == flag && m.SecretKey(flag)
}

// placeholder reports whether a value in a secret's place is plainly not one.
// A command substitution is not: it is something that will run.
func placeholder(value string) bool {
	return value == "" || value == "true" || value == "false" || value == "null" || variable.MatchString(value) ||
		strings.HasPrefix(value, Mark) || strings.HasPrefix(value, "$(") || strings.HasPrefix(value, "${{") || strings.HasPrefix(value, "`")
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
