package tritonclient

import (
	"encoding/json"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/berth-gateway/berth/tritonclient/inference"
)

// An InstanceGroup is one entry of a config's instance_group. One that came
// from [ModelConfig.InstanceGroups] also carries all its other fields, such as
// profile and rate_limiter, and so does any copy of it.
type InstanceGroup struct {
	Name  string
	Kind  inference.ModelInstanceGroup_Kind
	Count int32
	GPUs  []int32

	source *ModelConfig // nil for a new group
	index  int
	view   *inference.ModelInstanceGroup
}

// InstanceGroups returns the config's groups, in the order of Proto().InstanceGroup.
func (c *ModelConfig) InstanceGroups() []InstanceGroup {
	var groups []InstanceGroup
	for i, view := range c.Proto().InstanceGroup {
		groups = append(groups, InstanceGroup{view.Name, view.Kind, view.Count, slices.Clone(view.Gpus), c, i, view})
	}
	return groups
}

// WithInstanceGroups returns a copy of c in which only instance_group differs.
// With no groups, the copy has none.
func (c *ModelConfig) WithInstanceGroups(groups ...InstanceGroup) *ModelConfig {
	out, tree := &ModelConfig{view: proto.CloneOf(c.Proto()), unknown: c.unknown}, c.tree()
	delete(tree, "instance_group")
	out.view.InstanceGroup = nil
	var trees []any
	for _, g := range groups {
		trees = append(trees, g.toTree())
		tree["instance_group"] = trees
		out.view.InstanceGroup = append(out.view.InstanceGroup, g.toProto())
	}
	out.json, _ = json.Marshal(tree) // it holds only what JSON gave, names and numbers
	return out
}

// toTree rewrites only the fields that were changed.
func (g InstanceGroup) toTree() map[string]any {
	tree := map[string]any{}
	if g.source != nil {
		tree = g.source.tree()["instance_group"].([]any)[g.index].(map[string]any)
	}
	if g.Name != g.view.GetName() {
		tree["name"] = g.Name
	}
	if g.Kind != g.view.GetKind() {
		tree["kind"] = g.Kind.String()
	}
	if g.Count != g.view.GetCount() {
		tree["count"] = g.Count
	}
	if !slices.Equal(g.GPUs, g.view.GetGpus()) {
		tree["gpus"] = slices.Clone(g.GPUs)
		if len(g.GPUs) == 0 {
			delete(tree, "gpus")
		}
	}
	return tree
}

func (g InstanceGroup) toProto() *inference.ModelInstanceGroup {
	view := new(inference.ModelInstanceGroup)
	proto.Merge(view, g.view)
	view.Name, view.Kind, view.Count, view.Gpus = g.Name, g.Kind, g.Count, slices.Clone(g.GPUs)
	return view
}
