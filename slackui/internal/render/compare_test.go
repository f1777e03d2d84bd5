package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
)

func TestTheStepThatDiffersStandsOut(t *testing.T) {
	usual := func(i int) *approval.View {
		return &approval.View{Tool: "run", Args: approval.Args{"n": float64(i), "command": fmt.Sprintf("kubectl rollout restart deploy/web-%d --namespace staging", i)}}
	}
	for name, c := range map[string]struct {
		change func(*approval.View)
		line   string
	}{
		"nothing":       {func(*approval.View) {}, "command: ⟨…⟩ = web-6, n: 6"},
		"a word":        {func(r *approval.View) { r.Args["command"] = "kubectl rollout restart deploy/web-6 --namespace prod" }, "= web-6 --namespace prod"},
		"a further key": {func(r *approval.View) { r.Args["force"] = true }, "force: true"},
		"a missing key": {func(r *approval.View) { delete(r.Args, "n") }, "without n"},
		"the tool":      {func(r *approval.View) { r.Tool = "wipe" }, "command: kubectl"},
		"a forged line": {func(r *approval.View) { r.Args["x"] = "a\n8. n: 1" }, `x: "a\n8. n: 1"`},
		"a further word": {func(r *approval.View) {
			r.Args["command"] = "kubectl rollout restart deploy/web-6 --all --namespace staging"
		}, "web-6 --all"},
	} {
		var steps []*approval.View
		for i := range 12 {
			steps = append(steps, usual(i))
		}
		c.change(steps[6])
		found := compareSteps(steps)
		for i, isOutlier := range found.isOutlier {
			if isOutlier != (i == 6 && name != "nothing") {
				t.Errorf("with %s, step %d is odd: %v", name, i, isOutlier)
			}
		}
		if !strings.Contains(found.ownLines[6], c.line) {
			t.Errorf("with %s, its line is %q", name, found.ownLines[6])
		}
	}
}
