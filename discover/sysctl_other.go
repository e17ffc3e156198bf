//go:build !darwin

package discover

func efficiencyCores() int { return 0 }

func appleSilicon() (chip string, wiredLimit int64, ok bool) { return "", 0, false }
