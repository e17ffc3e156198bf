package tritonclient_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/tritonclient"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

// addr is where the examples find a stand-in for Triton, so that they run anywhere.
var addr string

func standIn() http.Handler {
	rpc := grpc.NewServer()
	inference.RegisterGRPCInferenceServiceServer(rpc, exampleModels{})
	mux := http.NewServeMux()
	mux.Handle("/inference.GRPCInferenceService/", rpc)
	mux.HandleFunc("POST /v2/models/words/generate_stream", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "data: {\"word\":\"hello\"}\n\ndata: {\"word\":\"world\"}\n\n")
	})
	return mux
}

// exampleModels has "echo", which returns its input as y, and "words", which streams the words of its input.
type exampleModels struct {
	inference.UnimplementedGRPCInferenceServiceServer
}

func answer(req *inference.ModelInferRequest, name string, raw []byte) *inference.ModelInferResponse {
	return &inference.ModelInferResponse{
		ModelName: req.ModelName, Id: req.Id, RawOutputContents: [][]byte{raw},
		Outputs: []*inference.ModelInferResponse_InferOutputTensor{{Name: name, Datatype: req.Inputs[0].Datatype, Shape: req.Inputs[0].Shape}},
	}
}

func (exampleModels) ModelInfer(_ context.Context, req *inference.ModelInferRequest) (*inference.ModelInferResponse, error) {
	if req.ModelName != "echo" {
		return nil, status.Errorf(codes.NotFound, "Request for unknown model: '%s' is not found", req.ModelName)
	}
	return answer(req, "y", req.RawInputContents[0]), nil
}

func (exampleModels) ModelStreamInfer(stream inference.GRPCInferenceService_ModelStreamInferServer) error {
	req, err := stream.Recv()
	if err != nil {
		return err
	}
	for word := range strings.FieldsSeq(string(req.RawInputContents[0][4:])) {
		raw := must(tritonclient.NewTensor("", nil, []string{word})).Raw()
		if err := stream.Send(&inference.ModelStreamInferResponse{InferResponse: answer(req, "word", raw)}); err != nil {
			return err
		}
	}
	return nil
}
