package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file installs the hook. It merges mastbot's settings into a coding agent's own settings file, which is in JSON or
// TOML, and keeps what the user has there.

// Merged returns the path of an agent's file, and the file's text with f.Settings merged in. All else in the text is
// kept, and merging again changes nothing. It writes nothing: pass the results to [Save].
func (f File) Merged() (path, text string, err error) {
	path, err = f.location()
	if err != nil {
		return "", "", err
	}
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", "", err
	}
	old := strings.TrimPrefix(string(content), "\ufeff")
	text = strings.ReplaceAll(old, "\r\n", "\n")
	if f.isTOML() {
		text, err = checkedMergeTOML(text, f.Settings)
	} else {
		text, err = mergeJSON(text, f.Settings)
	}
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", path, err)
	}
	if strings.Contains(old, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return path, text, nil
}

// Save replaces a file of an agent's in one step, and makes its folder if need be.
func Save(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return replaceFile(path, []byte(text))
}

// location returns the file's real path. It follows a link, so that a file which is kept among the user's dotfiles
// stays there.
func (f File) location() (string, error) {
	path := f.Path
	if folder := os.Getenv(f.FolderVariable); folder != "" {
		path = filepath.Join(folder, filepath.Base(path))
	} else if name, inHome := strings.CutPrefix(path, "~/"); inHome {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = filepath.Join(home, name)
	}
	target, _ := filepath.EvalSymlinks(path)
	return cmp.Or(target, path), nil
}

// patch is one operation of a JSON Patch.
type patch struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// mergeJSON merges settings into a JSON text, which may be empty or have comments. It applies a JSON Patch to the
// text's syntax tree, so that the comments and the order of the keys stay.
func mergeJSON(text string, settings jsonval.Object) (string, error) {
	tree, err := hujson.Parse([]byte(cmp.Or(strings.TrimSpace(text), "{}") + "\n"))
	if err != nil {
		return "", err
	}
	plain := tree.Clone()
	plain.Standardize() // takes out comments and trailing commas
	var current jsonval.Object
	if err := json.Unmarshal(plain.Pack(), &current); err != nil {
		return "", err
	}
	const rootPath = ""
	patches := patchesFor(rootPath, current, settings)
	if err := tree.Patch([]byte(jsonval.Compact(patches))); err != nil {
		return "", err
	}
	if !tree.IsStandard() { // it has comments or trailing commas, which json.Indent refuses
		tree.Format()
		removeTrailingCommas(&tree) // Format adds them, and Gemini CLI takes comments but refuses those
		return tree.String(), nil
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, tree.Pack(), "", "  ")
	return indented.String(), err
}

// removeTrailingCommas takes out the comma after the last item of each object and list. In the tree, a last item has
// that comma if its AfterExtra, which holds any comments after it, is not nil.
func removeTrailingCommas(tree *hujson.Value) {
	moveComments := func(last *hujson.Value, beforeBracket *hujson.Extra) {
		*beforeBracket = slices.Concat(last.AfterExtra, *beforeBracket)
		last.AfterExtra = nil
	}
	for node := range tree.All() {
		if object, isObject := node.Value.(*hujson.Object); isObject && len(object.Members) > 0 {
			moveComments(&object.Members[len(object.Members)-1].Value, &object.AfterExtra)
		}
		if list, isList := node.Value.(*hujson.Array); isList && len(list.Elements) > 0 {
			moveComments(&list.Elements[len(list.Elements)-1], &list.AfterExtra)
		}
	}
}

// patchesFor returns the patches that add settings to current, which is the object at a JSON Pointer such as "/hooks".
// Objects are merged key by key. Each list in settings must hold one item, which is appended to the current list in
// place of what an earlier merge added. Any other value replaces the current one.
func patchesFor(path string, current, settings jsonval.Object) []patch {
	patches := []patch{}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		at := path + "/" + key
		object, isObject := current[key].(jsonval.Object)
		list, isList := current[key].([]any)
		wantedObject, wantsObject := settings[key].(jsonval.Object)
		items, wantsList := settings[key].([]any)
		switch {
		case isObject && wantsObject:
			patches = append(patches, patchesFor(at, object, wantedObject)...)
		case isList && wantsList:
			patches = append(patches, removeOwn(at, list, items[0])...)
			patches = append(patches, patch{Op: "add", Path: at + "/-", Value: items[0]}) // "-" is the end of the list
		default:
			patches = append(patches, patch{Op: "add", Path: at, Value: settings[key]}) // "add" also replaces a key's value
		}
	}
	return patches
}

