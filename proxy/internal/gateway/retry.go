package gateway

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"go.uber.org/zap"

	"github.com/berth-gateway/berth/internal/route"
	"github.com/berth-gateway/berth/proxy/internal/connpool"
	"github.com/berth-gateway/berth/proxy/internal/refusal"
)

// maxRetries bounds the attempts after the first. Only one may follow an attempt that may have run.
const maxRetries = 3

// Stage is how far an attempt got.
type Stage int

// The stages, in order.
const (
	NotSent Stage = iota
	Sent
	Replying // some of the reply has gone to the client
)

// Failure is an attempt that a server refused or did not finish.
type Failure struct {
	Stage Stage
	Err   error // the connection's error, or Triton's in the form that the client is to get

	Answered bool   // Err is Triton's
	Text     string // Triton's message
	Internal bool   // Triton gave it as an error of its own or the model's, not of the request
}

func (f *Failure) Error() string { return f.Err.Error() }

// Unanswered returns the failure of an attempt whose connection gave err in place of an answer.
func Unanswered(err error) *Failure {
	if errors.Is(err, connpool.ErrNotSent) {
		return &Failure{Stage: NotSent, Err: err}
	}
	return &Failure{Stage: Sent, Err: err}
}

// Forward sends a routed request to a replica, and again if that is safe. An error
// is either a refusal or one that Send gave, and the client has yet to be told.
func (c *Call) Forward(ctx context.Context, req Request) error {
	defer c.Finish()
	for mayHaveRun := 0; ; c.Retries++ {
		lease, err := c.leaseUnlessHeld(ctx, req)
		if err != nil && (cannotLoad(err) || c.gateway.heldBack(c.Model) != nil) && c.reroute(req) {
			c.Retries--
			continue
		} else if err != nil {
			return Redact(c.caller, err)
		}
		err = c.attempt(ctx, req, lease)
		failure, ok := errors.AsType[*Failure](err)
		switch {
		case err == nil:
			lease.Served()
			if c.answered(); c.passed != nil {
				c.supplyCallee(ctx, req, lease, c.passed) // for the next request
			}
			return nil
		case !ok:
			return err
		case !failure.Answered && ctx.Err() != nil:
			return ctx.Err() // the client left, which says nothing of the server
		}
		fault, ran := c.judge(failure)
		if fault == route.CUDAFault && brings(req, saysCUDAFault) ||
			fault == route.OutOfMemory && brings(req, saysDeviceIsFull) {
			fault = 0
		}
		switch {
		case fault != 0:
		case c.lacksVersion(failure) && c.reroute(req):
			c.Retries--
			continue
		case c.supplyCallee(ctx, req, lease, failure):
			continue
		default:
			c.answered()
			return failure.Err
		}
		server := lease.Server()
		c.gateway.Log.Debug("a request failed at its server",
			zap.String("model", c.Model), zap.String("server", server.Name), zap.Error(failure))
		lease.Report(ctx, fault)
		if ran {
			mayHaveRun++
		}
		dangerous := fault == route.CUDAFault ||
			ran && fault == route.Unreachable && c.gateway.died(ctx, server) && !c.lose(server)
		spent := mayHaveRun > 1 || c.Retries-c.calleeReports >= maxRetries
		if dangerous || spent || fault == route.OutOfMemory || failure.Stage == Replying || c.inSequence(req, ran) {
			return c.giveUp(failure, server)
		}
	}
}

// leaseUnlessHeld loads nothing for a model that is held back, and looks again after a wait.
func (c *Call) leaseUnlessHeld(ctx context.Context, req Request) (*route.Lease, error) {
	if err := c.gateway.heldBack(c.Model); err != nil {
		return nil, err
	}
	lease, err := c.lease(ctx, req)
	if err != nil || lease.Waited == 0 {
		return lease, err
	}
	if err := c.gateway.heldBack(c.Model); err != nil {
		lease.Release()
		return nil, err
	}
	return lease, nil
}

func (c *Call) attempt(ctx context.Context, req Request, lease *route.Lease) (err error) {
	defer lease.Release()
	c.Waited += lease.Waited
	if err := c.awaitSlot(ctx, req, lease); err != nil {
		return err
	}
	defer func() { c.slot.Done(err == nil) }()
	if c.record != nil {
		end := c.record.Attempt(lease.Server().Name, lease.Devices())
		defer func() { end(err) }()
	}
	c.Device, c.Revision = lease.Devices(), lease.Route().Revision()
	server, ok := c.gateway.Servers.Get(lease.Server())
	if !ok {
		return &Failure{Stage: NotSent, Err: errors.New("it has gone down")}
	}
	if _, foreign := req.(Foreign); !foreign && !server.SpeaksTriton() {
		return notOnTriton(c.Model)
	}
	return c.send(ctx, req, lease, server)
}

// inSequence reports whether the request depends on, or may have changed, a
// sequence's state. A first step that never ran does neither.
func (c *Call) inSequence(req Request, ran bool) bool {
	p := c.paramsOf(req)
	return p.Sequence != "" && (ran || !p.Start)
}

// workerDied matches the whole message, since a model's own error may quote the client.
var workerDied = regexp.MustCompile(`^(in ensemble '[^']*', )*` +
	`(Failed to process the request\(s\) for model (instance )?'[^']*', message: )?` +
	`Stub process ('[^']*' )?is not healthy\.$`)

// judge returns what a failure says about the replica, which is mostly nothing,
// and whether the request may have run.
func (c *Call) judge(f *Failure) (fault route.Fault, ran bool) {
	switch {
	case !f.Answered:
		return route.Unreachable, f.Stage != NotSent
	case strings.HasPrefix(f.Text, "Request for unknown model: '"+c.Model+"' ") && c.versionExists():
		return route.NotLoaded, false
	case f.Text == "Server not ready", f.Text == "Server exiting", strings.HasPrefix(f.Text, "Server is stopping"),
		strings.HasPrefix(f.Text, "GRPC server is shutting down"): // since Triton 2.58
		return route.Unreachable, false
	case workerDied.MatchString(f.Text):
		return route.WorkerDied, true
	case f.Internal && saysCUDAFault(f.Text):
		return route.CUDAFault, true
	case f.Internal && saysDeviceIsFull(f.Text):
		return route.OutOfMemory, true
	}
	return 0, true
}

// versionExists tells a model that has gone from a client that asks for a version that it never had.
func (c *Call) versionExists() bool {
	if c.Version == "" {
		return true
	}
	d := c.gateway.catalog.Get(c.Model)
	if d == nil {
		return false
	}
	_, ok := d.Of(canonicalVersion(c.Version))
	return ok
}

func (c *Call) giveUp(f *Failure, server *route.Server) error {
	switch {
	case f.Answered:
		return f.Err
	case c.params.Sequence != "":
		return refusal.New(refusal.Broken, "server %s failed during a sequence of model '%s' (%v); "+
			"start the sequence again", server.Name, c.Model, f.Err)
	case c.loss != nil && c.loss.Server == server:
		return refusal.New(refusal.Broken, "server %s failed while it ran model '%s', and died (%v); "+
			"the request is not sent again, since it may be the cause; the server's log may say why",
			server.Name, c.Model, f.Err)
	case f.Stage == NotSent:
		return refusal.New(refusal.Unavailable, "server %s cannot be reached (%v); try again", server.Name, f.Err)
	}
	return refusal.New(refusal.Broken, "server %s failed while it ran model '%s' (%v); its log may say why",
		server.Name, c.Model, f.Err)
}

func serverGone(server *route.Server) error {
	return refusal.New(refusal.Unavailable, "server %s has gone down; try again", server.Name)
}
