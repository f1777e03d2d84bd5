package shell

// These say which of a call's arguments form a command line, both for a card's title and for the search for secrets.

// ProgramKeys name the argument that holds a program, or a whole command line. Masking takes the first of these
// that a call has as its program. "script" is last, since a call may have both a program and a script for it to run.
var ProgramKeys = []string{"command", "cmd", "program", "executable", "script"}

// ArgumentKeys name the argument that lists what the program is given.
var ArgumentKeys = []string{"args", "arguments", "argv"}
