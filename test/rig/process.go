//go:build linux

package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Process identifies one process, even after its id has gone to another.
type Process struct {
	PID     int
	Name    string
	parent  int
	started int64
}

// Alive reports whether the process has not ended.
func (p Process) Alive() bool {
	now, ok := lookUp(p.PID)
	return ok && now.started == p.started
}

// Descendants returns the live processes below pid, children first.
func Descendants(pid int) []Process {
	children := map[int][]Process{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		id, _ := strconv.Atoi(filepath.Base(dir))
		if p, ok := lookUp(id); ok {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	all := children[pid]
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i].PID]...)
	}
	return all
}

func lookUp(pid int) (p Process, alive bool) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	stat := string(text)
	end := strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[end+1:])
	if len(fields) < 20 || fields[0] == "Z" {
		return p, false
	}
	p = Process{PID: pid, Name: stat[strings.IndexByte(stat, '(')+1 : end]}
	p.parent, _ = strconv.Atoi(fields[1])
	p.started, _ = strconv.ParseInt(fields[19], 10, 64)
	return p, true
}
