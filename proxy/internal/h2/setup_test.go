package h2

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
)

const (
	method = "/test.Service/Method"
	long   = time.Minute
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantStatus(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	if st := status.Convert(err); st.Code() != code || !strings.Contains(st.Message(), text) {
		t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func messageOf(data []byte) mem.BufferSlice { return mem.BufferSlice{mem.SliceBuffer(data)} }

// bytesCodec lets grpc-go send a []byte, and receive into a *[]byte.
type bytesCodec struct{}

func (bytesCodec) Name() string                           { return "proto" }
func (bytesCodec) Marshal(v any) (mem.BufferSlice, error) { return messageOf(v.([]byte)), nil }

func (bytesCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*[]byte) = data.Materialize()
	return nil
}

// echo returns each message, and the request's metadata as the header and the trailer.
func echo(s *Stream) error {
	s.SetHeader(s.Metadata())
	s.SetTrailer(s.Metadata())
	for {
		prefix, err := s.ReadPrefix(0)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		message, err := s.Read(int(binary.BigEndian.Uint32(prefix[1:])%(64<<20)), long)
		if err == nil {
			err = s.Send(message, Pace{Patience: long})
		}
		if message.Free(); err != nil {
			return err
		}
	}
}

type testServer struct {
	*Server
	t    testing.TB
	addr string
}

func serve(t testing.TB, handle func(*Stream) error, changes ...func(*Options)) *testServer {
	o := Options{Handle: handle, Log: zap.NewNop(), Streams: 100, Header: 64 << 10, HandshakeTimeout: long, IdleTimeout: long, WriteTimeout: long}
	for _, change := range changes {
		change(&o)
	}
	l := listen(t)
	s, served := &testServer{NewServer(o), t, l.Addr().String()}, make(chan error)
	go func() { served <- s.Serve(l) }()
	t.Cleanup(func() {
		s.Shutdown(t.Context()) // which has ended
		if err := <-served; !errors.Is(err, ErrServerClosed) {
			t.Error(err)
		}
	})
	return s
}

// dial returns a client of grpc-go's.
func (s *testServer) dial(options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(s.addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(bytesCodec{}), grpc.MaxCallRecvMsgSize(64<<20)))...)
	must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

func openStream(ctx context.Context, t *testing.T, conn *grpc.ClientConn) grpc.ClientStream {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	must(t, err)
	return stream
}

// peer speaks in frames, for what no gRPC library can be made to send.
type peer struct {
	*http2.Framer
	net.Conn
	t testing.TB
}

func newPeer(t testing.TB, conn net.Conn) *peer {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(long))
	p := &peer{http2.NewFramer(conn, conn), conn, t}
	p.ReadMetaHeaders, p.AllowIllegalWrites = hpack.NewDecoder(headerTable, nil), true
	return p
}

// raw returns a client that has made its handshake.
func (s *testServer) raw(settings ...http2.Setting) *peer {
	conn, err := net.Dial("tcp", s.addr)
	must(s.t, err)
	p := newPeer(s.t, conn)
	_, err = io.WriteString(conn, http2.ClientPreface)
	must(s.t, errors.Join(err, p.WriteSettings(settings...)))
	return p
}

func block(pairs ...string) []byte {
	var b strings.Builder
	encoder := hpack.NewEncoder(&b)
	for i := 0; i < len(pairs); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: pairs[i], Value: pairs[i+1], Sensitive: true})
	}
	return []byte(b.String())
}

func (p *peer) fields(id uint32, last bool, pairs ...string) error {
	return p.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block(pairs...), EndHeaders: true, EndStream: last})
}

var callFields = []string{":method", "POST", ":scheme", "http", ":path", method, "content-type", contentType}

func (p *peer) call(id uint32, pairs ...string) {
	must(p.t, p.fields(id, false, append(callFields[:8:8], pairs...)...))
}

// await returns the next frame of a type.
func await[F http2.Frame](p *peer) F {
	p.t.Helper()
	for {
		frame, err := p.ReadFrame()
		must(p.t, err)
		if f, ok := frame.(F); ok {
			return f
		}
	}
}

// sync returns once the other side has acted on all that was sent.
func (p *peer) sync() {
	p.t.Helper()
	must(p.t, p.WritePing(false, [8]byte{}))
	await[*http2.PingFrame](p)
}

func framed(data []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(data))), data...)
}
