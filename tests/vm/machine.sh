# What the scripts that start a virtual machine share. They source it from the top of the checkout.
export PATH=$PATH:/usr/sbin
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
mkdir -p "$target/vm"
work=$(mktemp -d "$target/vm/run-XXXXXX")
trap 'rm -rf "$work"' EXIT
root=$work/root
cpus=8

# Prints the path of a kernel, which it first fetches from apt if need be.
kernel_image() {
    local package=linux-image-$1-cloud-amd64
    [ "$1" != 6.1 ] || package=linux-image-cloud-amd64
    package=$(apt-cache depends "$package" | awk '/Depends: linux-image/ { print $2; exit }')
    local image=$target/vm/${package:?apt has no cloud kernel $1}
    if [ ! -f "$image" ]; then
        (cd "$work" && apt-get download -qq "$package" 2>/dev/null)
        dpkg-deb --fsys-tarfile "$work/$package"_*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$work/image"
        mv "$work/image" "$image"
    fi
    echo "$image"
}

# Copies these installed packages, and all that they need, into the guest's root.
copy_packages() {
    apt-cache depends --recurse --installed --important "$@" | grep '^[a-z]' | sort -u |
        xargs dpkg-query -W -f '${db:Status-Abbrev} ${binary:Package}\n' 2>/dev/null |
        awk '$1 == "ii" { print $2 }' | xargs dpkg -L | grep -Ev '^/usr/share/(doc|info|locale|man)' |
        sed -E 's#^/(bin|sbin|lib|lib64)/#/usr/\1/#' >>"$work/files" || true
    printf '%s\n' /bin /sbin /lib /lib64 /etc/passwd /etc/group /etc/ld.so.cache >>"$work/files"
    mkdir -p "$root"/{dev,mnt,proc,sys,tmp}
    grep '^/.' "$work/files" | sort -u | tar -cPf - --no-recursion --ignore-failed-read -T - 2>/dev/null |
        tar -xf - -C "$root" 2>/dev/null
}

# boot KERNEL TIME-LIMIT INIT: prints what the guest does from its line "guest kernel" on, and keeps that in $work/log.
boot() {
    local image
    image=$(kernel_image "$1")
    rm -f "$work/disk"
    mke2fs -q -t ext4 -d "$root" "$work/disk" 3G >/dev/null
    # The guest's clock counts its instructions, so the host's load changes nothing there. One thread
    # runs all its CPUs: with more, QEMU 7.2 crashes a kernel that patches its tracepoints.
    # On that clock 6.1 hangs if it starts the other CPUs at boot, so init does.
    timeout "${VM_TIME_LIMIT:-$2}" qemu-system-x86_64 -accel tcg,thread=single -icount shift=0,sleep=off \
        -cpu Nehalem -smp "$cpus" -m 4096 -nographic -nic none -no-reboot \
        -drive "file=$work/disk,format=raw,if=none,id=disk,cache=unsafe" -device nvme,drive=disk,serial=1 -kernel "$image" \
        -append "root=/dev/nvme0n1 rootwait rw init=$3 console=ttyS0 loglevel=1 panic=-1 mitigations=off maxcpus=1 tsc=reliable no_timer_check prof_test_vm" \
        </dev/null | stdbuf -o0 tr -d '\r' | sed -un '/guest kernel/,$p' | tee "$work/log" || true
}
