package e2e

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("bash", "-euc", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "ROOT="+rig.Root(), "TARGET="+runtime.GOOS+"/"+runtime.GOARCH)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%s", script, output)
	}
	return string(output)
}

// These build the last commit from nothing, several times over, which takes minutes.
func TestEveryWayToInstall(t *testing.T) {
	if os.Getenv("MASTBOT_TEST_INSTALL") == "" {
		t.Skip("set MASTBOT_TEST_INSTALL=1")
	}
	dir := t.TempDir()
	shell(t, dir, `git clone -q "file://$ROOT" clone`)
	showsACard := func(t *testing.T, binary string) {
		response, err := http.Get(startDemo(t, nil, filepath.Join(dir, binary)) + "state?after=-1")
		if err != nil {
			t.Fatal(err)
		}
		state, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		contains(t, string(state), "Approval needed: scale checkout")
	}
	t.Run("go install", func(t *testing.T) {
		shell(t, dir, `GOBIN=$PWD/bin go install -C clone ./cmd/mastbot`)
		showsACard(t, "bin/mastbot")
	})
	t.Run("release archive", func(t *testing.T) {
		contains(t, shell(t, dir, `clone/scripts/release v9.9.9 "$TARGET"; mkdir release; tar -xzf clone/dist/*.tar.gz -C release --strip-components 1; release/mastbot version`), "mastbot v9.9.9")
		showsACard(t, "release/mastbot")
	})
	// The release's static binary, and this machine's certificates, stand in for the build stage, whose base image needs a registry.
	t.Run("the image's final stage", func(t *testing.T) {
		redistest.Need(t, "buildah")
		contains(t, shell(t, dir, `mkdir -p stage/etc/ssl/certs; cp release/mastbot stage/; cp /etc/ssl/certs/ca-certificates.crt stage/etc/ssl/certs/
			sed -n '/^FROM scratch/,$p' clone/Dockerfile | sed 's/ --from=build//' >stage/Dockerfile
			b="buildah --root $PWD/images --runroot $PWD/run --storage-driver vfs"
			$b bud --isolation chroot --pull-never -q -t mastbot stage
			$b inspect --format 'user {{.OCIv1.Config.User}}' mastbot
			$b run --isolation chroot $($b from --pull-never mastbot) -- mastbot version`), "user 65532:65532", "mastbot v9.9.9")
	})
	t.Run("as a library", func(t *testing.T) {
		shell(t, dir, `mkdir app; cd app; go mod init example.test/app
			go mod edit -require github.com/mastbot/mastbot@v0.0.0 -replace github.com/mastbot/mastbot=../clone`)
		writeFile(t, dir, "app/main.go", example(t, "examples/library/main.go"))
		shell(t, dir, `cd app; mkdir one two; cp ../clone/example_test.go one/; cp ../clone/mastbottest/mastbottest_test.go two/
			go mod tidy; go build; go test ./one ./two`)
		w := rig.New(t, rig.Options{})
		app := rig.Spawn(t, w.Environ(), filepath.Join(dir, "app", "app"))
		w.Until("the program to connect", func() bool { return w.Slack.Sockets() > 0 })
		thread := w.Ask(ana, rig.Call("refund", rig.Args{"order": "A7", "cents": 1200}))
		w.Edit(ana, w.Card(1), "cents", "600")
		w.Finished(thread)
		if strings.Count(app.Output(), "refunded") != 1 || !app.Await("refunded 600 cents on order A7") {
			t.Fatal(app.Output())
		}
		w.Click(ana, withUndo(w, 1), "Undo")
		w.Click(ana, w.Card(2), "Approve")
		if !app.Await("cancelled the refund of 600 cents on order A7") {
			t.Fatal(app.Output())
		}
	})
}
