package mask

import (
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// strength is how surely a key's name says that its value is a secret. isSecret applies it to a value.
type strength int

const (
	ordinary  strength = iota // never
	possible                  // only if the value looks random, as in STRIPE_KEY beside SORT_KEY
	ambiguous                 // unless the value could be what something is called, as in "secret: db-7f9c2b"
	likely                    // unless the value looks like a name, as in "invalid token: payments-api"
	strong                    // unless the value is plainly no secret, such as NULL or $VARIABLE
	declared                  // always: a schema, the configuration or a Kubernetes Secret says so
)

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

var (
	// Every built-in secret key holds one of these, so a key with none is ruled out quickly.
	keyStems = []string{"pass", "pw", "pswd", "token", "secret", "key", "auth", "cred", "cookie", "pin", "salt", "psk", "dsn", "conn", "session", "pat"}

	// These may follow a key without changing what it holds, as in SMTP_PASSWORD_OLD.
	qualifiers = set(`old new prev previous current next value val string str text plain plaintext raw binary b64 base64 hex hash hashed
		enc encrypted data pem json prod production staging stage dev test live primary secondary backup confirm confirmation v base`)
	passwordWords   = set("pass pw pwd pswd passwd passcode psk masterauth rootpw bindpw")
	passwordEndings = []string{"password", "passwords", "passwd", "passphrase"}
	// These end in "pass" or "pwd", or stand before it, in what is no password.
	notPasswords = set(`bypass compass surpass overpass underpass trespass encompass multipass askpass oldpwd lowpass highpass
		proxy fastcgi uwsgi scgi grpc memcached first second single multi render low high`)
	// Before "key" or "secret", these make it a credential.
	credentialKinds = set(`api app application private access secret signing encryption crypto license licence account client master
		shared session auth subscription integration consumer hmac jwt webhook oauth cookie`)
	// Before "key" or "token", these make it an identifier.
	identifierKinds = set(`public pub idempotency primary foreign partition sort range hash cache object s3 issue project row dedup host
		page next continuation pagination sync cursor max min num input output total`)
	conditionWords = set("if elif while for unless")
	// Under a secret key, these point at a secret rather than hold one.
	referenceWords = set("name ref path file mode namespace type id arn url host version")
	// After a secret key's name, these make it a fact about a secret, or code that deals with one.
	describingWords = set(`length len min max size count limit age ttl lifetime timeout expiry expires expiration expired days policy rule rules
		reset change changed update updated rotate rotation last required enabled disabled used needed prompt stdin env var command cmd
		method algorithm strategy format encoder encoding hasher validator
		field label input placeholder hint error message header prefix endpoint uri dir location names ids scope scopes
		form page view util utils spec go py js ts tsx jsx java rb rs php md txt html yaml yml sh`)
	// After a secret key's name, these may describe the secret, or may say whose it is, as in DB_PASSWORD_AUTH_SERVICE.
	ownerWords = set("source provider store manager authentication auth controller handler helper service job host")
)

// keyWords splits a key into its words, in lower case and without digits.
func keyWords(key string) (words []string) {
	start := -1
	for i := 0; i <= len(key); i++ {
		letter := i < len(key) && (isLower(key[i]) || isUpper(key[i]))
		hump := letter && i > 0 && isUpper(key[i]) && (isLower(key[i-1]) || isUpper(key[i-1]) && i+1 < len(key) && isLower(key[i+1]))
		if start >= 0 && (!letter || hump) {
			words = append(words, strings.ToLower(key[start:i]))
			start = -1
		}
		if letter && start < 0 {
			start = i
		}
	}
	return words
}

// strengthOf says how surely a key of this name holds a secret.
func (m Mask) strengthOf(key string) strength {
	if len(key) > maxKeyLength {
		return ordinary
	}
	if key != "" && slices.ContainsFunc(m.Keys, func(own string) bool { return squash(own) == squash(key) }) {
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
	if key == "PWD" { // the shell's folder
		return likely
	}
	if secrecy := strengthOfWords(words, inCapitals); secrecy > ordinary || strings.Contains(key, " ") {
		return secrecy
	}
	return strengthBeforeEnding(words, inCapitals)
}

// strengthBeforeEnding is for a key whose last words say whose a secret is or what it is for, as in DB_PASSWORD_READONLY.
func strengthBeforeEnding(words []string, inCapitals bool) strength {
	most := strong
	for end := len(words) - 1; end > 0; end-- {
		switch word := words[end]; {
		case ownerWords[word] && inCapitals:
			most = likely
		case ownerWords[word], referenceWords[word], describingWords[word]:
			return ordinary
		}
		switch last := words[end-1]; {
		case strengthOfWords(words[:end], inCapitals) < strong: // no secret key ends here, so try a shorter one
		case endsInPassword(last), passwordWords[last] && inCapitals && end > 1:
			return most
		default:
			return likely
		}
	}
	return ordinary
}

// strengthOfWords goes by the last words of a key.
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
	for _, ending := range []string{"token", "secret", "key"} { // as in APIKEY
		if kind, has := strings.CutSuffix(last, ending); has && (credentialKinds[kind] || kind != "" && ending == "token") {
			before, last = kind, ending
		}
	}
	switch {
	case isPassword(before, last):
		return strong
	case (last == "key" || last == "keys" || last == "token") && identifierKinds[before]:
		return ordinary
	case last == "key" || last == "keys" || last == "secret":
		if credentialKinds[before] || last == "secret" && (inCapitals || qualified) {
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

func isPassword(before, last string) bool {
	if endsInPassword(last) {
		return true
	}
	short := passwordWords[last] || strings.HasSuffix(last, "pass") || strings.HasSuffix(last, "pwd")
	return short && !notPasswords[last] && !notPasswords[before]
}

// SecretKey reports whether a key of this name is meant to hold a secret.
func (m Mask) SecretKey(key string) bool { return m.strengthOf(key) >= ambiguous }

// strengthIn is strengthOf for a member of an object. It also weighs the other members, and parent, which is the
// strength of the object's own key.
func (m Mask) strengthIn(object jsonval.Object, key string, parent strength) strength {
	own := m.strengthOf(key)
	switch {
	case (key == "data" || key == "stringData") && isKubernetesSecret(object), parent == declared:
		return declared
	case strings.EqualFold(key, "value") && isSecureParameter(object):
		return declared
	case isValueKey(key):
		own = max(own, m.strengthOf(pairName(object)))
	}
	// Under a secret key, a member such as "command" may only say how to get the secret.
	if parent >= ambiguous && namesCode(key) {
		return max(own, possible)
	}
	if words := keyWords(key); parent >= ambiguous && (len(words) == 0 || !referenceWords[words[len(words)-1]]) {
		return max(own, likely)
	}
	return own
}

// isValueKey reports whether a key holds the value of something that another key names.
func isValueKey(key string) bool {
	return strings.EqualFold(key, "value") || key == "ParameterValue"
}

// pairName is the name in an object such as {"name": "DB_PASSWORD", "value": …}.
func pairName(object jsonval.Object) string {
	return firstText(object, "name", "key", "Name", "Key", "ParameterKey", "variable", "path")
}

// isSecureParameter reports whether an object says of its own value that it is secret.
func isSecureParameter(object jsonval.Object) bool {
	return object["Type"] == "SecureString" || object["type"] == "SecureString" || object["sensitive"] == true || object["masked"] == true
}

// isConnectionKey reports whether a key holds a connection string, which may have a secret under any name.
func isConnectionKey(key string) bool {
	squashed := squash(key)
	return strings.HasSuffix(squashed, "connectionstring") || strings.HasSuffix(squashed, "connstr") || strings.HasSuffix(squashed, "dsn")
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
