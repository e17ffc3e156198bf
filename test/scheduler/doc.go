// Package scheduler tests Berth's decisions on the real Triton, and holds its
// ledger against what the rig's GPUs really hold.
package scheduler
