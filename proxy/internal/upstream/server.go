package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/proxy/internal/connpool"
	"github.com/berth-gateway/berth/proxy/internal/h1"
	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

// callTimeout bounds the calls that Triton answers without running a model.
const callTimeout = 10 * time.Second

// longRest is how long an unused connection is kept, where the server closes none without a word.
const longRest = time.Minute

// Server is the proxy's connections to one server. Those for gRPC are of use only if it SpeaksTriton.
type Server struct {
	*route.Server
	Pool   *h1.Pool
	Conn   *Conn
	Client inference.GRPCInferenceServiceClient // on Conn

	solo  *h2.Client    // for ModelInfer
	solos chan struct{} // has a token for each of its calls
}

func connect(srv *route.Server) *Server {
	web := connpool.Server{Addr: srv.HTTP, TLS: srv.TLS, MaxRest: h1.SafeRest}
	rpc := connpool.Server{Addr: srv.GRPC, TLS: srv.TLS, MaxRest: longRest}
	if onAgent(srv) && srv.SpeaksTriton() {
		web.MaxRest, rpc.MaxRest = longRest, agentIdle // each new HTTP connection costs a TLS handshake
	}
	conn := &Conn{server: srv}
	return &Server{
		Server: srv, Pool: h1.NewPool(web), Conn: conn, Client: inference.NewGRPCInferenceServiceClient(conn),
		solo:  h2.NewClient(rpc, inference.GRPCInferenceService_ModelInfer_FullMethodName),
		solos: make(chan struct{}, maxSolo),
	}
}

func onAgent(srv *route.Server) bool { return srv.Managed && !srv.Local }

func (s *Server) close() {
	s.Pool.Close()
	s.solo.Close()
	s.Conn.close()
}

// HTTPError is an answer of Triton's other than 200, to be passed on as it is.
type HTTPError struct {
	Status      int
	ContentType string
	Body        []byte
}

func (e *HTTPError) Error() string {
	var body struct{ Error string }
	data := bytes.TrimPrefix(e.Body, []byte("data: ")) // generate_stream refuses with an event
	if json.Unmarshal(data, &body) != nil || body.Error == "" {
		return fmt.Sprintf("HTTP status %d", e.Status)
	}
	return body.Error
}

// Fetch makes a short HTTP call and returns the body of its answer.
func (s *Server) Fetch(ctx context.Context, req *h1.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := s.Pool.Do(ctx, req)
	if err != nil {
		return nil, s.Silent(err)
	}
	defer resp.Close()
	body, err := io.ReadAll(resp)
	if err != nil {
		return nil, s.Silent(err)
	}
	if resp.Status != http.StatusOK {
		return nil, &HTTPError{resp.Status, resp.Get("Content-Type"), body}
	}
	return body, nil
}

func (s *Server) get(ctx context.Context, target string) ([]byte, error) {
	return s.Fetch(ctx, &h1.Request{Method: http.MethodGet, Target: target})
}

// Silent returns the refusal for a call that the server did not answer.
func (s *Server) Silent(cause error) error {
	return refusal.New(refusal.Unavailable, "server %s did not answer (%v); try again", s.Name, cause)
}

// answered reports whether err is a server's own answer to a short call, and not its silence.
func answered(err error) bool {
	if _, ok := errors.AsType[*HTTPError](err); ok {
		return true
	}
	code := status.Code(err)
	return code != codes.Unavailable && code != codes.DeadlineExceeded && code != codes.Canceled
}
