package discover

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

// Size is a number of bytes that may be unknown. The zero Size is unknown,
// which differs from KnownSize(0). In JSON an unknown Size is null.
type Size struct {
	plusOne uint64 // so that unknown is both the zero value and the lowest
}

// KnownSize returns the Size of n bytes. A negative n counts as zero.
func KnownSize(n int64) Size { return Size{uint64(max(n, 0)) + 1} }

// Known reports whether the size could be read.
func (s Size) Known() bool { return s.plusOne != 0 }

// Bytes returns the size, and whether it is known.
func (s Size) Bytes() (n int64, known bool) {
	if !s.Known() {
		return 0, false
	}
	return int64(s.plusOne - 1), true
}

// Equal reports whether both sizes are unknown, or both the same number.
func (s Size) Equal(t Size) bool { return s == t }

// String returns the size in binary units, such as "79.6 GiB", or "unknown".
func (s Size) String() string {
	n, known := s.Bytes()
	switch {
	case !known:
		return "unknown"
	case n >= gib:
		return fmt.Sprintf("%.1f GiB", float64(n)/gib)
	case n >= mib:
		return fmt.Sprintf("%.0f MiB", float64(n)/mib)
	}
	return fmt.Sprintf("%d B", n)
}

// MarshalJSON implements [json.Marshaler].
func (s Size) MarshalJSON() ([]byte, error) {
	if n, known := s.Bytes(); known {
		return strconv.AppendInt(nil, n, 10), nil
	}
	return []byte("null"), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Size) UnmarshalJSON(data []byte) error {
	var n *int64
	switch err := json.Unmarshal(data, &n); {
	case err != nil:
		return err
	case n == nil:
		*s = Size{}
	case *n < 0:
		return fmt.Errorf("size %d is negative; write null for an unknown size", *n)
	default:
		*s = KnownSize(*n)
	}
	return nil
}

// minus is unknown if either side is, and stops at zero.
func (s Size) minus(t Size) Size {
	if !s.Known() || !t.Known() {
		return Size{}
	}
	return Size{s.plusOne - min(s.plusOne, t.plusOne) + 1}
}

// sum is unknown if any part is, or if there are none.
func sum(parts []Size) (total Size) {
	for _, part := range parts {
		n, known := part.Bytes()
		if !known {
			return Size{}
		}
		have, _ := total.Bytes()
		total = KnownSize(have + n)
	}
	return total
}

// atMost caps s at a limit. An unknown limit is no limit.
func (s Size) atMost(limit Size) Size {
	if limit.Known() && limit.less(s) {
		return limit
	}
	return s
}

func (s Size) less(t Size) bool { return s.plusOne < t.plusOne }

// parseSize reads "81559 MiB", or a bare number of the given unit. Anything
// else, such as the tools' many spellings of N/A, is unknown.
func parseSize(text string, unit int64) Size {
	number, suffix, _ := strings.Cut(strings.TrimSpace(text), " ")
	if suffix != "" {
		unit = unitBytes(suffix)
	}
	f, err := strconv.ParseFloat(number, 64)
	f *= float64(unit)
	if err != nil || unit == 0 || math.IsNaN(f) || f < 0 || f >= 1<<62 {
		return Size{}
	}
	return KnownSize(int64(f))
}

// unitBytes is 0 for an unknown unit. Every tool read here means binary units,
// however it spells them.
func unitBytes(name string) int64 {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "b":
		return 1
	case "kb", "kib":
		return kib
	case "mb", "mib":
		return mib
	case "gb", "gib":
		return gib
	}
	return 0
}
