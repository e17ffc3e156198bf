// Package protocol tests Berth's front door against the real Triton.
package protocol
