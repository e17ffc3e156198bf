//go:build nonvml || !(linux || windows) || !(amd64 || arm64)

package discover

const nvmlFile = "libnvidia-ml.so.1"

func openLibrary(string) (binder, error) { return nil, errAbsent }
