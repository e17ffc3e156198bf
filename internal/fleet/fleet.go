// Package fleet finds the servers that models can be loaded into, and gives the
// scheduler one way to control them and to read their devices' memory, whether
// Berth starts them or someone else does.
package fleet

import (
	"context"
	"crypto/tls"
	"time"

	"github.com/berth-gateway/berth/discover"
	"github.com/berth-gateway/berth/tritonclient"
)

// Server is a Triton across its restarts.
type Server interface {
	Spec() Spec
	// Connect starts a managed server or reaches an attached one. The caller closes the Conn.
	Connect(ctx context.Context) (Conn, error)
	// Read returns a reading that was begun no earlier than notBefore.
	Read(ctx context.Context, notBefore time.Time) Reading
}

// Spec is what never changes about a server.
type Spec struct {
	Name     string
	Managed  bool
	Local    bool     // it runs on this host
	Remote   bool     // an agent stands for it
	Devices  []Device // in the server's CUDA order
	Backends []string // those installed; nil if unknown
	// OwnRepository says that it may have models that Berth cannot read, and lack some that Berth can.
	OwnRepository bool
}

// Device is a pool of memory of a known size.
type Device struct {
	discover.GpuInfo
	Kind Kind
	Note string // something that its operator should know
}

// Kind says what a device is made of.
type Kind int

// The kinds of device.
const (
	GPU      Kind = iota
	CPU           // a share of host RAM
	Declared      // a size from the config, which cannot be read
)

// Conn controls one run of a server. It is safe for concurrent use.
type Conn interface {
	Address() Address
	// Explicit reports whether the server takes loads and unloads.
	Explicit() bool
	Live(ctx context.Context) error
	Index(ctx context.Context) ([]tritonclient.RepositoryModel, error)
	ModelReady(ctx context.Context, model string) (bool, error)
	Config(ctx context.Context, model string) (*tritonclient.ModelConfig, error)
	// Load blocks until the model is ready. Its error quotes the server's log where that is at hand.
	Load(ctx context.Context, model string, override Override) error
	// Unload only starts an unload; Index shows its end.
	Unload(ctx context.Context, model string) error
	// Wait returns why the server ended, or ctx's error.
	Wait(ctx context.Context) error
	// Close stops a managed server, by force after grace, and leaves an attached one as it is.
	Close(grace time.Duration)
}

// Address is where a run of a server listens.
type Address struct {
	HTTP, GRPC, Metrics string
	TLS                 *tls.Config
}

// Override replaces a model's config, and perhaps its files, for one load.
type Override struct {
	Config *tritonclient.ModelConfig
	Files  map[string][]byte
}

// Reading is a server's memory at one moment.
type Reading struct {
	Taken    time.Time // when it was begun
	HostFree discover.Size
	Devices  []Usage // in the order of Spec.Devices
}

// Usage is one device's part of a reading.
type Usage struct {
	Known   bool
	Problem string // why it is not known
	Free    int64  // negative when a CPU device is over its budget

	// Itemized says that memory could be read by process. Only then do Own and Workers count.
	Itemized bool
	Own      int64            // the server and all its descendants
	Workers  map[string]int64 // the part of Own in each model's Python workers
	PIDs     map[string][]int // of those workers
}
