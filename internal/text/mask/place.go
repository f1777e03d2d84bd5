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

// reading is how a text will be read by whatever it is given to.
type reading int

const (
	asData   reading = iota
	asScript         // by a shell or a database, which runs it
	asSource         // by a compiler or an interpreter, to which a bare word is a variable
)

var (
	// runsAsCode holds the words of the keys whose text is run.
	runsAsCode       = set("command commands cmd script shell run exec args argv arguments code sql query statement statements stdin input entrypoint")
	scriptFiles      = set(".sh .bash .zsh .ksh .ps1 .bat .cmd .sql .mk .bashrc .zshrc .profile .bash_profile makefile dockerfile containerfile crontab jenkinsfile")
	sourceExtensions = set(".py .go .js .mjs .cjs .jsx .ts .tsx .java .kt .scala .rb .php .rs .cs .c .cc .cpp .h .swift .lua .ex .exs .tf")
)

// place is what surrounds a value in a JSON document, which decides how the value is read.
type place struct {
	argument string   // the top-level key above it
	key      string   // the nearest key above it, or the name in a pair such as {"name": …, "value": …}
	secrecy  strength // how surely the surroundings say that it is a secret
	// guessed is set if secrecy comes from a file's name, a column or a neighbouring item. Such a value may be no
	// secret at all, but a script in a file that is named like one. So voters may have to reveal it first.
	guessed bool
	file    string // the path that is given beside it, or above it
	program string // whose arguments it lists
}

// within is the place of an object's member.
func (p place) within(object jsonval.Object, key string, secrecy strength) place {
	inner := place{argument: cmp.Or(p.argument, key), key: key, secrecy: secrecy, guessed: p.guessed, file: cmp.Or(pathIn(object), p.file)}
	if isValueKey(key) {
		inner.key = cmp.Or(pairName(object), key)
	}
	if slices.Contains(shell.ArgumentKeys, key) {
		inner.program = firstText(object, shell.ProgramKeys...)
	}
	return inner
}

func pathIn(object jsonval.Object) string {
	return firstText(object, "path", "file_path", "filePath", "file", "filename")
}

// firstText returns the first of these members that is a text, or "".
func firstText(object jsonval.Object, keys ...string) string {
	for _, key := range keys {
		if text, isText := object[key].(string); isText {
			return text
		}
	}
	return ""
}

func namesCode(key string) bool {
	return slices.ContainsFunc(keyWords(key), func(word string) bool { return runsAsCode[word] })
}

// reading says how a text in this place will be read.
func (p place) reading(text string) reading {
	name := strings.ToLower(path.Base(p.file))
	switch {
	case sourceExtensions[path.Ext(name)]:
		return asSource
	case scriptFiles[name], scriptFiles[path.Ext(name)], strings.HasPrefix(text, "#!"), namesCode(p.argument), namesCode(p.key):
		return asScript
	}
	return asData
}

// byFile treats a file's name as the key of its content, if that content is one word of data. It only ever
// raises the place's secrecy.
func (m Mask) byFile(p place, value any) place {
	text, isText := value.(string)
	name := path.Base(p.file)
	isContent := p.key == "content" || p.key == "contents" || p.key == "data"
	hasFormat := strings.HasPrefix(name, ".") || strings.Contains(text, "=") // as .pgpass and .env do
	if !isContent || !isText || hasFormat || p.reading(text) != asData || strings.ContainsFunc(strings.TrimSpace(text), unicode.IsSpace) {
		return p
	}
	secrecy := m.strengthOf(name)
	if strings.Contains(p.file, "/secrets/") {
		secrecy = max(secrecy, likely)
	}
	if secrecy > p.secrecy {
		p.secrecy = secrecy
		p.guessed = true
	}
	return p
}
