#!/usr/bin/env bash
# Puts the programs that test/k8s needs in DIR/bin, unless they are on PATH. It needs no root, and starts no service.
set -euo pipefail
dir=${1:?usage: install-k8s.sh DIR}
mkdir -p "$dir/bin"
dir=$(realpath "$dir")
cd "$(dirname "$0")/.."
PATH=$dir/bin:$PATH:/usr/sbin:/sbin

# test/conformance/go.mod must name the same version.
kubernetes=1.34.3

# Each package, and the programs that are taken from it.
conda=(
	"kubernetes-server=$kubernetes kube-apiserver kube-controller-manager kube-scheduler"
	"kubernetes-node=$kubernetes kubelet"
	"kubernetes-client=$kubernetes kubectl"
	"kubernetes-helm=4.2.0 helm"
	"etcd=3.4.16 etcd"
)
debian=(
	"containerd containerd containerd-shim-runc-v2 ctr"
	"runc runc"
	"busybox-static busybox"
	"containernetworking-plugins host-local loopback cni/bridge"
)

# have PROGRAM: Kubernetes' own programs count only if they are of that minor version.
have() {
	command -v "$1" >/dev/null || return
	case $1 in
	kubectl) [[ $(kubectl version --client 2>/dev/null) == *" v${kubernetes%.*}."* ]] ;;
	kube*) [[ $("$1" --version) == *" v${kubernetes%.*}."* ]] ;;
	esac
}

# missing ROW...: sets packages and programs to those that must be installed.
missing() {
	packages=() programs=()
	local row package names name
	for row; do
		read -r package names <<<"$row"
		for name in $names; do
			have "${name//\//-}" && continue
			programs+=("$name")
			[[ " ${packages[*]} " == *" $package "* ]] || packages+=("$package")
		done
	done
	((${#packages[@]} > 0))
}

# link DIR: links the programs that were unpacked there. The name cni/bridge becomes cni-bridge, since iproute2 has a bridge too.
link() {
	local name found
	for name in "${programs[@]}"; do
		found=$(find "$1" \( -path "*bin/$name" -o -path "*/cni/${name#cni/}" \) -not -type d -print -quit)
		ln -sf "${found:?the packages in $1 have no $name}" "$dir/bin/${name//\//-}"
	done
}

if missing "${conda[@]}"; then
	if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
		echo "These programs are missing: ${programs[*]}" >&2
		echo "Install micromamba, mamba or conda, and this gets them from conda-forge. Or put Kubernetes $kubernetes, etcd and Helm on PATH." >&2
		exit 1
	fi
	echo "Installing from conda-forge into $dir: ${packages[*]}"
	prefix=$(mktemp -u "$dir/conda.XXXX")
	"$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
	link "$prefix"
fi

# They are only unpacked: installing containerd would start it, or replace Docker's.
if missing "${debian[@]}"; then
	if ! command -v apt-get >/dev/null; then
		echo "These programs are missing, and there is no apt-get to fetch them: ${programs[*]//\//-}" >&2
		echo "Put containerd, runc, busybox and the CNI plugins on PATH, with the plugin bridge named cni-bridge." >&2
		exit 1
	fi
	echo "Unpacking into $dir: ${packages[*]}"
	download=$(mktemp -d)
	trap 'rm -rf "$download"' EXIT
	mkdir -p "$download/lists/partial" "$dir/debian"
	apt=(apt-get -qq -o "Dir::State::lists=$download/lists" -o "Dir::Cache=$download" -o "APT::Sandbox::User=$(id -un)")
	"${apt[@]}" update || true # a broken source of other packages does not matter
	(cd "$download" && "${apt[@]}" download "${packages[@]}")
	for deb in "$download"/*.deb; do
		dpkg-deb --extract "$deb" "$dir/debian"
	done
	link "$dir/debian"
fi

# Go rebuilds only what is out of date. A sidecar that is elsewhere on PATH is not built.
sidecars=()
for package in $(go -C test/k8s/sidecars list tool); do
	found=$(command -v "${package##*/}") && [[ $found != "$dir"/bin/* ]] || sidecars+=("$package")
done
if ((${#sidecars[@]} > 0)); then
	echo "Building the CSI sidecars, which takes several minutes the first time"
	CGO_ENABLED=0 go -C test/k8s/sidecars build -ldflags '-s -w' -o "$dir/bin/" "${sidecars[@]}"
fi
