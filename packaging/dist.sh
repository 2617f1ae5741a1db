#!/usr/bin/env bash
# Usage: dist.sh VERSION ARCH...
# Packs bin/linux_ARCH/berth into dist/. Run it with `make dist`, which builds
# those, and gives the commands for its tools in NFPM and CYCLONEDX.
set -euo pipefail
export LC_ALL=C VERSION=$1
shift
umask 022

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
made=()

# archive FILE DIR NAME packs DIR/NAME.
archive() {
	packaging/pack.sh "$2" "$3" | gzip -n >"dist/$1"
	made+=("$1")
}

# sbom BINARY prints the Go modules in a binary. Two edits follow the generator: its
# own checksums go, since they differ between builders, and "std" becomes "stdlib",
# the name under which vulnerability databases list Go's standard library.
sbom() {
	$CYCLONEDX bin -json -output-version 1.5 -noserial -notimestamp -short-purls -std -version "v$VERSION" "$1" |
		sed -e '/"tools": \[/,/"component": {/{/"hashes": \[/,/],$/d}' \
			-e 's|golang/std@go|golang/stdlib@|; s|"name": "std"|"name": "stdlib"|; s|"version": "go|"version": "|'
}

mkdir -p dist
packaging/share.sh

for ARCH; do
	export ARCH
	name=berth_${VERSION}_linux_$ARCH
	mkdir "$stage/$name"
	cp -R "bin/linux_$ARCH/berth" bin/share packaging/*.service packaging/*.timer LICENSE "$stage/$name"
	archive "$name.tar.gz" "$stage" "$name"
	"$NFPM" package --config packaging/nfpm.yaml --target "dist/$name.deb"
	"$NFPM" package --config packaging/nfpm.yaml --target "dist/$name.rpm"
	sbom "bin/linux_$ARCH/berth" >"dist/$name.cdx.json"
	made+=("$name".{deb,rpm,cdx.json})
done
archive "berth-$VERSION.tgz" charts berth # all that `helm package` does, without its time stamps

cd dist
sha256sum "${made[@]}" | tee SHA256SUMS
