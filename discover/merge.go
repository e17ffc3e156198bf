package discover

import (
	"cmp"
	"slices"
	"strings"
)

// merge lists each device once. The first source to see a device describes it,
// and later ones fill in what it left unknown.
func merge(found []inventory) []device {
	var all []device
	for _, inv := range found {
		for rest := inv.devices; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].view == rest[0].view {
				n++
			}
			all, rest = mergeView(all, rest[:n]), rest[n:]
		}
	}
	return all
}

// mergeView adds devices that are known to be distinct from one another. It pairs
// them off against those known so far, by the surest sign first.
func mergeView(known, view []device) []device {
	view = slices.Clone(view)
	paired := make([]bool, len(known))
	pair := func(fill bool, same func(i int, d *device) bool) {
		view = slices.DeleteFunc(view, func(d device) bool {
			for i := range known {
				if known[i].Parent != "" || !same(i, &d) {
					continue
				}
				if paired[i] = true; fill {
					known[i].fill(&d)
				}
				return true
			}
			return false
		})
	}
	possible := func(i int, d *device) bool { return !paired[i] && known[i].couldBe(d) }
	pair(true, func(i int, d *device) bool { return d.PCI != "" && d.PCI == known[i].PCI })
	pair(true, func(i int, d *device) bool { return possible(i, d) && d.uuid != "" && d.uuid == known[i].uuid })
	pair(true, func(i int, d *device) bool {
		return possible(i, d) && d.Name != "" && strings.EqualFold(d.Name, known[i].Name)
	})
	// With no address to go by, a device listed twice would have its memory
	// promised twice. That is worse than missing one, but too unsure to copy from.
	pair(false, possible)
	return append(known, view...)
}

// couldBe reports whether nothing tells two devices apart.
func (d *device) couldBe(other *device) bool {
	// OpenCL spells UUIDs its own way.
	sameUUID := d.Library != other.Library || d.Library == LibraryOpenCL || agree(d.uuid, other.uuid)
	return d.Vendor == other.Vendor && d.processor == other.processor &&
		sameUUID && agree(d.PCI, other.PCI) && agree(d.PCIID, other.PCIID)
}

// agree reports whether two values are equal, or one is missing.
func agree(a, b string) bool { return a == b || a == "" || b == "" }

func (d *device) fill(from *device) {
	d.Name, d.Compute = cmp.Or(d.Name, from.Name), cmp.Or(d.Compute, from.Compute)
	d.PCI, d.PCIID = cmp.Or(d.PCI, from.PCI), cmp.Or(d.PCIID, from.PCIID)
	if d.Library == from.Library {
		d.uuid, d.Driver = cmp.Or(d.uuid, from.uuid), cmp.Or(d.Driver, from.Driver)
	}
	// Figures for another total are for another pool, such as a partition's board.
	if d.unified || d.FreeMemory.Known() || d.TotalMemory.Known() && d.TotalMemory != from.TotalMemory {
		return
	}
	d.TotalMemory = from.TotalMemory
	d.SharesHostMemory = d.SharesHostMemory || from.SharesHostMemory
	if from.FreeMemory.Known() {
		d.FreeMemory, d.UnreliableFreeMemory = from.FreeMemory, from.UnreliableFreeMemory
		d.reader, d.key, d.Source = from.reader, from.key, from.Source
	}
}
