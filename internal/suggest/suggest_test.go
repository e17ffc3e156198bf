package suggest

import "testing"

func TestNearest(t *testing.T) {
	known := []string{"repository", "min_replicas", "max_replicas", "ResNet-50", "log"}
	for word, want := range map[string]string{
		"repositroy": "repository", "repo": "repository", "maxReplicas": "max_replicas", "resnet50": "ResNet-50",
		"x": "", "banana": "", "": "",
	} {
		if got, near := Nearest(word, known); near != (want != "") || near && got != want {
			t.Errorf("%q: got %q, %v, want %q", word, got, near, want)
		}
	}
	if _, near := Nearest("word", nil); near {
		t.Error("a word is near to nothing")
	}
}
