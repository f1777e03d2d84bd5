package approval

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// A caller can say more about a call than its arguments: where it will run, and what is in the files that it uses.
// This file checks those facts, keeps them true after an edit, and masks them for the card.

// Limits on what a caller sends beside a call.
const (
	maxPlaceParts = 10
	maxKeyBytes   = 40  // of the name of one part of a place
	maxPlaceBytes = 300 // of one value, and of a file's name
	maxFiles      = 10
	maxFilesBytes = 512 << 10 // of all the files together
)

// Place says where a call will run, as in {"branch": "main", "repo": "shop"}. Each key is called a part of the place.
// A value of "" means that the part is not known.
type Place map[string]string

// File is a text file that a call uses, such as its script or its manifest.
type File struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// Effect says how far the changes of a hook's call reach. Words is the masked part of the call that decided it.
type Effect struct {
	Name  shell.Effect `json:"name"`
	Words string       `json:"words,omitempty"`
}

// placeKey matches one word that begins with a letter, such as "branch" or "terraform_workspace".
var placeKey = lazy.Regexp(`^[A-Za-z][\w-]*$`)

// CheckPlaceAndFiles refuses a place or files that are past the limits, or are not text.
func (c Call) CheckPlaceAndFiles() error {
	if len(c.Place) > maxPlaceParts || len(c.Files) > maxFiles {
		return fmt.Errorf("a call may have %d values in its place, and %d files", maxPlaceParts, maxFiles)
	}
	for key, value := range c.Place {
		if len(key) > maxKeyBytes || !placeKey().MatchString(key) || len(value) > maxPlaceBytes {
			return fmt.Errorf("each key of a place must be one short word, and its value may have %d bytes", maxPlaceBytes)
		}
	}
	size := 0
	for _, file := range c.Files {
		size += len(file.Text)
		switch {
		case file.Name == "" || len(file.Name) > maxPlaceBytes:
			return fmt.Errorf("each file needs a name of up to %d bytes", maxPlaceBytes)
		case !IsText(file.Text):
			return fmt.Errorf("the file %q is not text", file.Name)
		case size > maxFilesBytes:
			return fmt.Errorf("the files may have %d KiB in all", maxFilesBytes>>10)
		}
	}
	return nil
}

// IsText reports whether a file's content can be shown as text.
func IsText(content string) bool {
	return utf8.ValidString(content) && !strings.Contains(content, "\x00")
}

// WithArgs returns a copy of the call with the arguments of an edit.
//
// A hook's call comes with a place and files that were gathered for the old command, and may be wrong for the new one.
// So if such a call has a place, each part that the new command may override becomes unknown, and each file that the
// new command does not name is dropped.
func (c Call) WithArgs(args Args) Call {
	edited := c
	edited.Args = args
	if c.Origin != FromHook || c.Place == nil {
		return edited
	}
	var noTeamCommands shell.TeamCommands // they give only effects, which are not needed here
	before := shell.ReadCall(c.Tool, c.Args, c.Dir, noTeamCommands)
	after := shell.ReadCall(c.Tool, args, c.Dir, noTeamCommands)
	if before.Folder != after.Folder {
		// The edit changed a leading cd. That overrides the parts that depend on the folder, such as the branch.
		after.Sets = append(after.Sets, "folder")
	}
	edited.Place = maps.Clone(c.Place)
	// A part that the new command uses, and that the caller never sent, is added as unknown.
	parts := slices.AppendSeq(after.Uses, maps.Keys(c.Place))
	for _, part := range parts {
		if c.Place[part] == "" || after.Overrides(part) {
			edited.Place[part] = ""
		}
	}
	paths := after.Paths()
	isUnused := func(file File) bool {
		return !slices.Contains(paths, file.Name) && !slices.Contains(paths, path.Join(c.Dir, file.Name))
	}
	edited.Files = slices.DeleteFunc(slices.Clone(c.Files), isUnused)
	return edited
}

// ShownParts lists, unmasked, what cards and records show of the call: its arguments, its folder, the values of its
// place and the names of its files. A request's Mask must keep the secrets that occur in any of them.
func (c Call) ShownParts() []any {
	parts := []any{c.Args, c.Dir}
	for _, value := range c.Place {
		parts = append(parts, value)
	}
	for _, name := range c.FileNames() {
		parts = append(parts, name)
	}
	return parts
}

// shownPlace returns the call's place, and the names of its files, masked.
func (c Call) shownPlace(secrets mask.Mask) (place Place, files []string) {
	for key, value := range c.Place {
		if place == nil {
			place = Place{}
		}
		masked := secrets.Args(Args{key: value}) // with its key, since a name can mark a value as secret
		place[key], _ = masked[key].(string)
	}
	for _, file := range c.Files {
		files = append(files, secrets.Text(file.Name))
	}
	return place, files
}

// FileNames lists the names of the call's files, unmasked.
func (c Call) FileNames() (names []string) {
	for _, file := range c.Files {
		names = append(names, file.Name)
	}
	return names
}

// Inspect masks the call's arguments, and says which of its masks are doubtful. A mask in its folder, its place or a
// file's name always is, since a voter must be able to read where a call runs.
func (c Call) Inspect(secrets mask.Mask) mask.Inspection {
	inspected := secrets.Inspect(c.Args)
	doubtIf := func(isMasked bool, part string) {
		if isMasked {
			inspected.Hides = true
			inspected.Doubtful = append(inspected.Doubtful, part)
		}
	}
	place, files := c.shownPlace(secrets)
	doubtIf(c.Dir != "" && secrets.Text(c.Dir) != c.Dir, "folder")
	doubtIf(!maps.Equal(place, c.Place), "place")
	doubtIf(!slices.Equal(files, c.FileNames()), "files")
	return inspected
}
