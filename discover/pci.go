package discover

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The domain has up to eight digits, and AMD's OpenCL sign-extends the bus.
var pciPattern = regexp.MustCompile(`(?i)(?:([0-9a-f]{4,8}):)?(?:ffffff)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f])\b`)

// parsePCI finds a PCI address in text, and spells it as sysfs does.
func parsePCI(text string) string {
	m := pciPattern.FindStringSubmatch(text)
	if m == nil {
		return ""
	}
	domain, _ := strconv.ParseUint(cmp.Or(m[1], "0"), 16, 32)
	return fmt.Sprintf("%04x:%s", domain, strings.ToLower(m[2]))
}

// comparePCI orders addresses, with longer domains and then missing addresses last.
func comparePCI(a, b string) int {
	if a == "" || b == "" {
		return cmp.Compare(len(b), len(a))
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// pciID joins a vendor and a device number, both in hex, as "1002:740f".
func pciID(vendor, device string) string {
	v, d := parseHex(vendor), parseHex(device)
	if v == 0 || d == 0 {
		return ""
	}
	return fmt.Sprintf("%04x:%04x", v, d)
}

func vendorOfPCI(hex string) string {
	switch parseHex(hex) {
	case 0x10de:
		return VendorNVIDIA
	case 0x1002:
		return VendorAMD
	case 0x8086:
		return VendorIntel
	}
	return ""
}

// parseHex reads hex with or without 0x. Anything else is 0.
func parseHex(text string) uint64 {
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text), "0x"), 16, 64)
	if err != nil {
		return 0
	}
	return n
}
