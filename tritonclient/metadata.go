package tritonclient

// ServerMetadata describes a server.
type ServerMetadata struct {
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	Extensions []string `json:"extensions"`
}

// ModelMetadata describes a loaded model.
type ModelMetadata struct {
	Name     string           `json:"name"`
	Versions []string         `json:"versions"`
	Platform string           `json:"platform"`
	Inputs   []TensorMetadata `json:"inputs"`
	Outputs  []TensorMetadata `json:"outputs"`
}

// TensorMetadata describes an input or an output. A dimension of -1 takes any size.
type TensorMetadata struct {
	Name     string   `json:"name"`
	Datatype Datatype `json:"datatype"`
	Shape    []int64  `json:"shape"`
}

// A RepositoryModel is one version of a model in the repository index. A model
// that was never loaded has a single entry, with only a name.
type RepositoryModel struct {
	Name    string     `json:"name"`
	Version string     `json:"version,omitempty"`
	State   ModelState `json:"state,omitempty"`
	Reason  string     `json:"reason,omitempty"`
}

// A ModelState says where a version of a model is in its life.
type ModelState string

// The states in the repository index.
const (
	StateLoading     ModelState = "LOADING"
	StateReady       ModelState = "READY"
	StateUnloading   ModelState = "UNLOADING"
	StateUnavailable ModelState = "UNAVAILABLE"
)
