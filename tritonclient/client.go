// Package tritonclient is a client for NVIDIA Triton Inference Server, over HTTP and gRPC.
package tritonclient

import "context"

// A Client talks to one Triton server. It is safe for concurrent use, and
// behaves the same over both transports.
//
// An empty version lets Triton choose. A failed call returns an [*Error].
//
// Only this package implements Client, so that it can grow with the protocol.
// To fake it, declare an interface of the methods that you use, or embed Client.
type Client interface {
	// IsServerLive reports whether the server runs.
	IsServerLive(ctx context.Context, opts ...CallOption) (bool, error)
	// IsServerReady reports whether the server takes inference requests.
	IsServerReady(ctx context.Context, opts ...CallOption) (bool, error)
	// IsModelReady reports whether the model is loaded. An unknown model is no error.
	IsModelReady(ctx context.Context, name, version string, opts ...CallOption) (bool, error)

	// GetServerMetadata returns the server's name, version and extensions.
	GetServerMetadata(ctx context.Context, opts ...CallOption) (*ServerMetadata, error)
	// GetModelMetadata returns the inputs and outputs of a loaded model.
	GetModelMetadata(ctx context.Context, name, version string, opts ...CallOption) (*ModelMetadata, error)
	// GetModelConfig returns the config of a loaded model, as Triton completed it.
	GetModelConfig(ctx context.Context, name, version string, opts ...CallOption) (*ModelConfig, error)

	// GetModelRepositoryIndex lists the models in the server's repositories.
	GetModelRepositoryIndex(ctx context.Context, opts ...IndexOption) ([]RepositoryModel, error)
	// LoadModel loads or reloads a model, and returns when it is ready.
	// If ctx ends first, Triton goes on loading.
	LoadModel(ctx context.Context, name string, opts ...LoadOption) error
	// UnloadModel starts to unload a model. Its memory is free only when the
	// index shows each of its versions as [StateUnavailable].
	UnloadModel(ctx context.Context, name string, opts ...UnloadOption) error

	// Close ends the calls in progress and closes the connections that the client made.
	Close() error

	sealed()
}
