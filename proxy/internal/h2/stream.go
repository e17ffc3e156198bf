package h2

import (
	"context"
	"errors"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// maxFields bounds what a call holds, since HPACK can repeat a field with one byte. Triton takes fewer still.
const maxFields = 256

// ErrStalled means that the client did not send, or did not take, the next part of a message in time.
var ErrStalled = errors.New("the client has stalled")

var errOver = status.Error(codes.Canceled, "the call is over")

// Stream is one call, as its handler has it. One goroutine at a time may read it, and any may write to it.
type Stream struct {
	conn   *serverConn
	id     uint32
	ctx    context.Context
	cancel context.CancelFunc

	fields   []hpack.HeaderField
	metadata metadata.MD
	refusal  *refusal // if set, the handler is not called
	inbox    inbox
	reply    reply

	// These two belong to the connection's streams.
	credit int64 // what the client has added to the stream's window, less what has been sent
	opened signal
}

// refusal is the answer to a request that is no gRPC call.
type refusal struct {
	httpStatus string
	code       codes.Code
	text       string
}

type streamKey struct{}

// StreamOf returns the call that a context belongs to.
func StreamOf(ctx context.Context) *Stream { return ctx.Value(streamKey{}).(*Stream) }

func newStream(c *serverConn, f *http2.MetaHeadersFrame) *Stream {
	s := &Stream{conn: c, id: f.StreamID, fields: f.Fields}
	s.inbox.window, s.inbox.ended = StreamWindow, f.StreamEnded()
	tooLarge := f.Truncated || len(f.Fields) > maxFields
	if tooLarge {
		s.fields = nil
	}
	ctx := context.WithValue(context.Background(), streamKey{}, s)
	timeout, wellTimed := parseTimeout(s.Field("grpc-timeout"))
	if timeout < math.MaxInt64 {
		s.ctx, s.cancel = context.WithTimeout(ctx, timeout)
	} else {
		s.ctx, s.cancel = context.WithCancel(ctx)
	}
	var err error
	switch s.metadata, err = metadataOf(s.fields); {
	case tooLarge:
		s.refusal = &refusal{"431", codes.ResourceExhausted, "the call's metadata is too large; shorten it"}
	case s.Field(":method") != "POST":
		s.refusal = &refusal{"405", codes.Internal, "this port serves gRPC, whose method is POST"}
	case !isGRPC(s.Field("content-type")):
		s.refusal = &refusal{"415", codes.InvalidArgument, "this port serves only " + contentType}
	case s.Field("connection") != "":
		s.refusal = &refusal{"400", codes.Internal, "HTTP/2 has no field 'connection'; leave it out"}
	case !wellTimed:
		s.refusal = &refusal{"400", codes.Internal, "grpc-timeout is not up to 8 digits and a unit"}
	case err != nil:
		s.refusal = &refusal{"400", codes.Internal, err.Error()}
	}
	return s
}

func isGRPC(kind string) bool {
	rest, ok := strings.CutPrefix(kind, contentType)
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': 1,
}

// parseTimeout returns the longest duration for no timeout.
func parseTimeout(text string) (timeout time.Duration, ok bool) {
	if text == "" {
		return math.MaxInt64, true
	}
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 27)
	unit, ok := timeoutUnits[text[len(text)-1]]
	if ok = ok && err == nil; !ok || time.Duration(n) > math.MaxInt64/unit {
		return math.MaxInt64, ok
	}
	return time.Duration(n) * unit, true
}

func (s *Stream) serve() {
	defer s.conn.handlerReturned()
	defer s.inbox.close()
	if s.refusal != nil {
		s.End(status.Error(s.refusal.code, s.refusal.text))
	} else {
		s.End(s.conn.server.options.Handle(s))
	}
}

// Context ends at the call's deadline, when the client cancels it or leaves, and at End.
func (s *Stream) Context() context.Context { return s.ctx }

// Field returns the first value of one of the request's fields as it came, or "". The name is in lower case.
func (s *Stream) Field(name string) string { return valueOf(s.fields, name) }

// Metadata returns those of the request's fields that are the application's. It must not be changed.
func (s *Stream) Metadata() metadata.MD { return s.metadata }

// RemoteAddr returns the client's address.
func (s *Stream) RemoteAddr() net.Addr { return s.conn.socket.RemoteAddr() }

// LocalAddr returns the address that the client reached.
func (s *Stream) LocalAddr() net.Addr { return s.conn.socket.LocalAddr() }

// Read returns the next n bytes, for the caller to free. It waits for at most patience, unless that is 0.
// If the client has no more, the error is io.EOF, or io.ErrUnexpectedEOF if it has sent fewer.
func (s *Stream) Read(n int, patience time.Duration) (data mem.BufferSlice, err error) {
	err = s.read(n, patience, func(q *queue) { data = q.take(n) })
	return data, err
}

// ReadPrefix is Read for what comes before a message.
func (s *Stream) ReadPrefix(patience time.Duration) (prefix [PrefixSize]byte, err error) {
	err = s.read(PrefixSize, patience, func(q *queue) { q.read(prefix[:]) })
	return prefix, err
}

func (s *Stream) read(n int, patience time.Duration, take func(*queue)) error {
	if err := s.ended(); err != nil {
		return err
	}
	s.giveRoom(s.inbox.ask(n))
	for wait := (waiter{patience: patience}); ; {
		filled, err := s.inbox.get(n, take)
		if filled == nil {
			return err
		}
		if err := wait.on(s, filled); err != nil {
			return err
		}
	}
}

func (s *Stream) giveRoom(n int) {
	if n > 0 {
		s.conn.control(func(o *output) { o.windowUpdate(s.id, uint32(n)) })
	}
}

// ended returns the status of a call whose context has ended, or nil.
func (s *Stream) ended() error { return status.FromContextError(s.ctx.Err()).Err() }

// waiter bounds several waits together. Most calls never wait, so its clock starts with the first.
type waiter struct {
	patience time.Duration
	expired  <-chan time.Time
}

func (w *waiter) on(s *Stream, ready signal) error {
	if w.expired == nil && w.patience > 0 {
		w.expired = time.After(w.patience)
	}
	select {
	case <-ready:
		return nil
	case <-w.expired:
		return ErrStalled
	case <-s.ctx.Done():
		return s.ended()
	}
}
