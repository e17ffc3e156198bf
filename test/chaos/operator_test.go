//go:build linux

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/test/rig"
	"github.com/berth-gateway/berth/tritonclient"
)

// setting is one number that admin calls change. It starts as 0.
type setting struct {
	path   string                                    // where it is read
	decode func(body []byte) int                     // from there
	next   func(old int) (value int, call adminCall) // a change

	mu       sync.Mutex
	possible []int // the last that was acknowledged or seen, and any whose call has since had no clear answer
}

type adminCall struct{ method, path, body string }

// operator changes settings, and checks before each change that the last one still holds.
type operator struct {
	berth    rig.Endpoint
	verdict  *verdict
	settings []*setting
}

func newOperator(w *world) *operator {
	o := &operator{berth: w.berth.Endpoint, verdict: w.verdict}
	for _, m := range w.models.switched {
		o.add(switchOf(m.Name))
	}
	for _, m := range w.models.stateless[:steadyModels] {
		o.add(priorityOf(m.Name))
		o.newAlias()
	}
	return o
}

func (o *operator) add(s *setting) *setting {
	s.possible = []int{0}
	o.settings = append(o.settings, s)
	return s
}

// newAlias adds a setting that is the weight in an alias.
func (o *operator) newAlias() *setting {
	path := fmt.Sprint("/admin/v1/aliases/alias", len(o.settings))
	return o.add(&setting{
		path: path,
		decode: func(body []byte) int {
			var alias struct{ Split [1]struct{ Weight int } }
			_ = json.Unmarshal(body, &alias) // one that does not exist is 0
			return alias.Split[0].Weight
		},
		next: func(old int) (int, adminCall) {
			return old + 1, adminCall{http.MethodPut, path, fmt.Sprintf(`{"split": [{"model": "plain0", "weight": %d}]}`, old+1)}
		},
	})
}

func priorityOf(model string) *setting {
	path := "/admin/v1/models/" + model
	return &setting{
		path:   path,
		decode: func(body []byte) int { return decodeModel(body).Priority },
		next: func(old int) (int, adminCall) {
			return old + 1, adminCall{http.MethodPost, path + "/load", fmt.Sprintf(`{"priority": %d}`, old+1)}
		},
	}
}

// switchOf is 1 while a model is off.
func switchOf(model string) *setting {
	path := "/admin/v1/models/" + model
	return &setting{
		path: path,
		decode: func(body []byte) int {
			if decodeModel(body).State == api.ModelOff {
				return 1
			}
			return 0
		},
		next: func(old int) (int, adminCall) {
			return 1 - old, adminCall{http.MethodPost, path + []string{"/unload", "/load"}[old], ""}
		},
	}
}

func decodeModel(body []byte) (m api.Model) {
	_ = json.Unmarshal(body, &m) // what is not a model has lost its settings
	return m
}

// actor returns what the operator does, over and over.
func (o *operator) actor() func(*rand.Rand) {
	settings := slices.Clone(o.settings)
	return func(random *rand.Rand) {
		_ = o.change(settings[random.IntN(len(settings))]) // it has been judged
		time.Sleep(200 * time.Millisecond)
	}
}

// change moves a setting on, and judges and returns the outcome.
func (o *operator) change(s *setting) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func(begun time.Time) {
		o.verdict.judge(outcome{kind: "admin change", model: s.path, begun: begun, err: err})
	}(time.Now())
	if err := o.read(s); err != nil {
		return err
	}
	value, call := s.next(s.possible[0])
	_, err = o.do(call)
	switch {
	case err == nil:
		s.possible = []int{value}
	case !notStored(err):
		s.possible = append(s.possible, value)
	}
	return err
}

// notStored reports whether Berth refused a change for want of disk space.
func notStored(err error) bool {
	return err != nil && strings.Contains(err.Error(), "no space left on device")
}

func (o *operator) read(s *setting) error {
	reply, err := o.do(adminCall{method: http.MethodGet, path: s.path})
	if reply == nil || err != nil && reply.Status != http.StatusNotFound {
		return err
	}
	value := s.decode([]byte(reply.Body))
	if !slices.Contains(s.possible, value) {
		return fmt.Errorf("%w: %s is %d, want one of %v: %s", errWrong, s.path, value, s.possible, reply.Body)
	}
	s.possible = []int{value}
	return nil
}

// audit reads every setting.
func (o *operator) audit() (err error) {
	for _, s := range o.settings {
		s.mu.Lock()
		err = errors.Join(err, o.read(s))
		s.mu.Unlock()
	}
	return err
}

func (o *operator) do(call adminCall) (*rig.Reply, error) {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	switch reply, err := o.berth.Do(ctx, call.method, call.path, call.body); {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", tritonclient.ErrMayHaveRun, err)
	case reply.Status != http.StatusOK:
		return reply, reply
	default:
		return reply, nil
	}
}
