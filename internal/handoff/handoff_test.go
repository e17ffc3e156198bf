package handoff

import (
	"errors"
	"io"
	"net"
	"testing"
)

func TestAConnectionIsAcceptedOrClosed(t *testing.T) {
	l := New(nil)
	conn, client := net.Pipe()
	go l.Give(conn)
	if got, err := l.Accept(); got != conn || err != nil {
		t.Errorf("accepted %v, %v", got, err)
	}

	l.Close()
	l.Give(conn)
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the client of a closed listener read %v", err)
	}
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a closed listener's Accept returned %v", err)
	}
}
