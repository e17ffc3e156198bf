package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
)

type nvidiaSMI struct{ *host }

func (nvidiaSMI) name() string { return "nvidia-smi" }

func (s nvidiaSMI) scan(ctx context.Context) (inventory, error) {
	out := s.run(ctx, "nvidia-smi", "--query-gpu=index,uuid,name,pci.bus_id,driver_version,compute_cap,memory.total,memory.used,memory.free,mig.mode.current", "--format=csv")
	rows, _, _ := parseCSV(out.stdout, "uuid", "name")
	if len(rows) == 0 {
		return inventory{}, out.failure()
	}
	var inv inventory
	for i, row := range rows {
		id := cmp.Or(stated(row["uuid"]), "nvidia-"+strconv.Itoa(i))
		inv.devices = append(inv.devices, device{key: id, GpuInfo: GpuInfo{
			ID: id, Index: i, Vendor: VendorNVIDIA, Library: LibraryCUDA, Name: stated(row["name"]),
			PCI: parsePCI(row["pci.bus_id"]), Driver: stated(row["driver_version"]), Compute: stated(row["compute_cap"]),
			TotalMemory:   parseSize(cmp.Or(row["memory.total [mib]"], row["memory.total"]), mib),
			FreeMemory:    parseSize(cmp.Or(row["memory.free [mib]"], row["memory.free"]), mib),
			MinimumMemory: 457 * mib,
		}})
	}
	return inv, out.partial()
}

func (s nvidiaSMI) readFree(ctx context.Context, _ []device) (map[string]Size, error) {
	inv, err := s.scan(ctx)
	return freeByKey(inv.devices), err
}

func (s nvidiaSMI) processes(ctx context.Context, _ []device) ([]ProcessMemory, error) {
	out := s.run(ctx, "nvidia-smi", "--query-compute-apps=gpu_uuid,pid,used_memory", "--format=csv")
	rows, _, found := parseCSV(out.stdout, "pid")
	if out.err != nil || !found {
		return nil, out.failure()
	}
	list := []ProcessMemory{}
	for _, row := range rows {
		pid, err := strconv.Atoi(row["pid"])
		n, known := parseSize(cmp.Or(row["used_gpu_memory [mib]"], row["used_memory [mib]"], row["used_memory"]), mib).Bytes()
		if err != nil || !known {
			return nil, errors.Join(err, fmt.Errorf("no figure for process %s", row["pid"]))
		}
		list = append(list, ProcessMemory{row["gpu_uuid"], pid, n})
	}
	return list, nil
}
