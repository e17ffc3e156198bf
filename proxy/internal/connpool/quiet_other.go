//go:build !unix

package connpool

import (
	"errors"
	"net"
	"os"
	"time"
)

// quiet reports whether an idle socket has nothing to read: no close, and no stray byte.
func quiet(socket net.Conn) bool {
	if socket.SetReadDeadline(time.Now().Add(time.Millisecond)) != nil {
		return false
	}
	_, err := socket.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && socket.SetReadDeadline(time.Time{}) == nil
}
