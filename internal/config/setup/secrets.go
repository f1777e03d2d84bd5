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

const authSchemes = `(bearer|basic|token|bot|api-?key)`

var (
	// These match keys. A doubtfulKey makes its value secret only if that is long enough. A header's value is
	// secret unless the header is a plainHeader, or the value is a setting.
	doubtfulKey = lazy.Regexp(`(?i)(key|(^|[_-])pat|token|secret|bearer|signature|licen[cs]e)$`)
	switchFlag  = lazy.Regexp(`^--?(no|use|skip|allow|enable|disable|with|without)-`)
	countKey    = lazy.Regexp(`(?i)(^|[_-])(max|min|num|limit|tokens)([_-]|$)`)
	fileKey     = lazy.Regexp(`(?i)(credentials|creds|file|path|dir)$`)
	plainHeader = lazy.Regexp(`(?i)^(accept(-\w+)?|content-type|user-agent|cache-control|origin|.*-(version|region|read-?only|toolsets|tools|features))$`)

	boolean       = lazy.Regexp(`(?i)^(true|false|yes|no|on|off|none|0|1)$`)
	number        = lazy.Regexp(`^\d+$`)
	pathStart     = lazy.Regexp(`^(\$\{\w+\}|~|\.\.?|[A-Za-z]:)?[/\\]`)
	fileExtension = lazy.Regexp(`\.(json|ya?ml|toml|pem|key|crt|p12|txt|env)$`)
	authScheme    = lazy.Regexp(`(?i)^` + authSchemes + ` +`)

	keyedArgument  = lazy.Regexp(`^([\w-]+)(?:=|: ?)`)
	shellExpansion = lazy.Regexp("^(\\$[A-Z_a-z]+$|\\$\\(|`)")
	word           = lazy.Regexp(`[^\s"']+`)
	token          = lazy.Regexp(`[\w+%-]+(?:=+\B)?`)
	base64Text     = lazy.Regexp(`^[A-Za-z0-9+/]{24,}=*$`)
	uuid           = lazy.Regexp(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	longPart       = lazy.Regexp(`[A-Za-z0-9]{8,}`)
	opaqueSegment  = lazy.Regexp(`[A-Za-z0-9]{20,}`)
	beforeADigest  = lazy.Regexp(`(sha256:|\.git[@#])$`)
	inURLPath      = lazy.Regexp(`(://|^\$\{\w+\})[^/]*/`)
)

// findSecrets returns the parts of a value that are or may be secret, in order and without overlap. at says where the
// value stands in a server's settings.
func findSecrets(value string, at place) []mask.Span {
	key, start, isHeader := at.keyOf(value)
	rest := value[start:]
	spans := randomTokens(value)
	switch {
	case isSetting(key, rest):
		return spans
	case isHeader && !plainHeader().MatchString(key), isSecretValue(key, rest):
		return []mask.Span{{Start: start + len(authScheme().FindString(rest)), End: len(value)}}
	}
	spans = append(spans, keyedValues(value)...)
	for _, span := range (mask.Mask{}).Spans(at.before + value) {
		if span.End > len(at.before) {
			spans = append(spans, mask.Span{Start: max(span.Start-len(at.before), 0), End: span.End - len(at.before)})
		}
	}
	return merge(spans)
}

// keyOf returns the key that a value is given to. If the text holds the key too, as --token=abc does, start is
// the offset of what follows the key.
func (at place) keyOf(value string) (key string, start int, isHeader bool) {
	if at.kind != argument {
		return at.key, 0, at.kind == header
	}
	isFlag := strings.HasPrefix(value, "-")
	surelyFlag := strings.HasPrefix(value, "--") || isFlag && len(value) == len("-v")
	// After a secret's flag, a value such as -abc123 is the secret, and not another flag.
	if !surelyFlag && isSecretValue(at.key, value) {
		return at.key, 0, false
	}
	parts := keyedArgument().FindStringSubmatch(value)
	isHeader = at.key == "-H" || at.key == "--header"
	switch {
	case parts != nil && (isFlag || isHeader || at.key == "-e" || at.key == "--env" || !strings.Contains(value, " ")):
		return parts[1], len(parts[0]), isHeader
	case isFlag:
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
	case strings.ContainsAny(value, " :@=") && !exists(value):
		return false
	case fileKey().MatchString(key):
		return looksLikePath(value) || fileExtension().MatchString(value)
	}
	return looksLikePath(value) && (fileExtension().MatchString(value) || exists(value))
}

// isSecretValue reports whether a key makes the whole of its value secret.
func isSecretValue(key, value string) bool {
	const shortestWord, shortestWithDigit = 8, 6
	if switchFlag().MatchString(key) || isSetting(key, value) {
		return false
	}
	longEnough := len(value) >= shortestWord || len(value) >= shortestWithDigit && strings.ContainsFunc(value, unicode.IsDigit)
	return mask.Mask{}.SecretKey(key) || doubtfulKey().MatchString(key) && longEnough
}

func looksLikePath(value string) bool { return pathStart().MatchString(value) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// keyedPatterns each match a key, and then its value as the last group that takes part.
var keyedPatterns = []lazy.Pattern{
	lazy.Regexp(`(?:^|\s)(--[\w-]+) +(?:"([^"]+)"|'([^']+)'|([^\s"';&|-][^\s"';&|]*))`), // a flag
	lazy.Regexp(`(?:^|[\s?&])([\w-]+)=(?:"([^"]+)"|'([^']+)'|([^\s"';&|#]+))`),          // an assignment, or a query
	lazy.Regexp(`;(\w+)=([^;"']+)`),                   // a connection string
	lazy.Regexp(`"([\w-]+)" *: *"((?:[^"\\]|\\.)+)"`), // JSON
}

// keyedValues finds the values of secret keys inside a longer text.
func keyedValues(text string) (spans []mask.Span) {
	for _, pattern := range keyedPatterns {
		for _, found := range pattern().FindAllStringSubmatchIndex(text, -1) {
			// Drop the groups at the end that took no part in the match.
			for found[len(found)-1] < 0 {
				found = found[:len(found)-2]
			}
			start, end := found[len(found)-2], found[len(found)-1]
			start += len(authScheme().FindString(text[start:end]))
			if !shellExpansion().MatchString(text[start:end]) && isSecretValue(text[found[2]:found[3]], text[start:end]) {
				spans = append(spans, mask.Span{Start: start, End: end})
			}
		}
	}
	return spans
}

// randomTokens finds what looks generated, other than a digest or a part of a path that exists.
func randomTokens(value string) (spans []mask.Span) {
	if exists(value) {
		return nil
	}
	for _, bounds := range word().FindAllStringIndex(value, -1) {
		text := value[bounds[0]:bounds[1]]
		if exists(text) {
			continue
		}
		if base64Text().MatchString(text) && looksRandom(text) {
			spans = append(spans, mask.Span{Start: bounds[0], End: bounds[1]})
			continue
		}
		for _, found := range token().FindAllStringIndex(text, -1) {
			before, candidate := text[:found[0]], text[found[0]:found[1]]
			// A long run of letters and digits in a URL's path may be a key. MCP's own name is just as long, and is none.
			opaque := inURLPath().MatchString(before) && opaqueSegment().MatchString(candidate) && candidate != "modelcontextprotocol"
			if (opaque || looksRandom(candidate)) && !beforeADigest().MatchString(before) && !exists(text[:found[1]]) {
				spans = append(spans, mask.Span{Start: bounds[0] + found[0], End: bounds[0] + found[1]})
			}
		}
	}
	return spans
}

// looksRandom reports whether a token is a UUID, or changes between digits, small letters and capitals more often than words do.
func looksRandom(text string) bool {
	const long, fewestChanges = 16, 4
	changes := 0
	for _, part := range longPart().FindAllString(text, -1) {
		mixedCase := part != strings.ToUpper(part)
		for i := 1; i < len(part); i++ {
			previous, c := rune(part[i-1]), rune(part[i])
			if unicode.IsDigit(previous) != unicode.IsDigit(c) || mixedCase && unicode.IsUpper(c) {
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
	isID := text == strings.ToUpper(text) // as Slack's are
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
