package mask

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// This file works out what the rest of a JSON document says about one value in it: whether the value is a secret,
// and whether it will be run. The walk through a document passes that down to each value as its surroundings.
// A mask in a text that will be run could hide part of a command from an approver.

// reading is how a text will be read by whatever it is given to.
type reading int

const (
	asData   reading = iota // by something that does not run it
	asScript                // by a shell or a database, which runs it
	asSource                // by a compiler or an interpreter, to which a bare word is a variable
)

var (
	// runsAsCode holds the words of the keys whose text is run.
	runsAsCode = wordSet("command commands cmd script shell run exec args argv arguments code sql query statement statements stdin input entrypoint")
	// scriptFiles holds the extensions and the whole names of files that are run, in lower case.
	scriptFiles = wordSet(`.sh .bash .zsh .ksh .ps1 .bat .cmd .sql .mk .bashrc .zshrc .profile .bash_profile
		makefile dockerfile containerfile crontab jenkinsfile`)
	sourceExtensions = wordSet(".py .go .js .mjs .cjs .jsx .ts .tsx .java .kt .scala .rb .php .rs .cs .c .cc .cpp .h .swift .lua .ex .exs .tf")
)

// surroundings is what stands around a value in a JSON document, which decides how the value is read. The zero
// value is for the document itself.
type surroundings struct {
	argument string   // the top-level key above the value
	key      string   // the nearest key above it, or the name in a pair such as {"name": …, "value": …}
	secrecy  strength // how surely the surroundings say that the value is a secret
	// guessed is set if secrecy comes from a file's name, a table's column or a neighbouring item, and not from a key.
	// The value could then be a command in a file that only has a secret's name, so its mask may count as doubtful.
	guessed bool
	file    string // the path in a member such as "file_path", beside the value or above it
	program string // if the value lists a program's arguments, that program
}

// ofMember goes from the surroundings of an object to those of object[key]. secrecy is how surely that member is a
// secret.
func (around surroundings) ofMember(object jsonval.Object, key string, secrecy strength) surroundings {
	inner := surroundings{
		argument: cmp.Or(around.argument, key),
		key:      key,
		secrecy:  secrecy,
		guessed:  around.guessed,
		file:     cmp.Or(pathIn(object), around.file),
	}
	if isValueKey(key) { // in {"name": "DB_PASSWORD", "value": …}, the value's key is DB_PASSWORD
		inner.key = cmp.Or(nameInObject(object), key)
	}
	if slices.Contains(shell.ArgumentKeys, key) { // as in {"command": "mysql", "args": […]}
		inner.program = firstText(object, shell.ProgramKeys...)
	}
	return inner
}

// pathIn returns the path of the file that an object names, or "".
func pathIn(object jsonval.Object) string {
	return firstText(object, "path", "file_path", "filePath", "file", "filename")
}

// firstText returns the value of the first of these keys that holds a string, or "".
func firstText(object jsonval.Object, keys ...string) string {
	for _, key := range keys {
		if text, isText := object[key].(string); isText {
			return text
		}
	}
	return ""
}

// namesCode reports whether a key has a word which says that its value is run, as startCommand does.
func namesCode(key string) bool {
	return slices.ContainsFunc(keyWords(key), func(word string) bool { return runsAsCode[word] })
}

// reading says how a text in these surroundings will be read.
func (around surroundings) reading(text string) reading {
	name := strings.ToLower(path.Base(around.file))
	switch {
	case sourceExtensions[path.Ext(name)]:
		return asSource
	case scriptFiles[name], scriptFiles[path.Ext(name)], strings.HasPrefix(text, "#!"):
		return asScript
	case namesCode(around.argument), namesCode(around.key):
		return asScript
	}
	return asData
}

// raiseByFileName treats a file's name as the key of its content, if that content is one word of data. So the content
// in {"path": "db_password", "content": "hunter22"} is a secret. It returns the surroundings, with their secrecy
// raised or unchanged.
func (m Mask) raiseByFileName(around surroundings, value any) surroundings {
	text, isText := value.(string)
	name := path.Base(around.file)
	isContent := around.key == "content" || around.key == "contents" || around.key == "data"
	hasFormat := strings.HasPrefix(name, ".") || strings.Contains(text, "=") // as .pgpass and .env do, so only part of it is secret
	if !isContent || !isText || hasFormat {
		return around
	}
	isOneWordOfData := around.reading(text) == asData && !strings.ContainsFunc(strings.TrimSpace(text), unicode.IsSpace)
	if !isOneWordOfData {
		return around
	}
	secrecy := m.strengthOf(name) // as if the file's name were a key
	if strings.Contains(around.file, "/secrets/") {
		secrecy = max(secrecy, likely)
	}
	if secrecy > around.secrecy {
		around.secrecy = secrecy
		around.guessed = true
	}
	return around
}
