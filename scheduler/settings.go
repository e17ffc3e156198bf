package scheduler

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/api"
	"github.com/berth-gateway/berth/tritonclient"
)

// settings is what admin calls have set for a model. A nil field leaves the config file's.
type settings struct {
	Off         bool           `json:"off,omitempty"`
	Memory      *int64         `json:"memory_bytes,omitempty"`
	Pinned      *bool          `json:"pinned,omitempty"`
	Priority    *int           `json:"priority,omitempty"`
	MinReplicas *int           `json:"min_replicas,omitempty"`
	IdleTTL     *time.Duration `json:"idle_ttl_ns,omitempty"`
	Device      string         `json:"device,omitempty"` // where it goes while it is pinned
	Upload      *upload        `json:"upload,omitempty"`
}

// upload is the config, and perhaps the files, that came with a load call.
type upload struct {
	Revision string                    `json:"revision"`
	Config   *tritonclient.ModelConfig `json:"config"`
	Files    map[string][]byte         `json:"files,omitempty"`
}

// over lays the settings over the config file's, and fills in the defaults.
func (set settings) over(c config.Model, defaults config.Timeouts) config.Model {
	c.Memory = *cmp.Or(set.Memory, &c.Memory)
	c.Pinned = *cmp.Or(set.Pinned, &c.Pinned)
	c.Priority = *cmp.Or(set.Priority, &c.Priority)
	c.MinReplicas = *cmp.Or(set.MinReplicas, &c.MinReplicas)
	c.IdleTTL = *cmp.Or(set.IdleTTL, &c.IdleTTL)
	c.MaxReplicas = max(c.MaxReplicas, c.MinReplicas, 1)
	c.Timeouts = config.Timeouts{
		Load:     cmp.Or(c.Timeouts.Load, defaults.Load),
		ColdWait: cmp.Or(c.Timeouts.ColdWait, defaults.ColdWait),
		Drain:    cmp.Or(c.Timeouts.Drain, defaults.Drain),
		Unload:   cmp.Or(c.Timeouts.Unload, defaults.Unload),
	}
	return c
}

// set stores a model's settings, and then puts them in force.
func (s *Scheduler) set(ctx context.Context, m *model, set settings) error {
	if set == m.settings {
		return nil
	}
	if err := s.persist(ctx, change(settingsBucket, m.name, set)); err != nil {
		return err
	}
	s.state.settings[m.name], m.settings = set, set
	s.derive(m)
	s.rebook(m)
	return nil
}

func (m *model) settingsAfter(req api.LoadRequest, o *order) (settings, error) {
	set := m.settings
	set.Off = false
	set.Memory, set.Pinned, set.Priority = cmp.Or(req.Memory, set.Memory), cmp.Or(req.Pinned, set.Pinned), cmp.Or(req.Priority, set.Priority)
	set.MinReplicas, set.IdleTTL = cmp.Or(req.Replicas, set.MinReplicas), cmp.Or(req.IdleTTL, set.IdleTTL)
	if o.device != nil {
		set.Device = o.device.ID
	}
	if len(req.Config) == 0 {
		if m.uploaded() && m.files != nil {
			set.Upload = nil // as in Triton, a plain load goes back to the repository's files
		}
		return set, nil
	}
	config, err := tritonclient.ParseModelConfig(req.Config)
	if err != nil {
		return set, invalid("the config that came with the load of '%s' does not parse: %v", m.name, err)
	}
	set.Upload = &upload{Config: config, Files: req.Files}
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(set.Upload); err != nil {
		return set, err
	}
	set.Upload.Revision = fmt.Sprintf("%.8x", hash.Sum(nil))
	return set, nil
}
