package proxy_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

// buffered returns berth_buffered_bytes.
func (f *front) buffered() float64 {
	_, rest, _ := strings.Cut(f.get("/metrics").body, "\nberth_buffered_bytes ")
	value, _, _ := strings.Cut(rest, "\n")
	n, err := strconv.ParseFloat(value, 64)
	must(f.t, err)
	return n
}

// unread makes a call of ModelInfer, and leaves its reply for the caller to take.
func unread(ctx context.Context, t *testing.T, conn *grpc.ClientConn) grpc.ClientStream {
	call, err := conn.NewStream(ctx, new(grpc.StreamDesc), pb.GRPCInferenceService_ModelInfer_FullMethodName)
	must(t, err)
	must(t, call.SendMsg(sized("m", 1)))
	_, _ = call.Header() // which comes with the reply or the refusal
	return call
}

func smallWindow() grpc.DialOption { return grpc.WithStaticStreamWindowSize(64 << 10) }

func TestCallsThatNeedNoKeyTakeLittle(t *testing.T) {
	f := start(t, new(fakeTriton))
	conn := f.dial()
	for _, compressor := range []string{"identity", "gzip", "deflate"} {
		for method, size := range map[string]int{
			pb.GRPCInferenceService_ServerLive_FullMethodName:                       5 << 10,
			pb.GRPCInferenceService_ServerReady_FullMethodName:                      5 << 10,
			grpc_health_v1.Health_Check_FullMethodName:                              5 << 10,
			grpc_health_v1.Health_Watch_FullMethodName:                              5 << 10,
			grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName: 5 << 10,
			pb.GRPCInferenceService_ModelReady_FullMethodName:                       2 << 20,
		} {
			reply := new(pb.ServerLiveResponse)
			err := conn.Invoke(t.Context(), method, sized("m", size), reply, grpc.UseCompressor(compressor))
			wantCode(t, err, codes.ResourceExhausted, "this call takes no more")
		}
		_, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), nil, grpc.UseCompressor(compressor))
		must(t, err)
		_, err = f.client().ModelInfer(t.Context(), sized("m", 3<<20), grpc.UseCompressor(compressor))
		must(t, err)
	}
	f.awaitMetric("berth_buffered_bytes 0")
}

func TestUnreadRepliesStayWithinTheBudget(t *testing.T) {
	const reply, budget = 2 << 20, 8 << 20
	f := start(t, &fakeTriton{replySize: reply}, func(s *setup) { s.Limits.Buffered = budget })
	conn := f.dial(smallWindow())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var calls []grpc.ClientStream
	for range 30 {
		calls = append(calls, unread(ctx, t, conn))
	}
	if held := f.buffered(); held < budget-reply || held > budget+reply {
		t.Errorf("%.0f bytes are held", held)
	}
	wantCode(t, calls[len(calls)-1].RecvMsg(new(pb.ModelInferResponse)), codes.Unavailable, "limits.buffered")
	_, err := pb.NewGRPCInferenceServiceClient(conn).ServerLive(ctx, new(pb.ServerLiveRequest))
	must(t, err)
	var whole pb.ModelInferResponse
	if must(t, calls[0].RecvMsg(&whole)); len(whole.GetRawOutputContents()[0]) != reply {
		t.Error("the first reply is cut short")
	}
	cancel()
	f.awaitMetric("berth_buffered_bytes 0")

	unread(t.Context(), t, conn)
	conn.Close()
	f.awaitMetric("berth_buffered_bytes 0")
}

func TestRepliesThatComeTogetherStayWithinTheBudget(t *testing.T) {
	const calls, reply, budget = 10, 2 << 20, 5 << 20
	all := make(chan struct{})
	f := start(t, &fakeTriton{replySize: reply, grpc: func(_ context.Context, n int32, _ *pb.ModelInferRequest) error {
		if n == calls {
			close(all)
		}
		<-all
		return nil
	}}, func(s *setup) { s.Limits.Buffered = budget })
	conn, waiting := f.dial(smallWindow()), make(chan grpc.ClientStream)
	for range calls {
		go func() { waiting <- unread(t.Context(), t, conn) }()
	}
	var streams []grpc.ClientStream
	for range calls {
		streams = append(streams, <-waiting)
	}
	answered := 0
	for _, call := range streams {
		if err := call.RecvMsg(new(pb.ModelInferResponse)); err == nil {
			answered++
		} else {
			wantCode(t, err, codes.Unavailable, "its reply was dropped")
		}
	}
	if answered == 0 || answered > budget/reply+2 {
		t.Errorf("%d replies were held", answered)
	}
}

func TestAnUnreadReplyIsFreedAtTheWriteTimeout(t *testing.T) {
	f := start(t, &fakeTriton{replySize: 2 << 20}, func(s *setup) { s.Limits.WriteTimeout = 200 * time.Millisecond })
	conn := f.dial(smallWindow())
	neighbour, err := pb.NewGRPCInferenceServiceClient(conn).ModelStreamInfer(t.Context())
	must(t, err)
	call := unread(t.Context(), t, conn)
	f.awaitMetric("berth_buffered_bytes 0")
	wantCode(t, call.RecvMsg(new(pb.ModelInferResponse)), codes.ResourceExhausted, "ENHANCE_YOUR_CALM")
	must(t, neighbour.Send(sized("m", 1)))
	_, err = neighbour.Recv()
	must(t, err)
}

// postGRPC makes a call of bytes that no gRPC library would send.
func (f *front) postGRPC(method string, header http.Header, body io.Reader) (*http.Response, error) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	f.t.Cleanup(transport.CloseIdleConnections)
	req, err := http.NewRequestWithContext(f.t.Context(), http.MethodPost, "http://"+f.grpc+method, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Content-Type", "application/grpc")
	return transport.RoundTrip(req)
}

