package mask

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// quoted fits a string in double, escaped double or single quotes. Each kind has a group for its content.
const quoted = `"((?:[^"\\\n]|\\.)*)"|\\"([^"\\\n]*)\\"|'([^'\n]*)'`

var (
	secretKind  = lazy.Regexp(`kind\\?["']?\s*:\s*\\?["']?[Ss]ecret\b`)
	secretPatch = lazy.Regexp(`\bpatch secrets?[ /]`)
	flowData    = lazy.Regexp(`\b(?:data|stringData)\\?"?\s*:\s*\{((?:` + quoted + `|[^{}])*)\}`)
	flowValue   = lazy.Regexp(`:\s*(?:` + quoted + `|([^\s,]+))`)
	blockValue  = lazy.Regexp(`^\s*["']?[\w.-]+["']?:(?:\s*$|\s+[|>]|\s+(?:` + quoted + `|(.*\S)))`)
)

func isKubernetesSecret(object jsonval.Object) bool {
	kind, _ := object["kind"].(string)
	return strings.EqualFold(kind, "secret")
}

// findKubernetesData finds the data of each Secret in the text.
func (s *scan) findKubernetesData() {
	if !strings.Contains(s.text, "ecret") { // as in Secret or secret
		return
	}
	from := 0
	for document := range strings.SplitAfterSeq(s.text, "\n---") {
		if secretKind().MatchString(document) {
			s.findings = append(s.findings, dataFindings(s.text, slices.Concat(flowSecrets(document, from), blockSecrets(document, from, false)))...)
		} else if secretPatch().MatchString(document) {
			s.findings = append(s.findings, dataFindings(s.text, flowSecrets(document, from))...)
		}
		from += len(document)
	}
}

// secretData finds the data in a text that is known to describe a Secret, such as a patch to one.
func secretData(text string) []finding {
	return dataFindings(text, slices.Concat(flowSecrets(text, 0), blockSecrets(text, 0, true)))
}

// dataFindings makes a finding of each span that holds a real value. Only one that directly follows its key can be sure.
func dataFindings(text string, spans []Span) (findings []finding) {
	for _, span := range spans {
		value := text[span.Start:span.End]
		if value == "" || placeholder(value) {
			continue
		}
		f := finding{start: span.Start, end: span.End, trust: sureAsData}
		if follows := strings.TrimRight(text[max(0, span.Start-4):span.Start], `"'\ `); strings.HasSuffix(follows, ":") {
			f.trust = max(f.trust, trustOf(value))
		}
		findings = append(findings, f)
	}
	return findings
}

// lastGroup is the span of the last group that took part in a match, moved by offset; empty if there is none.
func lastGroup(match []int, offset int) Span {
	for group := len(match) - 2; group >= 2; group -= 2 {
		if match[group] >= 0 {
			return Span{offset + match[group], offset + match[group+1]}
		}
	}
	return Span{}
}

// flowSecrets finds the values in a Kubernetes Secret's data: {…}.
func flowSecrets(document string, offset int) (spans []Span) {
	for _, data := range flowData().FindAllStringSubmatchIndex(document, -1) {
		for _, value := range flowValue().FindAllStringSubmatchIndex(document[data[2]:data[3]], -1) {
			spans = append(spans, lastGroup(value, offset+data[2]))
		}
	}
	return spans
}

// blockSecrets finds the values indented under the data: of each mapping whose kind is Secret. If every is set, the
// kind does not matter. offset is where the document begins in the text.
func blockSecrets(document string, offset int, every bool) (spans []Span) {
	type mapping struct {
		column         int
		secret, inData bool
		values         []Span
	}
	var open []*mapping
	// leave closes the mappings at this column or deeper. Their values wait until then, since kind: may follow data:.
	leave := func(column int) {
		for ; len(open) > 0 && open[len(open)-1].column >= column; open = open[:len(open)-1] {
			if m := open[len(open)-1]; m.secret {
				spans = append(spans, m.values...)
			}
		}
	}
	valueColumn := 0 // where the keys under data: begin; a line that is indented further continues a value
	for line := range strings.Lines(document) {
		start := offset
		body := strings.TrimLeft(line, " -")
		column := len(line) - len(body)
		content := strings.TrimSpace(body)
		offset += len(line)
		if content == "" || content[0] == '#' {
			continue
		}
		if n := len(open); n > 0 && open[n-1].inData && len(line)-len(strings.TrimLeft(line, " ")) > open[n-1].column {
			span := Span{start + strings.Index(line, strings.TrimSpace(line)), start + len(strings.TrimRight(line, " \r\n"))}
			valueColumn = cmp.Or(valueColumn, column)
			if column <= valueColumn {
				span = lastGroup(blockValue().FindStringSubmatchIndex(line), start)
			}
			open[n-1].values = append(open[n-1].values, span)
			continue
		}
		leave(column + 1)
		if strings.Contains(line[:column], "-") {
			leave(column) // a list's next item
		}
		if len(open) == 0 || open[len(open)-1].column < column {
			open = append(open, &mapping{column: column, secret: every})
		}
		m := open[len(open)-1]
		key, _, _ := strings.Cut(content, " #")
		m.secret = m.secret || strings.HasPrefix(content, "kind") && secretKind().MatchString(content)
		m.inData = key == "data:" || key == "stringData:"
		valueColumn = 0
	}
	leave(0)
	return spans
}
