package form

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

type generator struct{ *rand.Rand }

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }

func (g generator) text() string {
	return pick(g, "web", "prod-eu-1", "007", "true", "null", `""`, "[]", "", " ", " padded ", "two\nlines", "a\r\nb\r\n", "it's \"quoted\"", "“curly”",
		"<!channel> & &amp; ```", "naïve 🙂", "\u202ereversed", "token: abc123def", "1h", "a.b/c", strings.Repeat("a long line ", 400), strings.Repeat("many\n", 900))
}

// value makes a value that is likely to fit a schema.
func (g generator) value(root, s slacksim.Node, depth int) any {
	if name, isRef := strings.CutPrefix(s.Str("$ref"), "#/$defs/"); isRef {
		return g.value(root, root.Child("$defs").Child(name), depth)
	}
	if choices, ok := s["enum"].([]any); ok {
		return pick(g, choices...)
	}
	if constant, ok := s["const"]; ok {
		return constant
	}
	if branches := slices.Concat(s.List("anyOf"), s.List("oneOf")); len(branches) > 0 && s["properties"] == nil {
		return g.value(root, pick(g, branches...), depth)
	}
	kind := s["type"]
	if kinds, ok := kind.([]any); ok {
		kind = pick(g, kinds...)
	}
	least, _ := s["minimum"].(float64)
	switch kind {
	case "null":
		return nil
	case "boolean":
		return g.IntN(2) == 0
	case "integer":
		return least + pick(g, 0.0, 1, 7)
	case "number":
		return least + pick(g, 0.0, 1, 2.5, 1e-7)
	case "array":
		items := []any{}
		for range g.IntN(3) {
			items = append(items, g.value(root, s.Child("items"), depth+1))
		}
		return items
	case "object":
		object, required := approval.Args{}, rendertest.Convert[[]string](s["required"])
		for _, name := range slices.Sorted(maps.Keys(s.Child("properties"))) {
			if slices.Contains(required, name) || g.IntN(2+depth) == 0 {
				object[name] = g.value(root, s.Child("properties").Child(name), depth+1)
			}
		}
		return object
	}
	return g.text()
}

func (g generator) valid(t *testing.T, declared []byte) approval.Args {
	t.Helper()
	root, parsed := rendertest.Convert[slacksim.Node](json.RawMessage(declared)), schema.Parse(declared)
	var err error
	for range 5000 {
		args, _ := g.value(root, root, 0).(approval.Args)
		err = parsed.Validate(args)
		if err == nil {
			return args
		}
	}
	t.Fatalf("no valid arguments were found for %.300s: %v", declared, err)
	return nil
}

func (g generator) schema(depth int) approval.Args {
	switch n := g.IntN(10); {
	case n == 0:
		return approval.Args{"enum": []any{"a", g.text() + "!", 1, nil}}
	case n == 1:
		return approval.Args{"anyOf": []any{g.schema(depth + 1), approval.Args{"type": pick(g, "null", "null", "string")}}}
	case n == 2:
		return approval.Args{"type": "array", "items": g.schema(depth + 1)}
	case n == 3 && depth < 3:
		return g.object(depth + 1)
	case n == 4:
		return approval.Args{"$ref": "#/$defs/shared"}
	}
	return approval.Args{"type": pick(g, "string", "string", "integer", "number", "boolean"), "description": g.text()}
}

func (g generator) object(depth int) approval.Args {
	properties, required := approval.Args{}, []any{}
	for i := range g.IntN(6) {
		name := fmt.Sprint(i, pick(g, "name", "a b", "é", "_password", "<x>"))
		properties[name] = g.schema(depth)
		if g.IntN(2) == 0 {
			required = append(required, name)
		}
	}
	return approval.Args{"type": "object", "properties": properties, "required": required}
}

func TestGeneratedSchemasAndValues(t *testing.T) {
	edits := 0
	for seed := range uint64(200) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		root := g.object(0)
		root["$defs"] = approval.Args{"shared": approval.Args{"type": []any{"string", "null"}}}
		declared := []byte(jsonval.Compact(root))
		edits += checkCall(t, fmt.Sprint("seed ", seed), declared, g.valid(t, declared), g.valid(t, declared))
	}
	t.Log(edits, "edits")
	if edits < 100 {
		t.Fatal("too few edits were tried")
	}
}

// The definitions come from public MCP servers, and are not kept in this repository.
func TestRealToolDefinitions(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(os.Getenv("MASTBOT_TEST_DATA"), "tool-schemas", "*.json"))
	if len(files) == 0 {
		t.Skip("MASTBOT_TEST_DATA has no tool-schemas")
	}
	g, tools, edits := generator{rand.New(rand.NewPCG(1, 0))}, 0, 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, tool := range rendertest.Convert[[]slacksim.Node](json.RawMessage(text)) {
			declared := []byte(jsonval.Compact(tool["inputSchema"]))
			if err := schema.Parse(declared).Unusable(); err != nil {
				t.Fatal(tool["name"], err)
			}
			for range 2 {
				edits += checkCall(t, tool.Str("name"), declared, g.valid(t, declared), g.valid(t, declared))
			}
			tools++
		}
	}
	t.Log(tools, "tools,", edits, "edits")
}
