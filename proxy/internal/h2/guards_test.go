package h2

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
)

func waitForEnd(s *Stream) error {
	<-s.Context().Done()
	return nil
}

// awaitClose fails if the server leaves a connection open.
func awaitClose(t testing.TB, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection stayed open")
	}
}

func TestWhatIsNoCallIsRefusedWithItsReason(t *testing.T) {
	s := serve(t, func(*Stream) error { t.Error("the handler ran"); return nil }, func(o *Options) { o.Header = 10 << 10 })
	with := func(pairs ...string) []string { return slices.Concat(callFields, pairs) }
	for _, c := range []struct {
		fields       []string
		status, text string
	}{
		{[]string{":method", "GET", ":scheme", "http", ":path", "/"}, "405", "POST"},
		{slices.Concat(callFields[:7], []string{"application/grpc-web"}), "415", contentType},
		{with("grpc-timeout", "1h"), "400", "grpc-timeout"},
		{with("grpc-timeout", "-1S"), "400", "grpc-timeout"},
		{with("key-bin", "!"), "400", "key-bin"},
		{with("connection", "close"), "400", "connection"},
		{with("a", strings.Repeat("a", 5<<10), "b", strings.Repeat("b", 5<<10)), "431", "too large"},
		{with(slices.Repeat([]string{"a", ""}, maxFields)...), "431", "too large"},
	} {
		p := s.raw()
		must(t, p.fields(1, false, c.fields...))
		if f := await[*http2.MetaHeadersFrame](p); f.PseudoValue("status") != c.status || !strings.Contains(valueOf(f.Fields, "grpc-message"), c.text) {
			t.Errorf("%.30q got %v", c.fields, f.Fields)
		}
		await[*http2.RSTStreamFrame](p)
	}
}

func TestAFaultOfOneStreamEndsOnlyThat(t *testing.T) {
	s := serve(t, waitForEnd, func(o *Options) { o.Streams = 1 })
	for code, fault := range map[http2.ErrCode][]func(*peer){
		http2.ErrCodeRefusedStream: {func(p *peer) { p.call(3) }},
		http2.ErrCodeProtocol:      {func(p *peer) { p.call(3, "Upper", "case") }},
		http2.ErrCodeStreamClosed:  {func(p *peer) { _, _ = p.WriteData(1, true, nil), p.WriteData(1, true, nil) }},
		http2.ErrCodeFlowControl: {
			func(p *peer) { _ = p.WriteWindowUpdate(1, maxWindow) },
			func(p *peer) {
				for range StreamWindow/frameSize + 1 {
					_ = p.WriteData(1, false, make([]byte, frameSize))
				}
			},
		},
	} {
		for _, commit := range fault {
			p := s.raw()
			p.call(1)
			commit(p)
			if got := await[*http2.RSTStreamFrame](p).ErrCode; got != code {
				t.Errorf("got %v, want %v", got, code)
			}
			p.sync()
		}
	}
}

func TestAFaultOfTheConnectionEndsIt(t *testing.T) {
	s := serve(t, waitForEnd)
	for name, c := range map[string]struct {
		fault func(*peer) error
		code  http2.ErrCode
	}{
		"an even id":     {func(p *peer) error { return p.fields(4, false, callFields...) }, http2.ErrCodeProtocol},
		"an old id":      {func(p *peer) error { return p.fields(1, false, callFields...) }, http2.ErrCodeProtocol},
		"a large frame":  {func(p *peer) error { return p.WriteData(3, false, make([]byte, frameSize+1)) }, http2.ErrCodeFrameSize},
		"a large window": {func(p *peer) error { return p.WriteWindowUpdate(0, maxWindow) }, http2.ErrCodeFlowControl},
		"a bad setting":  {func(p *peer) error { return p.WriteSettings(http2.Setting{ID: http2.SettingMaxFrameSize}) }, http2.ErrCodeProtocol},
	} {
		p := s.raw()
		p.call(3)
		must(t, c.fault(p))
		if f := await[*http2.GoAwayFrame](p); f.ErrCode != c.code || f.LastStreamID != 3 {
			t.Errorf("%s: got %v after stream %d", name, f.ErrCode, f.LastStreamID)
		}
		awaitClose(t, p)
	}
}

func TestAHandshakeHasItsTime(t *testing.T) {
	s := serve(t, echo, func(o *Options) { o.HandshakeTimeout = 50 * time.Millisecond })
	for _, sent := range []string{"", "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", http2.ClientPreface} {
		conn, err := net.Dial("tcp", s.addr)
		must(t, err)
		_, err = io.WriteString(newPeer(t, conn), sent)
		must(t, err)
		awaitClose(t, conn)
	}
}

