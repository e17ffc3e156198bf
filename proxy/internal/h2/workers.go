package h2

import "sync"

const maxIdleWorkers = 64

// workers runs calls on goroutines whose stacks have already grown. The last to finish
// is the first to be used again, since its stack is likely to be in the CPU's cache.
type workers struct {
	mu     sync.Mutex
	idle   []chan *Stream
	closed bool
}

func (w *workers) run(s *Stream) {
	w.mu.Lock()
	last := len(w.idle) - 1
	if last < 0 {
		w.mu.Unlock()
		go w.work(s)
		return
	}
	next := w.idle[last]
	w.idle = w.idle[:last]
	w.mu.Unlock()
	next <- s
}

func (w *workers) work(s *Stream) {
	for next := make(chan *Stream, 1); s != nil; s = <-next {
		if s.serve(); !w.rest(next) {
			return
		}
	}
}

func (w *workers) rest(next chan *Stream) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || len(w.idle) == maxIdleWorkers {
		return false
	}
	w.idle = append(w.idle, next)
	return true
}

// close ends each worker once it is idle.
func (w *workers) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, next := range w.idle {
		close(next)
	}
	w.idle, w.closed = nil, true
}
