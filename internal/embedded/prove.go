package embedded

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-gateway/berth/internal/launch"
)

const (
	proofModel = "proof/square/1/model.onnx" // one node: y = Mul(x, x), of float[3]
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
	if err := square(ctx, "http://"+triton.HTTP); err != nil {
		return fmt.Errorf("a model does not answer on the new Triton: %w\n%s\nTry --fresh, or another interpreter with --python",
			err, triton.Explain(mark, "square"))
	}
	in.say("  It does: [1 2 3] squared is [1 4 9]")
	if m.Fallback != "" {
		in.say("Warning: ONNX models will compute on the CPU: %s", m.Fallback)
	}
	return nil
}

func square(ctx context.Context, server string) error {
	if _, err := post(ctx, server+"/v2/repository/models/square/load", ""); err != nil {
		return err
	}
	body, err := post(ctx, server+"/v2/models/square/infer", `{"inputs":[{"name":"x","datatype":"FP32","shape":[3],"data":[1,2,3]}]}`)
	if err != nil {
		return err
	}
	var answer struct{ Outputs []struct{ Data []float32 } }
	if json.Unmarshal(body, &answer) != nil || len(answer.Outputs) != 1 || !slices.Equal(answer.Outputs[0].Data, []float32{1, 4, 9}) {
		return fmt.Errorf("[1 2 3] squared came back as %s", body)
	}
	return nil
}

func post(ctx context.Context, url, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, answer)
	}
	return answer, err
}
