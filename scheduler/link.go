package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/berth-gateway/berth/internal/fleet"
	"github.com/berth-gateway/berth/internal/route"
)

// link is one run of a server. All that is done to it ends with ctx.
type link struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	server   *server
	conn     fleet.Conn
	address  *route.Server
	explicit bool

	replicas map[*model]*replica
	users    []*replica // those that have parts
	wedged   []*replica // those that serve, though a load that was to replace them has passed its deadline
	turns    []*turn
	backends map[string]bool // those whose one-time cost has been paid
	heardAt  time.Time

	relist   signal
	listedAt time.Time
	touched  map[string]time.Time // when Berth last changed a model here; an older index says nothing of it
	foreign  map[string]transition
	freedAt  time.Time // when an index last showed the end of an unload that someone else began

	loading   int  // loads that Triton has not answered
	hung      bool // a load or unload is stuck
	restartAt time.Time
	restarts  int // tries that requests have outlasted
}

func newLink(ctx context.Context, srv *server, conn fleet.Conn) *link {
	at := conn.Address()
	l := &link{
		server: srv, conn: conn, explicit: conn.Explicit(), heardAt: time.Now(), relist: newSignal(),
		address:  &route.Server{Name: srv.Name, HTTP: at.HTTP, GRPC: at.GRPC, Metrics: at.Metrics, TLS: at.TLS, Managed: srv.Managed, Local: srv.Local},
		replicas: map[*model]*replica{}, backends: map[string]bool{}, touched: map[string]time.Time{}, foreign: map[string]transition{},
	}
	for _, d := range srv.devices {
		l.address.Devices = append(l.address.Devices, d.ID)
	}
	l.ctx, l.end = context.WithCancelCause(ctx)
	return l
}

// restless reports whether the server has memory that may be about to come back.
func (l *link) restless(now time.Time) bool {
	return l.doubled(now) || slices.ContainsFunc(l.turns, func(t *turn) bool { return t.running() && !t.overdue(now) })
}

func (l *link) doubled(now time.Time) bool {
	for _, r := range l.replicas {
		if r.doubled(now) {
			return true
		}
	}
	return false
}

// emptying reports whether one of the server's replicas is on its way out.
func (l *link) emptying() bool {
	return slices.ContainsFunc(l.server.devices, func(d *device) bool {
		return slices.ContainsFunc(d.shares, func(sh *share) bool { return sh.replica.claimed })
	})
}
