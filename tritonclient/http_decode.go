package tritonclient

import (
	"errors"
	"fmt"

	"github.com/berth-gateway/berth/tritonclient/internal/jsonwire"
)

// decodeHTTP reads a reply's JSON. The binary outputs share the memory of tail,
// which is the rest of the body.
func decodeHTTP(js, tail []byte, isShared func(output string) bool) (*Result, error) {
	r, s := &Result{Final: true}, jsonwire.NewScanner(js)
	for key := range s.Object() {
		if s.Null() {
			continue
		}
		switch string(key) {
		case "model_name":
			r.Model = string(s.Bytes())
		case "model_version":
			r.Version = string(s.Bytes())
		case "id":
			r.ID = string(s.Bytes())
		case "parameters":
			r.Parameters = s.Map()
		case "outputs":
			for range s.Array() {
				o := scanOutput(s)
				t, err := o.tensor(&tail, isShared(o.name))
				if err != nil {
					s.Fail(fmt.Errorf("output %q: %w", o.name, err))
				}
				r.Outputs = append(r.Outputs, t)
			}
		default:
			s.Skip()
		}
	}
	switch err := s.End(); {
	case err != nil:
		return nil, err
	case len(tail) > 0:
		return nil, fmt.Errorf("%d bytes belong to no output", len(tail))
	case r.Model == "":
		return nil, errors.New("it names no model")
	}
	return r, nil
}

// A jsonOutput is an output as the reply claims it to be.
type jsonOutput struct {
	name     string
	datatype Datatype
	shape    []int64
	params   Parameters
	data     []byte // the JSON array, if there is one
	binary   bool
	size     int64
}

func scanOutput(s *jsonwire.Scanner) (o jsonOutput) {
	for key := range s.Object() {
		if s.Null() {
			continue
		}
		switch string(key) {
		case "name":
			o.name = string(s.Bytes())
		case "datatype":
			o.datatype = Datatype(s.Bytes())
		case "shape":
			o.shape = make([]int64, 0, 4)
			for range s.Array() {
				o.shape = append(o.shape, s.Int())
			}
		case "parameters":
			o.scanParameters(s)
		case "data":
			o.data = s.Skip() // the datatype may be still to come
		default:
			s.Skip()
		}
	}
	return o
}

func (o *jsonOutput) scanParameters(s *jsonwire.Scanner) {
	for key := range s.Object() {
		if string(key) == "binary_data_size" {
			o.binary, o.size = true, s.Int()
			continue
		}
		if o.params == nil {
			o.params = Parameters{}
		}
		o.params[string(key)] = s.Value()
	}
}

// tensor checks the claims, and takes the output's bytes off the front of tail.
func (o *jsonOutput) tensor(tail *[]byte, shared bool) (*Tensor, error) {
	t, err := newTensor(o.name, o.datatype, o.shape)
	if err != nil {
		return nil, err
	}
	t.Parameters = o.params
	switch {
	case shared && t.count > 0 && o.size == 0 && o.data == nil:
		t.shared = new(SharedMemory)
		return t, nil
	case o.data != nil && o.binary:
		return nil, errors.New("it is both JSON and binary")
	case o.data != nil:
		return t, t.setData(o.data)
	case o.size < 0 || o.size > int64(len(*tail)):
		return nil, fmt.Errorf("it claims %d bytes, but %d are left", o.size, len(*tail))
	}
	raw := (*tail)[:o.size]
	*tail = (*tail)[o.size:]
	return t, t.setRaw(raw)
}
