package mask

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/mastbot/mastbot/internal/jsonval"
)

var (
	secretKind = regexp.MustCompile(`kind\\?["']?\s*:\s*\\?["']?[Ss]ecret\b`)
	flowData   = regexp.MustCompile(`\b(?:data|stringData)\\?"?\s*:\s*\{((?:` + quoted + `|[^{}])*)\}`)
	flowValue  = regexp.MustCompile(`:\s*(?:` + quoted + `|([^\s,]+))`)
	blockValue = regexp.MustCompile(`^\s*["']?[\w.-]+["']?:(?:\s*$|\s+[|>]|\s+(?:` + quoted + `|(.*\S)))`)
)

func isKubernetesSecret(object jsonval.Object) bool {
	kind, _ := object["kind"].(string)
	return strings.EqualFold(kind, "secret")
}

// flowSecrets finds the values in a Kubernetes Secret's data: {…}.
func flowSecrets(document string, offset int) (spans []Span) {
	for _, data := range flowData.FindAllStringSubmatchIndex(document, -1) {
		for _, value := range flowValue.FindAllStringSubmatchIndex(document[data[2]:data[3]], -1) {
			spans = append(spans, lastGroup(value, offset+data[2]))
		}
	}
	return spans
}

// blockSecrets finds the values indented under the data: of each mapping whose kind is Secret.
func blockSecrets(document string, offset int) (spans []Span) {
	type mapping struct {
		column         int
		secret, inData bool
		values         []Span
	}
	var open []*mapping
	leave := func(column int) {
		for ; len(open) > 0 && open[len(open)-1].column >= column; open = open[:len(open)-1] {
			if m := open[len(open)-1]; m.secret {
				spans = append(spans, m.values...)
			}
		}
	}
	valueColumn := 0
	for line := range strings.Lines(document) {
		start, body := offset, strings.TrimLeft(line, " -")
		column, content := len(line)-len(body), strings.TrimSpace(body)
		if offset += len(line); content == "" || content[0] == '#' {
			continue
		}
		if n := len(open); n > 0 && open[n-1].inData && len(line)-len(strings.TrimLeft(line, " ")) > open[n-1].column {
			span := Span{start + strings.Index(line, strings.TrimSpace(line)), start + len(strings.TrimRight(line, " \r\n"))}
			if valueColumn = cmp.Or(valueColumn, column); column <= valueColumn {
				span = lastGroup(blockValue.FindStringSubmatchIndex(line), start)
			}
			open[n-1].values = append(open[n-1].values, span)
			continue
		}
		leave(column + 1)
		if strings.Contains(line[:column], "-") {
			leave(column) // a list's next item
		}
		if len(open) == 0 || open[len(open)-1].column < column {
			open = append(open, &mapping{column: column})
		}
		m := open[len(open)-1]
		key, _, _ := strings.Cut(content, " #")
		m.secret = m.secret || strings.HasPrefix(content, "kind") && secretKind.MatchString(content)
		m.inData, valueColumn = key == "data:" || key == "stringData:", 0
	}
	leave(0)
	return spans
}
