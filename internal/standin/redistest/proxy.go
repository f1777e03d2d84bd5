package redistest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/mastbot/mastbot/internal/work"
)

// Command is one command on its way to Redis: its name, and then its arguments.
type Command []string

// Label is what a commit says it is for, and "" for any other command. A commit is a call of store/lua/commit.lua,
// whose first key holds ":commit:" and whose first argument is the label:
//
//	evalsha SHA KEY_COUNT KEY... LABEL ARG...
func (c Command) Label() work.Label {
	if len(c) < 5 || c[0] != "evalsha" || !strings.Contains(c[3], ":commit:") {
		return ""
	}
	keyCount, _ := strconv.Atoi(c[2])
	return work.Label(c[3+keyCount])
}

// IsCommit reports whether it is a commit that changes state, as opposed to a read or the upkeep of a lease.
func (c Command) IsCommit() bool { return c.Label() != "" && c.Label() != work.LabelLease }

// Without returns a commit in which the checks of one kind always pass. A commit's arguments name each of its checks,
// such as "expect", which compares a stored field with the value that was read. Without replaces that name with
// "checked", at which commit.lua tests only the commit's deadline.
func (c Command) Without(check string) Command {
	weakened := slices.Clone(c)
	for i, word := range weakened {
		if word == check {
			weakened[i] = "checked"
		}
	}
	return weakened
}

// encode returns the command in RESP, the protocol of Redis.
func (c Command) encode() []byte {
	text := fmt.Appendf(nil, "*%d\r\n", len(c))
	for _, word := range c {
		text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(word), word)
	}
	return text
}

// Fault is what a Proxy does with a command. The zero Fault passes it on unchanged.
type Fault struct {
	// Drop closes the connection in place of passing the command on.
	Drop bool
	// LoseReply, if set, is called once Redis has answered, and the connection is closed in place of passing that on.
	LoseReply func()
	// Instead, if set, is passed on in place of the command.
	Instead Command
}

// Proxy stands between a client and Redis, to lose commands and replies at chosen moments.
type Proxy struct {
	URL string
	// Trips counts round trips: commands, or pipelines of them.
	Trips  atomic.Int64
	target atomic.Pointer[Server]
	judge  atomic.Pointer[func(Command) Fault]
}

// Judge has f decide on every command from now on. It may block.
func (p *Proxy) Judge(f func(Command) Fault) { p.judge.Store(&f) }

// Aim sends new connections to another server, as a managed service's address does after a failover.
func (p *Proxy) Aim(s *Server) { p.target.Store(s) }

// Proxy starts a proxy for s that lets everything through.
func (s *Server) Proxy() *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{URL: "redis://" + listener.Addr().String()}
	p.Aim(s)
	p.Judge(func(Command) Fault { return Fault{} })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, p.target.Load().Addr())
		}
	}()
	return p
}

// relay serves one client's connection until either side closes it, or a Fault does.
// A goroutine copies the replies back as they come, while the loop below judges each command and passes it on.
func (p *Proxy) relay(client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	var onLostReply atomic.Pointer[func()] // once set, the next bytes from Redis are dropped
	go func() {
		defer func() { _ = client.Close() }()
		for buffer := make([]byte, 32<<10); ; {
			n, err := server.Read(buffer)
			if lost := onLostReply.Load(); lost != nil {
				(*lost)()
				return
			}
			if _, writeErr := client.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}()
	for in := bufio.NewReaderSize(client, 64<<10); ; {
		command, raw, err := readCommand(in)
		if err != nil {
			return
		}
		if in.Buffered() == 0 { // no more commands came with this one, so it ends a pipeline
			p.Trips.Add(1)
		}
		fault := (*p.judge.Load())(command)
		if fault.LoseReply != nil {
			onLostReply.Store(&fault.LoseReply)
		}
		if fault.Drop {
			return
		}
		if fault.Instead != nil {
			raw = fault.Instead.encode()
		}
		if _, err := server.Write(raw); err != nil {
			return
		}
	}
}

// readCommand reads one command in RESP, and also returns the bytes that it read.
// For example, "*2\r\n$3\r\nget\r\n$1\r\nk\r\n" is the command {"get", "k"}.
func readCommand(in *bufio.Reader) (command Command, raw []byte, err error) {
	var copied bytes.Buffer
	// readLength returns the number in a line such as "*2" or "$3". It sets err.
	readLength := func() int {
		line, readErr := in.ReadString('\n')
		n := 0
		copied.WriteString(line)
		if readErr != nil {
			err = readErr
		} else {
			_, err = fmt.Sscan(line[1:], &n)
		}
		return n
	}
	for count := readLength(); len(command) < count && err == nil; {
		argument := make([]byte, readLength()+2) // with its CRLF
		if err == nil {
			_, err = io.ReadFull(in, argument)
			copied.Write(argument)
			command = append(command, string(argument[:len(argument)-2]))
		}
	}
	return command, copied.Bytes(), err
}
