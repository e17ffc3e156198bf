// Package rig runs Berth and real Tritons for end-to-end tests, on Linux, on
// GPUs that are not there but whose memory runs out as a real one's does.
//
//	gpus := rig.NewGPUs(t, rig.GPU{Total: 16 * rig.GiB}, rig.GPU{Total: 16 * rig.GiB, Other: 10 * rig.GiB})
//	repo := rig.NewRepository(t)
//	model := repo.Add(rig.Model{Name: "big", Size: 8 * rig.GiB})
//	berth := rig.StartBerth(t, rig.BerthOptions{Repository: repo.Dir, GPUs: gpus, FastLoads: true})
//
//	answer := berth.MustInfer(model, 1, 2, 3) // fails unless this very model answered
//	if answer.GPU != gpus.UUID(0) { ... }
//
// What the rig needs is installed on first use into the user's cache folder, and
// what it starts ends with the test. To share a server, start it in a parent test.
//
// Methods that return no error fail the test, and belong on its goroutine. Those
// that return one are safe anywhere.
package rig
