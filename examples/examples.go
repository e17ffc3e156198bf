// Package examples holds the example model repository, for `berth init`.
package examples

import "embed"

// Files holds the repository in models, and in iris.json a request for its iris model.
//
//go:embed models iris.json
var Files embed.FS
