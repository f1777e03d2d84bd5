package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func object(text string) (args jsonval.Object) {
	if err := json.Unmarshal([]byte(text), &args); err != nil {
		panic(err)
	}
	return args
}

const pythonSchema = `{"type": "object", "required": ["size"],
"$defs": {"Size": {"type": "string", "enum": ["s", "m"], "description": "How big."},
  "Node": {"type": "object", "required": ["port"], "properties": {"port": {"type": "integer", "maximum": 65535}, "next": {"$ref": "#/$defs/Node"}}}},
"properties": {"size": {"$ref": "#/$defs/Size"}, "node": {"$ref": "#/$defs/Node"},
  "limit": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]}, "name": {"type": "string", "pattern": "^[a-z]+$", "minLength": 2},
  "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 1}, "either": {"oneOf": [{"type": "string"}, {"type": "number"}]}}}`

func TestPropertiesFollowReferencesAndNullBranches(t *testing.T) {
	var got []string
	for _, p := range Parse([]byte(pythonSchema)).Properties() {
		got = append(got, jsonval.Compact([]any{p.Name, p.Type + p.ItemType, p.Enum, p.Required, p.Nullable, p.Description}))
	}
	const want = `["size","string",["s","m"],true,false,"How big."] ["either","",null,false,false,""] ["limit","integer",null,false,true,""] ` +
		`["name","string",null,false,false,""] ["node","object",null,false,false,""] ["tags","arraystring",null,false,false,""]`
	if strings.Join(got, " ") != want {
		t.Fatal(got)
	}
}

func TestValidateNamesEachFieldInPlainWords(t *testing.T) {
	for args, want := range map[string]string{
		`{"size": "s", "limit": null}`: "",
		`{}`:                           "size is required.",
		`{"size": "xl", "name": "S3CRET", "sise": 1}`:    `name must match the pattern "^[a-z]+$". sise is not an argument of this tool. size must be one of: s m.`,
		`{"size": "s", "name": 7, "tags": ["a", "b"]}`:   "name must be text. tags must have at most 1 items.",
		`{"size": "s", "node": {"port": 70000}}`:         "node has port, which must be at most 65535.",
		`{"size": "s", "node": {"port": 1, "next": {}}}`: `node has next, which also needs "port".`,
		`{"size": "s", "limit": 0}`:                      "limit must be at least 1.",
		`{"size": "s", "either": true, "tags": [1]}`:     "either does not fit the tool's schema. tags must be text.",
	} {
		got := ""
		if err := Parse([]byte(pythonSchema)).Validate(object(args)); errors.As(err, new(FieldErrors)) {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: %s", args, got)
		}
	}
}

func TestOnlyAnInvitingSchemaTakesOtherNames(t *testing.T) {
	for schema, ok := range map[string]bool{
		`{"type": "object"}`: false, `{"additionalProperties": false}`: false, `{"additionalProperties": true}`: true,
		`{"additionalProperties": {"type": "number"}}`: true, `{"patternProperties": {"^x": {}}}`: true, `{"patternProperties": {"^y": {}}}`: false,
		`{"allOf": [{"properties": {"x": {}}}]}`: true, `{"properties": {"X": {"exclusiveMinimum": true}}}`: false, `{"properties": {"x": {"exclusiveMinimum": true}}}`: true,
	} {
		if err := Parse([]byte(schema)).Validate(jsonval.Object{"x": 1.0}); (err == nil) != ok {
			t.Errorf("%s: %v", schema, err)
		}
	}
}

func TestAnOddKeywordLosesOnlyItself(t *testing.T) {
	for _, odd := range []string{
		`{"type": "string", "pattern": "^(?!\\.)\\S+@\\S+$"}`,
		`{"$ref": "https://example.test/a"}`, `{"$ref": "#/$defs/missing"}`, `{"$ref": "#/properties/odd"}`, `{"$ref": "#/$defs/loop"}`, `{"$dynamicRef": "#x"}`,
		`{"type": "string", "required": true}`, `{"type": "file"}`, `{"minLength": "2"}`, `"string"`, `{"type": "string", "default": 7}`,
		`{"not": {"pattern": "(?=x)"}}`, `{"oneOf": [{"pattern": "(?=a)"}, {"pattern": "(?=b)"}]}`, `{"patternProperties": {"(?=x)": {}}}`,
		`{"not": {"$ref": "#/$defs/ahead"}}`, `{"oneOf": [{"$ref": "#/$defs/ahead"}, {"type": "string"}]}`,
		`{"not": {"$ref": "#/properties/odd/$defs/later"}, "$defs": {"later": {"$ref": "#/$defs/ahead"}}}`,
	} {
		for _, dialect := range []string{"http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema", "https://json-schema.org/draft/2020-12/schema#"} {
			s := Parse([]byte(`{"$schema": "` + dialect + `", "$defs": {"ahead": {"pattern": "(?=x)"}, "loop": {"anyOf": [{"$ref": "#/$defs/loop"}]}}, "required": ["n", "name"],
				"properties": {"odd": ` + odd + `, "name": {"type": "string"}, "n": {"type": "integer", "minimum": 0, "exclusiveMinimum": true}}}`))
			good, bad := s.Validate(object(`{"odd": "a@b", "name": "x", "n": 1}`)), s.Validate(object(`{"n": "1"}`))
			if s.Unusable() != nil || good != nil || fmt.Sprint(bad) != "n must be a whole number. name is required." || s.Validate(object(`{"name": "x", "n": 0}`)) == nil {
				t.Errorf("%s in %s: %v, %v, %v", odd, dialect, s.Unusable(), good, bad)
			}
		}
	}
	if Parse(nil).Unusable() == nil || Parse([]byte("7")).Unusable() == nil {
		t.Error("what is no schema is usable")
	}
}

