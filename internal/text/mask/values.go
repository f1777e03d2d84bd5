package mask

import (
	"slices"
	"strings"
	"unicode"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file judges a value by its own text: is it a name, an address, a placeholder, or something generated? Start
// with isSecret, which weighs that against the strength of the value's key.

var (
	// These stand in a secret's place without being one.
	ordinaryWords = wordSet(`null nil none true false yes no on off default undefined unset empty enabled disabled required optional
		expired invalid missing wrong incorrect denied failed revoked redacted hidden read write str string text
		connection error cannot must not see`)
	// reference fits what stands for a value, such as $TOKEN, %s, <your key>, **** or an ARN.
	reference = lazy.Regexp(`^(?:\$\{\w+\}|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$\d|\$env:\w+|%\w+%|%s|\?|<[\w -]+>|\*+|[xX]{3,}|arn:[\w:/.*-]+)$`)
	// namePart fits one word of a name, such as payments, MyApp, EU or web01. It also fits a small number or a date.
	namePart = lazy.Regexp(`^(?:(?:(?:[A-Z][a-z]{2,20}|[a-z]{1,20})(?:[A-Z][a-z]{2,12}){0,4}|[A-Z]{1,12})\d{0,4}|[A-Z][a-z]|\d{1,5}|20\d{6}|k8s|i18n|e2e)$`)
	// No word has this many consonants in a row.
	unpronounceable = lazy.Regexp(`(?i)[b-df-hj-np-tv-xz]{7}`)
	// ticker fits a few capitals, such as a currency's symbol in "token: USDC".
	ticker = lazy.Regexp(`^[A-Z]{2,5}$`)
	// randomText fits a text that has only the characters which generated secrets use.
	randomText = lazy.Regexp(`^[\w.+/=~%!@#$^&*-]+$`)
)

// isSecret reports whether a value is a secret, given how surely its key says so.
func isSecret(value string, secrecy strength) bool {
	switch {
	case secrecy == ordinary, value == "", strings.HasPrefix(value, Mark): // a value that begins with Mark is masked already
		return false
	case secrecy == declared:
		return true
	case isPlaceholder(value):
		return false
	case secrecy <= ambiguous && isResourceName(value), secrecy <= likely && isAddress(value):
		return false
	case secrecy == possible:
		return looksRandom(value)
	case secrecy <= likely:
		return !looksLikeName(value)
	}
	// The key is strong.
	isSmallNumber := len(value) <= 3 && strings.Trim(value, "0123456789") == ""
	return !ticker().MatchString(value) && !isSmallNumber
}

// isPlaceholder reports whether a value in a secret's place is plainly no secret, as null and $TOKEN are. That
// includes a command substitution, which will run and so must stay visible.
func isPlaceholder(value string) bool {
	const longest = 200
	if len(value) < longest && (ordinaryWords[strings.ToLower(strings.TrimRight(value, "."))] || reference().MatchString(value)) {
		return true
	}
	opens := func(prefix string) bool { return strings.HasPrefix(value, prefix) }
	return opens(Mark) || opens("$(") || opens("${") || opens("{{") || opens("`")
}

// looksLikeName reports whether a value is made of ordinary words and small numbers, as names, paths and counts are.
func looksLikeName(value string) bool {
	if len(value) > 300 {
		return false
	}
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune("-_./:~ ", r) }) {
		if !namePart().MatchString(part) || unpronounceable().MatchString(part) {
			return false
		}
	}
	return true
}

// address fits an e-mail address, an image with its host, a file's whole path, and a scope with a wildcard.
var address = lazy.Regexp(`^(?:` +
	`[a-z][\w.+-]*@[a-z0-9-]+(?:\.[a-z]{2,})+|` + // ana@example.com
	`[a-z0-9-]+(?:\.[a-z0-9-]+)+(?::\d+)?/[a-z0-9/._-]+:[\w.-]+|` + // ghcr.io/shop/api:v2
	`(?:~|\.)?(?:/[\w.-]+)+\.[a-z0-9]{2,5}|` + // ~/keys/deploy.pem
	`[a-z]+[:.]\*` + // repo:*
	`)$`)

// isAddress reports whether a value says where something is, and holds nothing that was generated.
func isAddress(value string) bool {
	isURL := strings.HasPrefix(value, "http") && strings.Contains(value, "://") && !strings.Contains(value, "@")
	return len(value) < 500 && (address().MatchString(value) || (isURL && !holdsRandomText(value)))
}

// looksRandom reports whether a value could have been generated.
func looksRandom(value string) bool {
	const shortest = 12
	isLongAndMixed := len(value) >= shortest && kindsOfCharacter(value) >= 2
	return isLongAndMixed && randomText().MatchString(value) && !looksLikeName(value) && !looksLikePath(value)
}

// kindsOfCharacter counts how many of three kinds a value has: lower case, upper case and digits.
func kindsOfCharacter(value string) (kinds int) {
	for _, class := range []func(rune) bool{unicode.IsLower, unicode.IsUpper, unicode.IsDigit} {
		if strings.ContainsFunc(value, class) {
			kinds++
		}
	}
	return kinds
}

func looksLikePath(value string) bool {
	rooted := slices.ContainsFunc([]string{"/", "./", "~/"}, func(root string) bool { return strings.HasPrefix(value, root) })
	return rooted || strings.Contains(value, "../") || (strings.Contains(value, "/") && looksLikeName(value))
}

// resourceName fits what Kubernetes and clouds call things, generated endings included, such as db-7f9c2b.
var resourceName = lazy.Regexp(`^(?:[a-z]{3,}|db|ci|pg|mq)\d{0,3}(?:[-_./:][a-z0-9]{1,12})+$`)

// isResourceName is stricter than resourceName: no part is longer than the endings that Kubernetes generates, unless it is a word.
func isResourceName(value string) bool {
	const longestEnding = 10
	isLong := func(part string) bool { return len(part) > longestEnding && !isNameWithoutDigits(part) }
	return resourceName().MatchString(value) && !slices.ContainsFunc(strings.FieldsFunc(value, unicode.IsPunct), isLong)
}

// isDistinctive reports whether a secret is unlikely to be anything else, so that it can be masked wherever it appears.
func isDistinctive(value string) bool {
	return len(value) >= minEmbeddedSecret && !looksLikeName(value) && !resourceName().MatchString(value) && !strings.ContainsAny(value, " \t")
}

func isLower(c byte) bool      { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool      { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool      { return '0' <= c && c <= '9' }
func alphanumeric(c byte) bool { return isLower(c) || isUpper(c) || isDigit(c) }
