package launch

import (
	"bytes"
	"strings"

	"go.uber.org/zap"
)

// relay repeats in Berth's log the warnings of the embedded ONNX backend, such
// as a fall back to the CPU, which nobody would look for in Triton's.
type relay struct{ logger *zap.Logger }

func (r relay) Write(p []byte) (int, error) {
	const prefix = "berth: "
	if bytes.Contains(p, []byte(prefix)) {
		for _, record := range parseLog(string(p)) {
			if warning, ok := strings.CutPrefix(record.text, prefix); ok && record.level == "W" {
				r.logger.Warn(warning)
			}
		}
	}
	return len(p), nil
}
