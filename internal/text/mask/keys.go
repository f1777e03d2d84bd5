package mask

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file judges a key by its name: how surely does DB_PASSWORD, sort_key or clientSecret hold a secret? Start with
// strengthOf. It splits the name into words, and looks them up in the lists below.

// strength is how surely a key's name says that its value is a secret. The comment on each level says when the value
// counts as one. isSecret applies that to a value.
type strength int

const (
	ordinary  strength = iota // never
	possible                  // only if the value looks random, as in STRIPE_KEY beside SORT_KEY
	ambiguous                 // unless the value could be the name of a resource, as in "secret: db-7f9c2b"
	likely                    // unless the value looks like a name, as in "invalid token: payments-api"
	strong                    // unless the value is plainly no secret, such as NULL or $VARIABLE
	declared                  // always: a schema, the configuration or a Kubernetes Secret says so
)

// wordSet makes a set of the words in a text, which white space separates.
func wordSet(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

var (
	// Every built-in secret key holds one of these, so a key with none is ruled out quickly.
	keyStems = []string{
		"pass", "pw", "pswd", "token", "secret", "key", "auth", "cred",
		"cookie", "pin", "salt", "psk", "dsn", "conn", "session", "pat",
	}

	// These may follow a key without changing what it holds, as in SMTP_PASSWORD_OLD.
	qualifiers = wordSet(`old new prev previous current next value val string str text plain plaintext raw binary b64 base64 hex hash hashed
		enc encrypted data pem json prod production staging stage dev test live primary secondary backup confirm confirmation v base`)
	passwordWords   = wordSet("pass pw pwd pswd passwd passcode psk masterauth rootpw bindpw")
	passwordEndings = []string{"password", "passwords", "passwd", "passphrase"}
	// These make a key that ends in "pass" or "pwd" no password. Some are the last word, as in "bypass". The others
	// stand before it, as in proxy_pass.
	notPasswords = wordSet(`bypass compass surpass overpass underpass trespass encompass multipass askpass oldpwd lowpass highpass
		proxy fastcgi uwsgi scgi grpc memcached first second single multi render low high`)
	// Before "key" or "secret", these make it a credential.
	credentialKinds = wordSet(`api app application private access secret signing encryption crypto license licence account client master
		shared session auth subscription integration consumer hmac jwt webhook oauth cookie`)
	// Before "key" or "token", these make it an identifier.
	identifierKinds = wordSet(`public pub idempotency primary foreign partition sort range hash cache object s3 issue project row dedup host
		page next continuation pagination sync cursor max min num input output total`)
	// These begin a line of a program, such as "if token:".
	conditionWords = wordSet("if elif while for unless")
	// Under a secret key, these point at a secret rather than hold one.
	referenceWords = wordSet("name ref path file mode namespace type id arn url host version")
	// After a secret key's name, these make it a fact about a secret, or code that deals with one.
	describingWords = wordSet(`length len min max size count limit age ttl lifetime timeout expiry expires expiration expired
		days policy rule rules
		reset change changed update updated rotate rotation last required enabled disabled used needed prompt stdin env var command cmd
		method algorithm strategy format encoder encoding hasher validator
		field label input placeholder hint error message header prefix endpoint uri dir location names ids scope scopes
		form page view util utils spec go py js ts tsx jsx java rb rs php md txt html yaml yml sh`)
	// After a secret key's name, these may describe the secret, or may say whose it is, as in DB_PASSWORD_AUTH_SERVICE.
	ownerWords = wordSet("source provider store manager authentication auth controller handler helper service job host")
)

// keyWords splits a key into its words, in lower case and without digits. "myAPIKey_v2" gives my, api, key and v.
func keyWords(key string) (words []string) {
	start := -1 // where the current word begins, or -1 between words
	for i := 0; i <= len(key); i++ {
		letter := i < len(key) && (isLower(key[i]) || isUpper(key[i]))
		if start >= 0 && (!letter || beginsCamelWord(key, i)) {
			words = append(words, strings.ToLower(key[start:i]))
			start = -1
		}
		if letter && start < 0 {
			start = i
		}
	}
	return words
}

// beginsCamelWord reports whether key[i] is a capital that begins a new word, as K does in apiKey and in APIKey. i must
// be above 0.
func beginsCamelWord(key string, i int) bool {
	if !isUpper(key[i]) {
		return false
	}
	endsAcronym := isUpper(key[i-1]) && i+1 < len(key) && isLower(key[i+1])
	return isLower(key[i-1]) || endsAcronym
}

// strengthOf says how surely a key of this name holds a secret.
func (m Mask) strengthOf(key string) strength {
	if len(key) > maxKeyLength {
		return ordinary
	}
	if key != "" && slices.ContainsFunc(m.Keys, func(own string) bool { return normalizeKey(own) == normalizeKey(key) }) {
		return declared
	}
	lower := strings.ToLower(key)
	if !slices.ContainsFunc(keyStems, func(stem string) bool { return strings.Contains(lower, stem) }) {
		return ordinary
	}
	words := keyWords(key)
	if strings.Contains(key, " ") && conditionWords[words[0]] { // a program's line, which YAML reads as a key
		return ordinary
	}
	inCapitals := key == strings.ToUpper(key)
	if key == "PWD" { // usually the shell's folder, so it is not strong as other keys that end in pwd are
		return likely
	}
	secrecy := strengthOfWords(words, inCapitals)
	if secrecy > ordinary || strings.Contains(key, " ") {
		return secrecy
	}
	return strengthBeforeEnding(words, inCapitals)
}

// strengthBeforeEnding is for a key whose last words say whose a secret is or what it is for, as in
// DB_PASSWORD_READONLY. It drops words from the end until what is left is a strong key. If a dropped word makes the
// key a fact about a secret, as in DB_PASSWORD_FILE, the key is ordinary.
func strengthBeforeEnding(words []string, inCapitals bool) strength {
	ofPassword := strong // the result, if what is left names a password
	for end := len(words) - 1; end > 0; end-- {
		switch dropped := words[end]; {
		case ownerWords[dropped] && inCapitals:
			ofPassword = likely
		case ownerWords[dropped], referenceWords[dropped], describingWords[dropped]:
			return ordinary
		}
		if strengthOfWords(words[:end], inCapitals) < strong {
			continue
		}
		last := words[end-1]
		if endsInPassword(last) || (passwordWords[last] && inCapitals && end > 1) {
			return ofPassword
		}
		return likely
	}
	return ordinary
}

// strengthOfWords judges a key by its last two words, once any qualifiers are dropped from its end. words must not be
// empty. inCapitals says that the key has no lower case, as is usual for an environment variable.
func strengthOfWords(words []string, inCapitals bool) strength {
	qualified := false
	for len(words) > 1 && qualifiers[words[len(words)-1]] {
		words = words[:len(words)-1]
		qualified = true
	}
	last, before := words[len(words)-1], ""
	if len(words) > 1 {
		before = words[len(words)-2]
	}
	for _, ending := range []string{"token", "secret", "key"} { // split words that are run together, as in APIKEY
		kind, has := strings.CutSuffix(last, ending)
		if has && (credentialKinds[kind] || (kind != "" && ending == "token")) {
			before, last = kind, ending
		}
	}
	switch {
	case isPassword(before, last):
		return strong
	case (last == "key" || last == "keys" || last == "token") && identifierKinds[before]:
		return ordinary
	case last == "key" || last == "keys" || last == "secret":
		if credentialKinds[before] || (last == "secret" && (inCapitals || qualified)) {
			return strong
		}
	case last == "token" && (before != "" || inCapitals):
		return strong
	}
	switch last {
	case "secret", "secrets":
		return ambiguous
	case "token", "tokens", "auth", "authorization", "credential", "credentials", "creds", "cookie", "cookies", "pin", "pwd":
		return likely
	case "salt", "pat", "sessionid", "jsessionid", "phpsessid":
		return possible
	case "key":
		if before != "" {
			return possible
		}
	}
	return ordinary
}

// maxKeyLength is the most bytes that a text may have and still count as a key.
const maxKeyLength = 120

func endsInPassword(word string) bool {
	return slices.ContainsFunc(passwordEndings, func(ending string) bool { return strings.HasSuffix(word, ending) })
}

// isPassword reports whether a key names a password, given its last word and the word before that, which may be "".
func isPassword(before, last string) bool {
	if endsInPassword(last) {
		return true
	}
	short := passwordWords[last] || strings.HasSuffix(last, "pass") || strings.HasSuffix(last, "pwd")
	return short && !notPasswords[last] && !notPasswords[before]
}

// SecretKey reports whether a key of this name is meant to hold a secret.
func (m Mask) SecretKey(key string) bool { return m.strengthOf(key) >= ambiguous }

// strengthOfMember is strengthOf for a member of an object. It also weighs the other members, and parent, which is the
// strength of the object's own key.
func (m Mask) strengthOfMember(object jsonval.Object, key string, parent strength) strength {
	own := m.strengthOf(key)
	switch {
	case parent == declared:
		return declared
	case (key == "data" || key == "stringData") && isKubernetesSecret(object):
		return declared
	case strings.EqualFold(key, "value") && isSecureParameter(object):
		return declared
	case isValueKey(key):
		own = max(own, m.strengthOf(nameInObject(object)))
	}
	// Under a secret key, a member such as "command" may only say how to get the secret.
	if parent >= ambiguous && namesCode(key) {
		return max(own, possible)
	}
	// Any other member under a secret key is likely a secret too, unless it only points at one, as "name" does.
	words := keyWords(key)
	isReference := len(words) > 0 && referenceWords[words[len(words)-1]]
	if parent >= ambiguous && !isReference {
		return max(own, likely)
	}
	return own
}

// isValueKey reports whether a key holds the value of something that another key names.
func isValueKey(key string) bool {
	return strings.EqualFold(key, "value") || key == "ParameterValue"
}

// nameInObject is the name in an object such as {"name": "DB_PASSWORD", "value": …}.
func nameInObject(object jsonval.Object) string {
	return firstText(object, "name", "key", "Name", "Key", "ParameterKey", "variable", "path")
}

// isSecureParameter reports whether an object says of its own value that it is secret.
func isSecureParameter(object jsonval.Object) bool {
	return object["Type"] == "SecureString" || object["type"] == "SecureString" || object["sensitive"] == true || object["masked"] == true
}

// isConnectionKey reports whether a key holds a connection string, which may have a secret under any name.
func isConnectionKey(key string) bool {
	normalized := normalizeKey(key)
	return strings.HasSuffix(normalized, "connectionstring") ||
		strings.HasSuffix(normalized, "connstr") ||
		strings.HasSuffix(normalized, "dsn")
}

// normalizeKey lowers a name's case and drops its separators.
func normalizeKey(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == '.' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}
