package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

// example returns a shipped file, with the rig's people and channel in it and further replacements made.
func example(t *testing.T, path string, replacements ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Root(), path))
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(append(replacements, "U0ANA00001", ana, "U0BEN00002", ben, "C0APPROVE01", rig.Approvals)...).Replace(string(text))
}

func TestTheFilesystemExampleChangesRealFiles(t *testing.T) {
	redistest.Need(t, "mcp-server-filesystem")
	t.Parallel()
	w, dir := rig.New(t, rig.Options{}), t.TempDir()
	w.Write(example(t, "examples/filesystem/mastbot.yaml", "[scratch]", "["+dir+"]"))
	w.Start()
	write := func(name, content string) rig.Reply {
		return rig.Call("write_file", rig.Args{"path": filepath.Join(dir, name), "content": content})
	}
	holds := func(want string) {
		t.Helper()
		if got, err := os.ReadFile(filepath.Join(dir, "notes.txt")); string(got) != want {
			t.Fatalf("the file holds %q (%v), want %q", got, err, want)
		}
	}
	thread := w.Ask(ana, write("notes.txt", "one\ntwo\n"), write("notes.txt", "one\n2\n"), write("notes.txt", "nothing\n"), write("drafts/../.env", "x"))
	w.Card(1)
	holds("")
	w.Click(ben, w.Card(1), "Approve")
	contains(t, w.Card(2).Blocks[:2].String(), "notes.txt", "content line 2:\n- two\n+ 2")
	holds("one\ntwo\n")
	w.Edit(ben, w.Card(2), "content", "one\nzwei\n")
	w.Reject(ben, w.Card(3), "Keep it.")
	w.Finished(thread, "Hidden files are off limits")
	holds("one\nzwei\n")
	if slices.Contains(w.Shows(w.Card(1), "*succeeded*").Blocks.Buttons(), "Undo") {
		t.Fatal("a write that made a file has an Undo, and no tool could delete that")
	}
	w.Click(ana, withUndo(w, 2), "Undo")
	contains(t, w.Card(4).String(), "still as it left it", "- zwei\n+ two")
	w.Click(ben, w.Card(4), "Approve")
	w.Shows(w.Card(2), "*undone*")
	holds("one\ntwo\n")
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Fatalf("the folder holds %v", files)
	}
}
