// Package storetest holds every store.Store to the same behaviour.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-gateway/berth/internal/store"
)

// Opener opens the same data each time that it is called. The suite closes one
// Store before it opens the next.
type Opener func() (store.Store, error)

// Run tests an implementation. empty gives each test data of its own, with nothing in it.
func Run(t *testing.T, empty func(*testing.T) Opener) {
	for name, test := range map[string]func(*subject){
		"an unwritten bucket is empty":  startsEmpty,
		"changes apply in order":        appliesInOrder,
		"a bad change stops them all":   isAtomic,
		"names are kept apart":          keepsNamesApart,
		"values are copied":             copiesValues,
		"a large batch applies":         takesALargeBatch,
		"data outlives the Store":       isDurable,
		"readers see whole batches":     isolatesReaders,
		"an ended context does nothing": honoursContexts,
	} {
		t.Run(name, func(t *testing.T) {
			s := &subject{T: t, opener: empty(t)}
			s.open()
			defer s.close()
			test(s)
		})
	}
}

type subject struct {
	*testing.T
	opener Opener
	store  store.Store
}

func (s *subject) open() {
	var err error
	if s.store, err = s.opener(); err != nil {
		s.Fatal(err)
	}
}

func (s *subject) close() {
	if err := s.store.Close(); err != nil {
		s.Error(err)
	}
}

func (s *subject) apply(changes ...store.Change) {
	s.Helper()
	if err := s.store.Apply(s.Context(), changes...); err != nil {
		s.Fatal(err)
	}
}

type contents map[string]string

func (s *subject) holds(bucket string, want contents) map[string][]byte {
	s.Helper()
	values, err := s.store.List(s.Context(), bucket)
	if err != nil {
		s.Fatal(err)
	}
	got := contents{}
	for key, value := range values {
		if got[key] = string(value); value == nil {
			s.Errorf("%q is listed as nil, which would delete it if it were stored again", key)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("bucket %q (-want +got):\n%s", bucket, diff)
	}
	return values
}

func put(bucket, key, value string) store.Change {
	return store.Change{Bucket: bucket, Key: key, Value: append([]byte{}, value...)}
}

func remove(bucket, key string) store.Change { return store.Change{Bucket: bucket, Key: key} }

func startsEmpty(s *subject) {
	s.apply()
	s.apply(remove("b", "absent"))
	for _, bucket := range []string{"b", "meta", "data"} {
		s.holds(bucket, contents{})
	}
}

func appliesInOrder(s *subject) {
	s.apply(put("b", "twice", "1"), put("b", "twice", "2"), put("b", "gone", "1"), remove("b", "gone"),
		remove("b", "back"), put("b", "back", "1"), put("b", "empty", ""))
	s.holds("b", contents{"twice": "2", "back": "1", "empty": ""})
}

func isAtomic(s *subject) {
	s.apply(put("b", "k", "old"))
	for _, bad := range []store.Change{put("", "k", "v"), put("b", "", "v")} {
		if s.store.Apply(s.Context(), put("b", "k", "new"), put("b", "other", "new"), bad) == nil {
			s.Errorf("%+v was taken", bad)
		}
	}
	s.holds("b", contents{"k": "old"})
}

func keepsNamesApart(s *subject) {
	buckets := []string{"a", "ab", "a/b", "A", "meta"}
	keys := []string{"c", "b/c", "/", "format", "ResNet-50.v2", "模型 1", "\x00\xff", strings.Repeat("k", 600)}
	for _, bucket := range buckets {
		var changes []store.Change
		for _, key := range keys {
			changes = append(changes, put(bucket, key, bucket+"\x00"+key))
		}
		s.apply(changes...)
	}
	s.close()
	s.open()
	for _, bucket := range buckets {
		want := contents{}
		for _, key := range keys {
			want[key] = bucket + "\x00" + key
		}
		s.holds(bucket, want)
	}
}

func copiesValues(s *subject) {
	change := put("b", "k", "value")
	s.apply(change)
	clear(change.Value)
	listed := s.holds("b", contents{"k": "value"})
	clear(listed["k"])
	delete(listed, "k")
	s.holds("b", contents{"k": "value"})
}

// takesALargeBatch is the size of storing the demand of 2,000 models.
func takesALargeBatch(s *subject) {
	var changes []store.Change
	want := contents{}
	for i := range 2000 {
		key, value := fmt.Sprint("model-", i), fmt.Sprintf("%500d", i)
		changes, want[key] = append(changes, put("b", key, value)), value
	}
	s.apply(changes...)
	s.holds("b", want)
}

func isDurable(s *subject) {
	s.apply(put("b", "kept", "1"), put("b", "gone", "1"))
	s.apply(remove("b", "gone"))
	s.close()
	s.open()
	s.holds("b", contents{"kept": "1"})
}

func isolatesReaders(s *subject) {
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for round := range 5 {
				value := fmt.Sprint(worker, round)
				err := s.store.Apply(s.Context(), put("b", "first", value), put("b", "second", value))
				got, listErr := s.store.List(s.Context(), "b")
				if err != nil || listErr != nil || len(got) != 2 || !bytes.Equal(got["first"], got["second"]) {
					s.Errorf("got %q, %v, %v", got, err, listErr)
				}
			}
		})
	}
	workers.Wait()
}

func honoursContexts(s *subject) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	if err := s.store.Apply(ctx, put("b", "k", "v")); !errors.Is(err, context.Canceled) {
		s.Errorf("Apply returned %v", err)
	}
	if _, err := s.store.List(ctx, "b"); !errors.Is(err, context.Canceled) {
		s.Errorf("List returned %v", err)
	}
	s.holds("b", contents{})
}
