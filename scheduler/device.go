package scheduler

import (
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/fleet"
)

const (
	mib = 1 << 20
	// noise is the least change of memory that is taken to mean something.
	noise = 32 * mib
)

// device is one pool of memory, and its ledger.
type device struct {
	fleet.Device
	server   *server
	ordinal  int // in its server's CUDA order
	total    int64
	reserve  int64 // kept free
	draining bool
	storing  bool // a change of draining is being stored

	shares   []*share
	overhead int64 // the server itself, and its backends' one-time costs
	leaked   int64 // did not come back after an unload
	// unbooked is what the readings show in use beyond the shares: overhead, leaks and other
	// processes. It is negative where shares are booked above what they use.
	unbooked int64

	usage      fleet.Usage
	readAt     time.Time // when usage was taken
	changedAt  time.Time // a reading from before then does not match the shares
	hadReserve bool      // its reserve has been seen free, so a shortfall is news
	relievedAt time.Time
}

func newDevice(info fleet.Device, srv *server, ordinal int, reserve *int64) *device {
	d := &device{Device: info, server: srv, ordinal: ordinal}
	d.total, _ = info.TotalMemory.Bytes()
	switch {
	case reserve != nil:
		d.reserve = *reserve
	case info.Kind != fleet.Declared:
		d.reserve = min(d.total/20, max(256*mib, d.total/50))
	}
	return d
}

// kind names the devices on which a model has the same footprint.
func (d *device) kind() string { return d.Name }

func (d *device) sum(of func(*share) int64) (sum int64) {
	for _, sh := range d.shares {
		sum += of(sh)
	}
	return sum
}

func (d *device) booked() int64 { return d.sum(func(sh *share) int64 { return sh.bytes }) }

func (d *device) reserved() int64 { return d.sum(func(sh *share) int64 { return sh.reserved }) }

// filling is the part of reserved that loads in progress may already have taken.
func (d *device) filling() int64 {
	return d.sum(func(sh *share) int64 { return when(sh.started, sh.reserved) })
}

// leaving is the part of booked that is on its way out.
func (d *device) leaving() int64 {
	return d.sum(func(sh *share) int64 { return when(sh.replica.claimed, sh.bytes) })
}

func when(condition bool, n int64) int64 {
	if condition {
		return n
	}
	return 0
}

// vacant is the smaller of what the readings and the ledger leave, with nothing reserved.
func (d *device) vacant() int64 {
	return d.total - d.booked() - max(d.unbooked, d.overhead+d.leaked)
}

// room is what a new plan may take without evicting, once the evictions already decided are over.
func (d *device) room() int64 { return d.vacant() + d.leaving() - d.reserved() - d.reserve }

// capacity is the most that the device could ever offer.
func (d *device) capacity() int64 { return d.total - d.reserve - d.overhead }

// fits reports whether a load may start now. Half of the reserve absorbs the jitter since its plan.
func (d *device) fits(bytes int64) bool {
	return bytes == 0 || bytes <= d.vacant()-d.filling()-d.reserve/2
}

// current reports whether the last reading can be held against the shares.
func (d *device) current() bool { return d.usage.Known && !d.readAt.Before(d.changedAt) }

// balance sets unbooked from the last reading. Loads and unloads in progress make that
// a range, and then it moves only as far as it must.
func (d *device) balance() {
	if !d.current() {
		return
	}
	excess := d.total - d.usage.Free - d.booked()
	emptying := d.sum(func(sh *share) int64 { return when(sh.replica.state == api.ReplicaUnloading, sh.bytes) })
	d.unbooked = min(d.unbooked, excess+emptying)

	if more := excess - d.filling() - d.unbooked; more > 0 {
		// A load that outgrows its estimate is the likelier cause, and unlike another process it can be evicted.
		if i := slices.IndexFunc(d.shares, func(sh *share) bool { return sh.started }); i >= 0 {
			d.shares[i].reserved += more
		} else {
			d.unbooked += more
		}
	}
}

func (d *device) ledger() api.Ledger {
	return api.Ledger{
		ModelBytes:    d.booked(),
		ReservedBytes: min(d.reserved(), max(d.vacant(), 0)), // the rest is still its victims'
		ServerBytes:   d.overhead,
		LeakedBytes:   d.leaked,
		OtherBytes:    max(d.unbooked-d.overhead-d.leaked, 0),
		ReserveBytes:  d.reserve,
		RoomBytes:     max(d.vacant()-d.reserved()-d.reserve, 0),
	}
}

func deviceIDs(devices []*device) string {
	ids := make([]string, len(devices))
	for i, d := range devices {
		ids[i] = d.ID
	}
	return strings.Join(ids, ",")
}
