package tree

import (
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/schema"
)

func TestWhichSchemaADeclarationGives(t *testing.T) {
	for _, c := range []struct {
		declaration *genai.FunctionDeclaration
		want        string
	}{
		{nil, ""},
		{&genai.FunctionDeclaration{}, ""},
		{&genai.FunctionDeclaration{ParametersJsonSchema: map[string]any{"type": "object"}}, `{"type":"object"}`},
		{&genai.FunctionDeclaration{ParametersJsonSchema: &jsonschema.Schema{Type: "object"}, Parameters: &genai.Schema{}}, `{"type":"object"}`},
	} {
		if got := string(DeclaredSchema(c.declaration)); got != c.want {
			t.Errorf("%+v gives %s", c.declaration, got)
		}
	}
}

func TestASchemaInGenAIsFormatKeepsItsMeaning(t *testing.T) {
	declared := schema.Parse(DeclaredSchema(&genai.FunctionDeclaration{Parameters: &genai.Schema{
		Type:     genai.TypeObject,
		Required: []string{"n"},
		Properties: map[string]*genai.Schema{
			"n":    {Type: genai.TypeInteger, Enum: []string{"1", "2"}},
			"note": {Type: genai.TypeString, MaxLength: new(int64(2)), Nullable: new(true)},
			"tags": {Type: genai.TypeArray, Items: &genai.Schema{Type: genai.TypeString}},
		},
	}}))
	for text, fits := range map[string]bool{
		`{"n": 1, "note": "ok", "tags": ["a"]}`: true,
		`{"n": 2, "note": null}`:                true,
		`{}`:                                    false,
		`{"n": 3}`:                              false,
		`{"n": "1"}`:                            false,
		`{"n": 1, "note": "long"}`:              false,
		`{"n": 1, "tags": [1]}`:                 false,
	} {
		args, _, _ := jsonval.Decode([]byte(text))
		if err := declared.Validate(args.(jsonval.Object)); (err == nil) != fits {
			t.Errorf("%s: %v", text, err)
		}
	}
}
