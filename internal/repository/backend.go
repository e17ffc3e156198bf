package repository

import (
	"slices"
	"strings"
)

// format is one kind of model that Triton knows by its platform or its file.
type format struct{ backend, platform, file string }

// formats is in the order in which Triton tries them.
var formats = []format{
	{"tensorflow", "tensorflow_savedmodel", "model.savedmodel"},
	{"tensorflow", "tensorflow_graphdef", "model.graphdef"},
	{"tensorrt", "tensorrt_plan", "model.plan"},
	{"onnxruntime", "onnxruntime_onnx", "model.onnx"},
	{"openvino", "", "model.xml"},
	{"pytorch", "pytorch_libtorch", "model.pt"},
	{"python", "", "model.py"},
}

func (m *Model) backend(t tree) string {
	c := m.Config.Proto()
	if c.GetPlatform() == "ensemble" || c.GetEnsembleScheduling() != nil {
		return "ensemble"
	}
	if c.GetBackend() != "" {
		return c.GetBackend()
	}
	files := []string{c.GetDefaultModelFilename()}
	if files[0] == "" && len(m.Versions) > 0 {
		files = t.names(m.Versions[0])
	}
	for _, f := range formats {
		if c.GetPlatform() == "" && slices.Contains(files, f.file) || c.GetPlatform() != "" && c.GetPlatform() == f.platform {
			return f.backend
		}
	}
	// Triton's last resort is a name of the form model.BACKEND.
	if _, backend, ok := strings.Cut(m.Name, "."); ok && m.Config != nil && c.GetPlatform() == "" && c.GetDefaultModelFilename() == "" {
		return backend
	}
	return ""
}

// modelFiles lists the names of which each version needs one; nil if that is not known.
func (m *Model) modelFiles() []string {
	c := m.Config.Proto()
	var files []string
	for _, f := range formats {
		if f.backend == m.Backend {
			files = append(files, f.file)
		}
	}
	switch {
	case files == nil:
	case m.Backend != "python" && (len(c.GetCcModelFilenames()) > 0 || c.GetRuntime() != ""):
		return nil
	case c.GetDefaultModelFilename() != "":
		return []string{c.GetDefaultModelFilename()}
	case m.Backend == "openvino": // it also reads other frameworks' files
		return nil
	case m.Backend == "pytorch":
		return append(files, "model.py", "model.pt2")
	}
	return files
}

// runsInPython includes ONNX models, since the embedded Triton runs them so.
func (m *Model) runsInPython() bool {
	return slices.Contains([]string{"python", "onnxruntime", "vllm"}, m.Backend) || strings.HasSuffix(m.Config.Proto().GetRuntime(), ".py")
}
