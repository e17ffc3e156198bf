package tritonclient_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/x448/float16"

	"github.com/berth-gateway/berth/tritonclient"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	client, err := tritonclient.NewGRPC(addr) // such as "localhost:8001"; or NewHTTP("localhost:8000")
	check(err)
	defer client.Close()

	x, err := tritonclient.NewTensor("x", []int64{1, 3}, []float32{0.5, 1, 2})
	check(err)
	result, err := client.Infer(context.Background(), &tritonclient.Request{Model: "echo", Inputs: []*tritonclient.Tensor{x}})
	check(err)
	y, err := tritonclient.OutputValues[float32](result, "y")
	check(err)
	fmt.Println(result.Outputs, y)
	// Output: [y FP32[1 3]] [0.5 1 2]
}

// A loop can refill one request, and have each reply land in the same memory.
func ExampleRequest_reuse() {
	client, err := tritonclient.NewGRPC(addr)
	check(err)
	defer client.Close()

	pixels := make([]float32, 3*224*224)
	x, err := tritonclient.NewTensor("x", []int64{1, 3, 224, 224}, pixels)
	check(err)
	req := &tritonclient.Request{Model: "echo", Inputs: []*tritonclient.Tensor{x}, ReplyBuffer: make([]byte, 1<<20)}
	for frame := range 2 {
		pixels[0] = float32(frame)
		result, err := client.Infer(context.Background(), req)
		check(err)
		y, err := tritonclient.OutputValues[float32](result, "y") // valid until the next call
		check(err)
		fmt.Println(y[0])
	}
	// Output:
	// 0
	// 1
}

func ExampleNewTensor() {
	fmt.Println(tritonclient.NewTensor("text", []int64{2}, []string{"a", "b"}))
	fmt.Println(tritonclient.NewTensor("half", []int64{1, 1}, []float16.Float16{float16.Fromfloat32(1.5)}))
	_, err := tritonclient.NewTensor("ids", []int64{2, 2}, []int64{1, 2, 3})
	fmt.Println(err)
	// Output:
	// text BYTES[2] <nil>
	// half FP16[1 1] <nil>
	// bad input: tensor "ids": shape [2 2] needs 4 elements, but there are 3
}

func ExampleError() {
	client, err := tritonclient.NewGRPC(addr)
	check(err)
	defer client.Close()

	_, err = client.Infer(context.Background(), &tritonclient.Request{Model: "resnet"})
	switch {
	case errors.Is(err, tritonclient.ErrBadInput):
		fmt.Println("fix the request")
	case errors.Is(err, tritonclient.ErrNotLoaded):
		fmt.Println("load the model, and repeat")
	case errors.Is(err, tritonclient.ErrNotSent), errors.Is(err, tritonclient.ErrQueueFull):
		fmt.Println("wait, and repeat")
	case errors.Is(err, tritonclient.ErrMayHaveRun):
		fmt.Println("repeat only if the model keeps no state")
	}
	if e, ok := errors.AsType[*tritonclient.Error](err); ok {
		fmt.Println(e.Code, e.Message)
	}
	// Output:
	// load the model, and repeat
	// NotFound Request for unknown model: 'resnet' is not found
}

func ExampleClient_inferStream() {
	client, err := tritonclient.NewGRPC(addr)
	check(err)
	defer client.Close()

	text, err := tritonclient.NewTensor("text", []int64{1}, []string{"hello world"})
	check(err)
	req := &tritonclient.Request{Model: "words", Inputs: []*tritonclient.Tensor{text}}
	for result, err := range client.InferStream(context.Background(), req) {
		check(err)
		word, err := tritonclient.OutputValues[string](result, "word")
		check(err)
		fmt.Println(word[0])
	}
	// Output:
	// hello
	// world
}

func ExampleClient_generateStream() {
	client, err := tritonclient.NewHTTP(addr)
	check(err)
	defer client.Close()

	input := map[string]any{"text": "hello world"}
	for generation, err := range client.GenerateStream(context.Background(), "words", "", input) {
		check(err)
		fmt.Println(generation["word"])
	}
	// Output:
	// hello
	// world
}

// A config is moved to GPU 1, ready for LoadModel with WithConfig. All else in it stays.
func ExampleParseModelConfig() {
	config, err := tritonclient.ParseModelConfig([]byte(`
		max_batch_size: 8
		instance_group { kind: KIND_GPU gpus: 0 }
		next_years_feature: true`))
	check(err)
	group := config.InstanceGroups()[0]
	group.GPUs = []int32{1}
	moved, err := json.Marshal(config.WithInstanceGroups(group))
	check(err)
	fmt.Println(string(moved))
	fmt.Println(&config.Unknown()[0])
	// Output:
	// {"instance_group":[{"gpus":[1],"kind":"KIND_GPU"}],"max_batch_size":8,"next_years_feature":true}
	// line 4, column 3: ModelConfig has no known field "next_years_feature"
}
