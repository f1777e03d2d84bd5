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

// costLimit lets an expression scan a 1 MiB argument a few times, and stops a runaway loop.
const costLimit = 1_000_000

// usage is what an expression is for, which decides what it may see and must give.
type usage int

const (
	condition       usage = iota // a when, which sees the call
	callValue                    // the args of a preview or a postcheck, which see the call
	resultValue                  // from, to, text, pin and show, which also see result
	resultCondition              // a postcheck's until, which also sees result
	beforeValue                  // an Undo's args, which also see before
	claimsCondition              // a caller's when, which sees only a JWT's claims
)

// readVariables names the variable through which an expression sees what a read gave.
var readVariables = map[usage]string{resultValue: "result", resultCondition: "result", beforeValue: "before"}

// newEnv declares what an expression can use. own holds the team's commands, for effect().
func newEnv(own shell.Own) (*cel.Env, error) {
	// text declares a function that takes one string.
	text := func(name string, result *cel.Type, f func(string) ref.Val) cel.EnvOption {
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
		cel.Variable("call_effect", cel.StringType),
		text("effect", cel.StringType, func(s string) ref.Val {
			reading, _ := shell.ReadScript(s, own) // which is unknown after an error
			return types.String(reading.Effect)
		}),
		// commands gives every command that a script might run, wherever it stands. That suits deny entries and rules.
		text("commands", cel.ListType(cel.ListType(cel.StringType)), func(s string) ref.Val {
			reading, err := shell.ReadScript(s, own)
			if err != nil {
				return types.WrapErr(fmt.Errorf("commands: %w", err))
			}
			return types.DefaultTypeAdapter.NativeToValue(reading.Commands)
		}),
		// shell gives the commands only if their words alone say what the script does. That suits read_only.
		text("shell", cel.ListType(cel.ListType(cel.StringType)), func(s string) ref.Val {
			commands, err := shell.PlainCommands(s)
			if err != nil {
				return types.WrapErr(err)
			}
			return types.DefaultTypeAdapter.NativeToValue(commands)
		}),
		cel.OptionalTypes(), ext.Strings(), cel.CrossTypeNumericComparisons(true),
		text("cleanPath", cel.StringType, func(s string) ref.Val { return types.String(path.Clean(s)) }),
		text("yaml", cel.ListType(cel.DynType), func(s string) ref.Val {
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
	// constant is the value if that is the same for every call.
	constant ref.Val
	own      shell.Own // the team's commands, for call_effect
}

// expression compiles source, or returns nil if it is blank. If it does not compile, that is a fault, and the
// result must not be evaluated.
func (c *compiler) expression(path, source string, use usage) *expression {
	if strings.TrimSpace(source) == "" {
		return nil
	}
	e, err := c.compile(source, use)
	if err != nil {
		c.fault(path, "%v", err)
		return &expression{source: source}
	}
	return e
}

func (c *compiler) compile(source string, use usage) (*expression, error) {
	env, err := c.env()
	if use == claimsCondition {
		env, err = claimsEnv()
	}
	if name := readVariables[use]; err == nil && name != "" {
		env, err = env.Extend(cel.Variable(name, cel.DynType))
	}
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
	return &expression{source, program, checked.NativeRep(), constant, c.own}, nil
}

// always reports whether a condition is known to have one value for every call.
func (e *expression) always(value bool) bool { return e.constant == types.Bool(value) }

// eval returns the expression's value in JSON's types. The expression sees result as result or as before, by its usage.
func (e *expression) eval(call approval.Call, result any) (any, error) {
	out, _, err := e.program.Eval(map[string]any{
		"tool": call.Tool, "args": call.Args, "result": result, "before": result,
		"server": call.Server, "caller": call.Caller, "requester": call.Requester, "now": cmp.Or(call.At, time.Now()),
		"origin": string(call.Origin), "cwd": call.Dir, "place": map[string]string(call.Place),
		"call_effect": func() any { return string(effectOf(call, e.own).Effect) },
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
	if err != nil && strings.HasPrefix(err.Error(), "no such key") {
		return false, fmt.Errorf("%w; a condition can guard against that with has()", err)
	}
	holds, isBool := value.(bool)
	if err == nil && !isBool {
		return false, fmt.Errorf("it gave a %T, not true or false", value)
	}
	return holds, err
}
