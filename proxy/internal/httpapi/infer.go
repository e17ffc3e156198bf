package httpapi

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/proxy/internal/auth"
	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/h1"
	"github.com/berth-gateway/berth/proxy/internal/metrics"
	"github.com/berth-gateway/berth/proxy/internal/observe"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/proxy/internal/spool"
	"github.com/berth-gateway/berth/proxy/internal/upstream"
	"github.com/berth-gateway/berth/proxy/internal/wire"
)

// The actions, which end the paths of inference.
const (
	actionInfer          = "infer"
	actionGenerate       = "generate"
	actionGenerateStream = "generate_stream"
)

var actions = []string{actionInfer, actionGenerate, actionGenerateStream}

// inference is one request to infer, generate or generate_stream.
type inference struct {
	call   *gateway.Call
	spool  *spool.Spool
	action string
	header http.Header
	body   *spool.Body
	client gin.ResponseWriter // nil for a shadow
	target string             // the path and query, as they came

	compressed bool
	sniffer    wire.Sniffer // has seen the JSON, if the caller has a key
}

// infer is where every inference request over HTTP begins and ends.
func (s *server) infer(action string) gin.HandlerFunc {
	return func(c *gin.Context) {
		var call gateway.Call
		call.Begin(s.Gateway, metrics.HTTP)
		call.Observe(action, headers{c.Request})
		defer call.End()

		err := s.serveInference(c, &inference{
			call: &call, spool: s.Spool, action: action, header: c.Request.Header, client: c.Writer,
		})
		if err == nil {
			return
		}
		if last, ok := errors.AsType[errorEvent](err); ok {
			call.Fail(http.StatusOK, last) // the client has it already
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
	if err := screenHead(c.Request); err != nil {
		return err
	}
	if in.compressed, err = isCompressed(in.header, in.action); err != nil {
		return err
	}
	in.spool = s.Spool.For(caller.Tenant())
	if in.body, err = s.readBody(c, in.spool, min(s.Limits.Body, in.spool.Most())); err != nil {
		return err
	}
	defer func() { in.body.Close() }() // confine may replace it
	if err := in.screenBody(caller, s.Limits.Decompressed); err != nil {
		return err
	}
	if err := s.confine(c, in); err != nil {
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

func (in *inference) screenBody(caller auth.Caller, maxDecompressed int64) error {
	tap := io.Discard
	if caller.HasKey() {
		tap = &in.sniffer
	}
	if in.compressed {
		return screenCompressed(in.body, in.jsonSize(), maxDecompressed, tap)
	}
	return screenPlain(in.body, in.jsonSize(), tap)
}

// json returns the part of a screened body that Triton may read as JSON.
func (in *inference) json() io.Reader { return io.LimitReader(in.plain(), in.jsonSize()) }

// plain returns a screened body, decompressed.
func (in *inference) plain() io.Reader {
	text := in.body.Reader()
	if in.compressed {
		var err error
		if text, err = decompress(bufio.NewReader(text)); err != nil {
			return http.NoBody // only a failing disk makes it differ from the first time
		}
	}
	return text
}

// Content implements gateway.Readable.
func (in *inference) Content() io.Reader { return in.plain() }

func (in *inference) Params() wire.Params {
	return wire.JSONParams(in.json(), in.action != actionInfer)
}

// jsonSize returns how much of the body, once decompressed, Triton may read as JSON.
func (in *inference) jsonSize() int64 {
	if size := in.header.Get(jsonSizeHeader); size != "" && in.action == actionInfer {
		if n, err := strconv.ParseUint(size, 10, 31); err == nil {
			return int64(n)
		}
	}
	return math.MaxInt64 // Triton is lax with numbers, and may find one where Go does not
}

func (in *inference) Send(ctx context.Context, _ *route.Lease, server *upstream.Server) error {
	req := h1.Request{Method: http.MethodPost, Target: in.target, Header: in.header, Body: in.body}
	req.Linger = gateway.Linger // Triton does not notice that a client has left until it has begun to answer
	if call := in.call; call.Aliased() || in.client == nil {
		if !h1.Addressable(call.Model) {
			return refusal.New(refusal.Invalid, "the name of model '%s' cannot stand in a path; rename it, or use gRPC",
				call.Model)
		}
		req.Target = upstream.ModelPath(call.Model, call.Version) + "/" + in.action
	}
	resp, err := server.Pool.Do(ctx, &req)
	if err != nil {
		return gateway.Unanswered(err)
	}
	defer resp.Close()
	if in.call.ServerDone(resp.Status == http.StatusOK); ctx.Err() != nil {
		return ctx.Err()
	}
	if resp.Status != http.StatusOK {
		return in.refused(resp)
	}
	in.call.Code = http.StatusOK
	if in.client == nil {
		_, err = io.Copy(io.Discard, resp)
		return err
	}
	return in.relay(resp)
}

// stamp says where a request ran, and where its time went.
func stamp(header http.Header, call *gateway.Call) {
	if call.Device != "" {
		header["Berth-Device"] = []string{call.Device}
	}
	if call.Revision != "" {
		header["Berth-Revision"] = []string{call.Revision}
	}
	if call.Waited > 0 {
		header["Berth-Wait-Ms"] = []string{call.WaitedMs()}
	}
	if call.Device != "" || call.Waited+call.Queued > 0 {
		header["Server-Timing"] = call.ServerTiming()
	}
	if id := call.ID(); id != "" {
		header[observe.IDHeader] = []string{id}
	}
}

func (in *inference) Shadow(call *gateway.Call) gateway.Shadow {
	in.body.Share()
	header := in.header.Clone()
	return shadow{
		&inference{call: call, spool: in.spool, action: in.action, header: header, body: in.body},
		headers{&http.Request{Header: header}},
	}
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
