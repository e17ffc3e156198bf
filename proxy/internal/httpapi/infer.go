package httpapi

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/h1"
	"github.com/berth-gateway/berth/proxy/internal/metrics"
	"github.com/berth-gateway/berth/proxy/internal/observe"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/proxy/internal/spool"
	"github.com/berth-gateway/berth/proxy/internal/upstream"
	"github.com/berth-gateway/berth/proxy/internal/wire"
)

// The sizes of the buffer through which a reply passes. Events are small, and their streams long.
const (
	copyBuffer  = 256 << 10
	eventBuffer = 16 << 10
)

// inference is one request to infer, generate or generate_stream.
type inference struct {
	call   *gateway.Call
	spool  *spool.Spool
	action string // the last part of the path
	header http.Header
	body   *spool.Body
	client gin.ResponseWriter // nil for a shadow
	target string             // the path and query, as they came
}

// infer is where every inference request over HTTP begins and ends.
func (s *server) infer(action string) gin.HandlerFunc {
	return func(c *gin.Context) {
		var call gateway.Call
		call.Begin(s.Gateway, metrics.HTTP)
		call.Observe(action, headers{c.Request})
		defer call.End()

		err := s.serveInference(c, &inference{call: &call, spool: s.Spool, action: action, header: c.Request.Header, client: c.Writer})
		if err == nil {
			return
		}
		call.Fail(metrics.Code(statusOf(err)), err)
		if c.Writer.Written() {
			c.Writer.Flush()
			panic(http.ErrAbortHandler) // the client must see that the reply is cut short
		}
		stamp(c.Writer.Header(), &call)
		fail(c, err)
	}
}

func (s *server) serveInference(c *gin.Context, in *inference) error {
	name, version, err := modelOf(c)
	if err != nil {
		return err
	}
	caller, err := s.identify(c.Request)
	if err != nil {
		return err
	}
	if err := in.call.Admit(caller, name, version); err != nil {
		return err
	}
	if in.body, err = s.readBody(c, min(s.Limits.Body, s.Limits.Buffered)); err != nil {
		return err
	}
	defer in.body.Close()
	if err := s.checkDecompressed(in.body, in.header); err != nil {
		return err
	}
	if err := checkDepth(in.body, in.header, in.jsonSize()); err != nil {
		return err
	}
	in.target = targetOf(c.Request)
	respell(c.Request)
	if err := in.call.Route(in); err != nil {
		return err
	}
	return in.call.Forward(c.Request.Context(), in)
}

func targetOf(r *http.Request) string {
	if r.URL.RawQuery == "" {
		return r.URL.Path
	}
	return r.URL.Path + "?" + r.URL.RawQuery
}

func (in *inference) Params() wire.Params {
	return wire.JSONParams(io.LimitReader(plainText(in.body, in.header), in.jsonSize()), in.action != "infer")
}

// jsonSize returns how much of the body, once decompressed, Triton may read as JSON.
func (in *inference) jsonSize() int64 {
	if size := in.header.Get(jsonSizeHeader); size != "" && in.action == "infer" {
		if n, err := strconv.ParseUint(size, 10, 31); err == nil {
			return int64(n)
		}
	}
	return math.MaxInt64 // Triton is lax with numbers, and may find one where Go does not
}

func (in *inference) Send(ctx context.Context, _ *route.Lease, server *upstream.Server) error {
	req := h1.Request{Method: http.MethodPost, Target: in.target, Header: in.header, Body: in.body}
	if call := in.call; call.Model != call.Name || in.client == nil {
		if !h1.Addressable(call.Model) {
			return refusal.New(refusal.Invalid, "the name of model '%s' cannot stand in a path; rename it, or use gRPC", call.Model)
		}
		req.Target = upstream.ModelPath(call.Model, call.Version) + "/" + in.action
	}
	resp, err := server.Pool.Do(ctx, &req)
	switch {
	case errors.Is(err, h1.ErrNotSent):
		return &gateway.Failure{Stage: gateway.NotSent, Err: err}
	case err != nil:
		return &gateway.Failure{Stage: gateway.Sent, Err: err}
	}
	defer resp.Close()
	if resp.Status != http.StatusOK {
		return refused(resp)
	}
	in.call.Code = http.StatusOK
	if in.client == nil {
		_, err = io.Copy(io.Discard, resp)
		return err
	}
	return in.relay(resp)
}

func refused(resp *h1.Response) error {
	body, err := io.ReadAll(resp)
	if err != nil {
		return &gateway.Failure{Stage: gateway.Sent, Err: err}
	}
	answer := &upstream.HTTPError{Status: resp.Status, ContentType: resp.Get("Content-Type"), Body: body}
	return &gateway.Failure{
		Stage: gateway.Sent, Err: answer,
		Answered: true, Text: answer.Error(), Internal: resp.Status == http.StatusInternalServerError,
	}
}

// relay passes a reply on as it comes. The head waits for the first of the body,
// so that a server that dies before then can still be replaced.
func (in *inference) relay(resp *h1.Response) error {
	size, streaming := min(resp.Length, copyBuffer), resp.Length < 0
	if streaming {
		size = eventBuffer
	}
	buf := in.spool.Buffer(int(size))
	defer in.spool.Recycle(buf)
	for stage := gateway.Sent; ; stage = gateway.Replying {
		n, err := resp.Read(*buf)
		if err != nil && !errors.Is(err, io.EOF) {
			return &gateway.Failure{Stage: stage, Err: err}
		}
		if stage == gateway.Sent {
			in.copyHead(resp)
		}
		if _, err := in.client.Write((*buf)[:n]); err != nil {
			return refusal.New(refusal.HungUp, "the client did not take the reply: %v", err)
		}
		if err != nil {
			return nil
		}
		if streaming {
			in.client.Flush()
		}
	}
}

func (in *inference) copyHead(resp *h1.Response) {
	header := in.client.Header()
	for _, f := range resp.Fields {
		if have, repeated := header[f.Name]; repeated {
			header[f.Name] = append(have[:len(have):len(have)], f.Values...)
		} else {
			header[f.Name] = f.Values
		}
	}
	if resp.Length >= 0 {
		header["Content-Length"] = []string{strconv.FormatInt(resp.Length, 10)}
	} else if strings.HasPrefix(resp.Get("Content-Type"), "text/event-stream") {
		header["X-Accel-Buffering"] = []string{"no"} // or an nginx in front holds the events back
	}
	if _, ok := header["Date"]; !ok {
		header["Date"] = nil // Triton sends none, and net/http would make one
	}
	stamp(header, in.call)
}

// stamp says where a request ran, and how long it waited for a load.
func stamp(header http.Header, call *gateway.Call) {
	if call.Device != "" {
		header["Berth-Device"] = []string{call.Device}
	}
	if call.Waited > 0 {
		header["Berth-Wait-Ms"] = []string{call.WaitedMs()}
	}
	if id := call.ID(); id != "" {
		header[observe.IDHeader] = []string{id}
	}
}

func (in *inference) Shadow(call *gateway.Call) gateway.Shadow {
	in.body.Share()
	header := in.header.Clone()
	return shadow{&inference{call: call, spool: in.spool, action: in.action, header: header, body: in.body}, headers{&http.Request{Header: header}}}
}

type shadow struct {
	*inference
	headers
}

func (s shadow) Close(err error) {
	s.body.Close()
	if err != nil {
		s.call.Fail(metrics.Code(statusOf(err)), err)
	}
}
