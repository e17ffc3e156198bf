//go:build !linux

package rawsock

import (
	"io"
	"net"
)

// Wrap returns conn as it is.
func Wrap(conn net.Conn) net.Conn { return conn }

// Lend writes a copy of p.
func Lend(w io.Writer, p []byte) error {
	_, err := w.Write(p)
	return err
}

// Disown does nothing, since nothing is lent.
func Disown([]byte) {}
