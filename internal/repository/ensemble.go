package repository

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/berth-gateway/berth/tritonclient/inference"
)

// Mismatch says why an ensemble could not call a model, as far as their configs and those of its other steps show.
// Only a load shows the rest. find returns another model, or nil.
func Mismatch(ensemble, part *Model, find func(name string) *Model) error {
	whole, own := ensemble.Config.Proto(), part.Config.Proto()
	if !slices.Contains(ensemble.Dependencies(), part.Name) {
		return nil
	}
	others := tensorsBeside(whole, part.Name, find)
	for _, step := range whole.GetEnsembleScheduling().GetStep() {
		if step.GetModelName() != part.Name {
			continue
		}
		if v := step.GetModelVersion(); v > 0 && !slices.Contains(part.Versions, strconv.FormatInt(v, 10)) {
			return fmt.Errorf("it does not serve version %d", v)
		}
		if size := own.GetMaxBatchSize(); size > 0 && size < whole.GetMaxBatchSize() {
			return fmt.Errorf("its max_batch_size is below %d", whole.GetMaxBatchSize())
		}
		if err := matchTensors("input", step.GetInputMap(), declared(own, own.GetInput()), others); err != nil {
			return err
		}
		if err := matchTensors("output", step.GetOutputMap(), declared(own, own.GetOutput()), others); err != nil {
			return err
		}
		for _, input := range own.GetInput() {
			if _, given := step.GetInputMap()[input.GetName()]; !given && !input.GetOptional() {
				return fmt.Errorf("it needs the input %q", input.GetName())
			}
		}
	}
	return nil
}

// tensor is an input or an output, as one config declares it. A backend fills in what is left out.
type tensor struct {
	dataType inference.DataType
	dims     []int64
	batched  bool
}

func declared[T interface {
	GetName() string
	GetDataType() inference.DataType
	GetDims() []int64
}](config *inference.ModelConfig, tensors []T) map[string]tensor {
	byName := map[string]tensor{}
	for _, t := range tensors {
		byName[t.GetName()] = tensor{t.GetDataType(), t.GetDims(), config.GetMaxBatchSize() > 0}
	}
	return byName
}

// tensorsBeside returns what an ensemble and its steps but one declare of each of its tensors.
func tensorsBeside(whole *inference.ModelConfig, part string, find func(string) *Model) map[string][]tensor {
	all := map[string][]tensor{}
	for _, own := range []map[string]tensor{declared(whole, whole.GetInput()), declared(whole, whole.GetOutput())} {
		for name, t := range own {
			all[name] = append(all[name], t)
		}
	}
	add := func(mapped map[string]string, own map[string]tensor) {
		for name, shared := range mapped {
			all[shared] = append(all[shared], own[name])
		}
	}
	for _, step := range whole.GetEnsembleScheduling().GetStep() {
		if other := find(step.GetModelName()); other != nil && other.Name != part {
			config := other.Config.Proto()
			add(step.GetInputMap(), declared(config, config.GetInput()))
			add(step.GetOutputMap(), declared(config, config.GetOutput()))
		}
	}
	return all
}

func matchTensors(kind string, mapped map[string]string, own map[string]tensor, others map[string][]tensor) error {
	if len(own) == 0 {
		return nil // its backend fills them in
	}
	for _, name := range slices.Sorted(maps.Keys(mapped)) {
		has, ok := own[name]
		if !ok {
			return fmt.Errorf("it has no %s %q", kind, name)
		}
		for _, want := range others[mapped[name]] {
			if err := has.match(want); err != nil {
				return fmt.Errorf("its %s %q %w", kind, name, err)
			}
		}
	}
	return nil
}

// match follows Triton, for which two shapes may agree with or without their batch dimensions.
func (t tensor) match(want tensor) error {
	const unknown = inference.DataType_TYPE_INVALID
	if t.dataType != want.dataType && t.dataType != unknown && want.dataType != unknown {
		return fmt.Errorf("is %s, not %s", t.dataType, want.dataType)
	}
	agree := func(a, b int64) bool { return a == b || a == -1 || b == -1 }
	if len(t.dims) == 0 || len(want.dims) == 0 ||
		slices.EqualFunc(t.dims, want.dims, agree) || slices.EqualFunc(t.shape(), want.shape(), agree) {
		return nil
	}
	return fmt.Errorf("has the shape %v, not %v", t.shape(), want.shape())
}

func (t tensor) shape() []int64 {
	if t.batched {
		return append([]int64{-1}, t.dims...)
	}
	return t.dims
}
