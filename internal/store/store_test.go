package store_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"
	"go.uber.org/goleak"

	"github.com/berth-gateway/berth/internal/store"
	"github.com/berth-gateway/berth/internal/store/storetest"
)

const writerDir = "STORE_TEST_WRITER"

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerDir); dir != "" {
		fmt.Println(writeRounds(dir))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

func TestTheContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		dir := filepath.Join(t.TempDir(), "not", "yet there")
		return func() (store.Store, error) { return store.Open(dir) }
	})
}

const roundKeys = 40

func round(n int) (changes []store.Change) {
	for key := range roundKeys {
		changes = append(changes, store.Change{Bucket: "b", Key: fmt.Sprint(key), Value: fmt.Appendf(nil, "%*d", 50+7*key, n)})
	}
	return changes
}

// writeRounds prints the number of each round once it is stored, until it is killed.
func writeRounds(dir string) error {
	s, err := store.Open(dir)
	for n := 1; err == nil && n < 100_000; n++ {
		if err = s.Apply(context.Background(), round(n)...); err == nil {
			fmt.Println(n)
		}
	}
	return err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAKilledWriterLosesNothingThatItWasToldIsStored(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for attempt := range 6 {
		writer := exec.Command(os.Args[0])
		writer.Env = append(os.Environ(), writerDir+"="+dir)
		lines := bufio.NewScanner(must(writer.StdoutPipe()))
		if err := writer.Start(); err != nil {
			t.Fatal(err)
		}
		told := 0
		for lines.Scan() {
			if told = must(strconv.Atoi(lines.Text())); told == 2+attempt {
				time.AfterFunc(rand.N(3*time.Millisecond), func() { _ = writer.Process.Kill() })
			}
		}
		_ = writer.Wait() // it was killed

		s := must(store.Open(dir))
		got := must(s.List(t.Context(), "b"))
		s.Close()
		stored := must(strconv.Atoi(strings.TrimSpace(string(got["0"]))))
		if stored != told && stored != told+1 {
			t.Fatalf("round %d is stored, and the writer was told of %d", stored, told)
		}
		for _, want := range round(stored) {
			if !bytes.Equal(got[want.Key], want.Value) {
				t.Fatalf("round %d is stored only in part: key %s is %q", stored, want.Key, got[want.Key])
			}
		}
	}
}

// healthy returns the bytes of a state file, and what it holds.
func healthy(t *testing.T) ([]byte, map[string][]byte) {
	dir := t.TempDir()
	s := must(store.Open(dir))
	defer s.Close()
	for range 2 { // so that the version before the last, which bbolt may fall back to, is the same
		if err := s.Apply(t.Context(), round(1)...); err != nil {
			t.Fatal(err)
		}
	}
	return must(os.ReadFile(filepath.Join(dir, "berth.db"))), must(s.List(t.Context(), "b"))
}

func folderWith(t *testing.T, file []byte) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "berth.db"), file, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// edited returns a bbolt file after one transaction.
func edited(t *testing.T, file []byte, edit func(*bolt.Tx) error) []byte {
	path := filepath.Join(folderWith(t, file), "berth.db")
	db := must(bolt.Open(path, 0o600, nil))
	if err := errors.Join(db.Update(edit), db.Close()); err != nil {
		t.Fatal(err)
	}
	return must(os.ReadFile(path))
}

func refused(t *testing.T, dir string, want error, advice string) {
	t.Helper()
	path := filepath.Join(dir, "berth.db")
	before := must(os.ReadFile(path))
	_, err := store.Open(dir)
	if !errors.Is(err, want) || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), advice) {
		t.Errorf("got %v, want %q with the path and %q", err, want, advice)
	}
	if !bytes.Equal(before, must(os.ReadFile(path))) {
		t.Error("the file was changed")
	}
}

func TestFilesThatAreNotOursToWriteAreRefusedAndLeftAlone(t *testing.T) {
	good, _ := healthy(t)
	format := func(text string) []byte {
		return edited(t, good, func(tx *bolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("format"), []byte(text)) })
	}
	refused(t, folderWith(t, format("2")), store.ErrNewer, "upgrade Berth")
	for name, file := range map[string][]byte{
		"text":          []byte("hello\n"),
		"zeros":         make([]byte, len(good)),
		"cut short":     good[:5*os.Getpagesize()],
		"cut in a page": good[:os.Getpagesize()+100],
		"odd format":    format("one"),
		"no data":       edited(t, good, func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte("data")) }),
		"another's": edited(t, nil, func(tx *bolt.Tx) error {
			_, err := tx.CreateBucket([]byte("theirs"))
			return err
		}),
	} {
		t.Run(name, func(t *testing.T) { refused(t, folderWith(t, file), store.ErrDamaged, "move it away") })
	}
}

func TestADamagedPageIsRefusedOrWasNotInUse(t *testing.T) {
	good, want := healthy(t)
	size, refusals := os.Getpagesize(), 0
	for start := 0; start < len(good); start += size {
		for _, fill := range []byte{0, 0xa5} {
			file := bytes.Clone(good)
			copy(file[start:], bytes.Repeat([]byte{fill}, size))
			dir := folderWith(t, file)
			if store.Check(dir) != nil {
				refusals++
				refused(t, dir, store.ErrDamaged, "restore it")
				continue
			}
			s := must(store.Open(dir))
			if diff := cmp.Diff(want, must(s.List(t.Context(), "b"))); diff != "" {
				t.Errorf("page %d of %#x passed, with other data:\n%s", start/size, fill, diff)
			}
			s.Close()
		}
	}
	if refusals == 0 {
		t.Error("no damage was noticed")
	}
}

func TestASecondBerthIsRefusedUntilTheFirstHasGone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := must(store.Open(dir))
	refused(t, dir, store.ErrLocked, "--state")
	first.Close()
	must(store.Open(dir)).Close()
}

func TestAFileThatWasOnlyBegunIsTakenAsNew(t *testing.T) {
	for _, file := range [][]byte{nil, edited(t, nil, func(*bolt.Tx) error { return nil })} {
		s := must(store.Open(folderWith(t, file)))
		if err := errors.Join(s.Apply(t.Context(), round(1)...), s.Close()); err != nil {
			t.Error(err)
		}
	}
}

func TestAFolderThatCannotBeMadeIsNotCalledDamage(t *testing.T) {
	_, err := store.Open(filepath.Join(folderWith(t, nil), "berth.db", "state"))
	if err == nil || errors.Is(err, store.ErrDamaged) || !strings.Contains(err.Error(), "--state") {
		t.Errorf("got %v", err)
	}
}

func TestCheckMakesNothing(t *testing.T) {
	dir := t.TempDir()
	if err := store.Check(filepath.Join(dir, "state")); err != nil || len(must(os.ReadDir(dir))) > 0 {
		t.Errorf("got %v, and %v", err, must(os.ReadDir(dir)))
	}
}

func TestTwoBackupsInOneFileAreRefused(t *testing.T) {
	const backup = `{"berth_state": 1, "buckets": {"drained": {"gpu": true}}}` + "\r\n"
	if b, err := store.ParseBackup([]byte(backup)); err != nil || b.Len() != 1 {
		t.Errorf("one gave %v, %v", b, err)
	}
	if _, err := store.ParseBackup([]byte(backup + backup)); !strings.Contains(fmt.Sprint(err), "keep only the one") {
		t.Errorf("two gave %v", err)
	}
}
