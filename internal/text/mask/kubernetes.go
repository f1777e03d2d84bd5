package mask

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file finds the values of a Kubernetes Secret in a text, such as a manifest or a kubectl command. Every value
// under its data or stringData is a secret, whatever its key. The text is not parsed, since it may be broken or be part
// of a script. YAML has two styles: "flow" is data: {a: b}, as in JSON, and "block" has a line for each key.

// quoted fits a string in double, escaped double or single quotes. Each kind has a group for its content.
const quoted = `"((?:[^"\\\n]|\\.)*)"|\\"([^"\\\n]*)\\"|'([^'\n]*)'`

var (
	// secretKind fits kind: Secret, with or without quotes.
	secretKind = lazy.Regexp(`kind\\?["']?\s*:\s*\\?["']?[Ss]ecret\b`)
	// secretPatch fits the middle of kubectl patch secret NAME.
	secretPatch = lazy.Regexp(`\bpatch secrets?[ /]`)
	// flowData fits data: {…}. Its first group is what stands between the braces.
	flowData = lazy.Regexp(`\b(?:data|stringData)\\?"?\s*:\s*\{((?:` + quoted + `|[^{}])*)\}`)
	// flowValue fits a colon and a value within those braces. The last group that takes part is the value.
	flowValue = lazy.Regexp(`:\s*(?:` + quoted + `|([^\s,]+))`)
	// blockValue fits a line of "key: value" in the same way. No group takes part if the value is on later lines.
	blockValue = lazy.Regexp(`^\s*["']?[\w.-]+["']?:(?:\s*$|\s+[|>]|\s+(?:` + quoted + `|(.*\S)))`)
)

func isKubernetesSecret(object jsonval.Object) bool {
	kind, _ := object["kind"].(string)
	return strings.EqualFold(kind, "secret")
}

// findKubernetesData records the data of each Secret in the scan's text.
func (s *scan) findKubernetesData() {
	if !strings.Contains(s.text, "ecret") { // as in Secret or secret
		return
	}
	offset := 0
	for document := range strings.SplitAfterSeq(s.text, "\n---") {
		var spans []Span
		if secretKind().MatchString(document) {
			spans = slices.Concat(flowSecrets(document, offset), blockSecrets(document, offset, onlyKindSecret))
		} else if secretPatch().MatchString(document) {
			spans = flowSecrets(document, offset)
		}
		s.found = append(s.found, secretsInData(s.text, spans)...)
		offset += len(document)
	}
}

// findSecretData finds the data in a text that is known to describe a Secret, such as a patch to one.
func findSecretData(text string) []foundSecret {
	const offset = 0
	return secretsInData(text, slices.Concat(flowSecrets(text, offset), blockSecrets(text, offset, anyKind)))
}

// secretsInData makes a foundSecret of each span that is neither empty nor a placeholder. Each is at least sureAsData.
// A value that directly follows its key is sure, if trustOfLiteral says so.
func secretsInData(text string, spans []Span) (found []foundSecret) {
	for _, span := range spans {
		value := text[span.Start:span.End]
		if value == "" || isPlaceholder(value) {
			continue
		}
		f := foundSecret{start: span.Start, end: span.End, trust: sureAsData}
		const lookBack = 4 // enough for a colon, a space and an escaped quote
		before := strings.TrimRight(text[max(0, span.Start-lookBack):span.Start], `"'\ `)
		if strings.HasSuffix(before, ":") {
			f.trust = max(f.trust, trustOfLiteral(value))
		}
		found = append(found, f)
	}
	return found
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

// flowSecrets finds the values in a Kubernetes Secret's data: {…}. offset is where the document begins in the text.
func flowSecrets(document string, offset int) (spans []Span) {
	for _, data := range flowData().FindAllStringSubmatchIndex(document, -1) {
		start, end := data[2], data[3] // between the braces
		for _, value := range flowValue().FindAllStringSubmatchIndex(document[start:end], -1) {
			spans = append(spans, lastGroup(value, offset+start))
		}
	}
	return spans
}

// These say which mappings blockSecrets takes for a Secret.
const (
	onlyKindSecret = false
	anyKind        = true
)

// blockSecrets finds the values indented under the data: of each YAML mapping whose kind is Secret. If ignoreKind is
// set, every mapping counts. offset is where the document begins in the text.
func blockSecrets(document string, offset int, ignoreKind bool) (spans []Span) {
	type mapping struct {
		column int    // where its keys begin
		secret bool   // it counts as a Secret
		inData bool   // its latest key is data or stringData
		values []Span // those found under its data so far
	}
	var open []*mapping // the mappings that enclose this line, innermost last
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
		indent := len(line) - len(strings.TrimLeft(line, " ")) // unlike column, this stops at a list's dash
		if n := len(open); n > 0 && open[n-1].inData && indent > open[n-1].column {
			valueColumn = cmp.Or(valueColumn, column)
			var span Span
			if column <= valueColumn { // "key: value"
				span = lastGroup(blockValue().FindStringSubmatchIndex(line), start)
			} else { // the whole line continues a value
				span.Start = start + strings.Index(line, strings.TrimSpace(line))
				span.End = start + len(strings.TrimRight(line, " \r\n"))
			}
			open[n-1].values = append(open[n-1].values, span)
			continue
		}
		leave(column + 1)
		if strings.Contains(line[:column], "-") {
			leave(column) // a list's next item
		}
		if len(open) == 0 || open[len(open)-1].column < column {
			open = append(open, &mapping{column: column, secret: ignoreKind})
		}
		m := open[len(open)-1]
		key, _, _ := strings.Cut(content, " #")
		m.secret = m.secret || (strings.HasPrefix(content, "kind") && secretKind().MatchString(content))
		m.inData = key == "data:" || key == "stringData:"
		valueColumn = 0
	}
	leave(0)
	return spans
}
