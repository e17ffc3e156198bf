// Package e2e tests Berth's main job on the real Triton: it finds the devices,
// places and loads models as requests come, and forwards inference.
package e2e
