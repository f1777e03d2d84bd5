package schema

import "github.com/mastbot/mastbot/internal/text/jsonval"

// The validator tries every branch of a schema, remembers nothing and cannot be stopped. Branches that refer to the same
// schema can so double its work at each level. This file counts that work beforehand.

// maxSteps is the most pairs of a schema and a value that one call may have the validator try, beside a few for each
// byte of its arguments.
const maxSteps, stepsPerByte = 100_000, 4

// needsTooManySteps reports whether checking args could take the validator too many steps.
func (s *Schema) needsTooManySteps(args jsonval.Object) bool {
	if s.withRefs == nil {
		return false
	}
	c := cost{root: s.withRefs, stepsLeft: maxSteps + stepsPerByte*len(jsonval.Compact(args))}
	c.count(c.root, args)
	return c.stepsLeft < 0
}

type cost struct {
	root      jsonval.Object
	stepsLeft int
}

// count takes off the steps for checking value against a schema, or a few more. It stops once none are left.
func (c *cost) count(schema, value any) {
	c.stepsLeft--
	node, _ := schema.(jsonval.Object)
	for keyword, below := range node {
		if c.stepsLeft < 0 {
			return
		}
		switch keyword {
		case "$ref":
			c.count(targetOf(c.root, jsonval.StringOrJSON(below)), value)
		case "not", "if", "then", "else":
			c.count(below, value)
		case "allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies":
			for _, branch := range jsonval.Children(below) {
				c.count(branch, value)
			}
		case "properties":
			byName, _ := below.(jsonval.Object)
			for name, member := range jsonval.Children(value) {
				c.count(byName[name], member)
			}
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains",
			"patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames":
			c.countMembers(keyword, below, value)
		}
	}
}

// countMembers counts as if each schema under a keyword applied to each member or item of value.
func (c *cost) countMembers(keyword string, below, value any) {
	if _, isList := below.([]any); !isList && keyword != "patternProperties" {
		below = []any{below}
	}
	for _, schema := range jsonval.Children(below) {
		for _, member := range jsonval.Children(value) {
			if c.stepsLeft < 0 {
				return
			}
			c.count(schema, member)
		}
	}
}
