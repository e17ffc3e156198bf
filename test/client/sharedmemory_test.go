//go:build linux

package client_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
	tc "github.com/berth-gateway/berth/tritonclient"
)

// region makes a shared memory object. Triton 2.51 cannot register two regions of one.
func region(t *testing.T, name, content string) tc.SystemRegion {
	key := "/client_" + rand.Text()
	rig.Check(t, os.WriteFile("/dev/shm"+key, []byte(content), 0o600))
	t.Cleanup(func() { os.Remove("/dev/shm" + key) })
	return tc.SystemRegion{Name: name, Key: key, Size: uint64(len(content))}
}

func systemSharedMemory(t *testing.T, s *suite) {
	ctx := t.Context()
	regions := []tc.SystemRegion{region(t, "in", "..abcd"), region(t, "out", "............")}
	for _, region := range regions {
		rig.Check(t, s.RegisterSystemSharedMemory(ctx, region))
	}
	got(s.GetSystemSharedMemoryStatus(ctx, "")).equals(t, regions)
	got(s.GetSystemSharedMemoryStatus(ctx, "out")).equals(t, regions[1:])

	shared := got(tc.NewSharedTensor("UINT8", tc.TypeUint8, []int64{2, 2}, tc.SharedMemory{Region: "in", Offset: 2, Size: 4})).must(t)
	req := echo(shared, row[int32](t, 5))
	req.Outputs[0].SharedMemory = tc.SharedMemory{Region: "out", Offset: 8, Size: 4}
	result := s.infer(t, req)
	got(os.ReadFile("/dev/shm"+regions[1].Key)).equals(t, []byte("........abcd"))
	got(tc.OutputValues[int32](result, "INT32")).equals(t, []int32{5})
	equal(t, "UINT8 UINT8[2 2]", got(result.Output("UINT8")).must(t).String())
	equal(t, `tensor "UINT8" is in shared memory: read it there`, fmt.Sprint(got(tc.OutputValues[uint8](result, "UINT8")).err))
	if s.grpc {
		for result, err := range s.InferStream(ctx, req) {
			equal(t, 2, len(got(result, err).must(t).Outputs))
		}
	}

	rig.Check(t, s.UnregisterSystemSharedMemory(ctx, "in"))
	got(s.GetSystemSharedMemoryStatus(ctx, "")).equals(t, regions[1:])
	rig.Check(t, s.UnregisterSystemSharedMemory(ctx, ""))
	got(s.GetSystemSharedMemoryStatus(ctx, "")).equals(t, []tc.SystemRegion{})
}

// With no real GPU, a handle gets as far as CUDA, which refuses it.
func cudaSharedMemory(t *testing.T, s *suite) {
	ctx := t.Context()
	err := s.RegisterCUDASharedMemory(ctx, tc.CUDARegion{Name: "gpu", Handle: make([]byte, 64), Size: 8})
	fails(t, err, tc.ErrBadInput, "failed to register shared memory region")
	got(s.GetCUDASharedMemoryStatus(ctx, "")).equals(t, []tc.CUDARegion{})
	fails(t, got(s.GetCUDASharedMemoryStatus(ctx, "gpu")).err, nil, "gpu")
	rig.Check(t, s.UnregisterCUDASharedMemory(ctx, "gpu"))
	rig.Check(t, s.UnregisterCUDASharedMemory(ctx, ""))
}
