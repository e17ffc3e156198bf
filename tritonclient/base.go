package tritonclient

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

const connectTimeout = 20 * time.Second

// base is what the two transports share.
type base struct {
	defaults   []CallOption
	maxMessage int
	open       context.Context // ends at Close
	close      context.CancelCauseFunc
}

func newBase(o clientOptions) base {
	open, cancel := context.WithCancelCause(context.Background())
	return base{o.defaults, o.maxMessage, open, cancel}
}

func (*base) sealed() {}

// begin checks that a call can start, and returns a context that Close ends too.
func (b *base) begin(ctx context.Context, o *callOptions) (_ context.Context, done func(), _ error) {
	switch {
	case b.open.Err() != nil:
		return nil, nil, notSent(context.Cause(b.open))
	case ctx.Err() != nil:
		return nil, nil, notSent(contextError(ctx))
	case o.compression != NoCompression && compressors[o.compression] == nil:
		return nil, nil, notSent(badInput("unknown compression %q: use Gzip or Deflate", o.compression))
	}
	for key, values := range o.header {
		binary := strings.HasSuffix(key, "-Bin") // gRPC encodes these itself
		if !httpguts.ValidHeaderFieldName(key) || !binary && !httpguts.ValidHeaderFieldValue(strings.Join(values, "")) {
			return nil, nil, notSent(badInput("header %q has a character that headers cannot carry", key))
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(b.open, func() { cancel(context.Cause(b.open)) })
	return ctx, func() { stop(); cancel(nil) }, nil
}

// contextError matches both the context's error and its cause.
func contextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if err == cause { //nolint:errorlint // asks whether a cause was given at all
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}

func unanswered(sent bool, cause error) *Error {
	if sent {
		return mayHaveRun(cause)
	}
	return notSent(cause)
}

// checkModel refuses what would mean another route in a URL. Over gRPC, older
// servers would load "M/" as a hidden second copy of M.
func checkModel(name, version string) error {
	switch {
	case name == "" || name == "." || name == ".." || strings.Contains(name, "/") || !utf8.ValidString(name):
		return notSent(badInput("%q is not a model name: give the name of its directory", name))
	case strings.Trim(version, "0123456789") != "":
		return notSent(badInput("%q is not a model version: give digits, or nothing for the latest", version))
	}
	return nil
}
