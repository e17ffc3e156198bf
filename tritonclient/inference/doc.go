// Package inference holds the protobuf messages and the gRPC service of
// NVIDIA Triton's inference protocol.
//
// The code is generated from the descriptors in NVIDIA's tritonclient package
// for Python, whose licence is in LICENSE.txt. Generating needs pip, not protoc.
package inference

//go:generate go run ../internal/genbindings -version 2.75.0 -sha256 ccd947c1b9972b845db3e482d5f884fb60b2b2cef66e1c1933962a1f985ca008
