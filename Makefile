HTTP ?= 127.0.0.1:8000
GRPC ?= 127.0.0.1:8001

GOLANGCI_LINT := bin/tools/golangci-lint-v2.15.0
PYTHON_TOOLS  := bin/tools/python
# One mypy run a folder, since Triton has every model in a file named model.py.
PYTHON_FOLDERS = $(sort $(dir $(shell find * -name '*.py' ! -path 'bin/*' ! -path 'test/*' ! -path '*/testdata/*')))

.PHONY: build runtime run test lint clean

# Build bin/berth.
build:
	CGO_ENABLED=0 go build -trimpath -o bin/berth ./cmd/berth

# Install the embedded Triton, unless there is a Triton already.
runtime: build
	@bin/berth runtime install --if-missing >/dev/null

# Serve the example models: on the GPUs, or with none on two CPU devices.
run: runtime
	@printf '\nIn another terminal, ask for a prediction:\n\n    curl -d @"%s" http://%s/v2/models/iris/infer\n\n' \
		"$(CURDIR)/examples/iris.json" "$(HTTP)"
	@exec bin/berth serve --models examples/models --http $(HTTP) --grpc $(GRPC) --state state \
		$$(nvidia-smi -L 2>/dev/null | grep -q '^GPU ' || echo --cpu-devices 2 --cpu-memory 1GiB)

# Run every test. The rig installs Triton and NVIDIA's client on first use.
test:
	go test -race -parallel 4 -timeout 20m ./...

lint: $(GOLANGCI_LINT) $(PYTHON_TOOLS)/finished
	$(GOLANGCI_LINT) run ./...
	go vet ./...
	$(PYTHON_TOOLS)/bin/ruff check
	$(PYTHON_TOOLS)/bin/ruff format --check
	@set -e; for folder in $(PYTHON_FOLDERS); do echo "mypy $$folder"; $(PYTHON_TOOLS)/bin/mypy --no-error-summary $$folder*.py; done

$(GOLANGCI_LINT):
	GOBIN="$(CURDIR)/bin/tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(@:bin/tools/golangci-lint-%=%)
	mv bin/tools/golangci-lint $@

$(PYTHON_TOOLS)/finished: .ci/requirements.txt
	python3 -m venv --clear $(PYTHON_TOOLS)
	$(PYTHON_TOOLS)/bin/pip install --quiet -r $<
	touch $@

clean:
	rm -rf bin dist