func TestAReferenceIsPercentDecoded(t *testing.T) {
	// Left encoded, the reference would name the definition that refers to itself.
	s := Parse([]byte(`{"$ref": "#/$defs/a%62", "$defs": {"ab": {"properties": {"pin": {}}}, "a%62": {"$ref": "#/$defs/a%62"}}}`))
	if got := s.Properties(); len(got) != 1 || got[0].Name != "pin" {
		t.Errorf("its properties are %v", got)
	}
}

func TestALoopOfReferencesIsBrokenWhereverItHides(t *testing.T) {
	for name, keywords := range map[string]string{
		"dependencies":  `"dependencies": {"a": {"properties": {"a": {"$ref": "#/dependencies/a/properties/a"}}}}`,
		"contentSchema": `"$ref": "#/contentSchema", "contentSchema": {"properties": {"a": {"$ref": "#/contentSchema/properties/a"}}}`,
		"capitalRef":    `"$REF": "#"`,
		"capitalAllOf":  `"ALLOF": [{"$ref": "#"}]`,
		"dynamicRef":    `"$dynamicref": "#"`,
		"unknown":       `"$ref": "#/x", "x": {"properties": {"a": {"$ref": "#/x/properties/a"}}}`,
		"movedOneOf":    `"$defs": {"a": {"$ref": "#/allOf/0"}}, "allOf": {"0": {}}, "oneOf": [{"$ref": "#/$defs/a"}, {"type": "file"}]`,
	} {
		t.Run(name, func(t *testing.T) {
			s := Parse([]byte(`{"$schema": "` + draft07 + `", "properties": {"a": {}}, ` + keywords + `}`))
			if err := s.Validate(object(`{"a": 1}`)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestBothFormsOfDependenciesAreChecked(t *testing.T) {
	for _, needs := range []string{`["b"]`, `{"required": ["b"]}`} {
		s := Parse([]byte(`{"$schema": "` + draft07 + `", "properties": {"a": {}, "b": {}}, "dependencies": {"a": ` + needs + `}}`))
		if got := fmt.Sprint(s.Validate(object(`{"a": 1}`))); got != `The call also needs "b".` {
			t.Errorf("%s: %s", needs, got)
		}
	}
}

func TestAProblemNamesTheArgumentAndNotWhatItsSchemaRefersTo(t *testing.T) {
	s := Parse([]byte(`{"properties": {"from": {"type": "string"}, "to": {"$ref": "#/properties/from"},
		"route": {"properties": {"via": {"$ref": "#/properties/to"}}}, "back": {"$ref": "#/properties/route"}}}`))
	for args, want := range map[string]string{
		`{"to": 1}`:            "to must be text.",
		`{"back": {"via": 1}}`: "back has via, which must be text.",
	} {
		if got := fmt.Sprint(s.Validate(object(args))); got != want {
			t.Errorf("%s: %s", args, got)
		}
	}
}

func TestASchemaThatDoublesAtEachLevelIsRefusedQuickly(t *testing.T) {
	chain := `"d40": {"type": "string"}`
	for i := range 40 {
		chain += fmt.Sprintf(`, "d%d": {"anyOf": [{"$ref": "#/$defs/d%[2]d"}, {"$ref": "#/$defs/d%[2]d"}]}`, i, i+1)
	}
	const branch = `{"properties": {"a": {"$ref": "#/$defs/d0"}, "pin": {"writeOnly": true}}}`
	const recursive = `"d0": {"anyOf": [` + branch + `, ` + branch + `]}`
	nested := func(depth int) string {
		return strings.Repeat(`{"a": `, depth) + `{"pin": 1}` + strings.Repeat("}", depth)
	}
	for _, c := range []struct {
		definitions, args string
		refused           bool
	}{
		{chain, `{"a": 1}`, true},
		{recursive, nested(30), true},
		{recursive, nested(8), false},
	} {
		s := Parse([]byte(`{"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": {` + c.definitions + `}}`))
		if err := s.Validate(object(c.args)); (err != nil) != c.refused {
			t.Errorf("%.40s gives %v", c.args, err)
		}
		if names := s.SecretNames(object(c.args)); (len(names) > 0) != strings.Contains(c.args, "pin") {
			t.Errorf("%.40s has the secrets %v", c.args, names)
		}
	}
}
