package h2

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/proxy/internal/connpool"
)

// counting counts the connections that it accepts.
type counting struct {
	net.Listener
	accepted atomic.Int32
}

func (l *counting) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.accepted.Add(1)
	return conn, err
}

func clientFor(t testing.TB, l net.Listener) *Client {
	client := NewClient(connpool.Server{Addr: l.Addr().String(), MaxRest: long}, method)
	t.Cleanup(client.Close)
	return client
}

// startGRPC returns a client for a server of grpc-go's.
func startGRPC(t *testing.T, handle func(grpc.ServerStream) error) (*Client, *counting) {
	l := &counting{Listener: listen(t)}
	server := grpc.NewServer(grpc.ForceServerCodecV2(bytesCodec{}), grpc.MaxRecvMsgSize(2<<20),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return handle(stream) }))
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return clientFor(t, l), l
}

func echoGRPC(stream grpc.ServerStream) error {
	md, _ := metadata.FromIncomingContext(stream.Context())
	stream.SetTrailer(md)
	var data []byte
	return cmp.Or(stream.SetHeader(md), stream.RecvMsg(&data), stream.SendMsg(data))
}

func TestOneConnectionCarriesCallAfterCall(t *testing.T) {
	client, l := startGRPC(t, echoGRPC)
	md := metadata.Pairs("plain", "a", "plain", "b", "raw-bin", "\x00\xff\n", "large", strings.Repeat("~", 20<<10))
	for i, size := range edgeSizes {
		sent := randomBytes(i, size)
		reply, err := client.Call(t.Context(), md, slices.Concat(messageOf(sent[:size/3]), messageOf(nil), messageOf(sent[size/3:])))
		if must(t, cmp.Or(err, reply.Status.Err())); !bytes.Equal(reply.Message.Materialize(), sent) {
			t.Errorf("%d bytes came back as others", size)
		}
		for key, values := range md {
			if !slices.Equal(reply.Header[key], values) || !slices.Equal(reply.Trailer[key], values) || len(reply.Header) != len(md) {
				t.Errorf("%s came back as %.50q and %.50q", key, reply.Header[key], reply.Trailer[key])
			}
		}
		reply.Message.Free()
		time.Sleep(time.Duration(i%2) * 30 * time.Millisecond) // so that the connection is checked
	}
	if n := l.accepted.Load(); n != 1 {
		t.Errorf("there were %d connections", n)
	}
}

func TestAServersErrorIsAnAnswer(t *testing.T) {
	const text = "100% of\nthe naïve %41"
	client, _ := startGRPC(t, func(stream grpc.ServerStream) error {
		return cmp.Or(stream.RecvMsg(new([]byte)), status.Error(codes.Unavailable, text))
	})
	for _, size := range []int{1, 8 << 20, 1} {
		reply, err := client.Call(t.Context(), nil, messageOf(make([]byte, size)))
		if must(t, err); size == 1 {
			wantStatus(t, reply.Status.Err(), codes.Unavailable, text)
		} else { // it comes before the request is whole
			wantStatus(t, reply.Status.Err(), codes.ResourceExhausted, "larger than max")
		}
	}
}

func TestCancellingACallReachesTheServer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := make(chan struct{})
	client, _ := startGRPC(t, func(stream grpc.ServerStream) error {
		cancel()
		<-stream.Context().Done()
		close(cancelled)
		return nil
	})
	if _, err := client.Call(ctx, nil, nil); err == nil {
		t.Error("the call seemed answered")
	}
	<-cancelled
}

// script returns a client for a server that hands each request to the next of its steps.
func script(t testing.TB, steps ...func(p *peer, id uint32) error) *Client {
	l, next := listen(t), make(chan func(*peer, uint32) error, len(steps))
	for _, step := range steps {
		next <- step
	}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			p := newPeer(t, conn)
			_, err := io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
			for err = cmp.Or(err, p.WriteSettings()); err == nil; {
				var frame http2.Frame
				frame, err = p.ReadFrame()
				if f, ok := frame.(*http2.DataFrame); ok && f.StreamEnded() {
					err = (<-next)(p, f.StreamID)
				}
			}
			conn.Close()
		}
	}()
	return clientFor(t, l)
}

func (p *peer) answer(id uint32, data []byte, trailer ...string) error {
	return cmp.Or(p.fields(id, false, ":status", "200", "content-type", contentType), p.WriteDataPadded(id, false, data, []byte{0}), p.fields(id, true, trailer...))
}

func answerWell(p *peer, id uint32) error {
	return p.answer(id, framed([]byte("ok")), "grpc-status", "0")
}

