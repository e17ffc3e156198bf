// Package view lays out the command line's results for a person to read.
package view

import (
	"cmp"
	"strings"

	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/internal/console"
	"github.com/berth-gateway/berth/internal/units"
)

const none = "-"

var modelStyles = map[api.ModelState]console.Style{
	api.ModelReady: console.Green, api.ModelLoading: console.Yellow, api.ModelUnloading: console.Yellow,
	api.ModelFailed: console.Red, api.ModelCold: console.Faint,
}

func state(m api.Model) console.Text { return modelStyles[m.State].Of(string(m.State)) }

func footprint(m api.Model) string {
	return units.Bytes(m.FootprintBytes) + " (" + string(m.FootprintSource) + ")"
}

// places lists the devices of a model's replicas, each as name gives it.
func places(m api.Model, name func(id string) string) string {
	var list []string
	for _, r := range m.Replicas {
		place := name(r.Device)
		if string(r.State) != string(m.State) {
			place += " (" + string(r.State) + ")"
		}
		list = append(list, place)
	}
	return cmp.Or(strings.Join(list, ", "), none)
}

func inFull(id string) string { return id }

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}
