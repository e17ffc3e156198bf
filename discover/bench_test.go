//go:build unix

package discover

import (
	"fmt"
	"testing"
)

func benchmarkRefresh(b *testing.B, m *machine) {
	d := m.open()
	if n := len(d.SystemInfo(b.Context()).GPUs); n != 8 {
		b.Fatalf("%d devices, want 8", n)
	}
	for b.Loop() {
		if _, err := d.RefreshFreeMemory(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkRefreshSysfs(b *testing.B) {
	m := newMachine(b)
	for i := range 8 {
		m.kfdNode(1+i, 1+i, 0, 90010, 0)
		m.amdCard(i, 1+i, 65536, 1024, 1024)
	}
	benchmarkRefresh(b, m)
}

func BenchmarkRefreshTool(b *testing.B) {
	m, text := newMachine(b), "uuid, memory.free [MiB]\n"
	for i := range 8 {
		text += fmt.Sprintf("GPU-%d, 1024 MiB\n", i)
	}
	m.tool("nvidia-smi", "*", text)
	benchmarkRefresh(b, m)
}

func BenchmarkHostMemory(b *testing.B) {
	d := New(Options{})
	for b.Loop() {
		if _, err := d.HostMemory(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}
