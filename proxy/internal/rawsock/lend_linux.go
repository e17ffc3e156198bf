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
		n, err := s.lend(p)
		if p = p[n:]; err != nil || len(p) == 0 {
			return err
		}
	}
	_, err := w.Write(p)
	return err
}

// Disown gives buf new pages, and leaves the old ones as they are to any socket that has them.
func Disown(buf []byte) {
	_ = unix.Madvise(buf, unix.MADV_DONTNEED) // fails only if buf is not aligned, and so was never lent
}

type lender interface {
	lend(p []byte) (int, error)
}

// lend stops early, with no error, if it has no pipe or the system refuses to fill one.
func (s *socket) lend(p []byte) (sent int, err error) {
	var via *pipe
	select {
	case via = <-pipes:
		defer func() { pipes <- via }()
	default:
		return 0, nil
	}
	if via == nil {
		if via = openPipe(); via == nil {
			return 0, nil
		}
	}
	for sent < len(p) {
		n := via.fill(p[sent:])
		if n == 0 {
			break
		}
		if err := via.drain(s.raw, n); err != nil {
			via.close() // what is left in it must reach no other socket
			via = nil
			return sent, err
		}
		sent += n
	}
	return sent, nil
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

// drain moves the n bytes that the pipe holds to a socket.
func (p *pipe) drain(to syscall.RawConn, n int) error {
	var t transfer
	_, err := t.result("splice", to.Write(func(fd uintptr) bool {
		for n > 0 {
			moved, _, errno := syscall.RawSyscall6(
				unix.SYS_SPLICE, uintptr(p[0]), 0, fd, 0, uintptr(n), unix.SPLICE_F_NONBLOCK)
			if t.errno = errno; errno == 0 {
				n -= int(moved)
			} else if errno != syscall.EINTR {
				return errno != syscall.EAGAIN
			}
		}
		return true
	}))
	return err
}
