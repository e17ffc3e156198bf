package h2

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

var edgeSizes = []int{0, 1, 2<<10 - PrefixSize, frameSize - PrefixSize, frameSize, firstWindow, batchSize, stride, StreamWindow + 1}

func randomBytes(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(size)}).Read(data)
	return data
}

// The client's windows are the smallest, so calls wait for their own and for the connection's.
func TestCallsShareAConnection(t *testing.T) {
	conn := serve(t, echo, func(o *Options) { o.Streams = 4 }).dial(
		grpc.WithStaticStreamWindowSize(firstWindow+1), grpc.WithStaticConnWindowSize(firstWindow+1))
	var callers sync.WaitGroup
	for caller := range 12 {
		callers.Go(func() {
			for _, size := range edgeSizes {
				sent, got := randomBytes(caller, size), []byte(nil)
				if err := conn.Invoke(t.Context(), method, sent, &got); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("%d bytes came back as %d others, with error %v", size, len(got), err)
				}
			}
		})
	}
	callers.Wait()
}

func TestAStreamOutgrowsEveryWindow(t *testing.T) {
	stream := openStream(t.Context(), t, serve(t, echo).dial())
	sizes := append(slices.Repeat(edgeSizes, 3), connWindow+1)
	go func() {
		for i, size := range sizes {
			_ = stream.SendMsg(randomBytes(i, size)) // RecvMsg tells of a failure
		}
		_ = stream.CloseSend()
	}()
	var got []byte
	for i, size := range sizes {
		if must(t, stream.RecvMsg(&got)); !bytes.Equal(got, randomBytes(i, size)) {
			t.Fatalf("message %d differs", i)
		}
	}
	if err := stream.RecvMsg(&got); !errors.Is(err, io.EOF) {
		t.Error(err)
	}
}

func TestMetadataAndStatusTextsComeThrough(t *testing.T) {
	const text = "100% of\nthe naïve %41"
	md := metadata.Pairs("plain", "a", "plain", "b", "raw-bin", "\x00\xff\n", "large", strings.Repeat("~", 20<<10))
	conn := serve(t, func(s *Stream) error { return cmp.Or(echo(s), status.Error(codes.NotFound, text+"\xff")) }).dial()
	var header, trailer metadata.MD
	err := conn.Invoke(metadata.NewOutgoingContext(t.Context(), md), method, []byte{}, new([]byte), grpc.Header(&header), grpc.Trailer(&trailer))
	wantStatus(t, err, codes.NotFound, text+"\uFFFD")
	for key, values := range md {
		if !slices.Equal(header[key], values) || !slices.Equal(trailer[key], values) {
			t.Errorf("%s came back as %.50q and %.50q", key, header[key], trailer[key])
		}
	}
	if len(trailer) != len(md) {
		t.Errorf("the handler had %d keys of metadata, want %d", len(trailer), len(md))
	}
}

func TestAHandlerLearnsThatItsCallIsOver(t *testing.T) {
	ended := make(chan error)
	s := serve(t, func(s *Stream) error {
		_, err := s.ReadPrefix(0)
		ended <- err
		return err
	})
	for name, c := range map[string]struct {
		end  func(*peer) error
		code codes.Code
	}{
		"reset":  {func(p *peer) error { return p.WriteRSTStream(1, http2.ErrCodeCancel) }, codes.Canceled},
		"closed": {(*peer).Close, codes.Canceled},
		"broken": {func(p *peer) error { return p.WriteData(0, false, nil) }, codes.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			p := s.raw()
			p.call(1)
			p.sync()
			must(t, c.end(p))
			wantStatus(t, <-ended, c.code, "")
		})
	}
	p := s.raw()
	p.call(1, "grpc-timeout", "20m")
	wantStatus(t, <-ended, codes.DeadlineExceeded, "")
	if got := valueOf(await[*http2.MetaHeadersFrame](p).Fields, "grpc-status"); got != "4" {
		t.Errorf("the client got status %q", got)
	}
}

func TestShutdownLosesNoCall(t *testing.T) {
	s := serve(t, echo)
	p := s.raw()
	p.call(1)
	p.sync()
	stopped := make(chan struct{})
	go func() { s.Shutdown(context.Background()); close(stopped) }()
	await[*http2.GoAwayFrame](p)
	ping := await[*http2.PingFrame](p).Data
	p.call(3) // as if it had crossed the warning
	must(t, p.WritePing(true, ping))
	if last := await[*http2.GoAwayFrame](p).LastStreamID; last != 3 {
		t.Errorf("the last call is %d", last)
	}
	p.call(5)
	for _, id := range []uint32{5, 1, 3} {
		must(t, p.WriteData(id, true, framed([]byte("x"))))
	}
	if a, b := await[*http2.DataFrame](p).StreamID, await[*http2.DataFrame](p).StreamID; a+b != 1+3 {
		t.Errorf("calls %d and %d were answered", a, b)
	}
	ping = await[*http2.PingFrame](p).Data
	select {
	case <-stopped:
		t.Error("it closed before the client had shown that it had the replies")
	case <-time.After(promptly + promptly/2):
	}
	must(t, p.WritePing(true, ping))
	awaitClose(t, p)
	<-stopped
}

