package discover

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// nvml reads NVIDIA GPUs through the driver's management library.
type nvml struct {
	*host
	api     *nvmlAPI              // nil until started, and after Close
	handles map[string]nvmlHandle // by device key
}

func (*nvml) name() string { return "nvml" }

func (s *nvml) start() error {
	if s.api != nil {
		return nil
	}
	bind, err := s.load()
	if err != nil {
		return err
	}
	api, err := bindNVML(bind)
	if err != nil {
		return err
	}
	if err := api.check("starting", api.init()); err != nil {
		return err
	}
	s.api = api
	return nil
}

// load never takes code from under Root, which may be a copy of another host.
func (s *nvml) load() (binder, error) {
	dirs := s.envLibraryDirs()
	if s.root == "" {
		if bind, err := openLibrary(nvmlFile); err == nil {
			return bind, nil
		}
		dirs = s.libraryDirs()
	}
	err := errAbsent
	for _, path := range findLibraries(dirs, nvmlFile) {
		var bind binder
		if bind, err = openLibrary(path); err == nil {
			return bind, nil
		}
	}
	return nil, err
}

func (s *nvml) Close() error {
	api := s.api
	if api == nil {
		return nil
	}
	s.api, s.handles = nil, nil
	return api.check("shutting down", api.shutdown())
}

func (s *nvml) scan(context.Context) (inventory, error) {
	if err := s.start(); err != nil {
		return inventory{}, err
	}
	var count uint32
	if err := s.api.check("counting GPUs", s.api.count(&count)); err != nil {
		return inventory{}, err
	}
	s.handles = make(map[string]nvmlHandle)
	var boards []board
	var errs []error
	for i := range count {
		var h nvmlHandle
		if err := s.api.check(fmt.Sprint("GPU ", i), s.api.handle(i, &h)); err != nil {
			errs = append(errs, err)
			continue
		}
		b, err := s.board(int(i), h)
		boards, errs = append(boards, b), append(errs, err)
	}
	return inventory{devices: s.nvidiaDevices(boards)}, errors.Join(errs...)
}

func (s *nvml) board(index int, h nvmlHandle) (board, error) {
	api := s.api
	b := board{index: index, name: nvmlString(api.name, h), uuid: nvmlString(api.uuid, h)}
	var pci nvmlPCI
	if api.pci(h, &pci) == nvmlSuccess {
		b.pci = parsePCI(cString(pci.busID[:]))
	}
	var driver nvmlText
	if api.driverVersion != nil && api.driverVersion(&driver, uint32(len(driver))) == nvmlSuccess {
		b.driver = leadingVersion(cString(driver[:]))
	}
	var major, minor uint32
	if api.compute != nil && api.compute(h, &major, &minor) == nvmlSuccess {
		b.compute = fmt.Sprintf("%d.%d", major, minor)
	}
	s.handles[b.key()] = h

	var r nvmlResult
	b.total, b.free, r = s.memoryOf(h)
	var current, pending uint32
	if api.migMode != nil && api.migMode(h, &current, &pending) == nvmlSuccess && current == 1 {
		b.migOn = true
		err := s.addInstances(&b, h)
		return b, err
	}
	if r == nvmlSuccess || r == nvmlNotSupported {
		return b, nil
	}
	b.fault = api.words(r)
	return b, api.check(fmt.Sprint("GPU ", index), r)
}

func (s *nvml) addInstances(b *board, parent nvmlHandle) error {
	api, doing := s.api, fmt.Sprint("MIG instances of GPU ", b.index)
	var count uint32
	errs := []error{api.check(doing, api.migCount(parent, &count))}
	for i := range count {
		var h nvmlHandle
		if r := api.migHandle(parent, i, &h); r != nvmlSuccess {
			if r != nvmlNotFound { // an empty slot
				errs = append(errs, api.check(doing, r))
			}
			continue
		}
		m := migInstance{index: int(i), uuid: nvmlString(api.uuid, h)}
		_, m.profile, _ = strings.Cut(nvmlString(api.name, h), " MIG ")
		m.total, m.free, _ = s.memoryOf(h)
		var gpuInstance, computeID uint32
		if api.gpuInstance(h, &gpuInstance) == nvmlSuccess && api.computeID(h, &computeID) == nvmlSuccess {
			m.gpuInstance, m.computeID = strconv.Itoa(int(gpuInstance)), strconv.Itoa(int(computeID))
		}
		b.instances = append(b.instances, m)
		s.handles[b.instanceKey(m)] = h
	}
	return errors.Join(errs...)
}

func (s *nvml) memoryOf(h nvmlHandle) (total, free Size, r nvmlResult) {
	var m nvmlMemory
	if r = s.api.memory(h, &m); r != nvmlSuccess {
		return Size{}, Size{}, r
	}
	return KnownSize(int64(m.total)), KnownSize(int64(m.free)), r
}

func (s *nvml) readFree(_ context.Context, devices []device) (map[string]Size, error) {
	free := make(map[string]Size, len(devices))
	var err error
	for _, d := range devices {
		h, ok := s.handles[d.key]
		if !ok {
			continue
		}
		var r nvmlResult
		if _, free[d.key], r = s.memoryOf(h); r != nvmlNotSupported {
			err = errors.Join(err, s.api.check(d.ID, r))
		}
	}
	return free, err
}

func (s *nvml) processes(_ context.Context, devices []device) ([]ProcessMemory, error) {
	list := []ProcessMemory{}
	for _, d := range devices {
		h, ok := s.handles[d.key]
		if !ok || s.api.processes == nil {
			return nil, fmt.Errorf("cannot list the processes on %s", d.ID)
		}
		running, r := s.running(h)
		if err := s.api.check(d.ID, r); err != nil {
			return nil, err
		}
		for _, p := range running {
			if p.used == nvmlValueNotAvailable {
				return nil, fmt.Errorf("no figure for process %d on %s", p.pid, d.ID)
			}
			list = append(list, ProcessMemory{DeviceID: d.ID, PID: int(p.pid), Bytes: int64(p.used)})
		}
	}
	return list, nil
}

// running grows its buffer until it fits, since processes come and go between calls.
func (s *nvml) running(h nvmlHandle) ([]nvmlProcess, nvmlResult) {
	for size := uint32(64); size <= 1<<16; size *= 4 {
		buf, count := make([]nvmlProcess, size), size
		if r := s.api.processes(h, &count, &buf[0]); r != nvmlInsufficientSize {
			return buf[:min(count, size)], r
		}
	}
	return nil, nvmlInsufficientSize
}
