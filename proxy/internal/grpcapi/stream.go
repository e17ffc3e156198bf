package grpcapi

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/internal/units"
	"github.com/berth-gateway/berth/proxy/internal/h2"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
	"github.com/berth-gateway/berth/proxy/internal/spool"
	"github.com/berth-gateway/berth/proxy/internal/wire"
)

// maxUnanswered is how many of a stream's requests may wait for their turn to be
// answered. Past it Berth reads no more, and flow control slows the client.
const maxUnanswered = 1024

// stream is a client's call of ModelStreamInfer.
//
// Each request runs on a goroutine of its own, so that one that waits for a load
// holds up no other model's. Triton's two orders are kept all the same: requests
// for one name reach it in the order they came (but see follow), and all responses
// but a decoupled model's return in that order.
type stream struct {
	server   *server
	client   *metered
	metadata metadata.MD
	strict   bool // a model's error ends the stream
	links    links

	ctx context.Context
	end context.CancelCauseFunc

	turns    chan turn
	lastSent map[line]<-chan struct{} // closed once all of the line has gone to Triton
	running  sync.WaitGroup

	sending sync.Mutex
	stall   *time.Timer
	greet   sync.Once
}

// turn gives the one response that a request has in the stream's order, or is closed with none.
type turn chan *response

// response is a message on its way to the client. It counts against the spool's budget.
type response struct {
	frame wire.Frame
	head  wire.Response
}

var errExiting = status.Error(codes.Unavailable, "Server exiting")

func (s *server) streamInfer(_ any, client grpc.ServerStream) error {
	ctx := client.Context()
	caller, err := s.check(ctx, inferrers)
	if err != nil {
		return failure(client, err)
	}
	md := s.forwarded(ctx)
	if err := checkMetadata(md); err != nil {
		return failure(client, err)
	}
	st := &stream{
		server: s, client: client.(*metered), metadata: md, strict: firstValue(ctx, errorsAsStatus) == "true",
		turns: make(chan turn, maxUnanswered), lastSent: map[line]<-chan struct{}{},
	}
	st.ctx, st.end = context.WithCancelCause(ctx)
	st.client.chargeTo(caller)
	st.links = links{ctx: outgoing(st.ctx, st.metadata), spool: st.client.spool}
	st.stall = time.AfterFunc(s.Limits.WriteTimeout, func() {
		st.end(refusal.New(refusal.SlowClient, "the client took no response for %s; "+
			"read the stream while sending, or raise limits.write_timeout",
			units.Duration(s.Limits.WriteTimeout)))
	})
	st.stall.Stop()

	// Only the call's end can free a blocked read, so this handler does not wait for run.
	s.Go(func() { st.end(st.run()) })
	<-st.ctx.Done()
	if err := context.Cause(st.ctx); !errors.Is(err, io.EOF) {
		return failure(client, err)
	}
	return nil
}

// run serves the stream, and returns why it ended: io.EOF if the client had no more to send.
func (st *stream) run() error {
	st.running.Go(func() {
		for t := range st.turns {
			if r := <-t; r != nil {
				st.send(r)
			}
		}
	})
	err := st.dispatch()
	close(st.turns)
	st.running.Wait()
	st.links.close()
	return err
}

// arrival is a request, or only its start if there was no room for it. It counts against the spool's budget.
type arrival struct {
	frame wire.Frame
	whole bool
}

func (st *stream) dispatch() error {
	arrivals := make(chan arrival)
	var readErr error
	go func() {
		defer close(arrivals)
		readErr = st.read(arrivals)
	}()
	for {
		select {
		case a, open := <-arrivals:
			if !open {
				return readErr
			}
			st.begin(a)
		case <-st.server.Stopping.Done():
			return errExiting
		}
	}
}

func (st *stream) read(arrivals chan<- arrival) error {
	for {
		frame, err := st.client.receiveFrame()
		if err != nil && !errors.Is(err, spool.ErrFull) {
			return err
		}
		select {
		case arrivals <- arrival{frame, err == nil}:
		case <-st.ctx.Done():
			st.client.spool.Release(frame.Len())
			frame.Free()
			return st.ctx.Err()
		}
	}
}

// takeTurn waits for a place in the order of responses. Nothing is read meanwhile, so the client may fill its window.
func (st *stream) takeTurn(t turn) {
	if len(st.turns) == cap(st.turns) {
		st.client.spool.Charge(h2.StreamWindow)
		defer st.client.spool.Release(h2.StreamWindow)
	}
	st.turns <- t
}

// send passes a response to the client, and frees it.
func (st *stream) send(r *response) {
	defer st.links.free(r)
	st.sending.Lock()
	defer st.sending.Unlock()
	switch {
	case st.ctx.Err() != nil:
	case st.strict && r.head.Executed && r.head.Error != "":
		st.end(status.Error(codes.Internal, r.head.Error)) // Triton sends no code with the text
	default:
		// The stream is first ended with a status, which the client gets if it then reads on.
		patience := st.server.Limits.WriteTimeout
		pace := h2.Pace{Patience: 2 * patience, Progress: func() { st.stall.Reset(patience) }}
		pace.Progress()
		defer st.stall.Stop()
		if err := st.client.Send(r.frame.Buffers(), pace); err != nil {
			st.end(err)
		}
	}
}
