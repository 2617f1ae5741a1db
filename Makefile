# One static binary; the same setting everywhere also keeps one build cache.
export CGO_ENABLED := 0

BERTH := $(CURDIR)/bin/berth
# Loop devices and mounts need root. Compiling does not, so only the running is given it.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo -E env "PATH=$(PATH):/usr/sbin:/sbin")
TEST_FLAGS := -count=1 $(if $(SUDO),-exec '$(SUDO)')
GO_TEST := BERTH_TEST_BINARY=$(BERTH) go test $(TEST_FLAGS)
# gotestsum runs go test, and ends by naming each test that was skipped, with the reason.
GOTESTSUM := go run gotest.tools/gotestsum@v1.13.0 --
DEMO := $(SUDO) env "PATH=$(CURDIR)/bin:$(PATH):/usr/sbin:/sbin" scripts/demo.sh

BERTH_TEST_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/berth
K8S := $(abspath $(BERTH_TEST_CACHE))/k8s
K8S_TEST := BERTH_K8S_PROGRAMS=$(K8S)/bin go test $(TEST_FLAGS) -timeout 90m -v ./test/k8s

SEEDS ?= 10000
FIRST ?= 0
FUZZTIME ?= 30s

.PHONY: build build-macos packages demo lint help
.PHONY: test test-race test-interop test-compat test-k8s test-conformance k8s-programs test-systemd test-vm test-aws explore fuzz bench bench-k8s
.PHONY: reference picture

build: ## Build bin/berth
	go build -ldflags '$(STAMP)' -o $(BERTH) ./cmd/berth

build-macos: ## Build bin/darwin_arm64/berth
	GOOS=darwin GOARCH=arm64 go build -ldflags '$(STAMP)' -o bin/darwin_arm64/berth ./cmd/berth

packages: ## Install the file-system programs that are missing
	@scripts/install-packages.sh

demo: packages build ## Show Berth at work, with no AWS account
	@$(DEMO)

# The types of test/conformance need minutes of compiling Kubernetes, so test-conformance checks those.
# golangci-lint caches findings with their paths, so one from another checkout would be reported without its nolint comment.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Type-check and lint all code
	go build ./...
	go vet ./...
	golangci-lint run
	cd test/conformance && golangci-lint run --fast-only

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 16

test: packages build ## Run the tests, on real loop devices
	BERTH_TEST_BINARY=$(BERTH) $(GOTESTSUM) $(TEST_FLAGS) -timeout 15m ./...

# The race detector needs cgo. The link is static all the same, for the tests that run berth in an empty container.
# A static C library cannot look up users, so Go does that, as in a release. NOT_RACED are the tests of commands that
# run once and exit, whose core the other packages race. The tests that kill a command at each of its steps only repeat what others run.
# The agent's fleets get one processor: in fake time, timers that fire on two at once can crash the detector (Go issue 78156).
NOT_RACED ?= chart|cli|doctor|preflight|upgrade
RACED_TESTS = BERTH_TEST_BINARY=$(BERTH)-race $(GOTESTSUM) $(TEST_FLAGS) -race -tags osusergo -short -skip 'Wherever.*Killed' -timeout 25m
test-race: export CGO_ENABLED := 1
test-race: export GORACE := halt_on_error=1 atexit_sleep_ms=0
test-race: packages ## Run the tests, and the berth that they start, under the race detector
	go build -race -tags osusergo -ldflags '-linkmode external -extldflags -static' -o $(BERTH)-race ./cmd/berth
	$(RACED_TESTS) $$(go list ./... | grep -Ev '/(internal/agent|test/($(NOT_RACED)))$$')
	$(RACED_TESTS) -cpu 1 ./internal/agent

test-interop: packages build ## Check Berth with the AWS CLI, moto_server, etcd and PostgreSQL, taken from PATH
	CI=true $(GO_TEST) -tags interop ./test/interop

