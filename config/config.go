// Package config turns a file, the environment and flags into one validated struct.
package config

import (
	"crypto/tls"
	"time"
)

// Config is everything that `berth serve` can be told.
type Config struct {
	Listen     Listen
	Repository []string // local folders, or URLs such as s3:// that only Triton reads
	State      string
	Timeouts   Timeouts
	Triton     Triton
	CPU        CPU
	Scheduler  Scheduler
	Servers    []Server // empty: Berth starts one Triton per device
	Models     []Model
}

// Listen holds the addresses that clients connect to.
type Listen struct {
	HTTP string
	GRPC string
}

// Timeouts bound the slow steps of a model's life.
type Timeouts struct {
	Load     time.Duration // one load in Triton
	ColdWait time.Duration // a request's wait for room and a load
	Drain    time.Duration // a replica's wait for its requests before it is unloaded
	Unload   time.Duration // one unload in Triton
}

// Triton describes the managed servers.
type Triton struct {
	Path    string
	Args    []string
	Env     []string
	Vendors []Vendor
}

// Vendor names the server command for devices that stock Triton cannot drive.
type Vendor struct {
	Name string // as `berth devices` prints it
	Path string
}

// CPU cuts host RAM into devices. With both fields zero, RAM is one device, and
// only on a host without GPUs.
type CPU struct {
	Devices int
	Memory  int64 // each device's budget; 0 shares the host's RAM equally
}

// Scheduler tunes placement.
type Scheduler struct {
	Strategy       string        // Spread or Pack
	Reserve        *int64        // kept free on each device; nil picks by the device
	HostReserve    int64         // no load starts while the host has less RAM free
	LeakLimit      int64         // a managed server restarts past it; 0 is a tenth of the device
	MinStay        time.Duration // a new replica is not evicted sooner
	ScaleUpAfter   time.Duration // how long requests queue before a replica is added
	ScaleDownAfter time.Duration // how long a replica is spare before it is removed
	MaxWaiters     int           // requests that may wait for one model's load
	Record         string        // a folder to write a trace for `berth replay` to
}

// The placement strategies.
const (
	Spread = "spread" // the device with the most room
	Pack   = "pack"   // the fullest device that fits
)

// Server is an attached Triton. It has either Devices or Memory.
type Server struct {
	Name    string
	HTTP    string // host:port
	GRPC    string
	Metrics string      // optional
	TLS     *tls.Config // nil for plain text
	Devices []string    // LocalDevices, or GPU UUIDs in the server's CUDA order
	Memory  int64
}

// LocalDevices, alone in Server.Devices, stands for this host's GPUs in PCI order.
const LocalDevices = "local"

// Model holds one model's settings. Zero values mean the default.
type Model struct {
	Name        string
	Memory      int64
	Pinned      bool
	Priority    int
	MinReplicas int
	MaxReplicas int
	IdleTTL     time.Duration
	Needs       []string
	Timeouts    Timeouts
}

// Default returns the settings that hold where nothing else is said.
func Default() Config {
	return Config{
		Listen:   Listen{HTTP: "127.0.0.1:8000", GRPC: "127.0.0.1:8001"},
		State:    "./state",
		Timeouts: Timeouts{Load: 10 * time.Minute, ColdWait: 2 * time.Minute, Drain: 30 * time.Second, Unload: time.Minute},
		Scheduler: Scheduler{
			Strategy:       Spread,
			HostReserve:    256 << 20,
			MinStay:        2 * time.Second,
			ScaleUpAfter:   3 * time.Second,
			ScaleDownAfter: 30 * time.Second,
			MaxWaiters:     2048,
		},
	}
}
