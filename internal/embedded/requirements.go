package embedded

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	tritonWheel = "nvidia-pytriton==0.7.0" // Triton 2.51
	numpyWheel  = "numpy==1.26.4"          // with numpy 2 that Triton loads models, but garbles their outputs
)

var packageName = regexp.MustCompile(`^([\w.-]+)\s*(?:$|[\[<>=!~;@(])`)

// pins returns Berth's own requirements, Triton first.
func pins(py python, with []string) []string {
	pins := []string{tritonWheel, numpyWheel}
	if slices.ContainsFunc(with, func(r string) bool { return nameOf(r) == "onnxruntime" || nameOf(r) == "onnxruntime-gpu" }) {
		return pins
	}
	name, version := "onnxruntime", "1.32.0"
	if py.CUDA > 0 {
		name = "onnxruntime-gpu[cuda,cudnn]"
	}
	switch {
	case py.Version == "3.10":
		version = "1.23.2" // the last for that Python
	case py.CUDA > 0 && py.CUDA < 13000:
		version = "1.26.0" // the last for CUDA 12
	}
	return append(pins, name+"=="+version)
}

func checkRequirements(with []string) error {
	for _, r := range with {
		if r = strings.TrimSpace(r); r == "" || r[0] == '-' {
			return fmt.Errorf("--with %q: give one package as pip names it, such as pillow or \"scipy<1.14\"; "+
				"pip's options come from its environment, such as PIP_INDEX_URL", r)
		}
	}
	return nil
}

// merge adds requirements to earlier ones; a package named again takes its new version.
func merge(earlier, added []string) []string {
	all := slices.Clone(earlier)
	for _, r := range added {
		// A path must still hold for a later install from another folder.
		if _, err := os.Stat(r); err == nil && isPath(r) {
			r, _ = filepath.Abs(r)
		}
		all = append(slices.DeleteFunc(all, func(old string) bool { return nameOf(old) == nameOf(r) }), r)
	}
	slices.Sort(all)
	return all
}

// isPath reports whether pip takes a requirement for a file or a folder, if there is one of that name.
func isPath(requirement string) bool {
	return strings.Contains(requirement, "/") || strings.HasPrefix(requirement, ".") || strings.HasSuffix(requirement, ".whl")
}

// isFolder reports whether a requirement is source code, which may have changed since it was last installed.
func isFolder(requirement string) bool {
	info, err := os.Stat(requirement)
	return err == nil && info.IsDir() && isPath(requirement)
}

// nameOf returns a requirement's normalised package name, or a path or URL as it is.
func nameOf(requirement string) string {
	match := packageName.FindStringSubmatch(strings.TrimSpace(requirement))
	if match == nil {
		return requirement
	}
	return strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(match[1]))
}
