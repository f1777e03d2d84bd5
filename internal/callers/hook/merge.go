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

// Merged returns where a file is, and its text with the settings merged in. All else in it is kept, and merging again
// changes nothing. It writes nothing.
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

// Save replaces a file of an agent's, and makes its folder if need be.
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
	if folder := os.Getenv(f.Moved); folder != "" {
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

// mergeJSON keeps the order of the text's keys, and its comments.
func mergeJSON(text string, settings jsonval.Object) (string, error) {
	tree, err := hujson.Parse([]byte(cmp.Or(strings.TrimSpace(text), "{}") + "\n"))
	if err != nil {
		return "", err
	}
	plain := tree.Clone()
	plain.Standardize()
	var current jsonval.Object
	if err := json.Unmarshal(plain.Pack(), &current); err != nil {
		return "", err
	}
	if err := tree.Patch([]byte(jsonval.Compact(patchesFor("", current, settings)))); err != nil {
		return "", err
	}
	if !tree.IsStandard() { // it has comments or trailing commas, which json.Indent refuses
		tree.Format()
		return tree.String(), nil
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, tree.Pack(), "", "  ")
	return indented.String(), err
}

// patchesFor returns the patches that add settings to the object at a path. Each list in settings must hold one item,
// which replaces what an earlier merge added.
func patchesFor(path string, current, settings jsonval.Object) []patch {
	patches := []patch{}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		at := path + "/" + key
		object, isObject := current[key].(jsonval.Object)
		list, isList := current[key].([]any)
		more, wantsObject := settings[key].(jsonval.Object)
		items, wantsList := settings[key].([]any)
		switch {
		case isObject && wantsObject:
			patches = append(patches, patchesFor(at, object, more)...)
		case isList && wantsList:
			patches = append(patches, removeOwn(at, list, items[0])...)
			patches = append(patches, patch{"add", at + "/-", items[0]})
		default:
			patches = append(patches, patch{"add", at, settings[key]})
		}
	}
	return patches
}

// removeOwn returns the patches that take item, and any hook that runs mastbot, out of a list. Other hooks in the same
// entry stay. item is nil for the list of hooks within an entry. It goes backwards, so that the indexes stay right.
func removeOwn(path string, list []any, item any) (patches []patch) {
	runsMastbot := func(hook any) bool { return strings.Contains(jsonval.Compact(hook), "mastbot hook ") }
	for i, element := range slices.Backward(list) {
		entry, _ := element.(jsonval.Object)
		hooks, _ := entry["hooks"].([]any)
		at := fmt.Sprint(path, "/", i)
		if slices.ContainsFunc(hooks, func(hook any) bool { return !runsMastbot(hook) }) {
			patches = append(patches, removeOwn(at+"/hooks", hooks, nil)...)
		} else if runsMastbot(element) || reflect.DeepEqual(element, item) {
			patches = append(patches, patch{Op: "remove", Path: at})
		}
	}
	return patches
}

// mergeTOML sets each key of each table, by the table's dotted name. It goes by lines, so that comments stay.
func mergeTOML(text string, tables jsonval.Object) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	begins := func(prefix string) func(string) bool {
		return func(line string) bool {
			return strings.HasPrefix(strings.NewReplacer(" ", "", "\t", "", `"`, "").Replace(line), prefix)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if !slices.ContainsFunc(lines, begins("["+name+"]")) {
			lines = append(lines, "", "["+name+"]")
		}
		start := slices.IndexFunc(lines, begins("["+name+"]")) + 1
		table, _ := tables[name].(jsonval.Object)
		for _, key := range slices.Sorted(maps.Keys(table)) {
			line := key + " = " + jsonval.Compact(table[key])
			// The table ends at the next header. The added "[" stands for one at the end of the text.
			end := start + slices.IndexFunc(append(slices.Clone(lines[start:]), "["), begins("["))
			if i := slices.IndexFunc(lines[start:end], begins(key+"=")); i >= 0 {
				lines[start+i] = line
			} else {
				lines = slices.Insert(lines, start, line)
			}
		}
	}
	return strings.TrimLeft(strings.Join(lines, "\n"), "\n") + "\n"
}

// checkedMergeTOML is mergeTOML, but refuses a text in which going by lines would change anything else.
func checkedMergeTOML(text string, tables jsonval.Object) (string, error) {
	want, got := jsonval.Object{}, jsonval.Object{}
	if err := toml.Unmarshal([]byte(text), &want); err != nil {
		return "", err
	}
	for name, settings := range tables {
		table := want
		for part := range strings.SplitSeq(name, ".") {
			inner, isTable := table[part].(jsonval.Object)
			if !isTable {
				inner = jsonval.Object{}
			}
			table[part] = inner
			table = inner
		}
		more, _ := settings.(jsonval.Object)
		maps.Copy(table, more)
	}
	text = mergeTOML(text, tables)
	if toml.Unmarshal([]byte(text), &got) != nil || !reflect.DeepEqual(got, want) {
		return "", errors.New("it has one of mastbot's tables in another form, such as an inline table; add the settings by hand")
	}
	return text, nil
}
