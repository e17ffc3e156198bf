package units

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestSizesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]int64{
		"8GiB": 8 << 30, "8 gib": 8 << 30, "8g": 8 << 30, "8Gi": 8 << 30, " 8\u00a0G ": 8 << 30,
		"8 GB": 8e9, "1.5kb": 1500, ".5MiB": 1 << 19, "2.TiB": 2 << 40, "1.1KiB": 1126,
		"0": 0, "0.0": 0, "7 bytes": 7, "9223372036854775807B": math.MaxInt64,
	} {
		if got, err := ParseBytes(text); got != want || err != nil {
			t.Errorf("%q: got %d, %v, want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"8": "write 8B, 8MiB or 8GiB", "8 gigs": "unknown unit", "8192PiB": "too large",
		"": "not a size", "-1GiB": "not a size", "1,5GiB": "not a size", "GiB": "not a size", "1e3MB": "not a size",
	} {
		if _, err := ParseBytes(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestDurationsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1 hour 30 min": 90 * time.Minute, "1.5H": 90 * time.Minute,
		"2 days": 48 * time.Hour, "250ms": 250 * time.Millisecond, "3µs": 3 * time.Microsecond, "0": 0, "1h0m0s": time.Hour,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"30": "write 30ms, 30s or 30m", "999999d": "too long",
		"": "not a duration", "-5s": "not a duration", "1h30": "not a duration", "1:30": "not a duration", "inf": "not a duration",
	} {
		if _, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestPrinting(t *testing.T) {
	for n, want := range map[int64]string{
		0: "0 B", 1023: "1023 B", 1024: "1 KiB", 1<<20 - 1: "1 MiB", 3 << 29: "1.5 GiB", -200 << 20: "-200 MiB", math.MaxInt64: "8 EiB",
	} {
		if got := Bytes(n); got != want {
			t.Errorf("%d: got %q, want %q", n, got, want)
		}
	}
	for d, want := range map[time.Duration]string{
		0: "0s", 250_400 * time.Microsecond: "250ms", 1540 * time.Millisecond: "1.5s", 59_990 * time.Millisecond: "1m",
		250 * time.Second: "4m10s", time.Hour - time.Millisecond: "1h", 51 * time.Hour: "2d3h",
	} {
		if got := Duration(d); got != want {
			t.Errorf("%d: got %q, want %q", d, got, want)
		}
	}
}

// What is printed can be pasted into a config file, and then means nearly the same.
func FuzzWhatIsPrintedReadsBack(f *testing.F) {
	for _, n := range []int64{0, 999, 1_500_000, 3 << 30, 1 << 50} {
		f.Add(n)
	}
	f.Fuzz(func(t *testing.T, n int64) {
		n &= 1<<59 - 1
		near := func(got int64, slack float64) bool { return math.Abs(float64(got-n)) <= 0.05*float64(n)+slack }
		if got, err := ParseBytes(Bytes(n)); err != nil || !near(got, 0) {
			t.Errorf("%d was printed as %q, and read as %d, %v", n, Bytes(n), got, err)
		}
		if got, err := ParseDuration(Duration(time.Duration(n))); err != nil || !near(int64(got), 1e6) {
			t.Errorf("%d was printed as %q, and read as %d, %v", n, Duration(time.Duration(n)), got, err)
		}
	})
}
