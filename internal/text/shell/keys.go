package shell

// These say which of a call's arguments form a command line, so that a card's title and the search for secrets
// read a call alike.

// ProgramKeys name the argument that holds a program, or a whole command line. Masking takes the first of these
// that a call has as its program. "script" is last, since a call may have both a program and a script for it to run.
var ProgramKeys = []string{"command", "cmd", "program", "executable", "script"}

// ArgumentKeys name the argument that lists what the program is given.
var ArgumentKeys = []string{"args", "arguments", "argv"}
