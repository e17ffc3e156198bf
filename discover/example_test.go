package discover_test

import (
	"context"
	"fmt"
	"log"
	"sort"

	"github.com/berth-gateway/berth/discover"
)

func Example() {
	ctx := context.Background()
	d := discover.New(discover.Options{})
	defer d.Close()

	info := d.SystemInfo(ctx)
	for _, text := range info.Errors {
		log.Print(text)
	}
	gpus, err := d.RefreshFreeMemory(ctx)
	if err != nil {
		log.Print(err) // the devices that could not be read are listed as unknown
	}
	for _, g := range gpus {
		fmt.Printf("%s: %v of %v free\n", g.Name, g.FreeMemory, g.TotalMemory)
	}
}

// Confine a child process to the GPU with the most free memory.
func ExampleByFreeMemory() {
	gpus := discover.GpuInfoList{
		{ID: "GPU-1a", Library: discover.LibraryCUDA, FreeMemory: discover.KnownSize(8 << 30)},
		{ID: "GPU-2b", Library: discover.LibraryCUDA, FreeMemory: discover.KnownSize(20 << 30)},
		{ID: "GPU-3c", Library: discover.LibraryCUDA},
	}
	sort.Sort(sort.Reverse(discover.ByFreeMemory(gpus)))
	fmt.Println(gpus[:1].GetVisibleDevicesEnv())
	// Output: [CUDA_VISIBLE_DEVICES=GPU-2b]
}
