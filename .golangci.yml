version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # A request goes from front end to use case to adapter: see docs/architecture.md.
      rules:
        vocabulary:
          files: ["**/internal/annotation/**", "**/internal/iam/**", "**/internal/lazy/**", "**/internal/pause/**", "**/internal/problem/**", "**/internal/progress/**", "**/internal/spelling/**", "**/internal/userfile/**", "**/internal/version/**", "**/internal/volume/**", "**/internal/instancetype/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/berth-ebs/berth/internal/problem
            - github.com/berth-ebs/berth/internal/spelling
            - github.com/berth-ebs/berth/internal/volume
          deny:
            - {pkg: github.com/berth-ebs/berth, desc: the vocabulary knows no layer above it}
        cloud-adapters:
          files: ["**/internal/awsconfig/**", "**/internal/ebs/**", "**/internal/imds/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/berth-ebs/berth/internal/awsconfig
            - github.com/berth-ebs/berth/internal/ebs
            - github.com/berth-ebs/berth/internal/instancetype
            - github.com/berth-ebs/berth/internal/lazy
            - github.com/berth-ebs/berth/internal/pause
            - github.com/berth-ebs/berth/internal/problem
            - github.com/berth-ebs/berth/internal/progress
            - github.com/berth-ebs/berth/internal/userfile
            - github.com/berth-ebs/berth/internal/volume
          deny:
            - {pkg: github.com/berth-ebs/berth, desc: adapters meet only in a use case}
        host-adapter:
          files: ["**/internal/host/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/berth-ebs/berth/internal/host
            - github.com/berth-ebs/berth/internal/pause
            - github.com/berth-ebs/berth/internal/problem
            - github.com/berth-ebs/berth/internal/progress
            - github.com/berth-ebs/berth/internal/volume
          deny:
            - {pkg: github.com/berth-ebs/berth, desc: adapters meet only in a use case}
        kube-adapter:
          files: ["**/internal/kube/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/berth-ebs/berth/internal/annotation
            - github.com/berth-ebs/berth/internal/pause
            - github.com/berth-ebs/berth/internal/problem
            - github.com/berth-ebs/berth/internal/progress
            - github.com/berth-ebs/berth/internal/userfile
            - github.com/berth-ebs/berth/internal/volume
          deny:
            - {pkg: github.com/berth-ebs/berth, desc: adapters meet only in a use case}
        use-cases:
          files: ["**/internal/claim/**", "**/internal/health/**", "**/internal/machine/**", "**/internal/parameter/**", "**/internal/preflight/**", "**/internal/provision/**", "**/internal/pvc/**", "**/internal/report/**", "**/internal/selftest/**", "**/internal/stale/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/berth-ebs/berth/charts
            - github.com/berth-ebs/berth/internal/annotation
            - github.com/berth-ebs/berth/internal/awsconfig
            - github.com/berth-ebs/berth/internal/ebs
            - github.com/berth-ebs/berth/internal/health
            - github.com/berth-ebs/berth/internal/host
            - github.com/berth-ebs/berth/internal/instancetype
            - github.com/berth-ebs/berth/internal/kube
            - github.com/berth-ebs/berth/internal/lazy
            - github.com/berth-ebs/berth/internal/machine
            - github.com/berth-ebs/berth/internal/parameter
            - github.com/berth-ebs/berth/internal/pause
            - github.com/berth-ebs/berth/internal/preflight
            - github.com/berth-ebs/berth/internal/problem
            - github.com/berth-ebs/berth/internal/progress
            - github.com/berth-ebs/berth/internal/provision
            - github.com/berth-ebs/berth/internal/spelling
            - github.com/berth-ebs/berth/internal/stale
            - github.com/berth-ebs/berth/internal/userfile
            - github.com/berth-ebs/berth/internal/volume
          deny:
            - {pkg: github.com/berth-ebs/berth, desc: a use case knows no front end}
        provision:
          files: ["**/internal/provision/**", "**/internal/stale/**", "!$test"]
          deny:
            - {pkg: github.com/berth-ebs/berth/internal/host, desc: what needs the host goes in machine}
        front-ends:
          files: ["**/internal/agent/**", "**/internal/cli/**", "**/internal/controllers/**", "**/internal/csi/**", "**/internal/doctor/**", "!$test"]
          deny:
            - {pkg: github.com/berth-ebs/berth/internal/ebs, desc: go through a use case}
            - {pkg: github.com/berth-ebs/berth/internal/imds, desc: go through a use case}
        agent:
          files: ["**/internal/agent/**", "!$test"]
          deny:
            - {pkg: github.com/berth-ebs/berth/internal/controllers, desc: front ends meet only in daemon and cli}
            - {pkg: github.com/berth-ebs/berth/internal/csi, desc: front ends meet only in daemon and cli}
            - {pkg: github.com/berth-ebs/berth/internal/doctor, desc: front ends meet only in daemon and cli}
        controllers:
          files: ["**/internal/controllers/**", "!$test"]
          deny:
            - {pkg: github.com/berth-ebs/berth/internal/agent, desc: front ends meet only in daemon and cli}
            - {pkg: github.com/berth-ebs/berth/internal/csi, desc: front ends meet only in daemon and cli}
            - {pkg: github.com/berth-ebs/berth/internal/doctor, desc: front ends meet only in daemon and cli}
        csi:
          files: ["**/internal/csi/**", "!$test"]
          deny:
            - {pkg: github.com/berth-ebs/berth/internal/agent, desc: front ends meet only in daemon and cli}
            - {pkg: github.com/berth-ebs/berth/internal/controllers, desc: front ends meet only in daemon and cli}
            - {pkg: github.com/berth-ebs/berth/internal/doctor, desc: front ends meet only in daemon and cli}
        doctor:
          files: ["**/internal/doctor/**", "!$test"]
          deny:
            - {pkg: github.com/berth-ebs/berth/internal/agent, desc: front ends meet only in daemon and cli}
            - {pkg: github.com/berth-ebs/berth/internal/controllers, desc: front ends meet only in daemon and cli}
            - {pkg: github.com/berth-ebs/berth/internal/csi, desc: front ends meet only in daemon and cli}
        below-daemon:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/daemon/**", "!$test"]
          deny:
            - {pkg: github.com/berth-ebs/berth/internal/daemon, desc: imports run downwards}
            - {pkg: github.com/berth-ebs/berth/internal/wiring, desc: a front end is given its use cases}
        below-cli:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/sim/**", "!**/internal/testenv/**", "!$test"]
          deny:
            - {pkg: github.com/berth-ebs/berth/internal/cli, desc: imports run downwards}
            - {pkg: github.com/berth-ebs/berth/internal/sim, desc: only cli and tests know the simulator}
            - {pkg: github.com/spf13/, desc: flags stay in cli}
        simulator:
          files: ["**/internal/sim/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/berth-ebs/berth/internal/sim
          deny:
            - {pkg: github.com/berth-ebs/berth, desc: one mistake must not hide in both the simulator and the core}
        csi-types:
          files: ["**/internal/**", "!**/internal/csi/**", "!**/internal/testenv/**", "!$test"]
          deny:
            - {pkg: github.com/container-storage-interface/, desc: CSI types stay in csi}
        sdk-types:
          files: ["**/internal/**", "!**/internal/awsconfig/**", "!**/internal/ebs/**", "!**/internal/imds/**", "!$test"]
          deny:
            - {pkg: github.com/aws/, desc: SDK types stay in the cloud adapters}
        client-go:
          files: ["**/internal/**", "!**/internal/kube/**", "!**/internal/testenv/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: only kube talks to the Kubernetes API}
    forbidigo:
      # Front ends use the types of package host to word a request, so depguard cannot keep them from its calls.
      analyze-types: true
      forbid:
        - {pattern: '^host\.(New|Host)(\..*)?$', msg: go through a use case}
        - {pattern: '^survey\.(Take|Unstack|Relink)$', msg: go through a use case}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: '^internal/(agent|cli|controllers|csi|doctor)/'}
      - {linters: [forbidigo], path: _test\.go$}

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-serial-runners: true
  build-tags: [compat, conformance, interop, k8s, systemd, vm]
