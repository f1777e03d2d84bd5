package policy

import (
	"slices"
	"strings"
	"testing"
)

func TestAStarInACallGlobMayRunOnIntoTheArguments(t *testing.T) {
	looksMisspelt := []string{"*eval(*", "r*eval(*"} // what stands before the bracket fits no tool
	for glob, coversRun := range map[string]bool{
		"*eval(*": true, "r*eval(*": true, "*(*eval(*": true, "run(*eval(*": true, "r*prod*": true, "eval(*": false, "e*(*": false,
	} {
		wantAccepted := coversRun && !slices.Contains(looksMisspelt, glob)
		p, err := with(Config{Deny: []Deny{{Call: glob}}})
		if err != nil {
			t.Fatal(err)
		}
		if err := p.CheckTools([]string{"run"}); (err == nil) != wantAccepted {
			t.Errorf("%s: CheckTools gives %v", glob, err)
		}
		if class, _ := p.Describe("run"); strings.Contains(class, "some calls denied") != coversRun {
			t.Errorf("%s: run is described as %s", glob, class)
		}
		if p.DependsOnArgument("run", "code") != coversRun {
			t.Errorf("%s: DependsOnArgument is not %v", glob, coversRun)
		}
	}
}
