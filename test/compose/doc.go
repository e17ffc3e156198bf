// Package compose tests the docker-compose stack on a real Docker engine: `make test-compose`.
package compose
