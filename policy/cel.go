package policy

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"strings"
	"time"
	_ "time/tzdata" // for conditions on now, where the machine has no zones

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// This file compiles and evaluates a policy's CEL, such as the condition `tool == "scale" && args.replicas > 10`.

// costLimit lets an expression scan a 1 MiB argument a few times, and stops a runaway loop.
const costLimit = 1_000_000

// usage is what an expression is for, which decides what it may see and must give. The comments name the keys of the
// configuration that have each usage. result and before are variables.
type usage int

const (
	condition       usage = iota // a when, which sees the call
	callValue                    // the args of a preview or a postcheck, which see the call
	resultValue                  // a preview's from, to, text and pin, and a postcheck's show, which also see result
	resultCondition              // a postcheck's until, which also sees result
	beforeValue                  // an Undo's args, which also see before
	claimsCondition              // a caller's when, which sees only a JWT's claims
)

// readVariables names the extra variable that some usages have. It holds the result of a preview's or a postcheck's read.
// before is the preview's result from just before the call that an Undo takes back.
var readVariables = map[usage]string{resultValue: "result", resultCondition: "result", beforeValue: "before"}

// newEnv declares the variables and functions that an expression about a call can use.
func newEnv(teamCommands shell.TeamCommands) (*cel.Env, error) {
	// stringFunc declares a function that takes one string.
	stringFunc := func(name string, result *cel.Type, f func(string) ref.Val) cel.EnvOption {
		return cel.Function(name, cel.Overload(name+"_string", []*cel.Type{cel.StringType}, result,
			cel.UnaryBinding(func(v ref.Val) ref.Val { return f(fmt.Sprint(v.Value())) })))
	}
	return cel.NewEnv(
		cel.Variable("tool", cel.StringType),
		cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("server", cel.StringType),
		cel.Variable("caller", cel.StringType),
		cel.Variable("requester", cel.StringType),
		cel.Variable("now", cel.TimestampType),
		cel.Variable("origin", cel.StringType),
		cel.Variable("cwd", cel.StringType),
		cel.Variable("place", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("call_effect", cel.StringType), // the effect of a hook's call, and unknown for any other
		// effect says how far a shell script reaches: read, local, unknown or outside.
		stringFunc("effect", cel.StringType, func(s string) ref.Val {
			reading, _ := shell.ReadScript(s, teamCommands) // a script that cannot be read has the effect unknown
			return types.String(reading.Effect)
		}),
		// commands gives every command that a script might run, wherever it stands, each as a list of words. That suits
		// deny entries and rules.
		stringFunc("commands", cel.ListType(cel.ListType(cel.StringType)), func(s string) ref.Val {
			reading, err := shell.ReadScript(s, teamCommands)
			if err != nil {
				return types.WrapErr(fmt.Errorf("commands: %w", err))
			}
			return types.DefaultTypeAdapter.NativeToValue(reading.Commands)
		}),
		// shell gives the commands only if their words alone say what the script does. That suits read_only.
		stringFunc("shell", cel.ListType(cel.ListType(cel.StringType)), func(s string) ref.Val {
			commands, err := shell.PlainCommands(s)
			if err != nil {
				return types.WrapErr(err)
			}
			return types.DefaultTypeAdapter.NativeToValue(commands)
		}),
		cel.OptionalTypes(),
		ext.Strings(),
		cel.CrossTypeNumericComparisons(true),
		stringFunc("cleanPath", cel.StringType, func(s string) ref.Val { return types.String(path.Clean(s)) }),
		stringFunc("yaml", cel.ListType(cel.DynType), func(s string) ref.Val {
			documents, err := jsonval.ParseYAML(s)
			if err != nil {
				return types.WrapErr(err)
			}
			return types.DefaultTypeAdapter.NativeToValue(documents)
		}),
	)
}

// expression is compiled CEL. One that failed to compile has only its source.
type expression struct {
	source  string
	program cel.Program
	tree    *ast.AST
	// constant is the value, if that is the same for every call. Otherwise it is a CEL error.
	constant     ref.Val
	teamCommands shell.TeamCommands // policy.commands, which call_effect needs
}

// compileExpression compiles source, or returns nil if it is blank. If it does not compile, a fault is added at path,
// and the result must not be evaluated.
func (c *compiler) compileExpression(path, source string, use usage) *expression {
	if strings.TrimSpace(source) == "" {
		return nil
	}
	e, err := c.compileCEL(source, use)
	if err != nil {
		c.addFault(path, "%v", err)
		return &expression{source: source}
	}
	return e
}

// envFor returns the CEL environment that declares the variables which a usage may see.
func (c *compiler) envFor(use usage) (*cel.Env, error) {
	if use == claimsCondition {
		return claimsEnv()
	}
	env, err := c.callEnv()
	if err != nil {
		return nil, err
	}
	if name := readVariables[use]; name != "" {
		return env.Extend(cel.Variable(name, cel.DynType))
	}
	return env, nil
}

// compileCEL parses and type-checks source. It refuses a condition that is sure not to give a bool.
func (c *compiler) compileCEL(source string, use usage) (*expression, error) {
	env, err := c.envFor(use)
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("CEL, at column %d: %s", first.Location.Column()+1, first.Message)
	}
	isCondition := use == condition || use == resultCondition || use == claimsCondition
	if out := checked.OutputType(); isCondition && !out.IsExactType(cel.BoolType) && !out.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("must give true or false, but gives %s", out)
	}
	program, err := env.Program(checked, cel.CostLimit(costLimit))
	if err != nil {
		return nil, err
	}
	// With no variable bound, this gives an error unless the value depends on none.
	constant, _, _ := program.Eval(cel.NoVars())
	return &expression{source: source, program: program, tree: checked.NativeRep(), constant: constant, teamCommands: c.teamCommands}, nil
}

// always reports whether a condition is known to give this value for every call.
func (e *expression) always(value bool) bool { return e.constant == types.Bool(value) }

// eval returns the expression's value in JSON's types. result is what a preview's or a postcheck's read gave, or nil.
// It is bound to both result and before, but the expression was compiled with at most one of those.
func (e *expression) eval(call approval.Call, result any) (any, error) {
	out, _, err := e.program.Eval(map[string]any{
		"tool":      call.Tool,
		"args":      call.Args,
		"result":    result,
		"before":    result,
		"server":    call.Server,
		"caller":    call.Caller,
		"requester": call.Requester,
		"now":       cmp.Or(call.At, time.Now()),
		"origin":    string(call.Origin),
		"cwd":       call.Dir,
		"place":     map[string]string(call.Place),
		// This is a func, so that CEL works it out only for an expression that uses it.
		"call_effect": func() any { return string(effectOf(call, e.teamCommands).Effect) },
	})
	if err != nil {
		return nil, err
	}
	native, err := out.ConvertToNative(reflect.TypeFor[*structpb.Value]())
	if err != nil {
		return nil, err
	}
	value, _ := native.(*structpb.Value)
	return value.AsInterface(), nil
}

// holds evaluates a condition. A value that is not a bool is an error.
func (e *expression) holds(call approval.Call, result any) (bool, error) {
	value, err := e.eval(call, result)
	if err != nil {
		if strings.HasPrefix(err.Error(), "no such key") {
			return false, fmt.Errorf("%w; a condition can guard against that with has()", err)
		}
		return false, err
	}
	holds, isBool := value.(bool)
	if !isBool {
		return false, fmt.Errorf("it gave a %T, not true or false", value)
	}
	return holds, nil
}
