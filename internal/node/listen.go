package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
)

// listen opens a port, or says what to do about it. flag is the one that sets its address.
func (n *node) listen(ctx context.Context, address, protocol, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	switch {
	case err == nil:
		n.closers = append(n.closers, listener.Close)
		return listener, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen for %s on %s: the port is already in use, perhaps by a Triton or another Berth; stop that, or pick another with %s",
			protocol, address, flag)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("cannot listen for %s on %s: only root may use that port; pick one above 1023 with %s", protocol, address, flag)
	}
	return nil, fmt.Errorf("cannot listen for %s on %s: %w; name an address of this host with %s", protocol, address, err, flag)
}
