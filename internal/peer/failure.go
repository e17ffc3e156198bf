package peer

import (
	"context"
	"errors"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/tritonclient"
)

// sentinels are the errors that callers tell apart.
var sentinels = []error{ErrUnreachable, context.DeadlineExceeded, tritonclient.ErrOutOfMemory, tritonclient.ErrNotSent, tritonclient.ErrMayHaveRun}

// failure is an error in transit.
type failure struct {
	Text    string
	Matches map[string]bool `json:",omitempty"` // by a sentinel's text
	Refusal *api.Error      `json:",omitempty"`
}

func pack(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error(), Matches: map[string]bool{}}
	f.Refusal, _ = errors.AsType[*api.Error](err)
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			f.Matches[sentinel.Error()] = true
		}
	}
	return f
}

func (f *failure) unpack() error {
	switch {
	case f == nil:
		return nil
	case f.Refusal != nil:
		return f.Refusal
	}
	return f
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool { return f.Matches[target.Error()] }
