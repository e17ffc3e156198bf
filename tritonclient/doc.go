// Package tritonclient is a client for NVIDIA Triton Inference Server.
//
// [NewHTTP] and [NewGRPC] return the same [Client]. Make one for each server,
// share it among goroutines, and close it when you are done.
//
// For an inference, wrap slices with [NewTensor], pass them to Infer in a
// [Request], and read the [Result] with [OutputValues]. Tensors travel as bytes,
// and on the way are neither converted nor boxed.
//
// The context bounds every call; the client has no timeout of its own once
// connected, and repeats no request that may have run. Failures are matched with
// [errors.Is]: [ErrNotSent] and [ErrMayHaveRun] say whether repeating is safe,
// and [ErrNotLoaded] and its kin say why Triton refused.
//
// [ParseModelConfig] reads a config.pbtxt without a server, and loses nothing of it.
package tritonclient
