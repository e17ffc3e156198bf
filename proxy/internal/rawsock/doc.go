// Package rawsock reads and writes TCP sockets without telling Go's scheduler.
//
// Go's sockets never block, but a write on loopback runs the whole network stack, and
// lasts long enough for the runtime to take it for blocked. The runtime then hands the
// processor to another thread, and those switches cost more than a small request does.
package rawsock
