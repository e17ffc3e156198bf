package fleet

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// The kernel cuts a process's name to 15 bytes.
const (
	serverName = "tritonserver"
	workerName = "triton_python_b"
)

// processTree answers questions about ancestry from /proc, reading each process once.
type processTree struct {
	server int // 0 takes any Triton for the server, as an attached one's pid is unknown
	known  map[int]lineage
}

func newProcessTree(server int) *processTree {
	return &processTree{server: server, known: map[int]lineage{}}
}

func (t *processTree) lineage(pid int) lineage {
	if l, ok := t.known[pid]; ok || pid <= 0 {
		return l
	}
	t.known[pid] = lineage{} // a reused pid could close a loop
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return lineage{}
	}
	stat, err := proc.Stat()
	if err != nil {
		return lineage{}
	}

	l := t.lineage(stat.PPID)
	l.identity = identity{pid, stat.Starttime}
	if pid == t.server || (t.server == 0 && stat.Comm == serverName) {
		l.inServer = true
	} else if l.inServer && l.model == "" && stat.Comm == workerName {
		if args, err := proc.CmdLine(); err == nil && len(args) > 1 {
			l.model = modelOf(args[1])
		}
	}
	t.known[pid] = l
	return l
}

// modelOf finds M in a worker's first argument, REPOSITORY/M/VERSION/FILE.
func modelOf(path string) string {
	parts := strings.Split(filepath.Dir(path), "/")
	for i := len(parts) - 1; i > 0; i-- {
		if _, err := strconv.ParseUint(parts[i], 10, 63); err == nil {
			return parts[i-1]
		}
	}
	return ""
}

func listProcesses() ([]int, error) {
	procs, err := procfs.AllProcs()
	pids := make([]int, len(procs))
	for i, p := range procs {
		pids[i] = p.PID
	}
	return pids, err
}

// residentBytes is a process's RAM, with shared pages divided among those who share them.
func residentBytes(pid int) int64 {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0 // it has just ended
	}
	if rollup, err := proc.ProcSMapsRollup(); err == nil {
		return int64(rollup.Pss)
	}
	stat, _ := proc.Stat()
	return int64(stat.ResidentMemory())
}
