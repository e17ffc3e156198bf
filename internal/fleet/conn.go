package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"

	"github.com/berth-gateway/berth/tritonclient"
)

// conn controls a Triton over gRPC, on a connection that carries no inference:
// a load over HTTP would stall other clients' requests.
type conn struct {
	client   tritonclient.Client
	address  Address
	explicit bool
}

func dial(address Address) (*conn, error) {
	// Requests go straight to the server, so control must not follow HTTPS_PROXY either.
	client, err := tritonclient.NewGRPC(address.GRPC, tritonclient.WithTLS(address.TLS), tritonclient.WithDialOptions(grpc.WithNoProxy()))
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", address.GRPC, err)
	}
	return &conn{client: client, address: address, explicit: true}, nil
}

func (c *conn) Address() Address { return c.address }

func (c *conn) Explicit() bool { return c.explicit }

func (c *conn) Live(ctx context.Context) error {
	live, err := c.client.IsServerLive(ctx)
	if err == nil && !live {
		return errors.New("it reports that it is not live")
	}
	return err
}

func (c *conn) Index(ctx context.Context) ([]tritonclient.RepositoryModel, error) {
	return c.client.GetModelRepositoryIndex(ctx)
}

func (c *conn) ModelReady(ctx context.Context, model string) (bool, error) {
	return c.client.IsModelReady(ctx, model, "")
}

func (c *conn) Config(ctx context.Context, model string) (*tritonclient.ModelConfig, error) {
	return c.client.GetModelConfig(ctx, model, "")
}

func (c *conn) Load(ctx context.Context, model string, override Override) error {
	opts := []tritonclient.LoadOption{tritonclient.WithConfig(override.Config)}
	for path, content := range override.Files {
		opts = append(opts, tritonclient.WithFile(path, content))
	}
	return tidy(c.client.LoadModel(ctx, model, opts...))
}

func (c *conn) Unload(ctx context.Context, model string) error {
	return c.client.UnloadModel(ctx, model)
}

func (c *conn) Wait(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (c *conn) Close(time.Duration) { _ = c.client.Close() }
