package shell

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEachEntryHasExamplesThatHold(t *testing.T) {
	var programs []string
	for _, section := range sections() {
		header, body, _ := strings.Cut(section, "]\n")
		if header == "definitions" {
			continue
		}
		for name := range strings.FieldsSeq(header) {
			if slices.Contains(programs, name) {
				t.Errorf("%s has two entries", name)
			}
			programs = append(programs, name)
		}
		examples := regexp.MustCompile(`(?m)^example +(\w+) (.*)$`).FindAllStringSubmatch(body, -1)
		if examples == nil {
			t.Errorf("[%s] has no example", header)
		}
		for _, example := range examples {
			if got, err := ReadScript(example[2], nil); err != nil || string(got.Effect) != example[1] {
				t.Errorf("%s is %s because of %q (%v), want %s", example[2], got.Effect, got.Words, err, example[1])
			}
		}
	}
}

func TestEveryLineOfTheTableIsWellFormed(t *testing.T) {
	keyword := regexp.MustCompile(`^(?:$|#|(?:read|local|unknown|outside|long|ordered|assigns)$|(?:read|local|unknown|outside|values|flags|exports|means|uses|sets|example|define) )`)
	for _, section := range sections() {
		header, body, _ := strings.Cut(section, "]\n")
		for line := range strings.SplitSeq(body, "\n") {
			if !keyword.MatchString(line) {
				t.Errorf("[%s] has the line %q", header, line)
			}
		}
		e := parseEntry(body)
		for _, r := range slices.Concat(e.rules, e.overrideRules) {
			for _, term := range r.terms {
				if strings.HasPrefix(term, "-") {
					_, term, _ = strings.Cut(term, "=")
				}
				expression := expand(strings.TrimPrefix(strings.TrimPrefix(term, "..."), "!"))
				if _, err := regexp.Compile(expression); err != nil || strings.Contains(expression, "(?:)") {
					t.Errorf("[%s] has the term %s, which is not valid or names no definition: %v", header, term, err)
				}
			}
		}
	}
}
