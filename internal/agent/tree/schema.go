package tree

import (
	"encoding/json"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/genai"
)

// SchemaOf returns a tool's input schema as JSON Schema, or nil if it declares none.
func SchemaOf(t tool.Tool) json.RawMessage {
	declared, ok := t.(interface {
		Declaration() *genai.FunctionDeclaration
	})
	if !ok {
		return nil
	}
	return DeclaredSchema(declared.Declaration())
}

// DeclaredSchema is SchemaOf for a tool's declaration, which may be nil.
func DeclaredSchema(d *genai.FunctionDeclaration) json.RawMessage {
	var schema any
	switch {
	case d == nil:
		return nil
	case d.ParametersJsonSchema != nil:
		schema = d.ParametersJsonSchema
	case d.Parameters != nil:
		schema = fromGenAI(d.Parameters)
	default:
		return nil
	}
	text, _ := json.Marshal(schema) // a schema that is not JSON counts as none
	return text
}

func fromGenAI(g *genai.Schema) *jsonschema.Schema {
	if g == nil {
		return nil
	}
	count := func(n *int64) *int {
		if n == nil {
			return nil
		}
		return new(int(*n))
	}
	s := &jsonschema.Schema{
		Description: g.Description, Format: g.Format, Pattern: g.Pattern, Required: g.Required,
		Minimum: g.Minimum, Maximum: g.Maximum, Items: fromGenAI(g.Items),
		MinLength: count(g.MinLength), MaxLength: count(g.MaxLength), MinItems: count(g.MinItems), MaxItems: count(g.MaxItems),
	}
	if g.Type != genai.TypeUnspecified {
		s.Type = strings.ToLower(string(g.Type))
	}
	for _, text := range g.Enum {
		var value any = text
		if s.Type == "integer" || s.Type == "number" { // genai lists numbers as strings
			_ = json.Unmarshal([]byte(text), &value)
		}
		s.Enum = append(s.Enum, value)
	}
	for _, branch := range g.AnyOf {
		s.AnyOf = append(s.AnyOf, fromGenAI(branch))
	}
	s.Properties = map[string]*jsonschema.Schema{}
	for name, property := range g.Properties {
		s.Properties[name] = fromGenAI(property)
	}
	if g.Nullable != nil && *g.Nullable {
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{s, {Type: "null"}}}
	}
	return s
}
