// Package ops tests what an operator sees of a running Berth: its metrics, traces,
// logs, OpenAPI file and dashboard.
package ops
