package api

// Welcome is a gateway's answer to an agent that announces itself.
type Welcome struct {
	Gateways string `json:"gateways"` // the ID of their shared key, which alone the agent admits
	Left     bool   `json:"left"`     // an agent that is leaving has no more models, and may stop
}
