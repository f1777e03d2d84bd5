package environ

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Shield overwrites the secret values in /proc/PID/environ, which shows the environment that the process began
// with. isSecret is given each NAME=value. os.Getenv is not affected, since it has its own copy. Shield then
// closes the process's memory to all others that lack CAP_SYS_PTRACE.
func Shield(isSecret func(entry string) bool) error {
	err := overwriteSecrets(isSecret)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) { // it is closed already, or there is no /proc
		err = nil
	}
	return errors.Join(err, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// overwriteSecrets writes asterisks over each secret value in the process's original environment. That is a run of
// NAME=value entries in the process's memory, each ended by a NUL. /proc/self/environ only reads it, so the writing goes
// through /proc/self/mem.
func overwriteSecrets(isSecret func(entry string) bool) error {
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return err
	}
	original, err := os.ReadFile("/proc/self/environ")
	if err != nil {
		return err
	}
	entryAddress, err := environmentAddress(stat)
	if err != nil {
		return err
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = memory.Close() }()
	for entry := range strings.SplitSeq(string(original), "\x00") {
		if isSecret(entry) {
			name, value, _ := strings.Cut(entry, "=")
			valueAddress := entryAddress + int64(len(name)+len("="))
			if _, err := memory.WriteAt(bytes.Repeat([]byte("*"), len(value)), valueAddress); err != nil {
				return err
			}
		}
		entryAddress += int64(len(entry) + len("\x00"))
	}
	return nil
}

// environmentAddress finds where the original environment begins in memory, given the text of /proc/self/stat.
func environmentAddress(stat []byte) (int64, error) {
	// These are the numbers that proc_pid_stat(5) gives to the fields.
	const fieldAfterName, envStartField = 3, 50
	// The command's name is in brackets and may hold spaces, so only what follows it is split.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const index = envStartField - fieldAfterName
	if len(fields) <= index {
		return 0, errors.New("/proc/self/stat does not say where the environment is")
	}
	return strconv.ParseInt(string(fields[index]), 10, 64)
}
