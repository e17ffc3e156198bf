package h2

import (
	"io"
	"sync"

	"golang.org/x/net/http2"
)

// inbox is what a client has sent on a stream and its handler has yet to take, and how much more it may send.
type inbox struct {
	mu     sync.Mutex
	data   queue
	ended  bool // the client has no more
	closed bool // the handler takes no more
	window int  // what the client may send
	owed   int  // what it is still to be told that it may
	wanted int  // by the handler, while that waits
	filled signal
}

// put adds a frame's data, whose size with its padding is length. It returns how much room to give the client.
func (in *inbox) put(data []byte, length int, last bool) (room int, fault http2.ErrCode) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch in.window -= length; {
	case in.ended:
		return 0, http2.ErrCodeStreamClosed
	case in.window < 0:
		return 0, http2.ErrCodeFlowControl
	case !in.closed:
		in.data.push(data)
	}
	if in.ended = last; last || in.data.size >= in.wanted {
		in.filled.give()
	}
	return in.owe(length - len(data)), http2.ErrCodeNo
}

// ask returns how much room to give the client, now that the handler is about to take n bytes.
func (in *inbox) ask(n int) (room int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.owe(n)
}

// owe gathers room until it is worth a frame.
func (in *inbox) owe(n int) (room int) {
	if in.owed += n; in.owed >= StreamWindow/4 && !in.ended {
		room, in.window, in.owed = in.owed, in.window+in.owed, 0
	}
	return room
}

// get calls take if n bytes are there. If more may come, it returns what to wait for.
func (in *inbox) get(n int, take func(*queue)) (signal, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.closed:
		return nil, errOver
	case in.data.size >= n:
		take(&in.data)
		return nil, nil
	case in.ended && in.data.size == 0:
		return nil, io.EOF
	case in.ended:
		return nil, io.ErrUnexpectedEOF
	}
	if in.wanted = n; in.filled == nil {
		in.filled = newSignal()
	}
	return in.filled, nil
}

func (in *inbox) hasEnded() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.ended
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.data.free()
}
