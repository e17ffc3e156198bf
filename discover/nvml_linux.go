//go:build !nonvml && (amd64 || arm64)

package discover

import (
	"runtime"

	"github.com/ebitengine/purego"
)

const nvmlFile = "libnvidia-ml.so.1"

// openLibrary loads a library for the life of the process: NVML's threads may
// outlive its shutdown, so unloading it is not safe.
func openLibrary(path string) (binder, error) {
	runtime.LockOSThread() // the reason for a failure is kept by thread
	defer runtime.UnlockOSThread()
	lib, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	return func(fn any, symbol string) bool {
		address, err := purego.Dlsym(lib, symbol)
		if err == nil {
			purego.RegisterFunc(fn, address)
		}
		return err == nil
	}, nil
}
