// Package cli tests the berth command as a user runs it, against a real gateway and a real Triton.
package cli
