// Package tree holds the source tree to its own rules.
package tree

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/berth-gateway/berth/"
)

// barred lists, by top folder, what it must not depend on, directly or not.
var barred = map[string][]string{
	"cmd":          {"test"},
	"internal":     {"test", "cmd"},
	"proxy":        {"test", "cmd", "scheduler"},
	"scheduler":    {"test", "cmd", "proxy"},
	"config":       {"test", "cmd", "proxy", "scheduler", "tritonclient", "discover"},
	"tritonclient": {"test", "cmd", "proxy", "scheduler", "config", "internal", "discover"},
	"discover":     {"test", "cmd", "proxy", "scheduler", "config", "internal", "tritonclient"},
}

func TestImportsRunOneWay(t *testing.T) {
	// go test does not see what `go list` reads. Listing the sources ties its cached result to them.
	for folder := range barred {
		if err := filepath.WalkDir(filepath.Join(root, folder), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	list.Dir = root
	out, err := list.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		for _, dependency := range paths[1:] {
			if slices.Contains(barred[top(paths[0])], top(dependency)) {
				t.Errorf("%s depends on %s", paths[0], dependency)
			}
		}
	}
}

func top(path string) string {
	inside, ours := strings.CutPrefix(path, module)
	if !ours {
		return ""
	}
	folder, _, _ := strings.Cut(inside, "/")
	return folder
}

var (
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.+)`)
	code    = regexp.MustCompile("(?s)```.*?```")
	noise   = regexp.MustCompile(`[^\w -]`)
)

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(root + "/docs/*.md")
	for _, page := range append(pages, root+"/README.md", root+"/CONTRIBUTING.md") {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s: the link %s is broken", filepath.Base(page), match[0][1:])
			}
		}
	}
}

func anchors(t *testing.T, page string) (list []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		list = append(list, strings.ReplaceAll(noise.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return list
}

func prose(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return code.ReplaceAllString(string(text), "")
}
