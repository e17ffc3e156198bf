package config

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// docRow is a row of a table of keys: the key, and its default if that is a plain value.
var docRow = regexp.MustCompile("(?m)^\\| `([a-z_.\\[\\]]+)` \\| (?:`([^`]+)` \\|)?")

func manual(t *testing.T) string {
	text, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheManualHasEveryKeyAndNoOther(t *testing.T) {
	all := allKeys("", reflect.TypeFor[Config]())
	want := slices.DeleteFunc(slices.Clone(all), func(key string) bool {
		return slices.ContainsFunc(all, func(inner string) bool { return strings.HasPrefix(inner, key+".") || strings.HasPrefix(inner, key+"[") })
	})
	var got []string
	for _, row := range docRow.FindAllStringSubmatch(manual(t), -1) {
		got = append(got, row[1])
	}
	slices.Sort(want)
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("docs/configuration.md lacks (-) or has too many (+):\n%s", diff)
	}
}

func TestTheManualsDefaultsAreTheRealOnes(t *testing.T) {
	documented := map[string]string{}
	for _, row := range docRow.FindAllStringSubmatch(manual(t), -1) {
		documented[row[1]] = row[2]
	}
	t.Chdir(t.TempDir())
	defaults := mustLoad(t)
	for key, f := range leaves("", reflect.ValueOf(defaults)) {
		if documented[key] == "" && !f.IsZero() {
			t.Errorf("%s has the default %v, which is not given", key, f.Value)
		} else if documented[key] != "" {
			t.Setenv("BERTH_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_")), documented[key])
		}
	}
	if diff := cmp.Diff(defaults, mustLoad(t)); diff != "" {
		t.Errorf("real (-) and documented (+) defaults differ:\n%s", diff)
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```(yaml|json|toml)\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	if len(examples) == 0 {
		t.Fatal("there is no example")
	}
	for _, example := range examples {
		mustLoad(t, "--config", write(t, "c."+example[1], example[2]))
	}
}
