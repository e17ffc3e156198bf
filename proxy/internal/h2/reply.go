package h2

import (
	"errors"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	// stride is how much of a message a client must take within each Pace.Patience.
	stride = 256 << 10
	// sharedBatch is what a message writes at once while others wait.
	sharedBatch = 64 << 10
)

// Pace is how fast a client must take a message. If it gives the call no
// room in time, that is reset. If it does not read its socket, that is closed.
type Pace struct {
	Patience time.Duration // must be set
	Progress func()        // if set, it is called after each stride
}

// reply is the state of what a stream sends.
type reply struct {
	sending sync.Mutex // held for a whole message, and for the end

	mu              sync.Mutex
	header, trailer []metadata.MD
	begun           bool
}

// SetHeader adds to the reply's header, unless that has been sent. md must not change afterwards.
func (s *Stream) SetHeader(md metadata.MD) { s.reply.add(&s.reply.header, md) }

// SetTrailer adds to the reply's trailer. md must not change afterwards.
func (s *Stream) SetTrailer(md metadata.MD) { s.reply.add(&s.reply.trailer, md) }

func (r *reply) add(to *[]metadata.MD, md metadata.MD) {
	if len(md) > 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		*to = append(*to, md)
	}
}

// Send returns once a message has been written. If it fails, the call is over.
func (s *Stream) Send(message mem.BufferSlice, pace Pace) error { return s.send(message, pace, false) }

// SendLast is Send for a call that then ends well. It saves a write.
func (s *Stream) SendLast(message mem.BufferSlice, pace Pace) error {
	return s.send(message, pace, true)
}

func (s *Stream) send(message mem.BufferSlice, pace Pace, last bool) error {
	s.reply.sending.Lock()
	defer s.reply.sending.Unlock()
	if err := s.ended(); err != nil {
		return err
	}
	for m := newOutgoing(message); m.left > 0; {
		wait := waiter{patience: pace.Patience}
		for goal := max(0, m.left-stride); m.left > goal; {
			if err := s.sendSome(m, &wait, last); err != nil {
				s.reset(err)
				return err
			}
		}
		if pace.Progress != nil {
			pace.Progress()
		}
	}
	return nil
}

// sendSome writes as much of m as there is room for, or waits for room.
func (s *Stream) sendSome(m *outgoing, wait *waiter, last bool) error {
	c := s.conn
	share, err := s.takeTurn()
	if err != nil {
		c.streams.passOn()
		return err
	}
	// Room is taken under the connection's lock, so that the client cannot shrink it before it is used.
	var opened signal
	open := true
	err = c.write(wait.patience, func(o *output) {
		var n int
		if n, opened, open = c.streams.reserve(s, min(m.left, share)); !open {
			return
		}
		s.addHeader(o, true)
		if o.data(s.id, m, n, false); last && m.left == 0 {
			s.addEnd(o, nil)
		}
	})
	<-c.turn
	switch {
	case err != nil || !open:
		return errOver
	case opened != nil:
		return wait.on(s, opened)
	case m.left > 0:
		return s.ended()
	}
	return nil
}

// takeTurn waits until no other message is being written, and returns how much to write.
// Messages wait here and not for the connection's lock, so that the reader never waits behind more than one.
func (s *Stream) takeTurn() (share int, err error) {
	select {
	case s.conn.turn <- struct{}{}:
		return batchSize, nil
	default:
	}
	select {
	case s.conn.turn <- struct{}{}:
		return sharedBatch, nil
	case <-s.ctx.Done():
		return 0, s.ended()
	}
}

// reset ends a call in the middle of a message, after which no status can be sent.
func (s *Stream) reset(cause error) {
	defer s.cancel()
	code := http2.ErrCodeCancel
	if errors.Is(cause, ErrStalled) {
		code = http2.ErrCodeEnhanceYourCalm
	}
	if s.conn.streams.remove(s.id) != nil {
		s.conn.control(func(o *output) { o.reset(s.id, code) })
	}
}

// End ends the call with the status of err, after any message that is being sent. Only the first end counts.
func (s *Stream) End(err error) {
	defer s.cancel()
	s.reply.sending.Lock()
	defer s.reply.sending.Unlock()
	if s.conn.streams.get(s.id) == nil {
		return
	}
	st, ok := status.FromError(err)
	if !ok {
		st = status.FromContextError(err)
	}
	s.conn.control(func(o *output) { s.addEnd(o, st) })
}

// addHeader adds the reply's header if it is due: before data, or if it has metadata. It reports whether there is one.
func (s *Stream) addHeader(o *output, data bool) bool {
	r := &s.reply
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.begun && (data || len(r.header) > 0) {
		s.addStatusLine(o)
		for _, md := range r.header {
			o.metadata(md)
		}
		o.headers(s.id, false)
		r.begun = true
	}
	return r.begun
}

func (s *Stream) addStatusLine(o *output) {
	if s.refusal != nil {
		o.field(":status", s.refusal.httpStatus)
	} else {
		o.field(":status", "200")
	}
	o.field("content-type", contentType)
}

// addEnd adds the trailer of a stream that is open. It closes the stream
// first, since the client may open another in its place as soon as it has that.
func (s *Stream) addEnd(o *output, st *status.Status) {
	if s.conn.streams.remove(s.id) == nil {
		return
	}
	if !s.addHeader(o, false) {
		s.addStatusLine(o)
	}
	o.field("grpc-status", strconv.Itoa(int(st.Code())))
	if st.Code() != codes.OK {
		o.field("grpc-message", escape(st.Message()))
	}
	s.reply.mu.Lock()
	defer s.reply.mu.Unlock()
	for _, md := range s.reply.trailer {
		o.metadata(md)
	}
	if o.headers(s.id, true); !s.inbox.hasEnded() {
		o.reset(s.id, http2.ErrCodeNo) // the rest of the request is not wanted
	}
}
