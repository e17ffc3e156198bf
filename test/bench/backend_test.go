//go:build linux

package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"

	"github.com/berth-gateway/berth/test/rig"
	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

const (
	inferPath = "/v2/models/null/infer"
	replySize = 1 << 10
	// echoHeader asks the null backend for a reply as large as the request.
	echoHeader = "X-Echo: 1\r\n"
)

var zeros = make([]byte, 1<<20)

// backend answers inference at once, without looking at it. It passes all other
// calls to a real Triton, so that Berth can attach to it as to any server.
type backend struct {
	http, grpc string
	repository string
	triton     *rig.Triton
}

func startBackend(b *testing.B) *backend {
	repo := rig.NewRepository(b, rig.Model{Name: "null"})
	web, rpc := rig.Listen(b), rig.Listen(b)
	n := &backend{web.Addr().String(), rpc.Addr().String(), repo.Dir, rig.StartTriton(b, rig.TritonOptions{Repository: repo.Dir, Explicit: true, FastLoads: true})}
	go func() {
		for conn, err := web.Accept(); err == nil; conn, err = web.Accept() {
			go n.serveHTTP(b, conn)
		}
	}()
	triton := dialRaw(b, n.triton.GRPC)
	server := grpc.NewServer(grpc.ForceServerCodecV2(rawCodec{}), grpc.StaticStreamWindowSize(4<<20), grpc.StaticConnWindowSize(64<<20),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return serveGRPC(stream, triton) }))
	go func() { _ = server.Serve(rpc) }()
	b.Cleanup(server.Stop)
	return n
}

func (n *backend) serveHTTP(b *testing.B, conn net.Conn) {
	defer conn.Close()
	in := bufio.NewReaderSize(conn, 256<<10)
	for {
		h, err := readMessage(in)
		if err != nil {
			return
		}
		status, body := http.StatusOK, zeros[:replySize]
		if h.echo {
			body = zeros[:h.length]
		}
		if method, path := h.first[0], h.first[1]; path != inferPath {
			reply, err := n.triton.Do(b.Context(), method, path, "")
			if err != nil {
				return
			}
			status, body = reply.Status, []byte(reply.Body)
		}
		head := fmt.Appendf(nil, "HTTP/1.1 %d OK\r\nContent-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n", status, len(body))
		if _, err := (&net.Buffers{head, body}).WriteTo(conn); err != nil {
			return
		}
	}
}

type head struct {
	first  [2]string // the first two words
	length int
	echo   bool
}

// readMessage reads a request or a reply, and drops its body. It is several times
// cheaper than net/http, which matters since load and backend share one core.
func readMessage(in *bufio.Reader) (h head, err error) {
	line, err := in.ReadSlice('\n')
	if words := bytes.Fields(line); len(words) > 1 {
		h.first = [2]string{string(words[0]), string(words[1])}
	}
	for err == nil && len(line) > len("\r\n") {
		line, err = in.ReadSlice('\n')
		if name, value, _ := bytes.Cut(line, []byte(":")); bytes.EqualFold(name, []byte("Content-Length")) {
			h.length, err = strconv.Atoi(string(bytes.TrimSpace(value)))
		}
		h.echo = h.echo || bytes.EqualFold(line, []byte(echoHeader))
	}
	if err == nil {
		_, err = in.Discard(h.length)
	}
	return h, err
}

func serveGRPC(stream grpc.ServerStream, triton *grpc.ClientConn) error {
	method, _ := grpc.MethodFromServerStream(stream)
	if method == pb.GRPCInferenceService_ModelInfer_FullMethodName {
		if err := stream.RecvMsg(io.Discard); err != nil {
			return err
		}
		return stream.SendMsg(zeros[:replySize])
	}
	var request, reply []byte
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	if err := triton.Invoke(stream.Context(), method, request, &reply); err != nil {
		return err
	}
	return stream.SendMsg(reply)
}

// rawCodec sends a []byte, and receives into a *[]byte or into nothing.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	if into, ok := v.(*[]byte); ok {
		*into = data.Materialize()
	}
	return nil
}

func dialRaw(b *testing.B, addr string) *grpc.ClientConn {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithWriteBufferSize(256<<10), grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{})))
	rig.Check(b, err)
	b.Cleanup(func() { conn.Close() })
	return conn
}
