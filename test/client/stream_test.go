//go:build linux

package client_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/berth-gateway/berth/test/rig"
	tc "github.com/berth-gateway/berth/tritonclient"
)

func collect[T any](seq iter.Seq2[T, error]) (values []T, errs []error) {
	for value, err := range seq {
		if err != nil {
			errs = append(errs, err)
		} else {
			values = append(values, value)
		}
	}
	return values, errs
}

func say(t *testing.T, text string) *tc.Request {
	return &tc.Request{Model: "words", Inputs: []*tc.Tensor{got(tc.NewTensor("TEXT", []int64{1}, []string{text})).must(t)}}
}

// heard joins the words of results, with a full stop for a final one.
func heard(results []*tc.Result) string {
	var words []string
	for _, result := range results {
		word, _ := tc.OutputValues[string](result, "WORD") // the empty final result has none
		if words = append(words, word...); result.Final {
			words = append(words, ".")
		}
	}
	return strings.Join(words, " ")
}

func (s *suite) awaitCancel(t *testing.T, lastWord string) {
	rig.Eventually(t, "the cancellation", func() bool { return strings.Contains(s.triton.Log(), "cancelled before "+lastWord) })
}

func streams(t *testing.T, s *suite) {
	ctx := t.Context()
	fails(t, got(s.Infer(ctx, say(t, "a"))).err, nil, "decoupled")
	if !s.grpc {
		_, errs := collect(s.InferStream(ctx, say(t, "a")))
		equal(t, true, errors.Is(errs[0], errors.ErrUnsupported) && errors.Is(got(s.OpenStream(ctx)).err, errors.ErrUnsupported))
		return
	}
	for _, text := range []string{"one two three", ""} {
		req := say(t, text)
		results, errs := collect(s.InferStream(ctx, req, tc.WithCompression(tc.Gzip)))
		got(heard(results), errors.Join(errs...)).equals(t, text)
		req.Parameters = tc.Parameters{"triton_enable_empty_final_response": true}
		results, errs = collect(s.InferStream(ctx, req))
		got(heard(results), errors.Join(errs...)).equals(t, strings.TrimSpace(text+" ."))
	}
	results, errs := collect(s.InferStream(ctx, say(t, "well !")))
	equal(t, "well", heard(results))
	fails(t, errors.Join(errs...), nil, "lost for words")

	for _, err := range s.InferStream(ctx, say(t, "... break")) {
		rig.Check(t, err)
		break
	}
	s.awaitCancel(t, "break")

	t.Run("sequence", func(t *testing.T) { streamedSequence(t, s) })
	t.Run("end", func(t *testing.T) { streamEnds(t, s) })
}

func streamedSequence(t *testing.T, s *suite) {
	m := s.load(t, rig.Model{Name: "streamed", MaxBatch: 1, Sequence: rig.Patience})
	stream := got(s.OpenStream(t.Context())).must(t)
	defer stream.Close()
	lost := numbers(t, "absent", 1)
	lost.ID = "lost"
	rig.Check(t, stream.Send(lost))
	for _, err := range stream.Results() {
		equal(t, "lost", fails(t, err, tc.ErrNotLoaded, "absent").RequestID)
		break
	}

	req := batched(t, m.Name, 5)
	for i := range 3 {
		req.ID, req.Sequence = fmt.Sprint(i), tc.Sequence{StringID: "s", Start: i == 0, End: i == 2}
		rig.Check(t, stream.Send(req))
	}
	stream.CloseSend()
	fails(t, stream.Send(req), tc.ErrNotSent, "closed for sending")
	results, errs := collect(stream.Results())
	got(len(results), errors.Join(errs...)).equals(t, 3)
	for i, result := range results {
		equal(t, fmt.Sprint(i, true), fmt.Sprint(result.ID, " ", result.Final))
		got(tc.OutputValues[int64](result, "OUTPUT")).equals(t, m.Want(int64(5*(i+1))))
	}
}

// Closing a stream ends it quietly. Cancelling its context is an error.
func streamEnds(t *testing.T, s *suite) {
	for _, how := range []string{"close", "cancel"} {
		ctx, cancel := context.WithCancel(t.Context())
		stream := got(s.OpenStream(ctx)).must(t)
		rig.Check(t, stream.Send(say(t, "... "+how)))
		var last error
		for _, last = range stream.Results() {
			map[string]func(){"close": stream.Close, "cancel": cancel}[how]()
		}
		cancel()
		equal(t, how == "close", last == nil)
		equal(t, how == "cancel", errors.Is(last, context.Canceled) && errors.Is(last, tc.ErrMayHaveRun))
		fails(t, stream.Send(say(t, "late")), tc.ErrNotSent, "")
		s.awaitCancel(t, how)
	}
}

func generate(t *testing.T, s *suite) {
	ctx := t.Context()
	text := func(text string) any { return map[string]string{"TEXT": text} }
	word := func(word string) tc.Generation {
		return tc.Generation{"model_name": "words", "model_version": "1", "WORD": word}
	}
	if s.grpc {
		_, errs := collect(s.GenerateStream(ctx, "words", "", text("a")))
		equal(t, true, errors.Is(errs[0], errors.ErrUnsupported) && errors.Is(got(s.Generate(ctx, "words", "", text("a"))).err, errors.ErrUnsupported))
		return
	}
	got(s.Generate(ctx, "words", "1", text("naïve"), tc.WithCompression(tc.Gzip))).equals(t, word("naïve"))
	fails(t, got(s.Generate(ctx, "words", "", text("one two"))).err, nil, "exactly 1 response")
	fails(t, got(s.Generate(ctx, "absent", "", text("a"))).err, tc.ErrNotLoaded, "absent")

	generations, errs := collect(s.GenerateStream(ctx, "words", "", text("one two !")))
	equal(t, []tc.Generation{word("one"), word("two")}, generations)
	fails(t, errors.Join(errs...), nil, "lost for words")
	generations, errs = collect(s.GenerateStream(ctx, "words", "", text("")))
	got(len(generations), errors.Join(errs...)).equals(t, 0)

	for _, err := range s.GenerateStream(ctx, "words", "", text("... break")) {
		rig.Check(t, err)
		break
	}
	s.awaitCancel(t, "break")
}
