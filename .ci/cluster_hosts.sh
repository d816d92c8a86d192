# shellcheck shell=bash
# Three test hosts, a, b and c, joined by a switch. Needs root.
#
# Sourcing this starts the script again, as the first process in namespaces of its own, with a /run
# that nothing else sees. All the hosts' files, links and processes lie within them. So however the
# script ends, the kernel removes them, and no packet can leave for a real network.

if (($$ != 1)) || [[ ! -v NMT_IN_NAMESPACES ]]; then
  NMT_IN_NAMESPACES=1 setpriv --pdeathsig KILL \
    unshare --pid --kill-child --mount-proc --net --ipc --uts "$BASH" "$0" "$@"
  exit
fi
trap 'exit 130' INT TERM # The first process ignores signals that it does not handle.

hosts=(a b c)
subnet=192.0.2 # reserved for examples

mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/{bin,disks,home,holders}
echo '127.0.0.1 localhost' >/run/hosts
mount --bind /run/hosts /etc/hosts
ip link set lo up
ip link add switch up type bridge

# on HOST COMMAND...: as ssh would. A host sees only its own folder, which is /run/disks/HOST here.
cat >/run/bin/on <<'SCRIPT'
#!/bin/sh
holder=$(cat "/run/holders/$1")
shift
TMPDIR=/dev/shm exec nsenter --target "$holder" --net --uts --ipc --mount --wd sh -c "$*"
SCRIPT
chmod +x /run/bin/on
export PATH=/run/bin:$PATH

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm_rsh_agent=on
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp
export OMPI_MCA_mpi_yield_when_idle=1 # The hosts share this machine's cores.

# await SECONDS COMMAND...: repeats the command until it succeeds.
await() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || { echo "error: waited $1 s for: ${*:2}" >&2 && exit 1; }
    sleep 0.1
  done
}

# add_host NAME NUMBER: its port on the switch is the link port-NAME.
add_host() {
  mkdir "/run/disks/$1"
  echo "$subnet.$2 $1" >>/run/hosts
  # A sleeping process holds the host's namespaces.
  unshare --net --uts --ipc --mount sh -ec "
    hostname $1
    mount -t tmpfs tmpfs /dev/shm
    mount --bind /run/disks/$1 /run/home
    mount -t tmpfs tmpfs /run/disks
    cd /run/home
    echo \$\$ >/run/holders/$1
    exec sleep infinity" &
  await 30 test -s "/run/holders/$1"
  ip link add "port-$1" master switch up type veth peer name eth0 netns $!
  on "$1" "ip address add $subnet.$2/24 dev eth0 && ip link set eth0 up && ip link set lo up"
}

for i in "${!hosts[@]}"; do add_host "${hosts[i]}" $((i + 1)); done
