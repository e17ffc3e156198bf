package h2

import (
	"sync"
	"time"

	"golang.org/x/net/http2"
)

// streams is a connection's open streams, and how much the client lets each be sent.
// It calls nothing while it is locked.
type streams struct {
	running sync.WaitGroup // handlers, whose streams may have closed
	opened  signal         // the connection's window has; whoever takes it calls passOn

	mu           sync.Mutex
	open         map[uint32]*Stream
	limit        int
	last         uint32 // the highest id that has been seen
	closed       bool   // it takes no more
	handlers     int
	idleSince    time.Time
	window       int64
	streamWindow int64 // that of a new stream
}

// signal wakes one waiter, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) give() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (t *streams) init(limit int) {
	t.opened, t.open, t.limit, t.idleSince = newSignal(), map[uint32]*Stream{}, limit, time.Now()
	t.window, t.streamWindow = firstWindow, firstWindow
}

// add opens a stream, whose handler must then call finish.
func (t *streams) add(s *Stream) (open bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case s.id%2 == 0 || s.id <= t.last:
		return false, errProtocol
	case t.closed:
		return false, nil // the client has been told which was the last
	}
	if t.last = s.id; len(t.open) >= t.limit {
		return false, http2.StreamError{StreamID: s.id, Code: http2.ErrCodeRefusedStream}
	}
	t.open[s.id] = s
	t.handlers++
	t.running.Add(1)
	return true, nil
}

// finish counts a handler's return, and reports whether there will be no other.
func (t *streams) finish() (last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running.Done()
	t.handlers, t.idleSince = t.handlers-1, time.Now()
	return t.closed && t.handlers == 0
}

// idleFor returns how long there has been no handler, or 0 if there is one.
func (t *streams) idleFor() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.handlers > 0 {
		return 0
	}
	return max(time.Since(t.idleSince), 1)
}

// refuseMore returns the id of the last stream that may have been opened.
func (t *streams) refuseMore() uint32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return t.last
}

func (t *streams) get(id uint32) *Stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open[id]
}

// remove closes a stream, and returns nil if it was not open.
func (t *streams) remove(id uint32) *Stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.open[id]
	delete(t.open, id)
	return s
}

func (t *streams) removeAll() map[uint32]*Stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.open
	t.open, t.closed = nil, true
	return all
}

// widen adds to the window of a stream, or to the connection's if id is 0.
func (t *streams) widen(id uint32, n int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id == 0 {
		if t.window += n; t.window > maxWindow {
			return errFlowControl
		}
		t.opened.give()
	} else if s := t.open[id]; s != nil {
		if s.credit += n; t.streamWindow+s.credit > maxWindow {
			return http2.StreamError{StreamID: id, Code: http2.ErrCodeFlowControl}
		}
		s.opened.give()
	}
	return nil
}

// resize sets the window with which every stream began.
func (t *streams) resize(window int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streamWindow = window
	for _, s := range t.open {
		s.opened.give()
	}
}

// reserve takes room for up to n bytes, which must then be sent. If there is none, it returns what to wait for.
func (t *streams) reserve(s *Stream, n int) (taken int, wait signal, open bool) {
	defer t.passOn()
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.streamWindow + s.credit
	switch room := min(int64(n), own, t.window); {
	case t.open[s.id] == nil:
		return 0, nil, false
	case room > 0:
		t.window, s.credit = t.window-room, s.credit-room
		return int(room), nil, true
	case own > 0:
		return 0, t.opened, true
	}
	if s.opened == nil {
		s.opened = newSignal()
	}
	return 0, s.opened, true
}

// passOn wakes the next stream that waits for the connection's window, if some of that is left.
func (t *streams) passOn() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.window > 0 {
		t.opened.give()
	}
}
