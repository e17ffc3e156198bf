package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-gateway/berth/internal/route"
)

// stage is the hub of gateway "a", with the scheduler's part played by the test.
type stage struct {
	*hub
	t     *testing.T
	began time.Time
}

func onStage(t *testing.T, play func(stage)) {
	synctest.Test(t, func(t *testing.T) {
		members := new(atomic.Pointer[[]string])
		members.Store(&[]string{"a", "b"})
		play(stage{newHub(t.Context(), 1, "a", members), t, time.Now()})
	})
}

type owner struct {
	route.Owner
	hub   *hub
	route *route.Route
}

func (*owner) Drained() {}

func (o *owner) Changed() {
	o.hub.feed(route.Change{Route: o.route, Model: "m", Stateful: true, SequenceIdle: time.Minute})
}

func (s stage) load(server string) *route.Route {
	o := &owner{hub: s.hub}
	o.route = route.New(&route.Server{Name: server}, o)
	o.route.Open()
	return o.route
}

// hear has a gateway report, having seen all there is.
func (s stage) hear(gateway string, r report) {
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Gateway, r.Clock, r.Seen = gateway, time.Since(s.began), s.mark
	s.take(r)
}

func (s stage) want(what string, holds bool) {
	s.t.Helper()
	if !holds {
		s.t.Fatal("not so: " + what)
	}
}

func TestAClosedRouteIsHeldUntilEveryGatewayIsOffIt(t *testing.T) {
	onStage(t, func(s stage) {
		r := s.load("x")
		s.want("an open route with no request is idle", r.Idle())
		r.Close()
		s.hear("a", report{})
		s.want("a gateway that has not checked in holds it", !r.Idle())
		time.Sleep(time.Hour)
		s.hear("a", report{})
		s.want("so long as etcd lists it", !r.Idle())
		s.hear("b", report{Busy: map[string]map[string]int{"m": {"x": 3}}})
		s.want("its requests count", r.InFlight() == 3)

		s.members.Store(&[]string{"a"})
		s.hear("a", report{})
		s.want("a gateway that has lost etcd, and still reports, holds it", !r.Idle())
		time.Sleep(goneAfter)
		s.hear("a", report{})
		s.want("a dead gateway does not", r.Idle())
	})
}

func TestAGrantLastsUntilItsTicketIsOver(t *testing.T) {
	onStage(t, func(s stage) {
		r := s.load("x")
		s.follower("b").grants[r.Lease()] = 5
		s.hear("b", report{LastTicket: 4})
		s.want("a report from before the claim ends nothing", !r.Idle())
		s.hear("b", report{LastTicket: 5, Tickets: map[uint64]bool{5: true}})
		s.want("nor does one during it", !r.Idle())
		s.hear("b", report{LastTicket: 5})
		s.want("one after it does", r.Idle())
	})
}

func TestGatewaysAskOnlyWhileASequenceIsAwayFromHome(t *testing.T) {
	onStage(t, func(s stage) {
		x := s.load("x")
		unsettled := func() bool { return s.models["m"].view.Unsettled }
		s.hear("a", report{})
		s.hear("b", report{})
		s.want("one replica settles", !unsettled())

		s.load("y")
		step := sequenceStep{Model: "m", Server: "x"}
		for id := 0; s.models["m"].view.home(step.Sequence) != "y"; id++ {
			step.Sequence = fmt.Sprint(id)
		}
		s.hear("a", report{})
		early, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		_, err := s.step(early, step)
		s.want("no step is placed before b has told of those that it placed itself", err != nil)
		s.hear("b", report{Steps: []sequenceStep{step}})
		told, err := s.step(s.ctx, step)
		s.want("the sequence stays where it began", err == nil && told.Server == "x" && unsettled() && x.Sequences() == 1)

		last := step
		step.Clock, last.Clock, last.End = time.Since(s.began), time.Since(s.began)+time.Millisecond, true
		s.hear("a", report{Steps: []sequenceStep{last}})
		s.hear("b", report{Steps: []sequenceStep{step}})
		s.want("its end counts, though an earlier step is reported later", x.Idle() && !unsettled())
	})
}
