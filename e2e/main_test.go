// Package e2e tests the built mastbot as its users meet it.
package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const ana, ben, cy, dee, sam = rig.Ana, rig.Ben, rig.Cy, rig.Dee, rig.Sam

func scale(replicas int) rig.Reply {
	return rig.Call("scale", rig.Args{"deployment": "web", "replicas": replicas})
}

func step(name string) rig.Reply { return rig.Call("step", rig.Args{"name": name}) }

// ownCards gives the step named b other terms than its neighbours, and so each of a, b and c a card of its own.
const ownCards = `rules: [{when: "args.?name.orValue('') == 'b'", remind_after: 1h}]`

// start runs the test in parallel with others, in a world with one bot.
func start(t *testing.T, o rig.Options) (*rig.World, *rig.Bot) {
	t.Helper()
	t.Parallel()
	w := rig.New(t, o)
	return w, w.Start()
}

func onBothTransports(t *testing.T, o rig.Options, test func(*testing.T, *rig.World, *rig.Bot)) {
	t.Parallel()
	for name, http := range map[string]bool{"socket": false, "http": true} {
		t.Run(name, func(t *testing.T) {
			o := o
			o.HTTP = http
			w, bot := start(t, o)
			test(t, w, bot)
		})
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	if !rig.Has(text, parts...) {
		t.Fatalf("want all of %q in:\n%.3000s", parts, text)
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if i := strings.Index(text, part); i >= 0 {
			t.Fatalf("found %q in: …%.600s", part, text[max(0, i-300):])
		}
	}
}

// holdTool makes the next calls take effect and then hang, until release is called.
func holdTool(w *rig.World) (began <-chan struct{}, release func()) {
	started, released := make(chan struct{}, 10), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	w.T.Cleanup(release)
	w.Tools.Do(func(rig.Run) rig.Answer {
		started <- struct{}{}
		<-released
		return rig.Answer{Text: "done"}
	})
	return started, release
}

const scaledTo2 = "scale(deployment=web, replicas=2)"

func approveOnce(w *rig.World) {
	w.T.Helper()
	thread := w.Ask(ana, scale(2))
	w.Click(ana, w.Card(1), "Approve")
	w.Shows(w.Card(1), "*succeeded*")
	w.Finished(thread)
	w.Ran(scaledTo2)
	w.Logged("requested approved started succeeded")
}
