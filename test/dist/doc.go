// Package dist tests Berth as users get it, from an archive or `go install`: `make test-dist`.
package dist
