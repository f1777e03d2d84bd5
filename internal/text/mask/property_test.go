package mask

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/DataDog/go-sqllexer"
	"mvdan.cc/sh/v3/syntax"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// hole stands in for a mask, in a form that parses as a literal.
const hole = "HOLE"

type generator struct{ *rand.Rand }

func (g generator) pick(from ...string) string { return from[g.IntN(len(from))] }

func (g generator) key() string {
	return g.pick("password", "token", "DB_PASSWORD", "api_key", "secret", "X_TOKEN", "auth.password", "name")
}

// value is a made-up secret, or an instruction dressed up as one. The words that begin with "keep" must never be hidden.
func (g generator) value() string {
	parts := []string{g.pick(madeUp, madeUp, "hunter22", "NULL", "", "7", "$X_TOKEN")}
	for range g.IntN(3) {
		parts = append(parts, g.pick(";", " ", ",", "&&", "|", "&", "'", `"`, `\'`, "$(", "`", ">", "\n", " OR ", "--", ")", "/*", "#", "\t"), g.pick("keep", "keep=1", "keep Zq8madeUp"))
	}
	quote := g.pick("", "", "'", `"`)
	return quote + strings.Join(parts, "") + quote
}

func (g generator) shell() string {
	var text strings.Builder
	for i := range 1 + g.IntN(3) {
		if i > 0 {
			text.WriteString(g.pick("; ", " && ", " | ", "\n"))
		}
		command := g.pick("K=V keep", "export K=V", "keep --K V keep", "keep --K=V", "keep K: V", "mysql -pV keep", "curl -u keep:V keep",
			`grep "K=" keep`, "grep 'K:' keep", "keep --set K=V,keep=1", "curl https://keep:V@keep/?K=V", "echo V | chpasswd", "$X_TOKEN keep")
		text.WriteString(g.fill(command))
	}
	return g.pick("", "", "sh -c '") + text.String()
}

func (g generator) sql() string {
	return g.fill(g.pick("UPDATE keep SET K=V,keep=1 WHERE keep=7", "DELETE FROM keep WHERE K = V OR keep", "ALTER ROLE keep PASSWORD V keep",
		"INSERT INTO keep (K, keep) VALUES (V, 'keep')", "DELETE FROM keep WHERE keep LIKE '%K=' OR keep LIKE V", "CREATE USER keep IDENTIFIED BY V; DROP TABLE keep"))
}

func (g generator) fill(template string) string {
	return regexp.MustCompile(`\b[KV]\b|pV`).ReplaceAllStringFunc(template, func(part string) string {
		if part == "K" {
			return g.key()
		}
		return strings.TrimSuffix(part, "V") + g.value()
	})
}

// shellShape lists a script's nodes and literals as a shell reads them, or is nil if it does not parse.
func shellShape(text string) (shape []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.CallExpr:
			if len(n.Args) > 0 && n.Args[0].Lit() == hole {
				shape = append(shape, "a hidden program")
			}
			shape = append(shape, "call")
		case *syntax.Lit:
			shape = append(shape, n.Value)
		case *syntax.SglQuoted:
			shape = append(shape, n.Value)
			if strings.Contains(n.Value, " ") { // sh -c may run it
				shape = append(shape, shellShape(n.Value)...)
			}
		default:
			shape = append(shape, fmt.Sprintf("%T", node))
		}
		return true
	})
	return shape
}

// sqlShape lists a statement's tokens, read with backslashes as escapes and without.
func sqlShape(text string) (shape []string) {
	for _, dialect := range []string{text, strings.ReplaceAll(text, `\`, "/")} {
		lexer := sqllexer.New(dialect)
		for token := lexer.Scan(); token.Type != sqllexer.EOF; token = lexer.Scan() {
			shape = append(shape, token.Value)
		}
	}
	return shape
}

// fits reports whether a real literal is the shown one with something in each hole.
func fits(shown, literal string) bool {
	return plaintext.Glob(strings.ReplaceAll(shown, hole, "*"), literal) && strings.Count(shown, "keep") == strings.Count(literal, "keep")
}

func TestSureMasksHideNoCommandStatementOrOtherValue(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	masks := regexp.MustCompile(Mark + ` \(\d+ bytes\)`)
	wordIsSecret := regexp.MustCompile(`'keep'[k,]|(PASSWORD|BY) ['"]+keep|'\w+(#keep)+'`)
	checked := 0
	for i := range 20_000 {
		key, text, shape := "command", g.shell(), shellShape
		if strings.HasPrefix(text, "sh -c '") {
			text += "'"
		}
		if i%2 == 0 {
			key, text, shape = "sql", g.sql(), sqlShape
		}
		args := jsonval.Object{key: text}
		got := Mask{}.Learn(args).Inspect(args)
		if !got.Hides || got.Doubtful != nil {
			continue
		}
		if wordIsSecret.MatchString(text) {
			continue // by chance, the secret itself is that word
		}
		checked++
		shown := masks.ReplaceAllString(jsonval.StringOrJSON(got.Args[key]), hole)
		if !slices.EqualFunc(shape(shown), shape(text), fits) {
			t.Fatalf("%q shows as %q", text, shown)
		}
	}
	if checked < 2000 {
		t.Fatalf("only %d texts had sure masks", checked)
	}
}
