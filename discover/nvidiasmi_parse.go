package discover

import (
	"cmp"
	"encoding/xml"
	"regexp"
	"strings"
)

// parseNvidiaSMI reads any of nvidia-smi's three formats.
func parseNvidiaSMI(text string) (boards []board, ok bool) {
	if at := strings.Index(text, "<nvidia_smi_log"); at >= 0 {
		return parseSMIXML(text[at:])
	}
	if table, ok := parseCSV(text, smiColumns...); ok {
		return smiCSVBoards(table), true
	}
	boards = parseSMIList(text)
	return boards, len(boards) > 0
}

var smiColumns = []string{"index", "uuid", "name", "pci.bus_id", "memory.total", "memory.free"}

func smiCSVBoards(table csvTable) []board {
	boards := make([]board, len(table.rows))
	for i, row := range table.rows {
		b := board{
			index:   i,
			uuid:    smiUUID(row["uuid"]),
			name:    stated(row["name"]),
			pci:     parsePCI(row["pci.bus_id"]),
			compute: leadingVersion(row["compute_cap"]),
			driver:  cmp.Or(leadingVersion(row["driver_version"]), leadingVersion(row["kmd_version"])),
			migOn:   row["mig.mode.current"] == "Enabled",
		}
		if n, ok := parseIndex(row["index"]); ok {
			b.index = n
		}
		b.setMemory(smiMemory{row["memory.total"], row["memory.reserved"], row["memory.used"], row["memory.free"]})
		boards[i] = b
	}
	return boards
}

type smiMemory struct {
	Total    string `xml:"total"`
	Reserved string `xml:"reserved"`
	Used     string `xml:"used"`
	Free     string `xml:"free"`
}

// free is as printed, where it is: total less used would count the driver's reserve.
func (m smiMemory) free() Size {
	if m.Free != "" {
		return parseSize(m.Free, mib)
	}
	reserved := cmp.Or(parseSize(m.Reserved, mib), KnownSize(0))
	return parseSize(m.Total, mib).minus(parseSize(m.Used, mib)).minus(reserved)
}

func (b *board) setMemory(m smiMemory) {
	b.total, b.free = parseSize(m.Total, mib), m.free()
	if !b.free.Known() {
		b.fault = strings.Trim(cmp.Or(m.Free, m.Total), "[] \t\r\n")
	}
}

type smiXMLBoard struct {
	BusID     string    `xml:"id,attr"`
	Name      string    `xml:"product_name"`
	UUID      string    `xml:"uuid"`
	MIG       string    `xml:"mig_mode>current_mig"`
	Memory    smiMemory `xml:"fb_memory_usage"`
	Instances []struct {
		Index       string    `xml:"index"`
		GPUInstance string    `xml:"gpu_instance_id"`
		ComputeID   string    `xml:"compute_instance_id"`
		Memory      smiMemory `xml:"fb_memory_usage"`
	} `xml:"mig_devices>mig_device"`
}

// Process names are printed unescaped, so any user's could spoil the document.
var processName = regexp.MustCompile(`(?s)<process_name>.*?</process_name>`)

func parseSMIXML(text string) ([]board, bool) {
	var log struct {
		Driver string        `xml:"driver_version"`
		KMD    string        `xml:"kmd_version"`
		Boards []smiXMLBoard `xml:"gpu"`
	}
	dec := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(processName.ReplaceAllString(text, ""), "?")))
	dec.Strict = false
	if dec.Decode(&log) != nil {
		return nil, false
	}
	boards := make([]board, len(log.Boards))
	for i, x := range log.Boards {
		b := board{
			index: i, uuid: smiUUID(x.UUID), name: stated(x.Name), pci: parsePCI(x.BusID),
			driver: cmp.Or(leadingVersion(log.Driver), leadingVersion(log.KMD)),
			migOn:  stated(x.MIG) == "Enabled" || len(x.Instances) > 0,
		}
		b.setMemory(x.Memory)
		for _, m := range x.Instances {
			n, _ := parseIndex(m.Index)
			b.instances = append(b.instances, migInstance{
				index: n, gpuInstance: stated(m.GPUInstance), computeID: stated(m.ComputeID),
				total: parseSize(m.Memory.Total, mib), free: m.Memory.free(),
			})
		}
		boards[i] = b
	}
	return boards, true
}

var (
	listedBoard    = regexp.MustCompile(`^GPU (\d+): (.*) \(UUID: (.*)\)$`)
	listedInstance = regexp.MustCompile(`^MIG\s+(\S+)\s+Device\s+(\d+):\s+\(UUID: (.*)\)$`)
	versionPattern = regexp.MustCompile(`^\d+(\.\d+)*`)
)

func parseSMIList(text string) []board {
	var boards []board
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if m := listedBoard.FindStringSubmatch(line); m != nil {
			n, _ := parseIndex(m[1])
			boards = append(boards, board{index: n, name: stated(m[2]), uuid: smiUUID(m[3])})
		} else if m := listedInstance.FindStringSubmatch(line); m != nil && len(boards) > 0 {
			n, _ := parseIndex(m[2])
			b := &boards[len(boards)-1]
			b.migOn = true
			b.instances = append(b.instances, migInstance{index: n, profile: m[1], uuid: smiUUID(m[3])})
		}
	}
	return boards
}

// smiUUID drops placeholders, which XML prints as bare phrases.
func smiUUID(text string) string {
	if text = stated(text); strings.Contains(text, " ") {
		return ""
	}
	return text
}

// leadingVersion drops placeholders, and the notices that drivers append.
func leadingVersion(text string) string { return versionPattern.FindString(strings.TrimSpace(text)) }
