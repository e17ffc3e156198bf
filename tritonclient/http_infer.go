package tritonclient

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
)

// headerLength says how much of a body, uncompressed, is JSON.
const headerLength = "Inference-Header-Content-Length"

func (c *httpClient) Infer(ctx context.Context, req *Request, opts ...CallOption) (result *Result, _ error) {
	o := resolve(c.defaults, opts)
	x, err := inferExchange(req, o.compression)
	if err != nil {
		return nil, err
	}
	err = c.do(ctx, o, x, func(resp *http.Response) (err error) {
		result, err = readResult(resp, req, c.maxMessage)
		return err
	})
	return result, err
}

func inferExchange(req *Request, compression Compression) (x exchange, err error) {
	if err := req.check(); err != nil {
		return x, err
	}
	x = exchange{method: http.MethodPost, path: modelRoute(req.Model, req.Version) + "/infer", header: http.Header{}}
	if x.body, err = encodeHTTP(req); err != nil {
		return x, notSent(badInput("%v", err))
	}
	if len(x.body) > 1 {
		x.header[headerLength] = []string{strconv.Itoa(len(x.body[0]))}
		x.header["Content-Type"] = []string{"application/octet-stream"}
	}
	if compressors[compression] != nil { // an unknown one is refused when the call begins
		var packed bytes.Buffer
		w := compression.writer(&packed)
		_, _ = x.body.WriteTo(w) // a bytes.Buffer cannot fail
		_ = w.Close()
		x.body = net.Buffers{packed.Bytes()}
		x.header["Content-Encoding"] = []string{string(compression)}
		x.header["Accept-Encoding"] = []string{string(compression)}
	}
	return x, nil
}

func readResult(resp *http.Response, req *Request, limit int) (*Result, error) {
	split, binary := 0, resp.Header.Get(headerLength)
	if binary != "" {
		var err error
		if split, err = strconv.Atoi(binary); err != nil || split < 0 {
			return nil, fmt.Errorf("%s is %.40q", headerLength, binary)
		}
	}
	r, err := decompress(resp)
	if err != nil {
		return nil, err
	}
	lead := leadIn(req.ReplyBuffer, split)
	buf, err := readAll(r, lead, resp.ContentLength, limit)
	if err != nil {
		return nil, err
	}
	body := buf[len(lead):]
	switch {
	case binary == "":
		split = len(body)
	case split > len(body):
		return nil, fmt.Errorf("%s is %d, but the body has %d bytes", headerLength, split, len(body))
	}
	return decodeHTTP(body[:split], body[split:], req.wantsShared)
}

// leadIn returns the few bytes of buf after which to append a body, so that the binary outputs behind
// jsonLength bytes of JSON are aligned and need no copy. It starts aligned, so that this holds after growing too.
func leadIn(buf []byte, jsonLength int) []byte {
	if cap(buf) < alignment {
		buf = make([]byte, 0, alignment)
	}
	start, gap := padding(buf), -jsonLength&(alignment-1)
	return buf[start:min(start+gap, cap(buf))]
}
