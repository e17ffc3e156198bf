package grpcapi

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/spool"
	"github.com/berth-gateway/berth/proxy/internal/upstream"
	"github.com/berth-gateway/berth/proxy/internal/wire"
	pb "github.com/berth-gateway/berth/tritonclient/inference"
)

// linkIdle is how often a link is checked for having no request. One that stays
// open would also keep the old copy of a model that has been reloaded in place.
const linkIdle = 5 * time.Second

// links are the streams to Triton that serve one client's stream.
//
// An open stream keeps every model that it has called in Triton's memory. So there
// is one for each replica, closed as soon as the replica is to go and has answered.
type links struct {
	ctx     context.Context
	spool   *spool.Spool
	running sync.WaitGroup

	mu   sync.Mutex // guards the fields of each link too
	open map[*route.Route]*link
}

type link struct {
	route   *route.Route
	stream  grpc.ClientStream
	pending []*exchange   // in the order of the wire
	written chan struct{} // that of the latest exchange
	leaving bool          // close it once nothing is pending
	retired chan struct{} // closed when it takes no more requests
}

// send sends a request to the leased replica. Unless it fails, x will be done.
func (ls *links) send(lease *route.Lease, server *upstream.Server, x *exchange, frame *wire.Frame) error {
	l, before, err := ls.join(lease, server, x)
	if err != nil {
		return &gateway.Failure{Stage: gateway.NotSent, Err: err}
	}
	if before != nil {
		<-before
	}
	defer close(x.written)
	_ = l.stream.SendMsg(frame) // the reader learns of a failure, and why
	return nil
}

// join makes x pending on the replica's link, which it opens if need be. x may be
// written once before is closed.
func (ls *links) join(lease *route.Lease, server *upstream.Server, x *exchange) (l *link, before <-chan struct{}, err error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l = ls.open[lease.Route()]; l == nil {
		if l, err = ls.dial(lease, server); err != nil {
			return nil, nil, err
		}
	}
	x.done, x.written = make(chan struct{}), make(chan struct{})
	before, l.written, l.pending = l.written, x.written, append(l.pending, x)
	return l, before, nil
}

func (ls *links) dial(lease *route.Lease, server *upstream.Server) (*link, error) {
	desc := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	stream, err := server.Conn.NewStream(ls.ctx, desc, pb.GRPCInferenceService_ModelStreamInfer_FullMethodName)
	if err != nil {
		return nil, err
	}
	l, leaving := &link{route: lease.Route(), stream: stream, retired: make(chan struct{})}, lease.Leaving()
	if ls.open == nil {
		ls.open = map[*route.Route]*link{}
	}
	ls.open[l.route] = l
	ls.running.Go(func() { ls.receive(l) })
	ls.running.Go(func() { ls.watch(l, leaving) })
	return l, nil
}

// watch closes a link when its time has come. Triton then ends the stream, and lets the model go.
func (ls *links) watch(l *link, leaving <-chan struct{}) {
	idle := time.NewTicker(linkIdle)
	defer idle.Stop()
	for {
		select {
		case <-l.retired:
			<-l.written // no longer changes
			_ = l.stream.CloseSend()
			return
		case <-leaving:
			leaving = nil
		case <-idle.C:
		}
		ls.mu.Lock()
		l.leaving = leaving == nil
		if len(l.pending) == 0 {
			ls.retire(l)
		}
		ls.mu.Unlock()
	}
}

func (ls *links) retire(l *link) {
	if ls.open[l.route] == l {
		delete(ls.open, l.route)
		close(l.retired)
	}
}

// close closes every link, and waits for Triton to end them. No request may be pending.
func (ls *links) close() {
	ls.mu.Lock()
	for _, l := range ls.open {
		ls.retire(l)
	}
	ls.mu.Unlock()
	ls.running.Wait()
}

// receive hands a link's responses to their requests, until the link ends.
func (ls *links) receive(l *link) {
	for {
		var frame wire.Frame
		if err := l.stream.RecvMsg(&frame); err != nil {
			ls.fail(l, err)
			return
		}
		r := ls.hold(&frame)
		x, final := ls.match(l, r.head)
		switch {
		case x == nil:
			ls.free(r)
		case !x.decoupled || final && r.head.Error != "":
			x.last = r
		default:
			x.committed = true
			x.deliver(r)
		}
		if final {
			close(x.done)
		}
	}
}

func (ls *links) fail(l *link, err error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.retire(l)
	for _, x := range l.pending {
		x.broken = err
		close(x.done)
	}
	l.pending = nil
}

// hold makes a response of a frame, which it takes over.
func (ls *links) hold(frame *wire.Frame) *response {
	ls.spool.Charge(frame.Len())
	return &response{frame: *frame, head: frame.Response()}
}

// free undoes hold. r may be nil.
func (ls *links) free(r *response) {
	if r != nil {
		ls.spool.Release(r.frame.Len())
		r.frame.Free()
	}
}
