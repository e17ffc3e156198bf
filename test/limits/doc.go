// Package limits goes far past each of Berth's limits, while its memory is capped.
// The exact boundaries are tested beside the proxy.
package limits
