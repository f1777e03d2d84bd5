package config

import (
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/schema"
)

var update = flag.Bool("update", false, "rewrite mastbot.schema.json")

type object = approval.Args

func schemaOf(t reflect.Type) object {
	switch {
	case t == reflect.TypeFor[duration]():
		return object{"type": "string", "pattern": `^(\d+(\.\d+)?(ms|s|m|h|d))+$`}
	case t == reflect.TypeFor[pin]():
		return object{"type": []string{"string", "boolean"}}
	case t == reflect.TypeFor[personalEntries]():
		return object{"anyOf": []any{schemaOf(t.Elem()), schemaOf(reflect.SliceOf(t.Elem()))}}
	case t == reflect.TypeFor[readOnlyEntry]():
		return object{"anyOf": []any{object{"type": "string"}, schemaOf(reflect.TypeFor[match]())}}
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem())
	case t.Kind() == reflect.Slice:
		return object{"type": "array", "items": schemaOf(t.Elem())}
	case t.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": schemaOf(t.Elem())}
	case t.Kind() != reflect.Struct:
		return object{"type": map[reflect.Kind]string{reflect.String: "string", reflect.Int: "integer", reflect.Bool: "boolean"}[t.Kind()]}
	}
	properties, required := object{}, []string{}
	for _, field := range fields(t) {
		property := schemaOf(field.Type)
		if doc := field.Tag.Get("doc"); doc != "" {
			property["description"] = doc
		}
		if enum := field.Tag.Get("enum"); enum != "" {
			property["enum"] = strings.Split(enum, ",")
		}
		properties[field.Tag.Get("yaml")] = property
		if field.Tag.Get("required") != "" {
			required = append(required, field.Tag.Get("yaml"))
		}
	}
	return object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func TestTheJSONSchemaIsInStepAndFitsTheExamples(t *testing.T) {
	const path = "../../mastbot.schema.json"
	root := schemaOf(reflect.TypeFor[document]())
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "mastbot.yaml"
	want := jsonval.Pretty(root) + "\n"
	if *update {
		_ = os.WriteFile(path, []byte(want), 0o600)
	}
	if got, err := os.ReadFile(path); string(got) != want {
		t.Fatalf("mastbot.schema.json is out of date (%v); run go test ./internal/config -update", err)
	}
	examples, _ := filepath.Glob("../../examples/*/mastbot.yaml")
	for _, example := range append(examples, "../../manifests/kubernetes/config.yaml") {
		text, _ := os.ReadFile(example)
		mustLoad(t, string(text))
		documents, _ := jsonval.ParseYAML(string(text))
		if err := schema.Parse([]byte(want)).Validate(documents[0].(object)); err != nil {
			t.Errorf("%s: %v", example, err)
		}
	}
}
