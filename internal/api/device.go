package api

// Health is whether a device's server can take work.
type Health string

// The healths of a device.
const (
	Starting   Health = "starting"
	Healthy    Health = "healthy"
	Restarting Health = "restarting" // its server is being drained for a restart
	Down       Health = "down"
	Unusable   Health = "unusable" // it was found, and no server can drive it
)

// Device is one pool of memory, as discovery sees it and as Berth has booked it.
type Device struct {
	ID         string `json:"id"`
	Vendor     string `json:"vendor"`
	Library    string `json:"library"`
	Name       string `json:"name"`
	Compute    string `json:"compute"`
	PCI        string `json:"pci"`
	TotalBytes *int64 `json:"total_bytes"`
	FreeBytes  *int64 `json:"free_bytes"` // nil when it cannot be read

	Server   string    `json:"server"`
	Health   Health    `json:"health"`
	Draining bool      `json:"draining"`
	Note     string    `json:"note,omitempty"` // why it is not healthy, or not measured
	Ledger   Ledger    `json:"ledger"`
	Replicas []Replica `json:"replicas"`
}

// Ledger is what Berth has booked on a device.
type Ledger struct {
	ModelBytes    int64 `json:"model_bytes"`    // replicas that have loaded
	ReservedBytes int64 `json:"reserved_bytes"` // loads planned or in progress
	ServerBytes   int64 `json:"server_bytes"`   // Triton and its backends' one-time costs
	LeakedBytes   int64 `json:"leaked_bytes"`   // did not come back after an unload
	OtherBytes    int64 `json:"other_bytes"`    // other processes
	ReserveBytes  int64 `json:"reserve_bytes"`  // kept free
	RoomBytes     int64 `json:"room_bytes"`     // what a load may take without evicting
}
