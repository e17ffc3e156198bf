package store

import (
	"context"
	"fmt"

	bolt "go.etcd.io/bbolt"
)

// boltStore keeps callers' buckets inside dataBucket, so that none can clash with metaBucket.
type boltStore struct{ db *bolt.DB }

const (
	dataBucket = "data"
	metaBucket = "meta"
)

func (s boltStore) List(ctx context.Context, bucket string) (map[string][]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	err := s.db.View(func(tx *bolt.Tx) error {
		b := tx.Bucket([]byte(dataBucket)).Bucket([]byte(bucket))
		if b == nil {
			return nil
		}
		return b.ForEach(func(k, v []byte) error {
			values[string(k)] = append([]byte{}, v...)
			return nil
		})
	})
	if err != nil {
		return nil, fmt.Errorf("read the stored %s: %w", bucket, err)
	}
	return values, nil
}

func (s boltStore) Apply(ctx context.Context, changes ...Change) error {
	if err := ctx.Err(); err != nil || len(changes) == 0 {
		return err
	}
	err := s.db.Update(func(tx *bolt.Tx) error {
		for _, c := range changes {
			if err := apply(tx.Bucket([]byte(dataBucket)), c); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("store the state: %w", err)
	}
	return nil
}

func apply(data *bolt.Bucket, c Change) error {
	if err := c.Check(); err != nil {
		return err
	}
	b, err := data.CreateBucketIfNotExists([]byte(c.Bucket))
	if err != nil {
		return err
	}
	if c.Value == nil {
		return b.Delete([]byte(c.Key))
	}
	return b.Put([]byte(c.Key), c.Value)
}

func (s boltStore) Buckets(context.Context) (names []string, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(dataBucket)).ForEachBucket(func(name []byte) error {
			names = append(names, string(name))
			return nil
		})
	})
	return names, err
}

func (s boltStore) Close() error { return s.db.Close() }
