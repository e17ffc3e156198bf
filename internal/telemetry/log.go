// Package telemetry sets up Berth's logs, metrics and traces.
package telemetry

import (
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/berth-gateway/berth/config"
)

// NewLogger logs to out: as text for a person on a terminal, and as JSON elsewhere.
func NewLogger(cfg config.Log, out *os.File) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(cfg.Level)
	if err != nil {
		return nil, err
	}
	terminal := term.IsTerminal(int(out.Fd()))
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if cfg.Format == "text" || cfg.Format == "auto" && terminal {
		format.EncodeTime, format.EncodeLevel = zapcore.TimeEncoderOfLayout("15:04:05"), zapcore.CapitalLevelEncoder
		if terminal && os.Getenv("NO_COLOR") == "" {
			format.EncodeLevel = zapcore.CapitalColorLevelEncoder
		}
		encoder = zapcore.NewConsoleEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(out), level)), nil
}
