package grpcapi

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/proxy/internal/alias"
	"github.com/berth-gateway/berth/proxy/internal/auth"
	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/metrics"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/proxy/internal/spool"
	"github.com/berth-gateway/berth/proxy/internal/upstream"
	"github.com/berth-gateway/berth/proxy/internal/wire"
)

// deadlineLead is how much sooner than its deadline a call is answered. At the deadline
// itself the client cancels it, and it would count as one that was given up.
const deadlineLead = 3 * time.Millisecond

// request is one ModelInferRequest, alone or in a stream.
type request struct {
	incoming
	server   *server
	call     *gateway.Call
	frame    wire.Frame
	head     wire.Request
	aimedAt  alias.Choice
	renaming wire.Renaming
	metadata metadata.MD  // for Triton
	spool    *spool.Spool // as the caller has it
	charged  int64        // to its budget
}

// admit reads the head of a request that has arrived, and routes it. via is the
// request that r is a part of.
func (r *request) admit(caller auth.Caller, via gateway.Original) error {
	var ok bool
	if r.head, ok = r.frame.Request(); !ok {
		return refusal.New(refusal.Invalid, "the request is not a ModelInferRequest in protobuf")
	}
	if err := r.call.Admit(caller, r.head.Model, r.head.Version); err != nil {
		return err
	}
	if err := r.confine(via); err != nil {
		return err
	}
	r.aimedAt = alias.Choice{Model: r.head.Model, Version: r.head.Version}
	return r.call.Route(via)
}

// aim has the frame name the model and the version that the call goes to, which may differ at each attempt.
func (r *request) aim() {
	if to := (alias.Choice{Model: r.call.Model, Version: r.call.Version}); to != r.aimedAt {
		r.frame.SetModel(to.Model)
		r.frame.SetVersion(to.Version)
		r.aimedAt = to
	}
}

func (r *request) Params() wire.Params { return r.head.Params }

// Content implements gateway.Readable.
func (r *request) Content() io.Reader { return r.frame.Reader() }

// Close frees the request, and gives its call the code of err.
func (r *request) Close(err error) {
	r.frame.Free()
	r.spool.Release(r.charged)
	if err != nil {
		r.call.Fail(metrics.Code(statusOf(err).Code()), err)
	}
}

// stamp says where a request ran, and where its time went.
func (r *request) stamp(md metadata.MD) metadata.MD {
	if md == nil {
		md = metadata.MD{}
	}
	if r.call.Device != "" {
		md["berth-device"] = []string{r.call.Device}
	}
	if r.call.Revision != "" {
		md["berth-revision"] = []string{r.call.Revision}
	}
	if r.call.Waited > 0 {
		md["berth-wait-ms"] = []string{r.call.WaitedMs()}
	}
	if r.call.Protocol == metrics.GRPC && (r.call.Device != "" || r.call.Waited+r.call.Queued > 0) {
		md["server-timing"] = r.call.ServerTiming()
	}
	if r.call.Protocol == metrics.GRPC && r.call.ID() != "" {
		md["x-request-id"] = []string{r.call.ID()}
	}
	return md
}

// single is a call of ModelInfer.
type single struct {
	request
	client          *h2.Stream // nil for a shadow
	reply           wire.Frame
	header, trailer metadata.MD // Triton's
}

// infer is where every call of ModelInfer begins and ends.
func (s *server) infer(_ any, stream grpc.ServerStream) error {
	in := &single{request: request{
		incoming: incoming{stream.Context()}, server: s, spool: s.Spool, call: new(gateway.Call),
	}}
	in.call.Begin(s.Gateway, metrics.GRPC)
	in.call.Observe("ModelInfer", in)
	defer in.call.End()
	defer in.reply.Free()

	client := stream.(*metered)
	err := in.restore(in.serve(client))
	in.Close(err)
	client.Stream.SetHeader(in.stamp(in.header))
	client.SetTrailer(in.trailer)
	if err != nil {
		return failure(stream, err)
	}
	if err = stream.SendMsg(&in.reply); err != nil {
		in.call.Fail(metrics.Code(codes.Canceled), err) // the client has left, or has stalled
	}
	return err
}

func (in *single) serve(stream *metered) error {
	ctx, s := stream.Context(), in.server
	caller, err := s.check(ctx, inferrers)
	if err != nil {
		return err
	}
	in.metadata = s.forwarded(ctx)
	if err := checkMetadata(in.metadata); err != nil {
		return err
	}
	stream.chargeTo(caller)
	in.spool, in.client = stream.spool, stream.Stream
	in.frame, err = stream.receiveFrame()
	if in.charged = in.frame.Len(); errors.Is(err, spool.ErrFull) {
		return s.BuffersFull()
	} else if err != nil {
		return err
	}
	if err := in.admit(caller, in); err != nil {
		return err
	}
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(deadlineLead, time.Until(deadline)/20)))
		defer cancel()
	}
	if err := in.call.Forward(ctx, in); err != nil {
		return err
	}
	if !in.spool.Squeeze(in.reply.Len()) {
		return gateway.NoRoomForReply(s.Spool)
	}
	in.charged += in.reply.Len()
	return nil
}

func (in *single) Send(ctx context.Context, _ *route.Lease, server *upstream.Server) error {
	in.aim()
	detached, stop := in.call.Detach(ctx, func() {
		if in.client != nil {
			in.client.SetHeader(in.stamp(nil))
			in.client.End(statusOf(ctx.Err()).Err())
		}
	})
	defer stop()
	reply, err := server.Infer(detached, in.metadata, &in.frame)
	in.reply, in.header, in.trailer = wire.FrameOf(reply.Message), reply.Header, reply.Trailer
	in.call.ServerDone(err == nil && reply.Status == nil)
	switch st := reply.Status; {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return gateway.Unanswered(err)
	case st != nil:
		internal := st.Code() == codes.Internal
		return &gateway.Failure{
			Stage: gateway.Sent, Err: st.Err(), Answered: true, Text: st.Message(), Internal: internal,
		}
	}
	return nil
}

func (in *single) Shadow(call *gateway.Call) gateway.Shadow {
	return &singleShadow{single{request: in.copyFor(call)}}
}

type singleShadow struct{ single }

func (s *singleShadow) Close(err error) {
	s.reply.Free()
	s.request.Close(err)
}

// copyFor returns a request that shares r's bytes, for another call's model.
func (r *request) copyFor(call *gateway.Call) request {
	c := request{
		incoming: r.incoming, server: r.server, call: call, frame: *r.frame.Clone(), head: r.head,
		metadata: r.metadata, spool: r.spool, charged: r.charged,
	}
	c.spool.Charge(c.charged)
	c.aim()
	return c
}
