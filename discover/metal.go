package discover

import "context"

// metal lists Apple silicon's GPU, which works in the host's RAM.
type metal struct{ *host }

func (metal) name() string { return "metal" }

func (s metal) scan(ctx context.Context) (inventory, error) {
	chip, wiredLimit, ok := appleSilicon()
	if !ok || s.hasProc() {
		return inventory{}, errAbsent
	}
	mem, err := nativeMemory(ctx)
	return inventory{devices: []device{appleGPU(chip, mem.Total, wiredLimit)}}, err
}

// readFree has nothing to read: the device's free memory is the host's.
func (metal) readFree(context.Context, []device) (map[string]Size, error) { return nil, nil }

// appleGPU may use what the owner has set in iogpu.wired_limit_mb, or else about
// what macOS allows by default: two thirds of RAM, or three quarters above 32 GiB.
func appleGPU(chip string, ram Size, wiredLimit int64) device {
	d := device{unified: true, GpuInfo: GpuInfo{
		Vendor: VendorApple, Library: LibraryMetal, Name: chip, Integrated: true, SharesHostMemory: true,
	}}
	switch n, known := ram.Bytes(); {
	case wiredLimit > 0:
		d.TotalMemory = KnownSize(wiredLimit).atMost(ram)
	case n > 32*gib:
		d.TotalMemory = KnownSize(n / 4 * 3)
	case known:
		d.TotalMemory = KnownSize(n / 3 * 2)
	}
	return d
}