test-compat: ## Compare the chart with the AWS driver's, whose directory is PEER_CHART
	$(if $(PEER_CHART),,$(error Set PEER_CHART to the directory of the AWS driver's Helm chart: see CONTRIBUTING.md))
	CI=true go test -count=1 -tags compat -timeout 30m ./test/compat -peer-chart "$(abspath $(PEER_CHART))"

k8s-programs: packages
	@scripts/install-k8s.sh $(K8S)

test-k8s: k8s-programs ## Run the chart on a real Kubernetes, which this installs; RUN chooses tests; PEER and PEER_CHART run it beside the AWS driver
	$(K8S_TEST) -tags k8s $(if $(PEER),-run '$(or $(RUN),Either)' -peer "$(abspath $(PEER))" -peer-chart "$(abspath $(PEER_CHART))",-run '$(RUN)')

bench-k8s: k8s-programs ## Time pods on that cluster; RUN is one or fifty; SET changes values; PEER and PEER_CHART time the AWS driver instead
	$(K8S_TEST) -tags k8s -run '^$$' -bench 'Pods/$(RUN)' -benchtime 1x -instance-type m7i.48xlarge -set '$(SET)' $(if $(PEER),-peer "$(abspath $(PEER))" -peer-chart "$(abspath $(PEER_CHART))")

test-conformance: k8s-programs ## Run Kubernetes' external-storage suite there; FOCUS chooses specs
	go -C test/conformance vet ./...
	go -C test/conformance build -ldflags '-s -w' -o $(K8S)/bin/ ./agnhost github.com/onsi/ginkgo/v2/ginkgo
	go -C test/conformance test -c -ldflags '-s -w' -o $(K8S)/bin/ .
	$(K8S_TEST) -tags k8s,conformance -run Conformance -focus '$(FOCUS)'

test-systemd: bin/berth.deb ## Run the PostgreSQL and etcd examples from the .deb, under real systemd; needs debootstrap
	CI=true BERTH_TEST_DEB=$(CURDIR)/$< go test $(TEST_FLAGS) -tags systemd -timeout 45m -v ./test/systemd

test-vm: ## Hot-plug real NVMe disks in QEMU; VM_KERNEL is an unpacked Debian kernel package
	CI=true go test -count=1 -timeout 20m -tags vm -v -run OnARealKernel ./test/vm

test-aws: ## Run the simulator's contract tests on real EC2, at a small cost: see CONTRIBUTING.md
	$(if $(BERTH_TEST_AWS_INSTANCE),,$(error Set BERTH_TEST_AWS_INSTANCE to the ID of a spare running instance. The tests make volumes in its account and attach them to it))
	go test -count=1 -timeout 90m -v -run '^TestContract' ./internal/sim -aws-instance "$$BERTH_TEST_AWS_INSTANCE"

explore: packages ## Hunt for faults with SEEDS seeds, from the seed FIRST
	cd test/explorer && $(GO_TEST) -timeout 0 -run Promises -seeds $(SEEDS) -first $(FIRST)

fuzz: ## Fuzz each parser for FUZZTIME
	scripts/fuzz.sh $(FUZZTIME)

bench: packages build ## Measure speed; PEER=path/to/aws-ebs-csi-driver compares, SCENARIOS=a,b chooses
	go build -o bin/bench ./bench
	$(SUDO) bin/bench -berth $(BERTH) $(if $(PEER),-peer "$(PEER)") $(if $(SCENARIOS),-scenarios "$(SCENARIOS)") $(if $(CHART),-chart "$(CHART)")

reference: ## Write docs/reference.md from the commands' help
	@mkdir -p bin
	go run ./tools/manual reference >bin/reference.md
	mv bin/reference.md docs/reference.md

picture: packages build ## Draw docs/demo.svg from a run of the demo
	$(DEMO) >bin/demo.txt 2>&1 || { cat bin/demo.txt; exit 1; }
	go run ./tools/picture <bin/demo.txt >docs/demo.svg

include packaging/release.mk
