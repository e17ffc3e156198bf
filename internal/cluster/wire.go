package cluster

import (
	"encoding/json"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/peer"
	"github.com/berth-gateway/berth/internal/route"
)

// The calls that a gateway makes to the leader.
const (
	syncCall    peer.Method[report, update]               = "sync"
	acquireCall peer.Method[claim, grant]                 = "acquire"
	stepCall    peer.Method[sequenceStep, grant]          = "step"
	faultCall   peer.Method[fault, grant]                 = "fault"
	joinCall    peer.Method[json.RawMessage, api.Welcome] = "join"
	eventsCall  peer.Method[mark, events]                 = "events"
	modelCall   peer.Method[string, api.Model]            = "model"
	modelsCall  peer.Method[peer.None, []api.Model]       = "models"
	devicesCall peer.Method[peer.None, []api.Device]      = "devices"
	explainCall peer.Method[string, api.Explanation]      = "explain"
	loadCall    peer.Method[command, api.LoadResult]      = "load"
	unloadCall  peer.Method[command, api.Model]           = "unload"
	evictCall   peer.Method[command, api.Model]           = "evict"
	drainCall   peer.Method[command, api.Device]          = "drain"
)

// mark is a place in one leader's history, of routes or of events.
type mark struct {
	Term    int64
	Version uint64
}

// report is what a gateway has done, as of a moment after it applied Seen.
type report struct {
	Gateway string
	Clock   time.Duration // since its start
	Seen    mark

	Requests   map[string]uint64         `json:",omitempty"` // by model, since the last report
	Busy       map[string]map[string]int `json:",omitempty"` // leases, by model and server
	Steps      []sequenceStep            `json:",omitempty"` // the latest of each sequence that has moved on
	Tickets    map[uint64]bool           `json:",omitempty"` // of the claims that are not over
	LastTicket uint64
}

// update is what has changed since a report's Seen. If its term is another, it is all that there is.
type update struct {
	Mark    mark
	Servers *[]serverView         `json:",omitempty"`
	Models  map[string]*modelView `json:",omitempty"`
}

type serverView struct {
	Name, HTTP, GRPC, Metrics string
	TLSName                   string // "" for plain text
	Managed, Local            bool
	Devices                   []string
}

// modelView is never changed once it is published.
type modelView struct {
	Routes       []routeView   `json:",omitempty"`
	Revision     string        `json:",omitempty"`
	Versions     []string      `json:",omitempty"`
	Stateful     bool          `json:",omitempty"`
	SequenceIdle time.Duration `json:",omitempty"`
	Unsettled    bool          `json:",omitempty"` // a sequence may be away from its home
}

type routeView struct {
	Server, Devices string
	Open            bool
	Loaded          bool   `json:",omitempty"` // this leader has loaded it
	ClosedAt        uint64 `json:",omitempty"` // the version at which it last closed
}

// claim asks for a replica of a cold model, which the leader holds until the ticket is over.
type claim struct {
	Gateway string
	Ticket  uint64
	Model   string
	Timeout time.Duration // 0 for none
}

// grant is an answer that the caller can act on once it has seen Mark.
type grant struct {
	Mark   mark
	Server string
}

type sequenceStep struct {
	route.Step
	Model  string
	Server string        `json:",omitempty"`
	Clock  time.Duration `json:",omitempty"`
}

type fault struct {
	Model, Server string
	Fault         route.Fault
}

// command is an admin call on a model or a device.
type command struct {
	Name       string
	Load       api.LoadRequest
	Dependents bool
	Undo       bool
}

type events struct {
	Term   int64
	Events []api.Event
}
