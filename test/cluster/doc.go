// Package cluster tests several machines on one: a real etcd, gateways, and agents
// with real Tritons, all on loopback.
//
// With BERTH_FIGURES set, as by `make test-cluster-figures`, the faults last as long as
// docs/reliability.md says, their times are held to their targets, and a fleet of 1,000 devices is simulated.
package cluster
