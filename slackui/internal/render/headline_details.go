package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// rank is the order in which arguments get room in a title.
type rank int

const (
	rankScript  rank = iota // a command or a statement
	rankSubject             // says what the call acts on
	rankAmount              // a number or a switch
	rankOther
	rankProse // gets only the room that the others do not need
)

// These count the characters of a value in a title.
const (
	leastValue  = 5  // a value is left out sooner than cut shorter
	usefulValue = 18 // each value gets this much before any gets more, and a script twice as much
)

var (
	queryKeys  = []string{"sql", "query", "statement"}
	subjectKey = lazy.Regexp(`(?:^|[_-])(?:to|recipient|channel|ur[il]|method|path|file|filename|source|src|destination|dest|target|title|subject|name|id|key)s?$`)
	proseKey   = lazy.Regexp(`(?:^|[_-])(?:body|content|text|description|message|comment|note|reason|header)s?$`)
	camelHump  = lazy.Regexp(`(\p{Ll})(\p{Lu})`)
	maskSize   = lazy.Regexp(mask.Mark + ` \(\d+ bytes\)`)
	// A preamble is the comments and set-up lines before a script's first statement, which a title skips. A later comment
	// is kept, since it may be the inside of a string.
	shellPreamble = lazy.Regexp(`^(?:\s*(?:#[^\r\n]*|set(?: +(?:-[a-z]+|pipefail))+)\r?\n)+`)
	queryPreamble = lazy.Regexp(`(?i)^(?:\s*(?:-- [^\r\n]*\r?\n|begin;|start transaction;))+`)
)

// detail is an argument as a title shows it.
type detail struct {
	rank    rank
	label   string // what stands before the value
	value   string // on one line, and spelled out
	partial bool   // the value leaves something out
	width   int    // how much of the value is shown; 0 leaves the detail out
}

// detailsOf returns a call's arguments by rank, apart from those in used. It returns no more than a title of limit characters could hold.
func detailsOf(args approval.Args, used []string, limit int) (details []detail) {
	keys := slices.Sorted(maps.Keys(args))
	if script, scriptKeys := scriptOf(args, keys, limit); scriptKeys != nil {
		details = append(details, script)
		used = slices.Concat(used, scriptKeys)
	}
	for _, key := range keys {
		if slices.Contains(used, key) {
			continue
		}
		value := jsonval.Literal(args[key])
		details = append(details, detail{rank: rankOf(key, args[key]), label: " " + ShowKey(key) + "=", value: oneLine(value, limit)})
	}
	slices.SortStableFunc(details, func(a, b detail) int { return cmp.Compare(a.rank, b.rank) })
	return details[:min(len(details), limit)]
}

func rankOf(key string, value any) rank {
	key = strings.ToLower(camelHump().ReplaceAllString(key, "${1}_$2"))
	text, isText := value.(string)
	list, _ := value.([]any)
	switch {
	case value == nil, value == "":
		return rankProse
	case subjectKey().MatchString(key):
		return rankSubject
	case !isText && IsScalar(value):
		return rankAmount
	case proseKey().MatchString(key), strings.Contains(text, "\n"):
		return rankProse
	case len(list) > 0 && !IsScalar(list[0]): // Prose is cut at its end. A cut in the middle would seem to join two items.
		return rankProse
	}
	return rankOther
}

// scriptOf returns a call's command or statement, and the arguments that it stands for: none if the call has no script.
func scriptOf(args approval.Args, keys []string, limit int) (script detail, used []string) {
	for _, key := range keys {
		isShell := slices.Contains(shell.ProgramKeys, strings.ToLower(key))
		text, isText := args[key].(string)
		if isShell {
			text = commandLine(args[key])
		}
		if text == "" || !isShell && (!isText || !slices.Contains(queryKeys, strings.ToLower(key))) {
			continue
		}
		used = []string{key}
		preamble := queryPreamble
		if isShell {
			preamble = shellPreamble
		}
		if rest := strings.TrimSpace(text[len(preamble().FindString(text)):]); rest != "" && rest != strings.TrimSpace(text) {
			text = "…" + rest
			script.partial = true
		}
		for _, more := range shell.ArgumentKeys {
			if words := commandLine(args[more]); isShell && words != "" {
				text += " " + words
				used = append(used, more)
			}
		}
		script.rank = rankScript
		script.label = ": "
		script.value = oneLine(strings.Join(strings.Fields(strings.ReplaceAll(plaintext.Spell(strings.TrimSpace(text)), "\n", " ⏎ ")), " "), limit)
		return script, used
	}
	return script, nil
}

// commandLine is a text as it is, or a list as words, quoted where one could pass for two. It is empty for any other value.
func commandLine(value any) string {
	if text, isText := value.(string); isText {
		return text
	}
	list, _ := value.([]any)
	words := make([]string, len(list))
	for i, item := range list {
		words[i] = jsonval.Text(item)
		if words[i] == "" || strings.ContainsAny(words[i], " \t\n\"'") {
			words[i] = jsonval.Compact(item)
		}
	}
	return strings.Join(words, " ")
}

// oneLine spells a value out for a title. Of a value far longer than limit it keeps only the ends.
func oneLine(value string, limit int) string {
	value = maskSize().ReplaceAllString(value, mask.Mark)
	return strings.ReplaceAll(plaintext.Spell(clipMiddle(value, 4*limit)), "\n", " ⏎ ")
}

// clipMiddle cuts text to limit characters and keeps both ends, since paths, addresses and commands differ at either.
func clipMiddle(text string, limit int) string {
	if limit < 2*leastValue || utf8.RuneCountInString(text) <= limit {
		return plaintext.Clip(text, limit)
	}
	letters := []rune(text)
	start := (limit - 1) / 2
	end := limit - 1 - start
	return string(letters[:start]) + "…" + string(letters[len(letters)-end:])
}

// fitDetails writes ranked details in at most room characters, with the script last, and reports whether nothing was left out.
func fitDetails(details []detail, room int) (_ string, whole bool) {
	prose := slices.IndexFunc(details, func(d detail) bool { return d.rank == rankProse })
	if prose < 0 {
		prose = len(details)
	}
	room = shareRoom(details[:prose], room)
	shareRoom(details[prose:], room)

	var named strings.Builder
	script := ""
	whole = true
	for _, d := range details {
		whole = whole && !d.partial && d.width > 0 && d.width == utf8.RuneCountInString(d.value)
		switch {
		case d.width == 0:
		case d.rank == rankScript:
			script = d.label + clipMiddle(d.value, d.width)
		case d.rank == rankProse:
			named.WriteString(d.label + plaintext.Clip(d.value, d.width))
		default:
			named.WriteString(d.label + clipMiddle(d.value, d.width))
		}
	}
	return named.String() + script, whole
}

// shareRoom sets each detail's width: first a useful one for each in order, then even shares of the rest. It returns the room left.
func shareRoom(details []detail, room int) int {
	lengths := make([]int, len(details))
	for i, d := range details {
		lengths[i] = utf8.RuneCountInString(d.value)
		useful := usefulValue
		if d.rank == rankScript {
			useful *= 2
		}
		label := utf8.RuneCountInString(d.label)
		width := min(lengths[i], useful, room-label)
		details[i].width = 0
		if width >= min(lengths[i], leastValue) {
			details[i].width = width
			room -= label + width
		}
	}
	for grew := true; grew; {
		grew = false
		for i, d := range details {
			if room > 0 && d.width > 0 && d.width < lengths[i] {
				details[i].width++
				room--
				grew = true
			}
		}
	}
	return room
}