func TestCancelledCallsDoNotPileUp(t *testing.T) {
	const limit = 4
	var running, most atomic.Int32
	p := serve(t, func(*Stream) error {
		if n := running.Add(1); n > limit {
			most.Store(n)
		}
		defer running.Add(-1)
		time.Sleep(time.Millisecond)
		return nil
	}, func(o *Options) { o.Streams = limit }).raw()
	for id := uint32(1); id < 400; id += 2 {
		p.call(id)
		must(t, p.WriteRSTStream(id, http2.ErrCodeCancel))
	}
	if p.sync(); most.Load() > 0 {
		t.Errorf("%d handlers ran at once", most.Load())
	}
}

func TestAClientThatPingsAndDoesNotReadIsCutOff(t *testing.T) {
	p := serve(t, echo, func(o *Options) { o.WriteTimeout = 100 * time.Millisecond }).raw()
	must(t, p.Conn.(*net.TCPConn).SetReadBuffer(4<<10))
	var pings bytes.Buffer
	for framer := http2.NewFramer(&pings, nil); pings.Len() < 64<<10; {
		must(t, framer.WritePing(false, [8]byte{}))
	}
	var err error
	for sent := 0; err == nil && sent < 64<<20; sent += pings.Len() {
		_, err = p.Write(pings.Bytes())
	}
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the client's writes ended with %v", err)
	}
}

func TestPaddingUsesUpNoWindow(t *testing.T) {
	p := serve(t, echo).raw()
	p.call(1)
	sent := framed(randomBytes(0, 5000))
	for i := range sent { // in all, more than the window
		must(t, p.WriteDataPadded(1, false, sent[i:i+1], make([]byte, 255)))
	}
	if !bytes.Equal(await[*http2.DataFrame](p).Data(), sent) {
		t.Error("the message differs")
	}
}

func TestAChangeOfTheFirstWindowAppliesToOpenStreams(t *testing.T) {
	p := serve(t, echo).raw(http2.Setting{ID: http2.SettingInitialWindowSize})
	p.call(1)
	must(t, p.WriteData(1, true, framed(make([]byte, 95))))
	await[*http2.MetaHeadersFrame](p)
	for _, step := range []struct{ window, credit, want uint32 }{{30, 0, 30}, {10, 25, 5}, {1000, 0, 65}} {
		must(t, p.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: step.window}))
		if step.credit > 0 {
			must(t, p.WriteWindowUpdate(1, step.credit))
		}
		if got := await[*http2.DataFrame](p).Length; got != step.want {
			t.Fatalf("after %v came %d bytes", step, got)
		}
	}
}

func TestAQueueKeepsBytesInOrderAndLittleElse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q queue
	var want []byte
	for step := range 3000 {
		data := randomBytes(step, random.IntN(1<<random.IntN(15)))
		q.push(data)
		want = append(want, data...)
		got := make([]byte, random.IntN(len(want)+1)>>random.IntN(8))
		if step%2 == 0 {
			q.read(got)
		} else {
			parts := q.take(len(got))
			parts.CopyTo(got)
			parts.Free()
		}
		if !bytes.Equal(got, want[:len(got)]) {
			t.Fatalf("step %d gave other bytes", step)
		}
		if want = want[len(got):]; q.size != len(want) || q.chunks.Len() > len(want)+2*frameSize {
			t.Fatalf("step %d: %d bytes count as %d, and take %d", step, len(want), q.size, q.chunks.Len())
		}
	}
}

// Whatever a client sends, the server neither crashes nor keeps a goroutine once it has left.
func FuzzServer(f *testing.F) {
	var seed bytes.Buffer
	p := &peer{Framer: http2.NewFramer(&seed, nil), t: f}
	p.call(1, "grpc-timeout", "1S", "key-bin", "AA")
	p.call(3)
	must(f, errors.Join(
		p.WriteData(1, false, framed([]byte("one"))), p.WriteDataPadded(3, true, framed(nil), []byte{0}),
		p.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 2}, http2.Setting{ID: http2.SettingHeaderTableSize}),
		p.WriteWindowUpdate(1, 9), p.WritePing(true, warningPing), p.WriteRSTStream(1, http2.ErrCodeCancel),
	))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, frames []byte) {
		p := serve(t, echo, func(o *Options) { o.Streams = 2 }).raw()
		_, _ = p.Write(frames) // the server may have hung up
		_ = p.Conn.(*net.TCPConn).CloseWrite()
		awaitClose(t, p)
	})
}
