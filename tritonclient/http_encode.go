package tritonclient

import (
	"fmt"
	"net"
	"strconv"

	"github.com/berth-gateway/berth/tritonclient/internal/jsonwire"
)

// encodeHTTP returns a request's body: its JSON, and then each binary input, uncopied.
func encodeHTTP(r *Request) (net.Buffers, error) {
	params, err := r.parameters()
	if err != nil {
		return nil, err
	}
	if len(r.Outputs) == 0 {
		params = append(params, parameter{"binary_data_output", true})
	}
	body := make(net.Buffers, 1, 1+len(r.Inputs))
	js := append(make([]byte, 0, 512), '{')
	if r.ID != "" {
		js = appendField(js, "id", r.ID)
	}
	js = append(appendParameters(js, params), `"inputs":[`...)
	for _, t := range r.Inputs {
		if js, err = appendInput(js, t); err != nil {
			return nil, fmt.Errorf("input %q: %w", t.Name, err)
		}
		if !t.travelsAsJSON() && len(t.raw) > 0 {
			body = append(body, t.raw)
		}
	}
	js = closeWith(js, ']')
	if len(r.Outputs) > 0 {
		js = append(js, `,"outputs":[`...)
		for i := range r.Outputs {
			if js, err = appendOutput(js, &r.Outputs[i]); err != nil {
				return nil, fmt.Errorf("output %q: %w", r.Outputs[i].Name, err)
			}
		}
		js = closeWith(js, ']')
	}
	body[0] = append(js, '}')
	return body, nil
}

func appendInput(js []byte, t *Tensor) ([]byte, error) {
	params, err := t.parameters()
	if err != nil {
		return nil, err
	}
	js = appendField(append(js, '{'), "name", t.Name)
	js = append(appendField(js, "datatype", string(t.datatype)), `"shape":[`...)
	for _, dim := range t.shape {
		js = append(strconv.AppendInt(js, dim, 10), ',')
	}
	js = append(closeWith(js, ']'), ',')
	switch {
	case t.shared != nil:
	case t.travelsAsJSON():
		js, err = t.appendData(append(js, `"data":`...))
		js = append(js, ',')
	default:
		params = append(params, parameter{"binary_data_size", int64(len(t.raw))})
	}
	return append(closeWith(appendParameters(js, params), '}'), ','), err
}

func appendOutput(js []byte, o *Output) ([]byte, error) {
	params, err := o.parameters()
	if !o.JSON && !o.isShared() {
		params = append(params, parameter{"binary_data", true})
	}
	js = appendField(append(js, '{'), "name", o.Name)
	return append(closeWith(appendParameters(js, params), '}'), ','), err
}

func appendField(js []byte, key, value string) []byte {
	js = append(jsonwire.AppendString(js, key), ':')
	return append(jsonwire.AppendString(js, value), ',')
}

func appendParameters(js []byte, params []parameter) []byte {
	if len(params) == 0 {
		return js
	}
	js = append(js, `"parameters":{`...)
	for _, p := range params {
		js = append(jsonwire.AppendString(js, p.key), ':')
		switch v := p.value.(type) {
		case bool:
			js = strconv.AppendBool(js, v)
		case string:
			js = jsonwire.AppendString(js, v)
		case int64:
			js = strconv.AppendInt(js, v, 10)
		case uint64:
			js = strconv.AppendUint(js, v, 10)
		case sequenceID:
			js = strconv.AppendUint(js, uint64(v), 10)
		case float64:
			js = jsonwire.AppendFloat(js, v)
		}
		js = append(js, ',')
	}
	return append(closeWith(js, '}'), ',')
}
