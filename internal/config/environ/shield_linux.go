package environ

import (
	"bytes"
	"cmp"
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
	err := blank(isSecret)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) { // it is closed already, or there is no /proc
		err = nil
	}
	return errors.Join(err, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// blank writes asterisks over each secret value in the process's original environment.
func blank(isSecret func(entry string) bool) error {
	const envStartField = 50 // see proc_pid_stat(5); the fields after the command's name begin at 3
	stat, statErr := os.ReadFile("/proc/self/stat")
	original, err := os.ReadFile("/proc/self/environ")
	if err := cmp.Or(statErr, err); err != nil {
		return err
	}
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= envStartField-3 {
		return errors.New("/proc/self/stat does not say where the environment is")
	}
	at, err := strconv.ParseInt(string(fields[envStartField-3]), 10, 64)
	if err != nil {
		return err
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = memory.Close() }()
	for entry := range strings.SplitSeq(string(original), "\x00") {
		if name, value, _ := strings.Cut(entry, "="); isSecret(entry) {
			if _, err := memory.WriteAt(bytes.Repeat([]byte("*"), len(value)), at+int64(len(name))+1); err != nil {
				return err
			}
		}
		at += int64(len(entry)) + 1
	}
	return nil
}
