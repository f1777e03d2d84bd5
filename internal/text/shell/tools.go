package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file gives the effect of a call of a coding agent's built-in tool, such as Bash, Edit or Read. A policy uses that
// to decide whether a call that comes through a hook needs a card.

// The built-in tools of Claude Code, Codex and Gemini CLI. A tool that starts another agent is harmless, since that
// agent's calls come through the hook too.
var (
	// These run a script.
	shellTools = []string{"Bash", "Monitor", "run_shell_command"}
	// These change files.
	fileTools = []string{"Edit", "MultiEdit", "Write", "NotebookEdit", "apply_patch", "write_file", "replace"}
	// These search, read, fetch or ask.
	readTools = strings.Fields(`Read Glob Grep LS LSP NotebookRead WebFetch WebSearch ToolSearch TaskGet TaskList TaskOutput BashOutput
		CronList ListAgents ListMcpResourcesTool ReadMcpResourceTool AskUserQuestion
		view_image web_search tool_search request_user_input get_goal wait_agent list_agents
		list_mcp_resources list_mcp_resource_templates read_mcp_resource
		read_file read_many_files list_directory glob grep_search search_file_content google_web_search web_fetch ask_user get_internal_docs
		list_background_processes read_background_output`)
	// These keep notes, change the agent's own session, or start another agent.
	sessionTools = strings.Fields(`Agent Task Skill Workflow TodoWrite TaskCreate TaskUpdate TaskStop KillShell EnterPlanMode ExitPlanMode
		EnterWorktree ExitWorktree CronCreate CronDelete ScheduleWakeup SendMessage ReportFindings StructuredOutput
		update_plan create_goal update_goal spawn_agent send_input send_message resume_agent close_agent
		write_todos save_memory update_topic invoke_agent activate_skill enter_plan_mode exit_plan_mode complete_task`)
)

// AgentTools lists the coding agents' built-in tools whose effect is known.
func AgentTools() []string { return slices.Concat(shellTools, fileTools, readTools, sessionTools) }

// patchedFile fits a line of Codex's patch format that names a file, such as "*** Update File: main.go".
var patchedFile = lazy.Regexp(`(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.*?)\s*$`)

// ReadCall reads a call of a coding agent's built-in tool, made in the folder dir. The effect is Unknown for any
// other tool, and at least Unknown for a script that cannot be read. teamCommands may be nil. The Reading's Folder is
// where a script starts to work, if the call moves it from dir.
func ReadCall(tool string, args map[string]any, dir string, teamCommands TeamCommands) Reading {
	command, _ := args["command"].(string)
	found := newJudgement(Unknown, tool)
	switch {
	case slices.Contains(shellTools, tool) && command != "":
		// Gemini CLI starts the script in dir_path, and a cd at its start goes on from there.
		folder, _ := args["dir_path"].(string)
		reading, _ := readScriptIn(resolvePath(dir, folder), command, teamCommands) // an error makes it at least Unknown
		if folder != "" {
			reading.Folder = resolvePath(folder, reading.Folder)
		}
		return reading
	case slices.Contains(sessionTools, tool):
		found = newJudgement(Local, tool)
	case slices.Contains(readTools, tool):
		found = newJudgement(Read, tool)
		for _, file := range filesIn(args) {
			found = found.Worse(OfReading(file))
		}
	case slices.Contains(fileTools, tool) && filesIn(args) != nil:
		found = Judgement{} // milder than any effect, so the files alone decide
		for _, file := range filesIn(args) {
			// The table's pattern for settings takes no spaces in a relative path, which could be prose.
			found = found.Worse(OfWriting(strings.ReplaceAll(resolvePath(dir, file), " ", "_")))
		}
	}
	return Reading{Judgement: found}
}

// filesIn lists the files that the arguments of a tool name.
func filesIn(args map[string]any) (files []string) {
	for _, key := range []string{"file_path", "notebook_path", "path"} {
		if file, _ := args[key].(string); file != "" {
			files = append(files, file)
		}
	}
	if patch, _ := args["command"].(string); patch != "" { // Codex's apply_patch has its patch there.
		for _, match := range patchedFile().FindAllStringSubmatch(patch, -1) {
			files = append(files, match[1])
		}
	}
	return files
}

// resolvePath returns file if it is absolute, and otherwise joins it to dir. The result is cleaned.
func resolvePath(dir, file string) string {
	if path.IsAbs(file) {
		return path.Clean(file)
	}
	return path.Join(dir, file)
}
