package discover

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// hideCUDA applies CUDA_VISIBLE_DEVICES. Numbers are taken in PCI order: CUDA's
// own default, fastest first, is the same on a host whose boards are alike.
func (h *host) hideCUDA(devices []device) {
	const key = "CUDA_VISIBLE_DEVICES"
	value, set := h.lookupEnv(key)
	if !set {
		return
	}
	all := pick(devices, func(d *device) bool { return d.Library == LibraryCUDA })
	var shown []*device
	for entry := range strings.SplitSeq(value, ",") {
		d := findCUDA(all, strings.TrimSpace(entry))
		if d == nil {
			break
		}
		if slices.Contains(shown, d) {
			shown = nil
			break
		}
		shown = append(shown, d)
	}
	hideRest(all, shown, key, value)
}

func findCUDA(all []*device, entry string) *device {
	if n, ok := parseIndex(entry); ok {
		return first(all, func(d *device) bool { return d.Index == n })
	}
	if !isRuntimeUUID(entry) {
		return nil
	}
	return only(all, func(d *device) bool { return hasPrefixFold(d.ID, entry) })
}

func hideRest(all, shown []*device, key, value string) {
	for _, d := range all {
		if !slices.Contains(shown, d) && d.reason == "" {
			d.reason = fmt.Sprintf("hidden by %s=%q", key, value)
		}
	}
}

func parseIndex(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 16)
	return int(n), err == nil
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func pick(devices []device, match func(*device) bool) (picked []*device) {
	for i := range devices {
		if match(&devices[i]) {
			picked = append(picked, &devices[i])
		}
	}
	return picked
}

func first(devices []*device, match func(*device) bool) *device {
	if i := slices.IndexFunc(devices, match); i >= 0 {
		return devices[i]
	}
	return nil
}

// only returns the device that matches, or nil if none or several do.
func only(devices []*device, match func(*device) bool) *device {
	i := slices.IndexFunc(devices, match)
	if i < 0 || slices.ContainsFunc(devices[i+1:], match) {
		return nil
	}
	return devices[i]
}