// promise begins a message of 100 MiB, sends 1 MiB of it, and returns the call's grpc-message once that comes.
func (f *front) promise(method string) <-chan string {
	rest, never := io.Pipe()
	f.t.Cleanup(func() { never.Close() })
	begun := append(binary.BigEndian.AppendUint32([]byte{0}, 100<<20), make([]byte, 1<<20)...)
	body := struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(begun), rest), rest}
	message := make(chan string, 1)
	go func() {
		defer close(message)
		if resp, err := f.postGRPC(method, nil, body); err == nil {
			_, _ = io.Copy(io.Discard, resp.Body) // for the trailer
			message <- resp.Header.Get("Grpc-Message") + resp.Trailer.Get("Grpc-Message")
			resp.Body.Close()
		}
	}()
	return message
}

func TestAMessageCountsAsItComesAndMayNotStall(t *testing.T) {
	for _, method := range []string{
		pb.GRPCInferenceService_ModelInfer_FullMethodName, pb.GRPCInferenceService_ModelStreamInfer_FullMethodName,
	} {
		f := start(t, new(fakeTriton))
		f.promise(method)
		eventually(t, "what has come, and the next piece, to count", func() bool { return f.buffered() == 2<<20 })

		f = start(t, new(fakeTriton), func(s *setup) { s.Limits.ReadTimeout = 200 * time.Millisecond })
		if message := <-f.promise(method); !strings.Contains(message, "limits.read_timeout") {
			t.Errorf("%s ended with %q", method, message)
		}
		f.awaitMetric("berth_buffered_bytes 0")
	}
}

func TestAStreamGoesOnAfterAMessageThatHadNoRoom(t *testing.T) {
	f, release := holdOne(t, 700<<10, func(s *setup) { s.Limits.Buffered = 1 << 20 })
	for _, compressor := range []string{"identity", "gzip"} {
		stream, err := f.client().ModelStreamInfer(t.Context(), grpc.UseCompressor(compressor))
		must(t, err)
		for _, c := range []struct {
			size    int
			failure string
		}{{900 << 10, "limits.buffered"}, {1, ""}} {
			req := sized("other", c.size)
			req.Id = strconv.Itoa(c.size)
			must(t, stream.Send(req))
			r, err := stream.Recv()
			must(t, err)
			failure := r.GetErrorMessage()
			asExpected := strings.Contains(failure, c.failure) && (failure == "") == (c.failure == "")
			if r.GetInferResponse().GetId() != req.GetId() || !asExpected {
				t.Errorf("%s: got %v", compressor, r)
			}
		}
	}
	release()
	f.awaitMetric("berth_buffered_bytes 0")
}

func TestConnectionsAndStreamsAreBounded(t *testing.T) {
	f := start(t, new(fakeTriton), func(s *setup) { s.Limits.Connections, s.Limits.Streams = 1, 1 })
	const live = "GET /v2/health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"
	first := f.raw(live)
	readReply(first).want(t, 200, "")
	readReply(f.raw(live)).want(t, 503, "limits.connections")
	first.Close()
	eventually(t, "a place", func() bool { return readReply(f.raw(live)).status == http.StatusOK })

	client := f.client()
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	_, err := client.ModelStreamInfer(ctx)
	must(t, err)
	if _, err := f.client().ServerLive(ctx, new(pb.ServerLiveRequest)); status.Code(err) != codes.Unavailable {
		t.Errorf("a second connection got %v", err)
	}
	short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	_, err = client.ServerLive(short, new(pb.ServerLiveRequest))
	wantCode(t, err, codes.DeadlineExceeded, "")
	hangUp()
	_, err = client.ServerLive(t.Context(), new(pb.ServerLiveRequest))
	must(t, err)
}

func TestFewReflectionCallsAreOpenAtOnce(t *testing.T) {
	client := grpc_reflection_v1.NewServerReflectionClient(start(t, new(fakeTriton)).dial())
	list := &grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: new(grpc_reflection_v1.ServerReflectionRequest_ListServices),
	}
	for open := range 33 {
		stream, err := client.ServerReflectionInfo(t.Context())
		must(t, err)
		_ = stream.Send(list) // Recv tells of a failure
		if _, err = stream.Recv(); open < 32 {
			must(t, err)
		} else {
			wantCode(t, err, codes.ResourceExhausted, "32 such calls are open")
		}
	}
}

func TestARefusalHasItsIDWhereverItsMessageBegins(t *testing.T) {
	f, release := holdOne(t, 700<<10, func(s *setup) { s.Limits.Buffered = 1 << 20 })
	defer release()
	small, large := sized("other", 1), sized("other", 900<<10)
	large.Id = "large"
	var sent []byte
	for small.Id = "x"; proto.Size(small) < 2035; { // it leaves a few bytes of its buffer for the next
		small.Id += "x"
	}
	for _, req := range []*pb.ModelInferRequest{small, large} {
		data, err := proto.Marshal(req)
		must(t, err)
		sent = append(binary.BigEndian.AppendUint32(append(sent, 0), uint32(len(data))), data...)
	}
	// Each of these is a frame.
	resp, err := f.postGRPC(pb.GRPCInferenceService_ModelStreamInfer_FullMethodName, nil,
		io.MultiReader(bytes.NewReader(sent[:2040]), bytes.NewReader(sent[2040:])))
	must(t, err)
	defer resp.Body.Close()
	replies, err := io.ReadAll(resp.Body)
	must(t, err)
	if _, rest, _ := bytes.Cut(replies, []byte("limits.buffered")); !bytes.Contains(rest, []byte("large")) {
		t.Errorf("got %q", bytes.ReplaceAll(replies, []byte("x"), nil))
	}
}
