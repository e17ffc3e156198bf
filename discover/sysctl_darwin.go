package discover

import "golang.org/x/sys/unix"

func efficiencyCores() int {
	n, _ := unix.SysctlUint32("hw.perflevel1.physicalcpu")
	return int(n)
}

// appleSilicon asks the hardware, as an amd64 build may be running under Rosetta.
func appleSilicon() (chip string, wiredLimit int64, ok bool) {
	arm, _ := unix.SysctlUint32("hw.optional.arm64")
	chip, _ = unix.Sysctl("machdep.cpu.brand_string")
	limit, _ := unix.SysctlUint32("iogpu.wired_limit_mb")
	return chip, int64(limit) * mib, arm == 1
}
