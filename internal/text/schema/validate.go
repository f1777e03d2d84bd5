package schema

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file checks a call's arguments against its tool's schema, and words each problem for a person or a model.

// FieldErrors says what is wrong with each named argument, as the rest of a sentence that begins with its name. The
// name "" stands for the whole call. No message quotes a value, which might be a secret.
type FieldErrors map[string]string

// Sentence words the problem with one argument.
func (e FieldErrors) Sentence(name string) string {
	if name == "" {
		return "The call " + e[name] + "."
	}
	return name + " " + e[name] + "."
}

func (e FieldErrors) Error() string {
	var sentences []string
	for _, name := range slices.Sorted(maps.Keys(e)) {
		sentences = append(sentences, e.Sentence(name))
	}
	return strings.Join(sentences, " ")
}

// Validate checks arguments that hold only JSON's own types, and returns nil or [FieldErrors]. A name that the
// schema does not declare is refused unless the schema expressly allows others, because servers tend to ignore a
// misspelt argument and report success. If the schema cannot be read, only the names are checked. If the tool has
// no schema, anything passes.
func (s *Schema) Validate(args jsonval.Object) error {
	if s.root == nil {
		return nil
	}
	problems := FieldErrors{}
	declared := map[string]bool{}
	for _, p := range s.properties {
		declared[p.Name] = true
		if _, given := args[p.Name]; p.Required && !given {
			problems[p.Name] = "is required"
		}
	}
	for name := range args {
		allowsName := func(node *jsonschema.Schema) bool { return allowsUndeclared(node, name) }
		if !declared[name] && !slices.ContainsFunc(s.withSubschemas(s.root), allowsName) {
			problems[name] = "is not an argument of this tool"
		}
	}
	switch {
	case s.unreadable != nil:
	case s.needsTooManySteps(args):
		problems[""] = "would take too long to check against the tool's schema"
	default:
		s.checkValues(args, problems)
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// checkValues adds what the validator finds to problems. The validator reports one error at a time, so checkValues
// sets each bad argument aside and asks again.
func (s *Schema) checkValues(args jsonval.Object, problems FieldErrors) {
	rest := maps.Clone(args)
	for {
		err := s.resolved.Validate(rest)
		if err == nil {
			return
		}
		name, problem := explain(err.Error(), rest)
		if _, given := rest[name]; !given {
			// The error is about the whole call. It may only be that a required argument was set aside, so it is
			// reported only if there is no other.
			if len(problems) == 0 {
				problems[""] = problem
			}
			return
		}
		problems[name] = problem
		delete(rest, name)
	}
}

// allowsUndeclared reports whether a schema expressly allows a name that is not among its properties.
func allowsUndeclared(node *jsonschema.Schema, name string) bool {
	for pattern := range node.PatternProperties {
		if matches, _ := regexp.MatchString(pattern, name); matches {
			return true
		}
	}
	// The library decodes the schema false as {"not": {}}.
	allows := func(s *jsonschema.Schema) bool {
		return s != nil && (s.Not == nil || !reflect.ValueOf(*s.Not).IsZero())
	}
	return allows(node.AdditionalProperties) || allows(node.UnevaluatedProperties)
}

var (
	// The validator's error has a step for each schema that it went into, and then a complaint. For example:
	// "validating root: validating /properties/replicas: minimum: …".
	validatorStep = lazy.Regexp(`^validating (\S+): `)
	// nullableBranch fits the complaint about a value that may be "this or null". Its group is the complaint of the
	// first half, which alone is worth explaining.
	nullableBranch = lazy.Regexp(`^anyOf: .*\n(.*)\n.*want "null"$`)
	// complaints turns the validator's text, which is all it offers, into plain words.
	complaints = []struct {
		pattern lazy.Pattern
		words   string
	}{
		{lazy.Regexp(`(?s)^type: .*, want (?:one of )?"([a-z, ]+)"$`), "must be %s"},
		{lazy.Regexp(`(?s)^enum: .* does not equal any of: \[(.*)\]$`), "must be one of: %s"},
		{lazy.Regexp(`(?s)^const: .* does not equal (.*)$`), "must be %s"},
		{lazy.Regexp(`^multipleOf: .* (\S+)$`), "must be a multiple of %s"},
		{lazy.Regexp(`^minimum: .* (\S+)$`), "must be at least %s"},
		{lazy.Regexp(`^maximum: .* (\S+)$`), "must be at most %s"},
		{lazy.Regexp(`^exclusiveMinimum: .* (\S+)$`), "must be more than %s"},
		{lazy.Regexp(`^exclusiveMaximum: .* (\S+)$`), "must be less than %s"},
		{lazy.Regexp(`^minLength: .* (\S+)$`), "must be at least %s characters long"},
		{lazy.Regexp(`^maxLength: .* (\S+)$`), "must be at most %s characters long"},
		{lazy.Regexp(`^minItems: .* (\S+)$`), "must have at least %s items"},
		{lazy.Regexp(`^maxItems: .* (\S+)$`), "must have at most %s items"},
		{lazy.Regexp(`^uniqueItems: array items (.*) are equal$`), "must not repeat an item (positions %s)"},
		{lazy.Regexp(`^pattern: .* does not match regular expression (".*")$`), "must match the pattern %s"},
		{lazy.Regexp(`^(?:required|dependentRequired\S+): missing properties:? \[(.*)\]$`), "also needs %s"},
		{lazy.Regexp(`^unexpected additional properties \[(.*)\]$`), "must not have %s"},
	}
	// typeWords turns a list of JSON's types, such as "integer, string", into plain words.
	typeWords = strings.NewReplacer(", ", " or ", "integer", "a whole number", "number", "a number", "string", "text",
		"boolean", "true or false", "array", "a list", "object", "a JSON object")
)

// explain finds the argument that a validator's error is about, and words the problem as [FieldErrors] holds it. name
// is "" if the error is not about one of args.
func explain(text string, args jsonval.Object) (name, problem string) {
	path, complaint := splitError(text)
	problem = inPlainWords(complaint)
	if len(path) == 0 {
		return "", problem
	}
	if _, given := args[path[0]]; !given {
		return "", "has an argument that " + problem
	}
	if len(path) > 1 {
		problem = "has " + strings.Join(path[1:], ".") + ", which " + problem
	}
	return path[0], problem
}

// splitError takes the steps off the front of a validator's error. path holds the names of the properties that they
// lead through, and complaint is what remains.
func splitError(text string) (path []string, complaint string) {
	previous := "" // the location of the step before, which is "" for the root
	for {
		step := validatorStep().FindStringSubmatch(text)
		if step == nil {
			return path, text
		}
		text = text[len(step[0]):]
		if branch := nullableBranch().FindStringSubmatch(text); branch != nil {
			text = branch[1]
		}
		// A step goes into a property only if it adds /properties/NAME to the location. A $ref jumps to another location.
		location := strings.TrimPrefix(step[1], "root")
		if name, isBelow := strings.CutPrefix(location, previous+"/properties/"); isBelow && !strings.Contains(name, "/") {
			path = append(path, name)
		}
		previous = location
	}
}

// inPlainWords rewords one complaint of the validator, as in "must be at least 1".
func inPlainWords(complaint string) string {
	for i, c := range complaints {
		match := c.pattern().FindStringSubmatch(complaint)
		if match == nil {
			continue
		}
		detail := match[1]
		if n, err := strconv.ParseFloat(detail, 64); err == nil {
			detail = jsonval.Compact(n) // without trailing zeros
		} else if i == 0 { // the first complaint is the one that names types
			detail = typeWords.Replace(detail)
		}
		return fmt.Sprintf(c.words, plaintext.Clip(detail, 200))
	}
	return "does not fit the tool's schema"
}
