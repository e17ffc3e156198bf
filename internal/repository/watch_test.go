package repository

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// watch runs a story on virtual time. expect waits, and checks what was reported meanwhile.
func watch(t *testing.T, start files, story func(t *testing.T, dir string, r *Repository, expect func(time.Duration, string))) {
	synctest.Test(t, func(t *testing.T) {
		dir := start.writeTo(t, t.TempDir())
		r := open(t, dir+"/repo")
		reports := make(chan string, 100)
		go r.Watch(t.Context(), func(name string) { reports <- name })
		synctest.Wait()
		story(t, dir, r, func(wait time.Duration, want string) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			var got []string
			for len(reports) > 0 {
				got = append(got, <-reports)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("reported %q, want %q", got, want)
			}
		})
	})
}

const soon = 2 * time.Second

func TestWatchReportsAdditionsChangesAndRemovals(t *testing.T) {
	watch(t, files{"repo/a/1/model.py": ""}, func(t *testing.T, dir string, r *Repository, expect func(time.Duration, string)) {
		files{"repo/b/1/model.py": "", "repo/a/1/__pycache__/x.pyc": "", "repo/a/.swp": ""}.writeTo(t, dir)
		if _, ok := r.Lookup("b"); !ok {
			t.Error("Lookup waited for a scan")
		}
		expect(soon, "b")
		files{"repo/a/config.pbtxt": "broken {"}.writeTo(t, dir)
		expect(soon, "a")
		if r.Models()[0].Problem == nil {
			t.Error("the broken config has no problem")
		}
		must(t, os.RemoveAll(dir+"/repo/a"))
		must(t, os.RemoveAll(dir+"/repo/b"))
		expect(soon, "a b")
		expect(time.Minute, "")
		if left := names(r); left != nil {
			t.Errorf("left: %q", left)
		}
	})
}

func TestWatchWaitsForACopyToEnd(t *testing.T) {
	for _, growing := range []string{"model.onnx", ".weights.Xk3f9a"} {
		watch(t, files{"repo/": ""}, func(t *testing.T, dir string, _ *Repository, expect func(time.Duration, string)) {
			for i := range 10 {
				files{"repo/m/1/" + growing: strings.Repeat("x", i)}.writeTo(t, dir)
				expect(pollEvery/2, "")
			}
			expect(soon, "m")
		})
	}
}

func TestWatchFollowsASwappedLink(t *testing.T) {
	volume := files{"repo/..1/m/1/model.py": "old", "repo/..data": "-> ..1", "repo/m": "-> ..data/m"}
	watch(t, volume, func(t *testing.T, dir string, _ *Repository, expect func(time.Duration, string)) {
		files{"repo/..2/m/1/model.py": "newer"}.writeTo(t, dir)
		expect(soon, "")
		files{"repo/..data": "-> ..2"}.writeTo(t, dir)
		expect(soon, "m")
	})
}

func TestARepositoryThatIsAwayKeepsItsModels(t *testing.T) {
	for _, mountPoint := range []files{{}, {"repo/": ""}} {
		watch(t, files{"repo/m/1/model.py": ""}, func(t *testing.T, dir string, r *Repository, expect func(time.Duration, string)) {
			must(t, os.Rename(dir+"/repo", dir+"/away"))
			mountPoint.writeTo(t, dir)
			expect(time.Minute, "")
			if m, ok := r.Lookup("m"); !ok || m.Problem != nil || len(r.Models()) != 1 || r.Check() == nil {
				t.Errorf("while away: %+v, %v; Check: %v", m, ok, r.Check())
			}
			must(t, os.RemoveAll(dir+"/repo"))
			must(t, os.Rename(dir+"/away", dir+"/repo"))
			expect(time.Minute, "")
		})
	}
}

func BenchmarkPollOf2000Models(b *testing.B) {
	f := files{}
	for i := range 2000 {
		f[fmt.Sprintf("m%d/config.pbtxt", i)], f[fmt.Sprintf("m%d/1/model.py", i)] = `backend: "python"`, ""
	}
	r := open(b, f.writeTo(b, b.TempDir()))
	for b.Loop() {
		if len(r.differing()) > 0 {
			b.Fatal("a model differs")
		}
	}
}
