package store

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime/debug"
	"strconv"

	bolt "go.etcd.io/bbolt"
)

// verify reads a whole file without writing to it. On a damaged page bbolt panics
// or faults, and that must happen here rather than while serving.
func verify(path string) (err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, ReadOnly: true, PreLoadFreelist: true})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(verifyPages)
}

func verifyPages(tx *bolt.Tx) error {
	// Its size counts only now, with the lock held.
	if info, err := os.Stat(tx.DB().Path()); err != nil {
		return err
	} else if tx.Size() > info.Size() {
		return errors.New("it is cut short")
	}
	if first, _ := tx.Cursor().First(); first != nil { // or a Berth died before it could stamp the file
		if err := checkFormat(tx); err != nil {
			return err
		}
		if err := touch(tx.Bucket([]byte(dataBucket))); err != nil {
			return err
		}
	}
	// A wrong list of free pages would let the next write destroy good ones.
	var first error
	for err := range tx.Check() {
		first = cmp.Or(first, err)
	}
	return first
}

func checkFormat(tx *bolt.Tx) error {
	meta := tx.Bucket([]byte(metaBucket))
	if meta == nil {
		return errors.New("it has no format version")
	}
	found, err := strconv.Atoi(string(meta.Get([]byte(formatKey))))
	switch {
	case err != nil:
		return errors.New("its format version is unreadable")
	case found > Format:
		return fmt.Errorf("%w (format %d; this one reads %d)", ErrNewer, found, Format)
	case tx.Bucket([]byte(dataBucket)) == nil:
		return errors.New("its data is missing")
	}
	return nil
}

// touch reads every byte of a bucket and of those in it.
func touch(b *bolt.Bucket) error {
	return b.ForEach(func(k, v []byte) error {
		if inner := b.Bucket(k); inner != nil {
			return touch(inner)
		}
		_ = crc32.ChecksumIEEE(v)
		return nil
	})
}
