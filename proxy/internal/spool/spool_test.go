package spool

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"sync"
	"testing"
)

func TestBodiesOfEverySizeComeBackWhole(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	s := New(1 << 30)
	for _, size := range []int{0, 1, 32 << 10, 32<<10 + 1, maxBuffer, maxBuffer + 1} {
		data := make([]byte, size)
		_, _ = rand.Read(data)
		for _, length := range []int64{int64(size), -1} {
			body, err := s.Read(bytes.NewReader(data), length, int64(size))
			if err != nil {
				t.Fatalf("size %d, length %d: %v", size, length, err)
			}
			var got bytes.Buffer
			if _, err := body.WriteTo(&got); err != nil || !bytes.Equal(got.Bytes(), data) || s.Held() != int64(size) {
				t.Errorf("size %d, length %d: got %d bytes, %d held, %v", size, length, got.Len(), s.Held(), err)
			}
			body.Close()
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 || s.Held() != 0 || s.memory.Load() != 0 {
		t.Errorf("left %v, %d bytes held and %d in memory", left, s.Held(), s.memory.Load())
	}
}

func TestAFailedBodyHoldsNothing(t *testing.T) {
	s := New(100)
	for want, c := range map[error]struct{ size, length, limit int64 }{
		io.ErrUnexpectedEOF: {10, 20, 50}, ErrTooLarge: {60, -1, 50}, ErrFull: {150, -1, 200},
	} {
		if _, err := s.Read(bytes.NewReader(make([]byte, c.size)), c.length, c.limit); !errors.Is(err, want) || s.Held() != 0 {
			t.Errorf("got %v with %d held, want %v", err, s.Held(), want)
		}
	}
}

func TestAnUnfinishedBodyCountsAgainstTheBudget(t *testing.T) {
	s := New(8 << 10)
	r, w := io.Pipe()
	ended := make(chan error)
	go func() {
		_, err := s.Read(r, 6000, 6000)
		ended <- err
	}()
	_, _ = w.Write(make([]byte, 5000))
	_, _ = w.Write(nil) // returns once the first write has been dealt with
	if _, err := s.Read(bytes.NewReader(make([]byte, 4000)), 4000, 6000); !errors.Is(err, ErrFull) {
		t.Errorf("a second body got %v", err)
	}
	w.Close()
	if err := <-ended; !errors.Is(err, io.ErrUnexpectedEOF) || s.Held() != 0 {
		t.Errorf("got %v with %d held", err, s.Held())
	}
}

func TestStalledUploadsLeaveMemoryForOthers(t *testing.T) {
	s := New(8 << 30)
	var uploads sync.WaitGroup
	defer uploads.Wait()
	for range 200 {
		r, w := io.Pipe()
		defer w.Close()
		uploads.Go(func() { _, _ = s.Read(r, maxBuffer, maxBuffer) })
		_, _ = w.Write([]byte("{")) // returns once the body has its buffer
	}
	for _, size := range []int{0, 100, smallStart + 1, 600_000, maxBuffer} {
		data := make([]byte, size)
		_, _ = rand.Read(data)
		body, err := s.Read(bytes.NewReader(data), int64(size), maxBuffer)
		if err != nil {
			t.Fatal(err)
		}
		if got, inMemory := body.Bytes(); !inMemory || !bytes.Equal(got, data) {
			t.Errorf("of %d bytes, %d are in memory", size, len(got))
		}
		body.Close()
	}
}
