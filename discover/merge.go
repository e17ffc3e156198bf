package discover

func merge(found []inventory) (all []device) {
	for _, inv := range found {
		all = append(all, inv.devices...)
	}
	return all
}

func (h *host) assess(devices []device, _ Memory) []device {
	h.hideCUDA(devices)
	return devices
}
