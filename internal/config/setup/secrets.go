package setup

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/text/mask"
)

// This file guesses which parts of a server's settings in an .mcp.json are secrets, so that `mastbot init` can keep them
// out of mastbot.yaml. Start with findSecrets. It goes by the key that a value is given to, as in --token=abc, and by
// whether the value looks randomly generated.

// authSchemes are the words that come before the secret in a header such as "Authorization: Bearer abc".
const authSchemes = `(bearer|basic|token|bot|api-?key)`

// These match keys: the names of variables, headers and flags.
var (
	// doubtfulKey may or may not name a secret. Its value counts as one only if it is long enough.
	doubtfulKey = lazy.Regexp(`(?i)(key|(^|[_-])pat|token|secret|bearer|signature|licen[cs]e)$`)
	// switchFlag, such as --no-token, takes no value, so it does not make the next argument secret.
	switchFlag = lazy.Regexp(`^--?(no|use|skip|allow|enable|disable|with|without)-`)
	// countKey, such as MAX_TOKENS, makes a number a mere setting.
	countKey = lazy.Regexp(`(?i)(^|[_-])(max|min|num|limit|tokens)([_-]|$)`)
	// fileKey, such as GOOGLE_CREDENTIALS, makes a path a mere setting.
	fileKey = lazy.Regexp(`(?i)(credentials|creds|file|path|dir)$`)
	// plainHeader is a header that holds no secret. Any other is taken to hold one.
	plainHeader = lazy.Regexp(`(?i)^(accept(-\w+)?|content-type|user-agent|cache-control|origin|.*-(version|region|read-?only|toolsets|tools|features))$`)
)

