// Package tree reads what ADK's agent.Agent does not expose: an agent's mode, tools and BeforeToolCallbacks.
// It also reads a tool's schema, and calls a read-only tool outside any turn.
//
// It reaches into ADK's internals by reflection, and is tested only against [TestedADK]. Start at [AsLLM].
package tree

import (
	"cmp"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
)

// adk begins the import path of each of ADK's packages.
const adk = "google.golang.org/adk/v2/"

// LLM points at the settings inside an LLM agent. A write through its fields changes the agent.
type LLM struct {
	Mode     *llmagent.Mode
	Tools    *[]tool.Tool
	Toolsets *[]tool.Toolset
}

// AsLLM returns the settings of a, and false if llmagent.New did not make it.
func AsLLM(a agent.Agent) (LLM, bool) {
	v := reflect.Indirect(reflect.ValueOf(a))
	if !v.IsValid() || v.Type().PkgPath() != adk+"agent/llmagent" {
		return LLM{}, false
	}
	field := func(name string) any { return v.FieldByName("State").FieldByName(name).Addr().Interface() }
	mode, hasMode := field("Mode").(*llmagent.Mode)
	tools, hasTools := field("Tools").(*[]tool.Tool)
	toolsets, hasToolsets := field("Toolsets").(*[]tool.Toolset)
	return LLM{Mode: mode, Tools: tools, Toolsets: toolsets}, hasMode && hasTools && hasToolsets
}

// All lists root, which comes first, and every agent below it.
func All(root agent.Agent) []agent.Agent {
	all := []agent.Agent{root}
	for _, sub := range root.SubAgents() {
		all = append(all, All(sub)...)
	}
	return all
}

// MakeSafeForConcurrentRuns removes two races from an agent and those below it. ADK would set an agent's default mode
// during its first run, so that is done here. ADK also appends to each agent's tools during every run, so their spare
// capacity is removed, which makes each append copy them.
func MakeSafeForConcurrentRuns(root agent.Agent) {
	for _, a := range All(root) {
		if llm, ok := AsLLM(a); ok {
			*llm.Tools = slices.Clip(*llm.Tools)
			if *llm.Mode == "" {
				*llm.Mode = llmagent.ModeChat
			}
		}
	}
}

// ADKType names the ADK type behind a tool or toolset, such as "tool/agenttool.agentTool". It looks through ADK's filter
// and confirmation wrappers. It is "" for a type from elsewhere.
func ADKType(value any) string { return origin(reflect.ValueOf(value)) }

func origin(v reflect.Value) string {
	v = reflect.Indirect(v)
	if !v.IsValid() {
		return ""
	}
	path, isADK := strings.CutPrefix(v.Type().PkgPath(), adk)
	if !isADK {
		return ""
	}
	// ADK's wrappers are structs of package tool, with what they wrap in the first field.
	if path == "tool" && v.Kind() == reflect.Struct && v.NumField() > 0 && v.Field(0).Kind() == reflect.Interface {
		return origin(v.Field(0).Elem())
	}
	return path + "." + v.Type().Name()
}

// TestedADK is the version of ADK on which the gate is tested.
const TestedADK = "v2.2.0"

// LinkedADK is the version of ADK in this program, or "" if that is not recorded.
func LinkedADK() string {
	info, _ := debug.ReadBuildInfo()
	if info == nil {
		return ""
	}
	for _, module := range info.Deps {
		if module.Path+"/" == adk {
			return cmp.Or(module.Replace, module).Version
		}
	}
	return ""
}
