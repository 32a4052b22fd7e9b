#!/bin/bash
# Runs a command inside a new QEMU guest, from the same working folder, and exits as it did.
#   run.sh COMMAND...
# The guest sees this machine's files, but writes to its own memory. Only the folder that
# DEVHERD_TEST_GUEST names there is shared for writing. Run install.sh first.
# shellcheck source-path=SCRIPTDIR disable=SC2054 # QEMU's options have commas in them.
source "$(dirname "$0")/common.sh"

make_initrd() {
    local tree=$STATE/initrd module
    mkdir -p "$tree"/{bin,dev,modules,lower,memory,guest}
    cp /bin/busybox "$tree/bin/"
    cp "$RIG/init.sh" "$tree/init"
    modprobe --dirname "$KERNEL" --set-version "$(ls "$KERNEL/lib/modules")" --show-depends \
        --all virtio_pci 9pnet_virtio 9p overlay | awk '$1 == "insmod" && !seen[$2]++ {print $2}' |
        while read -r module; do
            cp "$module" "$tree/modules/"
            basename "$module"
        done >"$tree/order"
    printf '%s\n' "$RIG" "$KERNEL" "$TOOLS" "$STATE" >"$tree/folders"
    (cd "$tree" && find . | cpio --create --format newc --quiet) >"$STATE/initrd.cpio"
    rm -r "$tree"
}

write_command() {
    printf 'cd %q && exec env -i' "$PWD"
    printf ' %q' PATH="$PATH" HOME=/root LANG=C.UTF-8 PYTHONUNBUFFERED=1 \
        PYTEST_ADDOPTS="${PYTEST_ADDOPTS:-}" DEVHERD_TEST_GUEST="$STATE" \
        DEVHERD_TEST_PATIENCE="${DEVHERD_TEST_PATIENCE:-4}" "$@"
}

finish() {
    local status=$?
    if [[ $qemu ]]; then
        kill "$qemu" 2>/dev/null || true
        wait "$qemu" || true
    fi
    if ((status)); then
        echo "guest rig: the logs are in $STATE/log" >&2
    else
        rm -rf "$STATE"
    fi
    exit "$status"
}

(($#)) || die "usage: run.sh COMMAND..."
[[ -f $KERNEL/installed && -f $TOOLS/installed && -f $QEMU/installed ]] ||
    die "it is not installed: run $RIG/install.sh"
STATE=$(mktemp -d /tmp/devherd-guest.XXXXXXXX)
qemu=
trap finish EXIT
mkdir "$STATE/log"
make_initrd
write_command "$@" >"$STATE/command"
truncate --size 16M "$STATE"/{multipath,namespace1,namespace2}.img
: >"$STATE/log/output.log"

options=(
    -L "$QEMU/usr/share/qemu" -L "$QEMU/usr/share/seabios"
    -accel tcg -machine q35 -cpu qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt -m 2G -smp 2,sockets=2
    -nodefaults -display none -no-reboot -serial "file:$STATE/log/console.log"
    -kernel "$KERNEL"/boot/vmlinuz-* -initrd "$STATE/initrd.cpio"
    # After an oops, a test could hang beyond the reach of its timeout.
    -append 'console=ttyS0 loglevel=5 oops=panic panic=-1 mitigations=off cryptomgr.notests intel_iommu=on iommu=pt'
    -device intel-iommu,intremap=on,caching-mode=on
    # ACPI hot-plug does not reach the slots behind an expander bus.
    -global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off
    -device qemu-xhci,id=xhci,bus=pcie.0 -device usb-hub,bus=xhci.0,port=1
    -device virtio-scsi-pci,id=scsi,bus=pcie.0
    -fsdev local,id=root,path=/,security_model=none,readonly=on,multidevs=remap
    -device virtio-9p-pci,fsdev=root,mount_tag=root,bus=pcie.0
    -fsdev "local,id=state,path=$STATE,security_model=none"
    -device virtio-9p-pci,fsdev=state,mount_tag=state,bus=pcie.0
    -device virtio-serial-pci,bus=pcie.0
    -chardev "file,id=output,path=$STATE/log/output.log"
    -device virtserialport,chardev=output,nr=1
    # QEMU connects to its own monitor, so that tests in the guest can plug hardware.
    -chardev "socket,id=monitor,path=$STATE/qmp.sock,server=on,wait=off" -mon monitor,mode=control
    -chardev "socket,id=qmp,path=$STATE/qmp.sock" -device virtserialport,chardev=qmp,nr=2
)
for node in 0 1; do
    options+=(
        -object "memory-backend-ram,id=memory$node,size=1G"
        -numa "node,nodeid=$node,cpus=$node,memdev=memory$node"
        -device "pxb-pcie,id=numa$node,bus=pcie.0,bus_nr=$((64 + 64 * node)),numa_node=$node"
    )
    for slot in 0 1 2; do
        options+=(-device "pcie-root-port,id=slot$node$slot,bus=numa$node,chassis=1$node$slot")
    done
done
# A shared NVMe namespace cannot be hot-plugged, but it outlives the controller that brought it.
options+=(
    -device pcie-root-port,id=seed-slot,bus=pcie.0,chassis=1 -device nvme-subsys,id=multipath
    -device nvme,id=seed,bus=seed-slot,serial=MULTI0001,subsys=multipath
    -blockdev "file,node-name=namespace,filename=$STATE/multipath.img"
    -device nvme-ns,drive=namespace,bus=seed,shared=on
)
# Nor can a private one, so the drive that has two is built in.
options+=(-device nvme,id=built-in,bus=pcie.0,serial=BUILTIN1)
for number in 1 2; do
    options+=(
        -blockdev "file,node-name=namespace$number,filename=$STATE/namespace$number.img"
        -device "nvme-ns,drive=namespace$number,bus=built-in,nsid=$number"
    )
done

# Those in its default folder belong to another build.
export QEMU_MODULE_DIR=$QEMU/usr/lib/x86_64-linux-gnu/qemu
# No trap sees SIGKILL, so the kernel ends QEMU then.
setpriv --pdeathsig KILL "$QEMU/usr/bin/qemu-system-x86_64" "${options[@]}" </dev/null &
qemu=$!
tail --pid "$qemu" --lines +1 --follow "$STATE/log/output.log" &
wait
qemu=
[[ -s $STATE/status ]] || die "the guest stopped early: $(tail "$STATE/log/console.log")"
exit "$(<"$STATE/status")"
