#!/usr/bin/env bash
# Berth at work on its simulator: real loop devices, real mounts, no AWS.
# Run it with `make demo`. It fails if Berth gives a wrong answer.
set -euo pipefail

# Mounts made in a namespace of our own cannot disturb the machine.
if [[ ${1-} != --isolated ]]; then
	exec unshare --mount -- "$0" --isolated
fi

BERTH_SIM_DIR=$(mktemp -d /var/tmp/berth-demo.XXXXXX)
export BERTH_SIM_DIR BERTH_LOCAL=true # as if each command had --local
export BERTH_READ_LAG=1s              # a new simulator's reads are never stale
trap 'berth sim reset >/dev/null && rm -rf "$BERTH_SIM_DIR"' EXIT

# The demo gets an empty /mnt. That may hide the clone, so it takes the program along.
exec 3<"$(command -v berth)"
mount -t tmpfs demo /mnt
install -D /dev/fd/3 /mnt/.bin/berth
exec 3<&-
PATH=/mnt/.bin:$PATH

bold='' plain=''
if [[ -t 1 ]]; then bold=$'\e[1m' plain=$'\e[0m'; fi
title() { printf '\n%s# %s%s\n' "$bold" "$*" "$plain"; }
wrong() { echo "WRONG: $*" >&2 && exit 1; }

# exits STATUS COMMAND...: shows a command, runs it, and checks its exit status.
exits() {
	local want=$1 status=0
	shift
	echo "\$ $*"
	"$@" || status=$?
	((status == want)) || wrong "exit status $status, not $want"
}
run() { exits 0 "$@"; }
write() { echo "\$ echo $2 > $1" && echo "$2" >"$1"; }
holds() {
	run cat "$1"
	[[ $(<"$1") == "$2" ]] || wrong "$1 does not hold $2"
}

title "From nothing to a mounted file system"
run berth mount data /mnt/data --create --size 1GiB
write /mnt/data/a hello

title "A restore undoes a mistake, and keeps the old volume"
run berth snapshot data --name good
write /mnt/data/a mistake
run berth restore data --yes
holds /mnt/data/a hello

title "The data follows the volume to another instance"
run berth unmount /mnt/data
run berth --instance local-xen mount data /mnt/data
holds /mnt/data/a hello
run berth --instance local-xen unmount /mnt/data

title "Failure 1, the wrong disk: the link for 'data' points at the disk of 'logs'"
run berth mount logs /mnt/logs --create --size 1GiB
write /mnt/logs/a logs
run berth sim fault stale-link --count 1
run berth mount data /mnt/data
holds /mnt/data/a hello

title "Failure 2, already mounted: a repeat changes nothing, and another disk is refused"
run berth mount data /mnt/data
exits 3 berth mount logs /mnt/data
[[ $(grep -c ' /mnt/data ' /proc/self/mounts) == 1 ]] || wrong "/mnt/data does not have exactly one mount"

title "Failure 3, a phantom: EC2 accepts a volume, then deletes it because of its key"
exits 1 berth create secret --size 1GiB --kms-key alias/denied
run berth ls
[[ $(berth ls) != *secret* ]] || wrong "a phantom volume is listed"

title "Clean up"
for name in data logs; do
	run berth unmount $name
	run berth delete $name --yes
done
title "Every answer was right"
