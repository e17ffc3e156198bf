//go:build linux

package limits

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/berth-gateway/berth/internal/store"
	"github.com/berth-gateway/berth/test/rig"
)

func TestServeRefusesAStateFileThatItCannotTrustAndLeavesIt(t *testing.T) {
	repo := rig.NewRepository(t, plain)
	for name, c := range map[string]struct {
		spoil   func(path string) error
		phrases []string
	}{
		"cut short":   {func(path string) error { return os.Truncate(path, 9000) }, []string{"damaged", "backup"}},
		"overwritten": {func(path string) error { return os.WriteFile(path, bytes.Repeat([]byte("text"), 9000), 0o600) }, []string{"damaged", "backup"}},
		"newer":       {put("999", "format", "meta"), []string{"newer", "upgrade Berth"}},
		"bad record":  {put("{", "plain", "data", "settings"), []string{"damaged", "plain", "restore"}},
	} {
		t.Run(name, func(t *testing.T) {
			berth := rig.NewBerth(t, rig.BerthOptions{Repository: repo.Dir})
			fresh, err := store.Open(berth.State)
			rig.Check(t, err)
			path := filepath.Join(berth.State, "berth.db")
			rig.Check(t, errors.Join(fresh.Close(), c.spoil(path)))
			before, err := os.ReadFile(path)
			rig.Check(t, err)

			berth.Launch()
			if status := berth.Wait(); status <= 0 {
				t.Errorf("berth ended with status %d", status)
			}
			rig.Mentions(t, berth.Log(), c.phrases...)
			if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
				t.Error("the file has changed")
			}
		})
	}
}

// put sets a key in a bucket, or in a bucket within that.
func put(value, key string, buckets ...string) func(path string) error {
	return func(path string) error {
		db, err := bolt.Open(path, 0o600, nil)
		if err != nil {
			return err
		}
		defer db.Close()
		return db.Update(func(tx *bolt.Tx) (err error) {
			bucket := tx.Bucket([]byte(buckets[0]))
			for _, name := range buckets[1:] {
				if bucket, err = bucket.CreateBucketIfNotExists([]byte(name)); err != nil {
					return err
				}
			}
			return bucket.Put([]byte(key), []byte(value))
		})
	}
}
