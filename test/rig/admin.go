//go:build linux

package rig

import "github.com/berth-gateway/berth/internal/api"

// These admin calls must succeed. To see a refusal, use Post.

// Models returns the status of every model.
func (b *Berth) Models() []api.Model {
	b.t.Helper()
	var list struct{ Models []api.Model }
	b.GetJSON("/admin/v1/models", &list)
	return list.Models
}

// Model returns the status of one model.
func (b *Berth) Model(name string) (status api.Model) {
	b.t.Helper()
	b.GetJSON("/admin/v1/models/"+name, &status)
	return status
}

// Devices returns every device with its ledger.
func (b *Berth) Devices() []api.Device {
	b.t.Helper()
	var list struct{ Devices []api.Device }
	b.GetJSON("/admin/v1/devices", &list)
	return list.Devices
}

// Load loads a model. The JSON body may be empty.
func (b *Berth) Load(name, body string) (result api.LoadResult) {
	b.t.Helper()
	b.PostJSON("/admin/v1/models/"+name+"/load", body, &result)
	return result
}

// Unload turns a model off.
func (b *Berth) Unload(name string) {
	b.t.Helper()
	b.PostJSON("/admin/v1/models/"+name+"/unload", "", nil)
}

// Evict frees a model's memory.
func (b *Berth) Evict(name string) {
	b.t.Helper()
	b.PostJSON("/admin/v1/models/"+name+"/evict", "", nil)
}
