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

// A call's title, or headline, begins with the tool and what it acts on, as in "scale web". That target is guessed from the
// names of the arguments. This file writes the details that follow, as in
// " cwd=/srv: ls -l". detailsOf ranks the arguments by how much they tell, and fitDetails shares out the room.

// rank is the order in which arguments get room in a title.
type rank int

const (
	rankScript  rank = iota // a command or a statement
	rankSubject             // says what the call acts on
	rankAmount              // a number or a boolean
	rankOther
	rankProse // gets only the room that the others do not need
)

// These count the characters of a value in a title.
const (
	minValueChars    = 5  // a value that would be cut shorter than this is left out
	usefulValueChars = 18 // each value gets this much before any gets more, and a script twice as much
)

var (
	queryKeys = []string{"sql", "query", "statement"}
	// subjectKey and proseKey match the last word of a key in snake case, such as "instance_ids" or "commit_message".
	subjectKey   = lazy.Regexp(`(?:^|[_-])(?:to|recipient|channel|ur[il]|method|path|file|filename|source|src|destination|dest|target|title|subject|name|id|key)s?$`)
	proseKey     = lazy.Regexp(`(?:^|[_-])(?:body|content|text|description|message|comment|note|reason|header)s?$`)
	camelHump    = lazy.Regexp(`(\p{Ll})(\p{Lu})`)           // the "eP" of "filePath"
	maskWithSize = lazy.Regexp(mask.Mark + ` \(\d+ bytes\)`) // "•••• (12 bytes)"
	// A preamble is the comments and set-up lines before a script's first statement, which a title skips. A later comment
	// is kept, since it may be the inside of a string. Set-up lines are such as "set -euo pipefail" and "BEGIN;".
	shellPreamble = lazy.Regexp(`^(?:\s*(?:#[^\r\n]*|set(?: +(?:-[a-z]+|pipefail))+)\r?\n)+`)
	queryPreamble = lazy.Regexp(`(?i)^(?:\s*(?:-- [^\r\n]*\r?\n|begin;|start transaction;))+`)
)

// detail is an argument as a title shows it.
type detail struct {
	rank    rank
	label   string // what stands before the value, such as " replicas="
	value   string // on one line, with invisible characters spelled out
	partial bool   // the value is a script without its preamble
	width   int    // how many characters of the value are shown; 0 leaves the detail out
}

// detailsOf returns a call's arguments by rank. It skips the keys in used, which the target shows already. args must be
// masked. limit is the length of the whole title. No more than limit details could fit, so no more are returned.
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
		value := jsonval.Literal(args[key]) // quotes a string that could be misread, such as "12"
		details = append(details, detail{rank: rankOf(key, args[key]), label: " " + ShowKey(key) + "=", value: oneLine(value, limit)})
	}
	slices.SortStableFunc(details, func(a, b detail) int { return cmp.Compare(a.rank, b.rank) })
	return details[:min(len(details), limit)]
}

// rankOf guesses from an argument's name and value how much it tells about the call.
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
	case len(list) > 0 && !IsScalar(list[0]):
		// Prose is cut at its end. A cut in the middle of a list of objects would seem to join two of them.
		return rankProse
	}
	return rankOther
}

// scriptOf finds the first of keys that holds a shell command or a database query, and returns that as a detail. used
// has the keys that the detail stands for, such as "command" and "args". It is nil if the call has no script.
func scriptOf(args approval.Args, keys []string, limit int) (script detail, used []string) {
	for _, key := range keys {
		lower := strings.ToLower(key)
		isShell := slices.Contains(shell.ProgramKeys, lower) // such as "command" and "script"
		var text string
		var preamble string
		switch {
		case isShell:
			text = commandLine(args[key])
			preamble = shellPreamble().FindString(text)
		case slices.Contains(queryKeys, lower):
			text, _ = args[key].(string)
			preamble = queryPreamble().FindString(text)
		}
		if text == "" {
			continue
		}
		used = []string{key}
		rest := strings.TrimSpace(text[len(preamble):])
		if rest != "" && rest != strings.TrimSpace(text) {
			text = "…" + rest
			script.partial = true
		}
		for _, argumentsKey := range shell.ArgumentKeys {
			if words := commandLine(args[argumentsKey]); isShell && words != "" {
				text += " " + words
				used = append(used, argumentsKey)
			}
		}
		text = plaintext.SpellInvisible(strings.TrimSpace(text))
		text = strings.ReplaceAll(text, "\n", " ⏎ ")
		text = strings.Join(strings.Fields(text), " ")
		script.rank = rankScript
		script.label = ": "
		script.value = oneLine(text, limit)
		return script, used
	}
	return script, nil
}

// commandLine returns a string as it is, and joins a list into words: ["sh", "-c", "rm x"] gives `sh -c "rm x"`. It
// returns "" for any other value.
func commandLine(value any) string {
	if text, isText := value.(string); isText {
		return text
	}
	list, _ := value.([]any)
	words := make([]string, len(list))
	for i, item := range list {
		words[i] = jsonval.StringOrJSON(item)
		if words[i] == "" || strings.ContainsAny(words[i], " \t\n\"'") {
			words[i] = jsonval.Compact(item)
		}
	}
	return strings.Join(words, " ")
}

// oneLine puts a value on one line for a title. It spells out invisible characters, and drops the size from each mask.
// Of a value far longer than limit it keeps only the ends.
func oneLine(value string, limit int) string {
	value = maskWithSize().ReplaceAllString(value, mask.Mark)
	return strings.ReplaceAll(plaintext.SpellInvisible(clipMiddle(value, 4*limit)), "\n", " ⏎ ")
}

// clipMiddle cuts text to limit characters and keeps both ends, since paths, addresses and commands differ at either.
// With too little room for two ends, it keeps only the start.
func clipMiddle(text string, limit int) string {
	if limit < 2*minValueChars || utf8.RuneCountInString(text) <= limit {
		return plaintext.Clip(text, limit)
	}
	letters := []rune(text)
	start := (limit - 1) / 2
	end := limit - 1 - start
	return string(letters[:start]) + "…" + string(letters[len(letters)-end:])
}

// fitDetails writes details, which must be sorted by rank, in at most room characters. The script gets its room first,
// but is written last. It sets each detail's width, and reports whether nothing was left out.
func fitDetails(details []detail, room int) (_ string, whole bool) {
	firstProse := slices.IndexFunc(details, func(d detail) bool { return d.rank == rankProse })
	if firstProse < 0 {
		firstProse = len(details)
	}
	room = setWidths(details[:firstProse], room)
	setWidths(details[firstProse:], room)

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

// setWidths shares room among details, and returns what is left. First each detail in turn gets enough to be useful,
// or nothing if too little remains. Then those that got some grow by one character at a time.
func setWidths(details []detail, room int) int {
	lengths := make([]int, len(details))
	for i, d := range details {
		lengths[i] = utf8.RuneCountInString(d.value)
		useful := usefulValueChars
		if d.rank == rankScript {
			useful *= 2
		}
		labelChars := utf8.RuneCountInString(d.label)
		width := min(lengths[i], useful, room-labelChars)
		details[i].width = 0
		if width >= min(lengths[i], minValueChars) {
			details[i].width = width
			room -= labelChars + width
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