func TestOnlyACallThatCannotHaveRunIsNotSent(t *testing.T) {
	with := func(data []byte) func(*peer, uint32) error {
		return func(p *peer, id uint32) error { return p.answer(id, data, "grpc-status", "0") }
	}
	for name, c := range map[string]struct {
		step    func(*peer, uint32) error
		notSent bool
	}{
		"refused":     {func(p *peer, id uint32) error { return p.WriteRSTStream(id, http2.ErrCodeRefusedStream) }, true},
		"passed over": {func(p *peer, _ uint32) error { return p.WriteGoAway(0, http2.ErrCodeNo, nil) }, true},
		"reset":       {func(p *peer, id uint32) error { return p.WriteRSTStream(id, http2.ErrCodeCancel) }, false},
		"refused late": {func(p *peer, id uint32) error {
			return cmp.Or(p.fields(id, false, ":status", "200", "content-type", contentType), p.WriteRSTStream(id, http2.ErrCodeRefusedStream))
		}, false},
		"hung up on":       {func(*peer, uint32) error { return io.EOF }, false},
		"not gRPC":         {func(p *peer, id uint32) error { return p.fields(id, true, ":status", "502") }, false},
		"no status":        {func(p *peer, id uint32) error { return p.answer(id, framed(nil), "other", "0") }, false},
		"no message":       {with(nil), false},
		"half of one":      {with(framed([]byte("ok"))[:6]), false},
		"two messages":     {with(slices.Repeat(framed([]byte("ok")), 2)), false},
		"a compressed one": {with([]byte{1, 0, 0, 0, 0}), false},
	} {
		if _, err := script(t, c.step).Call(t.Context(), nil, nil); err == nil || errors.Is(err, connpool.ErrNotSent) != c.notSent {
			t.Errorf("%s: got %v", name, err)
		}
	}

	l := listen(t)
	go func() { // as a tunnel does whose server is down
		conn, _ := l.Accept()
		conn.Close()
	}()
	if _, err := clientFor(t, l).Call(t.Context(), nil, nil); !errors.Is(err, connpool.ErrNotSent) {
		t.Errorf("a port with nothing behind it gave %v", err)
	}
}

func TestARefusalInTermsOfHTTPIsAnAnswer(t *testing.T) {
	for code, step := range map[codes.Code]func(*peer, uint32) error{
		codes.NotFound: func(p *peer, id uint32) error {
			return p.fields(id, true, ":status", "503", "content-type", contentType, "grpc-status", "5", "grpc-message", "the server's own")
		},
		codes.PermissionDenied: func(p *peer, id uint32) error { return p.fields(id, false, ":status", "403") },
		codes.Unknown:          func(p *peer, id uint32) error { return p.fields(id, true, ":status", "413") },
		codes.Internal:         func(p *peer, id uint32) error { return p.WriteRSTStream(id, http2.ErrCodeInternal) },
	} {
		reply, err := script(t, step).Call(t.Context(), nil, nil)
		must(t, err)
		wantStatus(t, reply.Status.Err(), code, "the server")
	}
}

func TestAReplyCountsThoughItsPingCannotBeAnswered(t *testing.T) {
	client := script(t, func(p *peer, id uint32) error {
		var all bytes.Buffer
		later := &peer{Framer: http2.NewFramer(&all, nil)}
		for range 100 {
			_ = later.WritePing(false, [8]byte{})
		}
		_ = answerWell(later, id)
		_, err := p.Write(all.Bytes())
		return cmp.Or(err, io.EOF)
	})
	_, err := client.Call(t.Context(), nil, nil)
	must(t, err)
}

func TestAServerMayEndAConnectionAtAnyMoment(t *testing.T) {
	leave := func(p *peer, last uint32) error { return p.WriteGoAway(last, http2.ErrCodeNo, nil) }
	client := script(t,
		func(p *peer, id uint32) error { return cmp.Or(leave(p, id), answerWell(p, id)) },
		func(p *peer, id uint32) error { return cmp.Or(answerWell(p, id), leave(p, id), io.EOF) },
		answerWell,
		func(p *peer, id uint32) error { return leave(p, id-2) }, answerWell,
		func(p *peer, id uint32) error { return cmp.Or(answerWell(p, id), io.EOF) },
		answerWell,
	)
	for call := range 6 {
		if reply, err := client.Call(t.Context(), nil, nil); err != nil || string(reply.Message.Materialize()) != "ok" {
			t.Fatalf("call %d got %v and %v", call, reply, err)
		}
		time.Sleep(50 * time.Millisecond) // a connection that has only just been used is not checked
	}
}

func TestAPingToAnIdleConnectionDoesNotCostIt(t *testing.T) {
	client := script(t,
		func(p *peer, id uint32) error {
			err := answerWell(p, id)
			time.Sleep(10 * time.Millisecond)
			return cmp.Or(err, p.WritePing(false, [8]byte{}))
		},
		func(p *peer, id uint32) error {
			if id == 1 {
				t.Error("the second call has a new connection")
			}
			return answerWell(p, id)
		},
	)
	for range 2 {
		_, err := client.Call(t.Context(), nil, nil)
		must(t, err)
		time.Sleep(50 * time.Millisecond)
	}
}

// Whatever a server sends, a call ends, and has a message only with the status OK.
func FuzzClient(f *testing.F) {
	var seed bytes.Buffer
	p := &peer{Framer: http2.NewFramer(&seed, nil)}
	must(f, cmp.Or(p.WritePing(false, [8]byte{}), p.WriteWindowUpdate(1, 1), answerWell(p, 1)))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, frames []byte) {
		reply, err := script(t, func(p *peer, _ uint32) error {
			_, err := p.Write(frames)
			return cmp.Or(err, io.EOF)
		}).Call(t.Context(), nil, nil)
		if reply.Message != nil && (err != nil || reply.Status != nil) {
			t.Errorf("got %v and %v", reply, err)
		}
	})
}
