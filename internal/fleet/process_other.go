//go:build !linux

package fleet

import "errors"

// processTree knows no process: Triton runs only on Linux.
type processTree struct{}

func newProcessTree(int) *processTree { return &processTree{} }

func (*processTree) lineage(int) lineage { return lineage{} }

func listProcesses() ([]int, error) { return nil, errors.ErrUnsupported }

func residentBytes(int) int64 { return 0 }
