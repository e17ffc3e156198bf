// Package cluster runs Berth on several machines.
//
// A Leader is the scheduler, with the agents and DNS names whose servers come and go
// (roster.go, dns.go). Without etcd there is one, and the proxy calls it directly.
//
// With etcd the proxy calls a Gateway, on the elected host too. It routes from its own
// copy of the leader's routes (mirror.go), and forwards only what needs a decision
// (forward.go). Four times a second, and whenever the routes change, it sends the
// leader's hub a report and gets an update (follow.go, answers.go, and their shapes in
// wire.go). These rules follow from that:
//
//   - A closed route is held until every live gateway has reported that it has seen it
//     closed and has no request on it (holds.go). A new leader has no reports, so it
//     unloads nothing before all have checked in.
//   - A sequence's replica is a function of its ID and the open routes, so gateways agree
//     without asking. After the routes change, they ask the leader for each step until the
//     sequences that began before have ended (sequence.go).
//   - A gateway without a leader keeps its copy as it is.
package cluster
