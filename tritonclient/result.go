package tritonclient

import "fmt"

// A Result is a model's response to a [Request].
type Result struct {
	Model      string
	Version    string
	ID         string
	Parameters Parameters
	Outputs    []*Tensor // in the server's order

	// Final is false within a stream if more results may follow for the same
	// request. A decoupled model may end without a final result, unless the
	// request's parameter "triton_enable_empty_final_response" is true.
	Final bool
}

// Output returns the output of that name.
func (r *Result) Output(name string) (*Tensor, error) {
	for _, t := range r.Outputs {
		if t.Name == name {
			return t, nil
		}
	}
	return nil, fmt.Errorf("the result has no output %q, only %v", name, r.Outputs)
}

// OutputValues returns the [Values] of the output of that name.
func OutputValues[T Element](r *Result, name string) ([]T, error) {
	t, err := r.Output(name)
	if err != nil {
		return nil, err
	}
	return Values[T](t)
}
