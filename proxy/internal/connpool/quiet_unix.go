//go:build unix

package connpool

import (
	"errors"
	"net"
	"syscall"
)

// quiet reports whether an idle socket has nothing to read: no close, and no stray byte.
func quiet(socket net.Conn) bool {
	raw, err := socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return false
	}
	var peeked error
	err = raw.Read(func(fd uintptr) bool {
		_, _, peeked = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		return true // Go's sockets do not block, and we do not want to wait
	})
	return err == nil && errors.Is(peeked, syscall.EAGAIN)
}
