//go:build !nonvml && (amd64 || arm64)

package discover

import (
	"github.com/ebitengine/purego"
	"golang.org/x/sys/windows"
)

const nvmlFile = "nvml.dll"

// openLibrary loads a library for the life of the process, and never from the
// working directory.
func openLibrary(path string) (binder, error) {
	lib, err := windows.LoadLibraryEx(path, 0, windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if err != nil {
		return nil, err
	}
	return func(fn any, symbol string) bool {
		address, err := windows.GetProcAddress(lib, symbol)
		if err == nil {
			purego.RegisterFunc(fn, address)
		}
		return err == nil
	}, nil
}
