// Package bench measures what Berth adds to a request. Run it with `make bench`, on
// an idle Linux machine with at least two cores.
package bench
