// Package runtime tests the embedded Triton, managed servers and the example
// models, all on the real server.
package runtime
