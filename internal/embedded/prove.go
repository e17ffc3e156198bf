package embedded

import (
	"context"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/berth-gateway/berth/internal/launch"
	"github.com/berth-gateway/berth/tritonclient"
)

const (
	proofName  = "square"
	proofModel = "proof/" + proofName + "/1/model.onnx" // one node: y = Mul(x, x), of float[3]
	// proofTimeout is needed because a load whose worker cannot start never returns.
	proofTimeout = 90 * time.Second
)

//go:embed proof
var proofRepository embed.FS

// prove has an ONNX model answer, which takes every part of the install.
func (in installer) prove(ctx context.Context, command launch.Command, m manifest) error {
	in.say("Checking that a model answers")
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()

	dir, err := os.MkdirTemp("", "berth-proof-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, proofRepository); err != nil {
		return err
	}
	triton, err := launch.Start(ctx, launch.Options{
		Name:         "for the check",
		Command:      command,
		Repositories: []string{filepath.Join(dir, "proof")},
		Env:          []string{"CUDA_VISIBLE_DEVICES="}, // the GPUs may be full
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, elsewhere)
	}
	defer triton.Stop(0)

	mark := triton.Mark()
	if err := square(ctx, triton.GRPC); err != nil {
		return fmt.Errorf("a model does not answer on the new Triton: %w\n%s\nTry --fresh, or another interpreter with --python",
			err, triton.Explain(mark, proofName))
	}
	in.say("  It does: [1 2 3] squared is [1 4 9]")
	if m.Fallback != "" {
		in.say("Warning: ONNX models will compute on the CPU: %s", m.Fallback)
	}
	return nil
}

func square(ctx context.Context, address string) error {
	client, err := tritonclient.NewGRPC(address, tritonclient.WithDialOptions(grpc.WithNoProxy()))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.LoadModel(ctx, proofName); err != nil {
		return err
	}
	x, err := tritonclient.NewTensor("x", []int64{3}, []float32{1, 2, 3})
	if err != nil {
		return err
	}
	result, err := client.Infer(ctx, &tritonclient.Request{Model: proofName, Inputs: []*tritonclient.Tensor{x}})
	if err != nil {
		return err
	}
	y, err := tritonclient.OutputValues[float32](result, "y")
	if err == nil && !slices.Equal(y, []float32{1, 4, 9}) {
		return fmt.Errorf("[1 2 3] squared came back as %v", y)
	}
	return err
}
