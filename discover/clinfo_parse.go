package discover

import (
	"regexp"
	"strconv"
	"strings"
)

// clPlatform holds each device's properties as text, under OpenCL's names.
type clPlatform struct {
	name, version string
	devices       []map[string]string
}

// parseClinfo reads the JSON, the raw format or the short list.
func parseClinfo(text string) (platforms []clPlatform, ok bool) {
	if root, ok := parseJSON(text); ok {
		return parseClinfoJSON(root), root.has("platforms")
	}
	if platforms = parseClinfoRaw(text); len(platforms) == 0 {
		platforms = parseClinfoList(text)
	}
	return platforms, len(platforms) > 0 || clNoPlatforms.MatchString(text)
}

func parseClinfoJSON(root node) (platforms []clPlatform) {
	devices := root.get("devices").items()
	for i, n := range root.get("platforms").items() {
		p := clPlatform{name: n.get("CL_PLATFORM_NAME").text(), version: n.get("CL_PLATFORM_VERSION").text()}
		if i < len(devices) {
			for _, d := range devices[i].get("online").items() {
				p.devices = append(p.devices, clProperties(d))
			}
		}
		platforms = append(platforms, p)
	}
	return platforms
}

// clProperties spells a device's JSON the way the raw format does.
func clProperties(d node) map[string]string {
	props := make(map[string]string)
	for key := range d.fields() {
		props[key] = d.get(key).text()
		if items := d.get(key).items(); len(items) > 0 {
			props[key] = items[0].text()
		}
	}
	bits, _ := strconv.Atoi(d.get("CL_DEVICE_TYPE", "raw").text())
	for i, kind := range []string{"CPU", "GPU", "ACCELERATOR"} {
		if bits&(2<<i) != 0 {
			props["CL_DEVICE_TYPE"] += " CL_DEVICE_TYPE_" + kind
		}
	}
	return props
}

var (
	clNoPlatforms  = regexp.MustCompile(`(?m)^#PLATFORMS\s+0\s*$`)
	clRawLine      = regexp.MustCompile(`^\[[^/\]]*/\s*(\*|\d+)\]\s+(CL_\w+)\s+(.*)$`)
	clListPlatform = regexp.MustCompile(`^Platform #\d+: (.*)$`)
	clListDevice   = regexp.MustCompile(`-- Device #\d+: (.*)$`)
)

// parseClinfoRaw goes by the order of the lines, as two platforms can share a tag.
func parseClinfoRaw(text string) (platforms []clPlatform) {
	var last string // the device number on the line before
	for line := range strings.Lines(text) {
		m := clRawLine.FindStringSubmatch(strings.TrimSpace(line))
		switch {
		case m == nil:
			continue
		case m[2] == "CL_PLATFORM_NAME":
			platforms = append(platforms, clPlatform{name: m[3]})
		case m[1] != "*" && len(platforms) > 0:
			p := &platforms[len(platforms)-1]
			if m[1] != last || len(p.devices) == 0 {
				p.devices = append(p.devices, make(map[string]string))
			}
			p.devices[len(p.devices)-1][m[2]] = stated(m[3])
		}
		last = m[1]
	}
	return platforms
}

func parseClinfoList(text string) (platforms []clPlatform) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if m := clListPlatform.FindStringSubmatch(line); m != nil {
			platforms = append(platforms, clPlatform{name: m[1]})
		} else if m := clListDevice.FindStringSubmatch(line); m != nil && len(platforms) > 0 {
			p := &platforms[len(platforms)-1]
			p.devices = append(p.devices, map[string]string{"CL_DEVICE_NAME": m[1]})
		}
	}
	return platforms
}
