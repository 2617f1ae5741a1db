# The .deb and the .rpm. `make dist` sets the variables, and lays out bin/share.
name: berth
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The Berth authors
license: Apache-2.0
description: |-
  Amazon EBS volume manager
  Creates, attaches, formats and mounts EBS volumes, from the command line, as a
  systemd service or as a Kubernetes CSI driver.
depends: [ca-certificates, e2fsprogs, util-linux]
recommends: [xfsprogs]
umask: 0o022
rpm:
  buildhost: localhost
contents:
  - {src: "bin/linux_${ARCH}/berth", dst: /usr/bin/berth, expand: true, file_info: {mode: 0o755}}
  - {src: packaging/berth-snapshot@.service, dst: /usr/lib/systemd/system/berth-snapshot@.service, file_info: {mode: 0o644}}
  - {src: packaging/berth-snapshot@.timer, dst: /usr/lib/systemd/system/berth-snapshot@.timer, file_info: {mode: 0o644}}
  - {src: packaging/berth-agent.service, dst: /usr/lib/systemd/system/berth-agent.service, file_info: {mode: 0o644}}
  - {src: packaging/berth-claim@.service, dst: /usr/lib/systemd/system/berth-claim@.service, file_info: {mode: 0o644}}
  - {dst: /etc/berth, type: dir}
  - {src: bin/share/berth, dst: /usr/share/berth, type: tree}
  - {src: bin/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: bin/share/bash-completion/completions/berth, dst: /usr/share/bash-completion/completions/berth}
  - {src: bin/share/fish/vendor_completions.d/berth.fish, dst: /usr/share/fish/vendor_completions.d/berth.fish}
  - {src: bin/share/zsh/site-functions/_berth, dst: /usr/share/zsh/vendor-completions/_berth, packager: deb}
  - {src: bin/share/zsh/site-functions/_berth, dst: /usr/share/zsh/site-functions/_berth, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/berth/copyright, file_info: {mode: 0o644}}
scripts:
  postinstall: packaging/reload-units.sh
  postremove: packaging/reload-units.sh
