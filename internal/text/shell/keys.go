package shell

// These say which of a call's arguments form a command line, so that titles and masks read a call alike.

// ProgramKeys name the argument that holds a program, or a whole command line. Masking goes by the first
// that a call has, so a script comes after the program that is given it.
var ProgramKeys = []string{"command", "cmd", "program", "executable", "script"}

// ArgumentKeys name the argument that lists what the program is given.
var ArgumentKeys = []string{"args", "arguments", "argv"}