func TestShutdownCutsOffAtItsDeadline(t *testing.T) {
	s := serve(t, echo)
	stream := openStream(t.Context(), t, s.dial())
	must(t, cmp.Or(stream.SendMsg([]byte{}), stream.RecvMsg(new([]byte))))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	s.Shutdown(ctx)
	wantStatus(t, stream.RecvMsg(new([]byte)), codes.Unavailable, "")
}

func TestOnlyAnIdleConnectionIsClosed(t *testing.T) {
	const idle = 100 * time.Millisecond
	p := serve(t, echo, func(o *Options) { o.IdleTimeout = idle }).raw()
	p.call(1)
	time.Sleep(3 * idle)
	must(t, p.WriteData(1, true, nil))
	for ended := false; ; {
		frame, err := p.ReadFrame()
		switch f := frame.(type) {
		case *http2.PingFrame:
			must(t, p.WritePing(true, f.Data))
		case *http2.MetaHeadersFrame:
			ended = true
		case *http2.GoAwayFrame:
			if !ended {
				t.Fatal("it was told to go during its call")
			}
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				t.Error(err)
			}
			return
		}
	}
}

// flood sends messages until its call is over.
func flood(s *Stream) error {
	message := messageOf(make([]byte, 1<<20))
	for {
		if err := s.Send(message, Pace{Patience: long}); err != nil {
			return err
		}
	}
}

func (s *testServer) rawAndWide() *peer {
	p := s.raw(http2.Setting{ID: http2.SettingInitialWindowSize, Val: maxWindow})
	must(s.t, p.WriteWindowUpdate(0, maxWindow-firstWindow))
	return p
}

func TestNoDataFollowsTheClosingOfAWindow(t *testing.T) {
	s := serve(t, flood)
	for range 8 {
		p := s.rawAndWide()
		for id := uint32(1); id < 9; id += 2 {
			p.call(id)
		}
		await[*http2.DataFrame](p)
		must(t, p.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize}))
		await[*http2.SettingsFrame](p)
		time.Sleep(10 * time.Millisecond)
		must(t, p.WritePing(false, [8]byte{}))
		for frame, err := p.ReadFrame(); err != nil || frame.Header().Type != http2.FramePing; frame, err = p.ReadFrame() {
			if must(t, err); frame.Header().Type == http2.FrameData {
				t.Fatalf("%v came after the client had closed its windows", frame)
			}
		}
		p.Close()
	}
}

func TestNothingFollowsTheTrailer(t *testing.T) {
	var senders sync.WaitGroup
	p := serve(t, func(s *Stream) error {
		begun := make(chan struct{})
		senders.Go(func() {
			for pace := (Pace{long, sync.OnceFunc(func() { close(begun) })}); s.Send(nil, pace) == nil; {
				runtime.Gosched()
			}
		})
		<-begun
		return nil
	}).rawAndWide()
	for id := uint32(1); id < 1000; id += 2 {
		must(t, p.fields(id, true, callFields...))
		for ended := false; !ended; {
			frame, err := p.ReadFrame()
			must(t, err)
			if head := frame.Header(); head.StreamID != 0 && head.StreamID != id {
				t.Fatalf("%v came after its stream's end", head)
			}
			f, ok := frame.(*http2.MetaHeadersFrame)
			ended = ok && f.StreamEnded()
		}
	}
	senders.Wait()
}

func TestAPingOvertakesWaitingReplies(t *testing.T) {
	const calls = 400
	var started sync.WaitGroup
	started.Add(calls)
	all := make(chan struct{})
	p := serve(t, func(s *Stream) error { started.Done(); <-all; return flood(s) }, func(o *Options) { o.Streams = calls }).rawAndWide()
	must(t, p.Conn.(*net.TCPConn).SetReadBuffer(256<<10))
	for i := range uint32(calls) {
		p.call(2*i + 1)
	}
	started.Wait()
	close(all)
	time.Sleep(200 * time.Millisecond) // for the sockets' buffers to fill
	must(t, p.WritePing(false, [8]byte{}))
	time.Sleep(50 * time.Millisecond)
	for before := 0; ; {
		frame, err := p.ReadFrame()
		if must(t, err); frame.Header().Type == http2.FramePing {
			return
		}
		if before += int(frame.Header().Length); before > calls*sharedBatch {
			t.Fatal("the answer waits behind every reply")
		}
	}
}
