// Package chaos runs Berth on real Tritons under mixed traffic and seeded faults.
// docs/reliability.md says what must hold.
package chaos
