package policy

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
)

// This file searches the syntax tree of a CEL expression, without evaluating it. The checks of a policy use it to find
// misspelt names in a condition, and to learn which variables the condition depends on.

// comparedWith lists the non-empty strings that m's condition compares a variable with, by ==, != or in.
// For the variable server and the condition `server == 'db' || server in ['a', 'b']`, those are db, a and b.
func (m matcher) comparedWith(variable string) (names []string) {
	if m.when == nil || m.when.tree == nil { // this entry of the policy has no condition, or one that did not compile
		return nil
	}
	for _, use := range ast.MatchDescendants(ast.NavigateAST(m.when.tree), ast.KindMatcher(ast.IdentKind)) {
		parent, hasParent := use.Parent()
		if use.AsIdent() != variable || !hasParent || isLoopVariable(use) {
			continue
		}
		for _, operand := range operands(parent) {
			if operand.Kind() != ast.LiteralKind {
				continue
			}
			name, _ := operand.AsLiteral().Value().(string)
			if name != "" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// uses reports whether the expression reads a variable. A nil expression reads none.
func (e *expression) uses(variable string) bool {
	if e == nil || e.tree == nil {
		return false
	}
	idents := ast.MatchDescendants(ast.NavigateAST(e.tree), ast.KindMatcher(ast.IdentKind))
	return slices.ContainsFunc(idents, func(use ast.NavigableExpr) bool { return use.AsIdent() == variable && !isLoopVariable(use) })
}

// operands lists both sides of == or !=, or the elements of the list after in. Anything else has none.
func operands(e ast.Expr) []ast.Expr {
	if e.Kind() != ast.CallKind {
		return nil
	}
	switch call := e.AsCall(); call.FunctionName() {
	case operators.Equals, operators.NotEquals:
		return call.Args()
	case operators.In:
		if list := call.Args()[1]; list.Kind() == ast.ListKind {
			return list.AsList().Elements()
		}
	}
	return nil
}

// isLoopVariable reports whether a macro around an identifier binds its name, as in list.all(server, …).
// Such an identifier only shares its name with the policy's variable. CEL turns those macros into comprehensions.
func isLoopVariable(ident ast.NavigableExpr) bool {
	for outer, ok := ident.Parent(); ok; outer, ok = outer.Parent() {
		if outer.Kind() != ast.ComprehensionKind {
			continue
		}
		loop := outer.AsComprehension()
		if loop.IterVar() == ident.AsIdent() || loop.AccuVar() == ident.AsIdent() {
			return true
		}
	}
	return false
}
