package approval

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// Limits on what a caller sends beside a call.
const (
	maxPlaceParts = 10
	maxPlaceBytes = 300 // of one value, and of a file's name
	maxFiles      = 10
	maxFilesBytes = 512 << 10 // of all the files together
)

// Place says where a call will run, such as on which branch and against which cluster. A value of "" is not known.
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

var placeKey = lazy.Regexp(`^[A-Za-z][\w-]*$`)

// CheckPlaceAndFiles refuses a place or files that are past the limits, or are not text.
func (c Call) CheckPlaceAndFiles() error {
	if len(c.Place) > maxPlaceParts || len(c.Files) > maxFiles {
		return fmt.Errorf("a call may have %d values in its place, and %d files", maxPlaceParts, maxFiles)
	}
	for key, value := range c.Place {
		if len(key) > 40 || !placeKey().MatchString(key) || len(value) > maxPlaceBytes {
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

// WithArgs returns the call as an edit leaves it. If a hook's call has a place, each part of it that the new command
// may change becomes unknown. Each file that the new command does not name is then dropped too.
func (c Call) WithArgs(args Args) Call {
	edited := c
	edited.Args = args
	if c.Origin != FromHook || c.Place == nil {
		return edited
	}
	// The nil leaves out the team's own table of effects, since no effect is needed here.
	before, after := shell.ReadCall(c.Tool, c.Args, c.Dir, nil), shell.ReadCall(c.Tool, args, c.Dir, nil)
	if before.Folder != after.Folder {
		after.Sets = append(after.Sets, "folder")
	}
	edited.Place = maps.Clone(c.Place)
	// A part that the new command uses, and that the caller never sent, is added as "".
	for _, part := range slices.AppendSeq(after.Uses, maps.Keys(c.Place)) {
		if c.Place[part] == "" || after.Overrides(part) {
			edited.Place[part] = ""
		}
	}
	paths := after.Paths()
	edited.Files = slices.DeleteFunc(slices.Clone(c.Files), func(file File) bool {
		return !slices.Contains(paths, file.Name) && !slices.Contains(paths, path.Join(c.Dir, file.Name))
	})
	return edited
}

// shownPlace returns the request's place, and the names of its files, masked.
func (r *Request) shownPlace() (place Place, files []string) {
	for key, value := range r.Call.Place {
		if place == nil {
			place = Place{}
		}
		place[key], _ = r.Mask.Args(Args{key: value})[key].(string)
	}
	for _, file := range r.Call.Files {
		files = append(files, r.Mask.Text(file.Name))
	}
	return place, files
}
