package tree

import (
	"encoding/json"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	lru "github.com/hashicorp/golang-lru/v2"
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
	switch {
	case d == nil:
		return nil
	case d.ParametersJsonSchema != nil:
		return SchemaJSON(d.ParametersJsonSchema)
	case d.Parameters != nil:
		text, _ := json.Marshal(fromGenAI(d.Parameters)) // a new schema each time, which is not worth keeping
		return text
	}
	return nil
}

// jsonCache holds the JSON of recent schemas. Each is needed several times for every call, and is slow to write.
// The pointer is a safe key, since conversations share a schema with no lock, and so nothing may change it.
var jsonCache, _ = lru.New[*jsonschema.Schema, json.RawMessage](2048) // it fails only for a size below 1

// SchemaJSON returns a schema as JSON, or nil if it cannot be encoded. The result may be cached, so the caller must not
// change it.
func SchemaJSON(schema any) json.RawMessage {
	shared, isShared := schema.(*jsonschema.Schema) // Only this type is cached. For any other, the nil key finds nothing.
	if text, known := jsonCache.Get(shared); known {
		return text
	}
	text, _ := json.Marshal(schema)
	if isShared && shared != nil {
		jsonCache.Add(shared, text)
	}
	return text
}

// fromGenAI converts a schema in the format of Google's genai package to JSON Schema.
func fromGenAI(g *genai.Schema) *jsonschema.Schema {
	if g == nil {
		return nil
	}
	toInt := func(n *int64) *int {
		if n == nil {
			return nil
		}
		return new(int(*n))
	}
	s := &jsonschema.Schema{
		Description: g.Description,
		Format:      g.Format,
		Pattern:     g.Pattern,
		Required:    g.Required,
		Minimum:     g.Minimum,
		Maximum:     g.Maximum,
		Items:       fromGenAI(g.Items),
		MinLength:   toInt(g.MinLength),
		MaxLength:   toInt(g.MaxLength),
		MinItems:    toInt(g.MinItems),
		MaxItems:    toInt(g.MaxItems),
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
