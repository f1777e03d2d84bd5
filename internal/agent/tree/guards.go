package tree

import (
	"errors"
	"reflect"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
)

// Guards returns the BeforeToolCallbacks that an LLM agent was built with. The gate shows them each approved call
// before it runs, and any of them can stop it.
// ADK keeps them in a private field, and offers no other way to them.
func Guards(a agent.Agent) ([]llmagent.BeforeToolCallback, error) {
	if _, isLLMAgent := AsLLM(a); !isLLMAgent {
		return nil, errors.New("it is not an LLM agent")
	}
	field := reflect.Indirect(reflect.ValueOf(a)).FieldByName("beforeToolCallbacks")
	guardType := reflect.TypeFor[llmagent.BeforeToolCallback]()
	if field.Kind() != reflect.Slice || !field.Type().Elem().ConvertibleTo(guardType) {
		return nil, errors.New("this version of ADK keeps an agent's BeforeToolCallbacks where mastbot cannot find them")
	}
	// reflect refuses to hand out a private field's value. A new Value made from the field's address has no such limit.
	readable := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
	guards := make([]llmagent.BeforeToolCallback, readable.Len())
	for i := range guards {
		guards[i], _ = reflect.TypeAssert[llmagent.BeforeToolCallback](readable.Index(i).Convert(guardType))
	}
	return guards, nil
}
