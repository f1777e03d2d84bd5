package shell

import (
	"slices"
	"strings"
)

// This file follows a script from folder to folder, to tell whether it changes a coding agent's settings. Such a change
// could turn the agent's hook off, so it is never Local.

const (
	// maxFolders is how many of a script's latest folders are remembered.
	maxFolders = 8
	// maxJoinedBytes bounds the work of following one script. Past it, any change may be one to the settings.
	maxJoinedBytes = 4 << 20
)

// folders is where a script may be working. A cd may fail, or last only as long as a subshell. So the folders that the
// script has moved out of still count.
type folders struct {
	paths      []string // the latest is last, and there is always one
	inSettings bool     // one of them, even a forgotten one, may be a folder of settings, such as .claude
	// joinedBytes counts the bytes of the folders, once for each word that has been joined to them.
	joinedBytes int
}

// startIn returns the folders of a script that is certain to be in dir. dir is "" if it is not known.
func startIn(dir string) folders {
	return folders{paths: []string{dir}, inSettings: isPathOf("{settings}", dir)}
}

// latest returns the folder that the script is in if every cd has lasted.
func (f *folders) latest() string { return f.paths[len(f.paths)-1] }

// mayJoin counts the work of joining some words to every folder. It reports false once that is too much for one script.
func (f *folders) mayJoin(words int) bool {
	for _, dir := range f.paths {
		f.joinedBytes += words * len(dir)
	}
	return f.joinedBytes <= maxJoinedBytes
}

// moveTo records a cd.
func (f *folders) moveTo(target string) {
	beforeVariable, _, hasVariable := strings.Cut(target, "$") // where it leads if a variable in it is empty
	f.inSettings = f.mayChangeSettings(target) || (hasVariable && f.mayChangeSettings(beforeVariable))
	if f.inSettings {
		return // From now on, the paths make no difference.
	}
	f.paths = append(f.paths, resolvePath(f.latest(), target))
	f.paths = f.paths[max(0, len(f.paths)-maxFolders):]
}

// mayChangeSettings reports whether a command that changes files, and is given this word, may change the settings.
func (f *folders) mayChangeSettings(word string) bool {
	if f.inSettings || isPathOf("{settings}", word) || !f.mayJoin(1) {
		return true
	}
	mayBeProse := strings.ContainsAny(word, " \n") // such as a commit's message
	leadsThere := func(dir string) bool { return dir != "" && matchesWhole("{settings}", resolvePath(dir, word)) }
	return !mayBeProse && slices.ContainsFunc(f.paths, leadsThere)
}
