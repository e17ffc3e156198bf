package repository

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// files maps paths to contents. A path that ends in a slash is a folder, and
// contents that start with "-> " make a link.
type files map[string]string

func (f files) writeTo(t testing.TB, dir string) string {
	t.Helper()
	for name, text := range f {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			must(t, os.Symlink(target, path+".new"))
			must(t, os.Rename(path+".new", path))
		} else if strings.HasSuffix(name, "/") {
			must(t, os.MkdirAll(path, 0o755))
		} else {
			must(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return dir
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dirs ...string) *Repository {
	t.Helper()
	r, err := Open(dirs, "")
	must(t, err)
	return r
}

func only(t *testing.T, f files) Model {
	t.Helper()
	models := open(t, f.writeTo(t, t.TempDir())).Models()
	if len(models) != 1 {
		t.Fatalf("got %d models, want 1", len(models))
	}
	return models[0]
}

func names(r *Repository) (names []string) {
	for _, m := range r.Models() {
		names = append(names, m.Name)
	}
	return names
}

func TestSoundModels(t *testing.T) {
	versions := func(policy string) files {
		return files{"m/config.pbtxt": policy, "m/1/model.py": "", "m/2/model.py": "", "m/10/model.py": "", "m/011/model.py": ""}
	}
	for name, tc := range map[string]struct {
		files             files
		backend, versions string
	}{
		"by file":     {files{"m/1/model.onnx": "x"}, "onnxruntime", "1"},
		"by folder":   {files{"m/1/model.savedmodel/saved_model.pb": "x"}, "tensorflow", "1"},
		"by platform": {files{"m/config.pbtxt": `platform: "tensorrt_plan"`, "m/0/model.plan": "x"}, "tensorrt", "0"},
		"by name":     {files{"m.identity/config.pbtxt": "", "m.identity/1/": ""}, "identity", "1"},
		"own file":    {files{"m/config.pbtxt": `backend: "python" default_model_filename: "a.py"`, "m/1/a.py": ""}, "python", "1"},
		"no file":     {files{"m x/config.pbtxt": `backend: "identity"`, "m x/1/": ""}, "identity", "1"},
		"ensemble":    {files{"m/config.pbtxt": `platform: "ensemble"`, "m/1/.gitkeep": ""}, "ensemble", "1"},
		"link loop":   {files{"m/1/model.py": "", "m/1/up": "-> .."}, "python", "1"},
		"latest":      {versions(""), "python", "10"},
		"latest two":  {versions("version_policy { latest { num_versions: 2 } }"), "python", "2 10"},
		"all":         {versions("version_policy { all {} }"), "python", "1 2 10"},
		"specific":    {versions("version_policy { specific { versions: [2, 1, 7] } }"), "python", "1 2"},
	} {
		m := only(t, tc.files)
		if m.Problem != nil || m.Override || m.Backend != tc.backend || strings.Join(m.Versions, " ") != tc.versions {
			t.Errorf("%s: got %+v", name, m)
		}
	}
}

func TestProblemsNameCauseAndFix(t *testing.T) {
	for want, f := range map[string]files{
		"m/config.pbtxt:2:":                       {"m/config.pbtxt": "backend: \"python\"\nmax_batch_size: many", "m/1/model.py": ""},
		`name: "n", but the folder is "m"`:        {"m/config.pbtxt": `name: "n"`, "m/1/model.py": ""},
		"no version folder (it holds model.onnx)": {"m/model.onnx": "x"},
		"no version folder (it holds 01, v1)":     {"m/01/model.py": "", "m/v1/model.py": ""},
		"even an ensemble needs":                  {"m/config.pbtxt": `platform: "ensemble"`},
		"versions [1], but its version_policy":    {"m/config.pbtxt": "version_policy { specific { versions: 2 } }", "m/1/model.py": ""},
		"m/1 has no model.py (it holds Model.py)": {"m/config.pbtxt": `backend: "python"`, "m/1/Model.py": ""},
		"m/2 has no model.onnx (it is empty)":     {"m/config.pbtxt": `backend: "onnxruntime"`, "m/1/model.onnx": "x", "m/2/": ""},
		"its backend (it holds net.onnx)":         {"m.v2/1/net.onnx": "x"},
		"has a space in it":                       {"m x/1/model.py": ""},
		"has '(' in it":                           {"m(1)/1/model.onnx": "x"},
		"check any link":                          {"m/1/model.onnx": "-> gone"},
		"git lfs pull":                            {"m/1/model.onnx": "version https://git-lfs.github.com/spec/v1\n"},
	} {
		if m := only(t, f); m.Problem == nil || !strings.Contains(m.Problem.Error(), want) {
			t.Errorf("got %v, want %q", m.Problem, want)
		}
	}
}

func TestANameInTwoRepositoriesIsAProblem(t *testing.T) {
	a := files{"m/1/model.py": "", "a/1/model.py": ""}.writeTo(t, t.TempDir())
	b := files{"m/1/model.py": ""}.writeTo(t, t.TempDir())
	r := open(t, a, "s3://bucket/models", b)
	if m, _ := r.Lookup("m"); m.Problem == nil || !strings.Contains(m.Problem.Error(), b) {
		t.Errorf("got %v", m.Problem)
	}
	if m, ok := r.Lookup("a"); !ok || m.Problem != nil {
		t.Errorf("the other model: %v, %v", ok, m.Problem)
	}
}

func TestAConfigThatTritonCannotReadIsSentAsAnOverride(t *testing.T) {
	const text = "max_batch_size: 8\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	must(t, err)
	for saved, want := range map[string]bool{text: false, "\ufeff" + text: true, utf16: true, `{"max_batch_size": 8}`: true} {
		m := only(t, files{"m/config.pbtxt": saved, "m/1/model.py": ""})
		if m.Problem != nil || m.Override != want || m.Config.Proto().GetMaxBatchSize() != 8 {
			t.Errorf("%q: got %+v", saved, m)
		}
	}
}

func TestANamedConfigIsPreferred(t *testing.T) {
	dir := files{
		"a/config.pbtxt": "max_batch_size: 1", "a/configs/big.pbtxt": "max_batch_size: 2", "a/1/model.py": "",
		"b/config.pbtxt": "max_batch_size: 3", "b/1/model.py": "",
	}.writeTo(t, t.TempDir())
	r, err := Open([]string{dir}, "big")
	must(t, err)
	if m := r.Models(); m[0].Config.Proto().GetMaxBatchSize() != 2 || m[1].Config.Proto().GetMaxBatchSize() != 3 {
		t.Errorf("got %v and %v", m[0].Config.Proto(), m[1].Config.Proto())
	}
}

func TestFileBytesCountWhatWouldLoad(t *testing.T) {
	m := only(t, files{
		"m/1/model.py": "unselected", "m/2/model.py": "1", "m/2/weights": "-> ../../blob", "blob": "22",
		"m/vocab/words": "4444", "m/2/__pycache__/model.pyc": "cache", "m/.git/pack": "history",
	})
	if m.FileBytes != 7 {
		t.Errorf("got %d, want 7", m.FileBytes)
	}
}

func TestRevisionFollowsTheModelAlone(t *testing.T) {
	dir := files{"m/config.pbtxt": "max_batch_size: 1", "m/1/model.py": "a"}.writeTo(t, t.TempDir())
	revision := func() string { return open(t, dir).Models()[0].Revision }
	first := revision()
	files{"m/1/__pycache__/model.pyc": "x", "m/.config.pbtxt.swp": "x"}.writeTo(t, dir)
	must(t, os.Chtimes(dir+"/m/config.pbtxt", time.Time{}, time.Unix(1, 0)))
	if revision() != first {
		t.Error("litter or a touched config changed the revision")
	}
	files{"m/config.pbtxt": "max_batch_size: 2"}.writeTo(t, dir)
	second := revision()
	must(t, os.Chtimes(dir+"/m/1/model.py", time.Time{}, time.Unix(1, 0)))
	if second == first || revision() == second {
		t.Error("a changed config or file kept the revision")
	}
}

func TestOnlyVisibleFoldersAreModels(t *testing.T) {
	outer := files{
		"repo/b/1/model.py": "", "repo/a": "-> b", "repo/.git/1/": "", "repo/README": "", "repo/lost+found/": "",
		"repo/dangling": "-> gone", "outside/1/model.py": "",
	}.writeTo(t, t.TempDir())
	r := open(t, outer+"/repo")
	if diff := cmp.Diff([]string{"a", "b"}, names(r)); diff != "" {
		t.Error(diff)
	}
	for _, name := range []string{".git", "README", "dangling", "nope"} {
		if _, ok := r.Lookup(name); ok {
			t.Errorf("found %q", name)
		}
	}
	for _, name := range []string{"", " ", ".", "..", "../outside", "b/", `b\`, "b/1", "b\x00", "b\n", "\xff", strings.Repeat("b", 256)} {
		if _, ok := r.Lookup(name); ok || CheckName(name) == nil {
			t.Errorf("%q passed", name)
		}
	}
	for _, name := range []string{"ResNet-50.v2", "a+b", "007", "模型", "a..b"} {
		must(t, CheckName(name))
	}
}

func TestARepositoryWithoutModelsSaysWhy(t *testing.T) {
	for want, f := range map[string]files{
		"such as my_model/1/model.onnx": {"README": ""},
		"itself a model":                {"1/model.onnx": "x"},
		"one level down":                {"models/m/1/model.py": ""},
	} {
		err := open(t, f.writeTo(t, t.TempDir())).Check()
		if !errors.Is(err, ErrEmpty) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	dir := files{"1/1/model.py": "", "file": ""}.writeTo(t, t.TempDir())
	must(t, open(t, dir).Check())
	for path, want := range map[string]string{"nope": "does not exist", "file": "is a file"} {
		if _, err := Open([]string{filepath.Join(dir, path)}, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestInPlaceLooksOnlyAtTheModelFilesOfItsVersions(t *testing.T) {
	dir := files{"m/config.pbtxt": `backend: "python"`, "m/1/model.py": "pass"}.writeTo(t, t.TempDir())
	r, err := Open([]string{dir}, "")
	must(t, err)
	m, _ := r.Lookup("m")
	files{"m/config.pbtxt": "{{", "m/2/": ""}.writeTo(t, dir)
	if !r.InPlace(m) {
		t.Error("a bad config and an empty new version count as a missing file")
	}
	must(t, os.Remove(filepath.Join(dir, "m/1/model.py")))
	if r.InPlace(m) {
		t.Error("a missing model.py counts as in place")
	}
}