// These match values, or parts of them.
var (
	boolean = lazy.Regexp(`(?i)^(true|false|yes|no|on|off|none|0|1)$`)
	number  = lazy.Regexp(`^\d+$`)
	// pathStart matches the start of /a, ./a, ../a, ~/a, C:\a and ${HOME}/a.
	pathStart     = lazy.Regexp(`^(\$\{\w+\}|~|\.\.?|[A-Za-z]:)?[/\\]`)
	fileExtension = lazy.Regexp(`\.(json|ya?ml|toml|pem|key|crt|p12|txt|env)$`)
	authScheme    = lazy.Regexp(`(?i)^` + authSchemes + ` +`)

	// keyedArgument matches the key at the start of --token=abc or "Authorization: abc". Group 1 is the key.
	keyedArgument = lazy.Regexp(`^([\w-]+)(?:=|: ?)`)
	// shellExpansion matches $VAR, $(command) and `command`, which stand for a secret and are none themselves.
	shellExpansion = lazy.Regexp("^(\\$[A-Z_a-z]+$|\\$\\(|`)")
	// word is a run with no space or quote. token is a part of one that could be a secret, with any = that pads it.
	word       = lazy.Regexp(`[^\s"']+`)
	token      = lazy.Regexp(`[\w+%-]+(?:=+\B)?`)
	base64Text = lazy.Regexp(`^[A-Za-z0-9+/]{24,}=*$`)
	uuid       = lazy.Regexp(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	// longPart is a run of letters and digits that is long enough for looksRandom to judge.
	longPart      = lazy.Regexp(`[A-Za-z0-9]{8,}`)
	opaqueSegment = lazy.Regexp(`[A-Za-z0-9]{20,}`)
	// beforeADigest matches the text before an image's digest or a Git commit, which look random and are public.
	beforeADigest = lazy.Regexp(`(sha256:|\.git[@#])$`)
	// inURLPath matches text that has gone past a URL's host, or past a ${VAR} that stands for one.
	inURLPath = lazy.Regexp(`(://|^\$\{\w+\})[^/]*/`)
)

// findSecrets returns the parts of a value that are or may be secret, in order and without overlap.
func findSecrets(value string, at valueSite) []mask.Span {
	key, start, isHeader := at.keyOf(value)
	afterKey := value[start:]
	spans := randomTokens(value)
	if isSetting(key, afterKey) {
		return spans
	}
	isSecretHeader := isHeader && !plainHeader().MatchString(key)
	if isSecretHeader || isSecretValue(key, afterKey) {
		// All that follows the key is secret, but for a scheme such as "Bearer ".
		scheme := authScheme().FindString(afterKey)
		return []mask.Span{{Start: start + len(scheme), End: len(value)}}
	}
	spans = append(spans, keyedValues(value)...)
	// Add what the bot itself would mask. It is also shown the text before the value, which may hold a telling key.
	offset := len(at.before)
	for _, span := range (mask.Mask{}).Spans(at.before + value) {
		if span.End > offset {
			spans = append(spans, mask.Span{Start: max(span.Start-offset, 0), End: span.End - offset})
		}
	}
	return merge(spans)
}

// keyOf returns the key that a value is given to. If the text holds the key too, as --token=abc does, start is
// the offset of what follows the key. For an argument that holds no key, the key is the flag before it, if any.
func (at valueSite) keyOf(value string) (key string, start int, isHeader bool) {
	if at.kind != argument {
		return at.key, 0, at.kind == header
	}
	isFlag := strings.HasPrefix(value, "-")
	surelyFlag := strings.HasPrefix(value, "--") || (isFlag && len(value) == len("-v"))
	// After a secret's flag, a value such as -abc123 is the secret, and not another flag.
	if !surelyFlag && isSecretValue(at.key, value) {
		return at.key, 0, false
	}
	parts := keyedArgument().FindStringSubmatch(value)
	isHeader = at.key == "-H" || at.key == "--header"
	isVariable := at.key == "-e" || at.key == "--env" // as in docker run -e NAME=value
	// Any other argument with a space in it may be a sentence or a script that only begins like a key.
	mayHoldKey := isFlag || isHeader || isVariable || !strings.Contains(value, " ")
	switch {
	case parts != nil && mayHoldKey:
		keyAndSeparator, ownKey := parts[0], parts[1]
		return ownKey, len(keyAndSeparator), isHeader
	case isFlag: // a bare flag is not the value of the flag before it
		return "", 0, false
	}
	return at.key, 0, false
}

// isSetting reports whether a value is a switch, a count or a file's path, which a key such as MAX_TOKENS does not make secret.
func isSetting(key, value string) bool {
	switch {
	case value == "", boolean().MatchString(value):
		return true
	case number().MatchString(value):
		return countKey().MatchString(key)
	case strings.ContainsAny(value, " :@=") && !fileExists(value): // it may be a URL or a connection string
		return false
	case fileKey().MatchString(key):
		return looksLikePath(value) || fileExtension().MatchString(value)
	}
	return looksLikePath(value) && (fileExtension().MatchString(value) || fileExists(value))
}

// isSecretValue reports whether a key makes the whole of its value secret.
func isSecretValue(key, value string) bool {
	const shortestWord, shortestWithDigit = 8, 6
	if switchFlag().MatchString(key) || isSetting(key, value) {
		return false
	}
	longEnough := len(value) >= shortestWord || (len(value) >= shortestWithDigit && strings.ContainsFunc(value, unicode.IsDigit))
	return mask.Mask{}.SecretKey(key) || (doubtfulKey().MatchString(key) && longEnough)
}

func looksLikePath(value string) bool { return pathStart().MatchString(value) }

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// keyedPatterns each match a key as group 1, and then its value as the last group that takes part.
var keyedPatterns = []lazy.Pattern{
	lazy.Regexp(`(?:^|\s)(--[\w-]+) +(?:"([^"]+)"|'([^']+)'|([^\s"';&|-][^\s"';&|]*))`), // --token abc
	lazy.Regexp(`(?:^|[\s?&])([\w-]+)=(?:"([^"]+)"|'([^']+)'|([^\s"';&|#]+))`),          // TOKEN=abc, or ?token=abc
	lazy.Regexp(`;(\w+)=([^;"']+)`),                   // ;Password=abc
	lazy.Regexp(`"([\w-]+)" *: *"((?:[^"\\]|\\.)+)"`), // "token": "abc"
}

// keyedValues finds the values of secret keys inside a longer text.
func keyedValues(text string) (spans []mask.Span) {
	for _, pattern := range keyedPatterns {
		for _, found := range pattern().FindAllStringSubmatchIndex(text, -1) {
			// found holds a start and an end for each group.
			key := text[found[2]:found[3]]
			// Drop the groups at the end that took no part in the match.
			for found[len(found)-1] < 0 {
				found = found[:len(found)-2]
			}
			start, end := found[len(found)-2], found[len(found)-1]
			start += len(authScheme().FindString(text[start:end]))
			value := text[start:end]
			if !shellExpansion().MatchString(value) && isSecretValue(key, value) {
				spans = append(spans, mask.Span{Start: start, End: end})
			}
		}
	}
	return spans
}

// randomTokens finds what looks generated, other than a digest or a part of a path that exists.
func randomTokens(value string) (spans []mask.Span) {
	if fileExists(value) {
		return nil
	}
	for _, bounds := range word().FindAllStringIndex(value, -1) {
		wordStart, wordEnd := bounds[0], bounds[1]
		text := value[wordStart:wordEnd]
		if fileExists(text) {
			continue
		}
		if base64Text().MatchString(text) && looksRandom(text) {
			spans = append(spans, mask.Span{Start: wordStart, End: wordEnd})
			continue
		}
		for _, found := range token().FindAllStringIndex(text, -1) {
			start, end := found[0], found[1]
			if isRandomToken(text[:start], text[start:end]) {
				spans = append(spans, mask.Span{Start: wordStart + start, End: wordStart + end})
			}
		}
	}
	return spans
}

// isRandomToken reports whether one token of a word seems to be a generated secret. before is the part of the word before it.
func isRandomToken(before, candidate string) bool {
	// A long run of letters and digits in a URL's path may be a secret. MCP's own name is just as long, and is none.
	opaque := inURLPath().MatchString(before) && opaqueSegment().MatchString(candidate) && candidate != "modelcontextprotocol"
	if !opaque && !looksRandom(candidate) {
		return false
	}
	return !beforeADigest().MatchString(before) && !fileExists(before+candidate)
}

// looksRandom reports whether a token is a UUID, or changes between digits, small letters and capitals more often than words do.
func looksRandom(text string) bool {
	const long, fewestChanges = 16, 4
	changes := 0
	for _, part := range longPart().FindAllString(text, -1) {
		mixedCase := part != strings.ToUpper(part)
		for i := 1; i < len(part); i++ {
			previous, c := rune(part[i-1]), rune(part[i])
			digitBoundary := unicode.IsDigit(previous) != unicode.IsDigit(c)
			innerCapital := mixedCase && unicode.IsUpper(c)
			if digitBoundary || innerCapital {
				changes++
			}
		}
	}
	switch {
	case uuid().MatchString(text):
		return true
	case len(text) >= long:
		return changes >= max(fewestChanges, len(text)/5)
	}
	// A short token needs more changes for its length. One in capitals is taken for an ID, such as Slack's U0123456789.
	isID := text == strings.ToUpper(text)
	return !isID && changes >= max(fewestChanges, len(text)*2/5)
}

// merge sorts spans in place, and returns them with those that overlap or touch joined.
func merge(spans []mask.Span) (merged []mask.Span) {
	slices.SortFunc(spans, func(a, b mask.Span) int { return cmp.Compare(a.Start, b.Start) })
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && span.Start <= merged[last].End {
			merged[last].End = max(merged[last].End, span.End)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}
