// Package api holds the JSON shapes of the admin API. The scheduler fills them,
// the proxy serves them and the command line reads them.
package api
