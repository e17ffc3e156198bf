package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	fileName  = "berth.db"
	formatKey = "format"

	// format goes up when an older Berth would misread what this one writes.
	format = 1

	// lockWait lets a Berth that was just killed finish dying.
	lockWait = time.Second
)

// Reasons for which Open refuses a file. It leaves such a file as it is.
var (
	ErrLocked  = errors.New("in use by another Berth")
	ErrNewer   = errors.New("written by a newer Berth")
	ErrDamaged = errors.New("damaged, or not Berth's")
)

// Open opens the store in dir, and makes both if they are missing.
func Open(dir string) (Store, error) {
	db, err := open(filepath.Join(dir, fileName))
	if err != nil {
		return nil, advise(dir, err)
	}
	return boltStore{db}, nil
}

// Check returns the error with which Open would refuse a file in dir. It writes nothing.
func Check(dir string) error { return advise(dir, verify(filepath.Join(dir, fileName))) }

func advise(dir string, err error) error {
	path := filepath.Join(dir, fileName)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("state file %s is %w; stop that one, or give this one its own folder with --state", path, ErrLocked)
	case errors.Is(err, ErrNewer):
		return fmt.Errorf("state file %s was %w; upgrade Berth, or choose another folder with --state", path, err)
	case errors.As(err, new(*fs.PathError)), errors.As(err, new(syscall.Errno)): // such as a full disk, or no file locks
		return fmt.Errorf("cannot keep state in %s: %w; choose a folder that Berth can write to with --state", dir, err)
	}
	return fmt.Errorf("state file %s is %w (%w); restore it from a backup, or move it away to start without stored settings and footprints",
		path, ErrDamaged, err)
}

func open(path string) (*bolt.DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	if err := verify(path); err != nil {
		return nil, err
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait})
	if err != nil {
		return nil, err
	}
	if err := db.Update(stamp); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// stamp makes a new file Berth's.
func stamp(tx *bolt.Tx) error {
	if _, err := tx.CreateBucketIfNotExists([]byte(dataBucket)); err != nil {
		return err
	}
	meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
	if err != nil {
		return err
	}
	return meta.Put([]byte(formatKey), []byte(strconv.Itoa(format)))
}

// verify reads a whole file without writing to it. On a damaged page bbolt panics
// or faults, and that must happen here rather than while serving.
func verify(path string) (err error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	} else if err != nil {
		return err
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
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return errors.New("it is cut short")
		}
		if first, _ := tx.Cursor().First(); first == nil {
			return nil // a Berth died before it could stamp the file
		}
		if err := checkFormat(tx); err != nil {
			return err
		}
		return touch(tx.Bucket([]byte(dataBucket)))
	})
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
	case found > format:
		return fmt.Errorf("%w (format %d; this one reads %d)", ErrNewer, found, format)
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
