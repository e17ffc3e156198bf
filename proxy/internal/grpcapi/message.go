package grpcapi

import (
	"context"
	"errors"
	"maps"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/proxy/internal/gateway"
	"github.com/berth-gateway/berth/proxy/internal/metrics"
	"github.com/berth-gateway/berth/proxy/internal/upstream"
	"github.com/berth-gateway/berth/proxy/internal/wire"
)

// message is one request of a stream.
type message struct {
	request
	stream *stream
	turn   turn      // nil once the model has proved to be decoupled
	sent   func()    // lets the requests that follow it go
	last   *response // the final response of the latest attempt, if it had one
}

// begin is where every request of a stream begins.
func (st *stream) begin(a arrival) {
	m := &message{
		request: request{
			incoming: incoming{st.ctx}, server: st.server, call: new(gateway.Call), metadata: st.metadata,
			frame: a.frame, spool: st.client.spool, charged: a.frame.Len(),
		},
		stream: st, turn: make(turn, 1),
	}
	m.call.Begin(st.server.Gateway, metrics.Stream)
	m.call.Observe("ModelStreamInfer", m)
	st.takeTurn(m.turn)
	if !a.whole {
		m.head, _ = m.frame.Request() // for its id
		m.end(st.server.BuffersFull())
		return
	}

	// The key is checked for each request, since it may be withdrawn while the stream lives.
	caller, err := st.server.check(st.ctx, inferrers)
	if err == nil {
		err = m.admit(caller, m)
	}
	if err != nil {
		m.end(err)
		return
	}
	m.frame.AskForEmptyFinal()
	before := st.follow(m)
	st.running.Go(func() {
		if before != nil {
			<-before
		}
		err := m.call.Forward(st.ctx, m)
		m.sent()
		m.end(err)
	})
}

// line is the requests for one name, or the steps of one of its sequences.
type line struct{ name, sequence string }

// follow returns a channel that is closed when m may be sent, or nil if it may be now.
//
// A request follows all those before it for the same name, but a later step of a sequence follows only its
// own. A new sequence may be waiting for a draining replica, which in turn waits for that step.
func (st *stream) follow(m *message) <-chan struct{} {
	if len(st.lastSent) > 4*maxUnanswered { // only the unanswered can be unsent, and each is in at most two lines
		maps.DeleteFunc(st.lastSent, func(_ line, sent <-chan struct{}) bool { return isClosed(sent) })
	}
	all, own := line{name: m.head.Model}, line{m.head.Model, m.head.Sequence}
	earlier, lastStep, sent := st.lastSent[all], st.lastSent[own], make(chan struct{})
	st.lastSent[all], st.lastSent[own], m.sent = sent, sent, sync.OnceFunc(func() { close(sent) })
	if own == all || m.head.Start || earlier == nil || earlier == lastStep || isClosed(earlier) {
		return earlier
	}
	allSent := make(chan struct{})
	st.lastSent[all] = allSent
	st.running.Go(func() {
		<-earlier
		<-sent
		close(allSent)
	})
	return lastStep
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// end is where every request of a stream ends. As in Triton, an error is a response, and the stream goes on.
func (m *message) end(err error) {
	defer m.call.End()
	m.call.Finish()
	m.Close(err)
	r := m.last
	if errors.Is(err, errInBand) {
		m.call.Fail(m.call.Code, errors.New(r.head.Error))
	} else if err != nil {
		m.stream.links.free(r)
		r = m.stream.links.hold(wire.ErrorFrame(m.head.ID, statusOf(err).Message()))
	}
	switch {
	case m.turn != nil:
		m.turn <- r
	case r != nil:
		m.stream.send(r)
	}
}

// errInBand stands for a response that holds Triton's error, and has no code.
var errInBand = status.Error(codes.Unknown, "the response has an error")

func (m *message) Send(ctx context.Context, lease *route.Lease, server *upstream.Server) error {
	st := m.stream
	st.links.free(m.last)
	m.last = nil
	m.aim()
	st.greet.Do(func() { st.client.Stream.SetHeader(m.stamp(nil)) }) // too late if a refusal has gone first

	// Without a description it is safe to take the model for decoupled: only the order is lost.
	d, _ := m.server.DescriptionFrom(ctx, server, m.call.Model)
	x := &exchange{
		id: m.head.ID, renaming: m.renaming, step: m.head.Sequence != "",
		decoupled: d == nil || d.Decoupled, deliver: m.deliver,
	}
	if x.decoupled && m.turn != nil {
		close(m.turn)
		m.turn = nil
	}
	detached, stop := m.call.Detach(ctx, func() {})
	defer stop()
	if err := st.links.exchange(detached, lease, server, x, &m.frame, m.sent); err != nil {
		return err
	}
	m.last = x.last
	return x.outcome()
}

// deliver passes on a decoupled model's response, unless only Berth asked for it.
func (m *message) deliver(r *response) {
	if r.head.Error != "" {
		m.call.Passed(r.head.Error)
	}
	if r.head.Empty && r.head.Final && !m.head.EmptyFinal {
		m.stream.links.free(r)
	} else {
		m.stream.send(r)
	}
}

func (m *message) Shadow(call *gateway.Call) gateway.Shadow {
	s := &messageShadow{m.copyFor(call)}
	s.frame.AskForEmptyFinal()
	return s
}

// messageShadow is the copy of a message. It has a stream to itself, which outlives the client's.
type messageShadow struct{ request }

func (s *messageShadow) Send(ctx context.Context, lease *route.Lease, server *upstream.Server) error {
	own := links{ctx: outgoing(ctx, s.metadata), spool: s.spool}
	defer own.close()
	x := &exchange{id: s.head.ID, decoupled: true, deliver: own.free}
	detached, stop := s.call.Detach(ctx, func() {})
	defer stop()
	if err := own.exchange(detached, lease, server, x, &s.frame, func() {}); err != nil {
		return err
	}
	defer own.free(x.last)
	return x.outcome()
}
