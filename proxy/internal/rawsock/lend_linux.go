package rawsock

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// All of a user's pipes share 64 MiB, past which every new one is tiny. So only a few are made.
const (
	maxPipes = 8
	pipeSize = 256 << 10
)

// pipes has a place for each pipe that is not in use. One is nil until it is needed.
var pipes = func() chan *pipe {
	places := make(chan *pipe, maxPipes)
	for range maxPipes {
		places <- nil
	}
	return places
}()

// pipe carries references to pages from memory to a socket. It is empty while it is not in use.
type pipe [2]int

// Lend writes p, which begins a buffer of whole pages. Where it can, it gives the socket the pages themselves,
// and the peer reads from them later. Unless the peer is known to have done so, Disown the buffer before it changes.
func Lend(w io.Writer, p []byte) error {
	if s, ok := w.(lender); ok && uintptr(unsafe.Pointer(unsafe.SliceData(p)))%uintptr(os.Getpagesize()) == 0 {
		if p = p[s.lend(p):]; len(p) == 0 {
			return nil
		}
	}
	_, err := w.Write(p)
	return err
}

// Disown gives buf new pages, and leaves the old ones as they are to any socket that has them.
func Disown(buf []byte) {
	_ = unix.Madvise(buf, unix.MADV_DONTNEED) // Berth locks no memory, and lends none that is not aligned
}

type lender interface {
	lend(p []byte) int
}

// lend returns how much it has sent. If anything fails, a plain write of the rest either works or says why not.
func (s *socket) lend(p []byte) (sent int) {
	var via *pipe
	select {
	case via = <-pipes:
		defer func() { pipes <- via }()
	default:
		return 0
	}
	if via == nil {
		via = openPipe()
	}
	for via != nil && sent < len(p) {
		held := via.fill(p[sent:])
		if held == 0 {
			break
		}
		moved := via.drain(s.raw, held)
		if sent += moved; moved < held {
			via.close() // what is left in it must reach no other socket
			via = nil
		}
	}
	return sent
}

func openPipe() *pipe {
	p := new(pipe)
	if unix.Pipe2(p[:], unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(p[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller one only takes more calls
	return p
}

func (p *pipe) close() {
	unix.Close(p[0])
	unix.Close(p[1])
}

// fill returns how much of data the pipe has taken.
func (p *pipe) fill(data []byte) int {
	span := unix.Iovec{Base: &data[0]}
	span.SetLen(len(data))
	n, _, errno := syscall.RawSyscall6(
		unix.SYS_VMSPLICE, uintptr(p[1]), uintptr(unsafe.Pointer(&span)), 1, unix.SPLICE_F_NONBLOCK, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

// drain moves what the pipe holds to a socket, and returns how much of it has gone.
func (p *pipe) drain(to syscall.RawConn, held int) (moved int) {
	_ = to.Write(func(fd uintptr) bool { // moved tells of a failure
		for moved < held {
			n, _, errno := syscall.RawSyscall6(
				unix.SYS_SPLICE, uintptr(p[0]), 0, fd, 0, uintptr(held-moved), unix.SPLICE_F_NONBLOCK)
			if errno == 0 {
				moved += int(n)
			} else if errno != syscall.EINTR {
				return errno != syscall.EAGAIN
			}
		}
		return true
	})
	return moved
}
