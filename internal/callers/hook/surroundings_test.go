package hook

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := Save(path, text); err != nil {
		t.Fatal(err)
	}
}

func surroundingsOf(t *testing.T, dir, command string) surroundings {
	return readSurroundings(t.Context(), event{Tool: "Bash", Input: approval.Args{"command": command}, Dir: dir})
}

func TestLongPlacesAreToldApart(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("KUBECONFIG", filepath.Join(dir, "config"))
	under := func(context string) surroundings {
		write(t, filepath.Join(dir, "config"), "current-context: "+context)
		return surroundingsOf(t, dir, "kubectl delete pod web")
	}
	const arn = "arn:aws:eks:ap-southeast-2:123456789012:cluster/payments-platform-main-"
	for stem, want := range map[string]string{arn: arn + "staging", strings.Repeat("é", 150): ""} {
		shown := under(stem + "staging")
		if got := shown.place["kube_context"]; got != want {
			t.Errorf("the bot is sent %q, want %q", got, want)
		}
		if got := shown.changes(under(stem + "prod")); !strings.Contains(got, "its kube_context") {
			t.Errorf("a switch to %sprod gives %q", stem, got)
		}
	}
}

func TestTheFileOnTheCardIsTheOneThatWouldRun(t *testing.T) {
	for command, want := range map[string]string{
		"bash current/../deploy.sh":       "releases/deploy.sh",
		"cd current && bash ../deploy.sh": "releases/deploy.sh",
		"bash current/../../deploy.sh":    "deploy.sh",
		"cd current/.. && bash deploy.sh": "deploy.sh",
		"bash releases/../deploy.sh":      "deploy.sh",
		"bash current/deploy.sh":          "current/deploy.sh",
		"bash away/../deploy.sh":          "",
	} {
		outside := t.TempDir()
		dir := filepath.Join(outside, "project")
		for _, name := range []string{"deploy.sh", "releases/deploy.sh", "releases/v2/deploy.sh", "../deploy.sh", "../away/x"} {
			write(t, filepath.Join(dir, name), "echo "+name)
		}
		err := errors.Join(os.Symlink("releases/v2", filepath.Join(dir, "current")), os.Symlink("../away", filepath.Join(dir, "away")))
		if err != nil {
			t.Fatal(err)
		}
		shown := surroundingsOf(t, dir, command)
		if want == "" {
			if shown.files != nil {
				t.Errorf("%s shows %v, though its file is outside the folder", command, shown.files)
			}
			continue
		}
		text, _ := os.ReadFile(filepath.Join(dir, want))
		if !slices.Equal(shown.files, []approval.File{{Name: want, Text: string(text)}}) {
			t.Errorf("%s shows %v, want %s", command, shown.files, want)
		}
		write(t, filepath.Join(dir, want), "echo changed")
		if shown.changes(surroundingsOf(t, dir, command)) == "" {
			t.Errorf("%s does not watch %s", command, want)
		}
	}
}

func TestAFileThatIsNotSentIsStillWatched(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	dir, script := filepath.Join(home, "project"), filepath.Join(home, "scripts", "deploy.sh")
	write(t, filepath.Join(dir, "README"), "")
	for _, command := range []string{"bash " + script, "bash ../scripts/deploy.sh", "bash ~/scripts/deploy.sh", "cd ../scripts && bash deploy.sh"} {
		write(t, script, "echo one")
		shown := surroundingsOf(t, dir, command)
		if shown.files != nil || shown.changes(surroundingsOf(t, dir, command)) != "" {
			t.Errorf("%s sends %v, or changes by itself", command, shown.files)
		}
		write(t, script, "echo two")
		if got := shown.changes(surroundingsOf(t, dir, command)); !strings.Contains(got, "deploy.sh") {
			t.Errorf("a change to the script of %s gives %q", command, got)
		}
	}

	image := filepath.Join(dir, "image.tar")
	write(t, image, "")
	ofSize := func(size int64) surroundings {
		if err := os.Truncate(image, size); err != nil {
			t.Fatal(err)
		}
		return surroundingsOf(t, dir, "scp image.tar prod:")
	}
	if got := ofSize(maxHashedBytes + 1).changes(ofSize(maxHashedBytes + 2)); !strings.Contains(got, "image.tar") {
		t.Errorf("a change to a large file gives %q", got)
	}
}
