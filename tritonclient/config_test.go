package tritonclient_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/berth-gateway/berth/tritonclient"
	"github.com/berth-gateway/berth/tritonclient/inference"
)

func mustParse(t *testing.T, text string) *tritonclient.ModelConfig {
	t.Helper()
	config, err := tritonclient.ParseModelConfig([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func toJSON(t *testing.T, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Protobuf's own parsers are the oracle for real files.
func TestRealConfigs(t *testing.T) {
	const dir = "../../shared/data/model-configs"
	sources, err := os.ReadFile(filepath.Join(dir, "SOURCES.md"))
	if err != nil {
		t.Skip(err)
	}
	files := 0
	for line := range strings.Lines(string(sources)) {
		cells := strings.Split(line, " | ")
		if !strings.HasSuffix(cells[0], ".pbtxt") {
			continue
		}
		files++
		path := filepath.Join(dir, cells[0][2:])
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if cells[4] == "yes" {
				checkAgainstProtobuf(t, text)
				return
			}
			_, err = tritonclient.ReadModelConfig(path)
			e, ok := errors.AsType[*tritonclient.ConfigError](err)
			if !ok || e.File != path {
				t.Fatalf("got %v, want a ConfigError for the file", err)
			}
			placeholder := strings.Fields(strings.Split(string(text), "\n")[e.Line-1][e.Column-1:])[0]
			if !strings.Contains(e.Cause, strings.TrimRight(placeholder, ",")) {
				t.Errorf("%v does not name what stands there, %s", e, placeholder)
			}
		})
	}
	if files == 0 {
		t.Error("SOURCES.md lists no files")
	}
}

func checkAgainstProtobuf(t *testing.T, text []byte) {
	want := new(inference.ModelConfig)
	if err := prototext.Unmarshal(text, want); err != nil {
		t.Fatal(err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
	for form, text := range map[string]string{
		"plain":  string(text),
		"BOM":    "\ufeff" + string(text),
		"CRLF":   strings.ReplaceAll(string(text), "\n", "\r\n"),
		"UTF-16": string(utf16),
		"JSON":   protojson.Format(want),
	} {
		config, loaded := mustParse(t, text), new(inference.ModelConfig)
		if err := protojson.Unmarshal([]byte(toJSON(t, config)), loaded); err != nil {
			t.Fatalf("%s: %v", form, err)
		}
		for _, got := range []*inference.ModelConfig{config.Proto(), loaded} {
			if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
				t.Errorf("%s (-want +got):\n%s", form, diff)
			}
		}
	}
}

func TestConfigToJSON(t *testing.T) {
	for _, tc := range []struct{ name, text, want string }{
		{"empty", "# nothing", `{}`},
		{"zeros stay, defaults are not added", `max_batch_size: 0 dynamic_batching {} input []`,
			`{"dynamic_batching":{},"input":[],"max_batch_size":0}`},
		{"rare syntax", `instance_group: < kind: 2; count: 0x10, gpus: 010 gpus: [- 1] >; name: 'a' "\x62\n"`,
			`{"instance_group":[{"count":16,"gpus":[8,-1],"kind":"KIND_CPU"}],"name":"ab\n"}`},
		{"a zero may be overruled", `max_batch_size: 0 max_batch_size: 8 instance_group { kind: KIND_AUTO kind: KIND_CPU }`,
			`{"instance_group":[{"kind":"KIND_CPU"}],"max_batch_size":8}`},
		{"Latin-1 in a comment", "# caf\xe9\nname: 'a'", `{"name":"a"}`},
		{"64 bits", `dynamic_batching { priority_queue_policy { key: 18446744073709551615 } priority_levels: 18446744073709551615 }`,
			`{"dynamic_batching":{"priority_levels":18446744073709551615,"priority_queue_policy":{"18446744073709551615":{}}}}`},
		{"floats", `sequence_batching { control_input { control { fp32_false_true: [1.5f, -inf, nan, 1e-3] } } }`,
			`{"sequence_batching":{"control_input":[{"control":[{"fp32_false_true":[1.5,"-Infinity","NaN",0.001]}]}]}}`},
		{"unknown text", `future { on: True n: 9007199254740993 mode: FAST x: .5 tag: "a" tag: "b" } input { data_type: TYPE_FP4 }`,
			`{"future":{"mode":"FAST","n":9007199254740993,"on":true,"tag":["a","b"],"x":0.5},"input":[{"data_type":"TYPE_FP4"}]}`},
		{"JSON spellings", `{"maxBatchSize":"8","instanceGroup":[{"kind":"kind_gpu"}],"backend":null,"metricTags":{"aB":"c"}}`,
			`{"instance_group":[{"kind":"KIND_GPU"}],"max_batch_size":8,"metric_tags":{"aB":"c"}}`},
		{"unknown JSON", `{"newThing":{"a":[1.10,null,"2",false]}}`, `{"newThing":{"a":[1.10,null,"2",false]}}`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := toJSON(t, mustParse(t, tc.text))
			if got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
			var back tritonclient.ModelConfig
			if err := json.Unmarshal([]byte(got), &back); err != nil || toJSON(t, back) != got {
				t.Errorf("came back as %s, %v", toJSON(t, back), err)
			}
		})
	}
}

func TestConfigErrors(t *testing.T) {
	for text, want := range map[string]string{
		"name: \"a\"\nmax_batch_size: ${n}":      `line 2, column 17: expected a value for max_batch_size, found the placeholder ${n}: fill in the template`,
		"max_batch_size: 3000000000":             `line 1, column 17: max_batch_size must be a 32-bit integer, not 3000000000`,
		`max_batch_size: "8"`:                    `line 1, column 17: max_batch_size must be a 32-bit integer, not the string "8"`,
		"name: 'é' backend: python":              `line 1, column 20: backend must be a quoted string, not python`,
		"name: \"a\nbackend: \"b\"":              `line 1, column 7: this string is not closed on its line`,
		`name: "C:\models"`:                      `line 1, column 7: this string has an invalid escape or character: write a backslash as \\`,
		"input {\n name: \"a\"":                  `line 1, column 7: this block is never closed: add "}"`,
		"input [{} {}]":                          `line 1, column 11: expected "," or "]" in input, found '{'`,
		"name: 'caf\xe9'":                        `line 1, column 7: this string is not UTF-8: save the file as UTF-8`,
		"{\"name\": \"caf\xe9\"}":                `line 1, column 10: this string is not UTF-8: save the file as UTF-8`,
		"input { dims [1] }":                     `line 1, column 14: expected ":" after dims`,
		"name = 1":                               `line 1, column 6: expected ":" or "{" after name, found '='`,
		"name: 'a'\nname: 'b'":                   `line 2, column 1: name is set twice: remove one`,
		"dynamic_batching{} sequence_batching{}": `line 1, column 20: dynamic_batching and sequence_batching exclude each other: remove one`,
		"instance_group { kind: GPU }":           `line 1, column 24: kind must be one of KIND_AUTO, KIND_GPU, KIND_CPU, KIND_MODEL, not GPU`,
		"parameters { name: 'a' }":               `line 1, column 14: an entry of parameters has only key and value, not name`,
		"{\n\"name\": 1}":                        `line 2, column 9: name must be a quoted string, not 1`,
		"{\n\"name\" \"a\"}":                     `line 2, column 8: invalid JSON: invalid character '"' after object key`,
		strings.Repeat("a{", 1000):               `line 1, column 204: nested more than 100 deep`,
	} {
		_, err := tritonclient.ParseModelConfig([]byte(text))
		if _, ok := errors.AsType[*tritonclient.ConfigError](err); !ok || err.Error() != want {
			t.Errorf("%.40q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestUnknownFieldsAreListed(t *testing.T) {
	want := []tritonclient.ConfigError{{Line: 2, Column: 1, Cause: `ModelConfig has no known field "max_batch_sise"`}}
	if diff := cmp.Diff(want, mustParse(t, "name: 'a'\nmax_batch_sise: 8").Unknown()); diff != "" {
		t.Error(diff)
	}
}

func TestWithInstanceGroupsLosesNothing(t *testing.T) {
	config := mustParse(t, `future: 1 instance_group { count: 2 gpus: [0, 1] profile: "p" novel { a: 1 } }`)
	before := toJSON(t, config)
	if got := toJSON(t, config.WithInstanceGroups(config.InstanceGroups()...)); got != before {
		t.Errorf("unchanged groups gave %s, want %s", got, before)
	}

	gpu, cpu := config.InstanceGroups()[0], config.InstanceGroups()[0]
	gpu.Kind, gpu.GPUs[0] = inference.ModelInstanceGroup_KIND_GPU, 3
	cpu.Name, cpu.GPUs = "c", nil
	placed := config.WithInstanceGroups(gpu, cpu, tritonclient.InstanceGroup{Count: 1})
	want := `{"future":1,"instance_group":[{"count":2,"gpus":[3,1],"kind":"KIND_GPU","novel":{"a":1},"profile":["p"]},` +
		`{"count":2,"name":"c","novel":{"a":1},"profile":["p"]},{"count":1}]}`
	if got := toJSON(t, placed); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if diff := cmp.Diff(mustParse(t, want).Proto(), placed.Proto(), protocmp.Transform()); diff != "" {
		t.Errorf("the view differs from the JSON:\n%s", diff)
	}
	if got := toJSON(t, placed.WithInstanceGroups()); got != `{"future":1}` {
		t.Errorf("no groups gave %s", got)
	}
	if toJSON(t, config) != before || config.Proto().InstanceGroup[0].Gpus[0] != 0 {
		t.Error("the original changed")
	}
}

func FuzzParseModelConfig(f *testing.F) {
	f.Add(`name: "m" input [{ dims: [-1, 3] data_type: TYPE_FP32 }] parameters { key: 'k' value: { string_value: "v" } }`)
	f.Add(`instance_group < kind: KIND_GPU gpus: 0x1; passive: t > sequence_batching { direct { minimum_slot_utilization: 1e-1f } }`)
	f.Add(`{"maxBatchSize": 8, "instance_group": [{"count": "2"}], "x": [null, {"y": 1.5}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		config, err := tritonclient.ParseModelConfig([]byte(text))
		if err != nil {
			if e, ok := errors.AsType[*tritonclient.ConfigError](err); !ok || e.Line < 1 || e.Column < 1 {
				t.Fatalf("%#v has no position", err)
			}
			return
		}
		again := mustParse(t, toJSON(t, config.WithInstanceGroups(config.InstanceGroups()...)))
		if !proto.Equal(again.Proto(), config.Proto()) {
			t.Errorf("changed on the way through JSON: %v, then %v", config.Proto(), again.Proto())
		}
		if want := new(inference.ModelConfig); prototext.Unmarshal([]byte(text), want) == nil && !proto.Equal(want, config.Proto()) {
			t.Errorf("got %v, prototext has %v", config.Proto(), want)
		}
	})
}
