// Package soak checks that Berth's use of memory, goroutines and files stays flat over a
// long run, and grows no faster than its work. It needs the build tag soak: see `make soak`.
package soak
