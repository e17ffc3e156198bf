package scheduler

import "slices"

// share is a replica's memory on one device.
type share struct {
	replica *replica
	device  *device

	bytes    int64 // booked for what has loaded
	reserved int64 // booked for what is to load
	started  bool  // Triton may be taking the reserved bytes
	pending  bool  // nothing has loaded here yet

	measured bool
	worker   int64 // measured in the model's own processes
	inner    int64 // measured in the server's process, or on the device as a whole
	first    bool  // inner may include a backend's one-time cost
	unsized  bool  // it was adopted with only an estimate, and no reading has been held against that
}

func (sh *share) actual() int64 { return sh.worker + sh.inner }

// shareOn returns the replica's share of a device, or nil.
func (r *replica) shareOn(d *device) *share {
	for _, sh := range r.shares {
		if sh.device == d {
			return sh
		}
	}
	return nil
}

// occupy returns the replica's share of a device, which it adds if need be.
func (r *replica) occupy(d *device) *share {
	sh := r.shareOn(d)
	if sh == nil {
		sh = &share{replica: r, device: d}
		r.shares, d.shares = append(r.shares, sh), append(d.shares, sh)
	}
	return sh
}

// keepOnly leaves the replica with shares of exactly these devices.
func (r *replica) keepOnly(devices []*device) {
	for _, d := range devices {
		r.occupy(d)
	}
	for _, sh := range slices.Clone(r.shares) {
		if !slices.Contains(devices, sh.device) {
			sh.remove()
		}
	}
	r.label()
}

func (sh *share) remove() {
	is := func(other *share) bool { return other == sh }
	sh.replica.shares = slices.DeleteFunc(sh.replica.shares, is)
	sh.device.shares = slices.DeleteFunc(sh.device.shares, is)
}

func (r *replica) devices() []*device {
	devices := make([]*device, len(r.shares))
	for i, sh := range r.shares {
		devices[i] = sh.device
	}
	return devices
}

func (r *replica) bytes() (sum int64) {
	for _, sh := range r.shares {
		sum += sh.bytes
	}
	return sum
}