// removeOwn returns the patches that take out of a list what an earlier merge added. That is any element which equals
// item, or which runs mastbot's hook and no other.
//
// An element may be a group of hooks, such as {"matcher": ".*", "hooks": [...]}. If the group also has hooks of the
// user's, removeOwn calls itself on the inner list, with a nil item, so that those stay. It goes through a list
// backwards, so that one removal does not shift the index of the next.
func removeOwn(path string, list []any, item any) (patches []patch) {
	for i, element := range slices.Backward(list) {
		entry, _ := element.(jsonval.Object)
		hooks, _ := entry["hooks"].([]any)
		at := fmt.Sprint(path, "/", i)
		hasUsersHook := slices.ContainsFunc(hooks, func(hook any) bool { return !runsMastbot(hook) })
		if hasUsersHook {
			patches = append(patches, removeOwn(at+"/hooks", hooks, nil)...)
		} else if len(hooks) > 0 || runsMastbot(element) || reflect.DeepEqual(element, item) {
			patches = append(patches, patch{Op: "remove", Path: at})
		}
	}
	return patches
}

// runsMastbot reports whether a value is a hook whose command runs mastbot's hook for one of the agents.
func runsMastbot(value any) bool {
	hook, _ := value.(jsonval.Object)
	command, _ := hook["command"].(string)
	return slices.ContainsFunc(Agents, func(a Agent) bool { return strings.Contains(command, "mastbot hook "+a.Name) })
}

// mergeTOML sets keys in the tables of a TOML text, and adds any table that is missing. tables maps a table's dotted
// name to its keys, as in {"mcp_servers.mastbot": {"url": "..."}}. It edits the text by lines, so that comments stay.
func mergeTOML(text string, tables jsonval.Object) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	// begins returns a test of whether a line begins with prefix, once its blanks and double quotes are taken out.
	begins := func(prefix string) func(string) bool {
		return func(line string) bool {
			return strings.HasPrefix(strings.NewReplacer(" ", "", "\t", "", `"`, "").Replace(line), prefix)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		header := "[" + name + "]"
		if !slices.ContainsFunc(lines, begins(header)) {
			lines = append(lines, "", header)
		}
		start := slices.IndexFunc(lines, begins(header)) + 1
		table, _ := tables[name].(jsonval.Object)
		for _, key := range slices.Sorted(maps.Keys(table)) {
			line := key + " = " + jsonval.Compact(table[key]) // for the values that mastbot sets, JSON is valid TOML too
			// The table ends at the next header, or else with the text.
			end := len(lines)
			if i := slices.IndexFunc(lines[start:], begins("[")); i >= 0 {
				end = start + i
			}
			if i := slices.IndexFunc(lines[start:end], begins(key+"=")); i >= 0 {
				lines[start+i] = line
			} else {
				lines = slices.Insert(lines, start, line)
			}
		}
	}
	return strings.TrimLeft(strings.Join(lines, "\n"), "\n") + "\n"
}

// checkedMergeTOML is mergeTOML with a check that editing by lines did just what was meant. It makes the same change to
// the parsed text, and fails unless the edited text parses to the same values.
func checkedMergeTOML(text string, tables jsonval.Object) (string, error) {
	want, got := jsonval.Object{}, jsonval.Object{}
	if err := toml.Unmarshal([]byte(text), &want); err != nil {
		return "", err
	}
	for name, settings := range tables {
		keys, _ := settings.(jsonval.Object)
		maps.Copy(ensureTable(want, name), keys)
	}
	text = mergeTOML(text, tables)
	err := toml.Unmarshal([]byte(text), &got)
	if err != nil || !reflect.DeepEqual(got, want) {
		return "", errors.New("it has one of mastbot's tables in another form, such as an inline table; add the settings by hand")
	}
	return text, nil
}

// ensureTable returns the table of a parsed TOML document that has a dotted name, and adds it if it is missing.
func ensureTable(document jsonval.Object, name string) jsonval.Object {
	table := document
	for part := range strings.SplitSeq(name, ".") {
		inner, isTable := table[part].(jsonval.Object)
		if !isTable {
			inner = jsonval.Object{}
		}
		table[part] = inner
		table = inner
	}
	return table
}
