# What the scripts that start a virtual machine share. They source it from the top of the checkout.
export PATH=$PATH:/usr/sbin
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
mkdir -p "$target/vm"
work=$(mktemp -d "$target/vm/run-XXXXXX")
trap 'rm -rf "$work"' EXIT
root=$work/root
cpus=8

source tests/vm/debian.sh

# Prints the folder that has a kernel's image and its first file system, which it fetches if need be.
kernel_folder() {
    local suite=bookworm architecture=amd64 package
    case $1 in
    5.10) suite=bullseye package=linux-image-cloud-amd64 ;;
    6.1) package=linux-image-cloud-amd64 ;;
    6.1-rt) package=linux-image-rt-amd64 ;;
    6.12) suite=trixie package=linux-image-cloud-amd64 ;;
    6.18) suite=trixie-backports package=$(debian_apt $suite amd64 apt-cache pkgnames linux-image-6.18. | grep 'cloud-amd64$' | sort -V | tail -1) ;;
    newest) suite=trixie-backports package=linux-image-cloud-amd64 ;;
    arm64) architecture=arm64 package=linux-image-cloud-arm64 ;;
    arm64-5.10) suite=bullseye architecture=arm64 package=linux-image-cloud-arm64 ;;
    arm64-64k) architecture=arm64 package=linux-image-cloud-arm64 ;;
    arm64-16k) suite=trixie architecture=arm64 package=linux-image-arm64-16k ;;
    *) echo "there is no kernel $1" >&2 && exit 2 ;;
    esac
    [ "$1" = 6.18 ] || package=$(debian_apt $suite $architecture apt-cache depends $package | awk '/Depends: linux-image/ { print $2; exit }')
    local folder=$target/vm/${package:?apt has no kernel $1}.d files=$work/kernel
    if [ ! -f "$folder/initrd" ]; then
        mkdir -p "$folder" "$files"/first/{dev,mnt}
        # Newer releases have the image and the modules in packages of their own.
        local parts=$(debian_apt $suite $architecture apt-cache depends "$package" | awk '/Depends: linux-(binary|modules)/ { print $2 }')
        (cd "$files" && debian_apt $suite $architecture apt-get download "$package" $parts && debian_apt bookworm $architecture apt-get download busybox-static)
        for package in "$files"/*.deb; do dpkg-deb -x "$package" "$files"; done
        [ -d "$files/lib/modules" ] || { mkdir -p "$files/lib" && ln -s ../usr/lib/modules "$files/lib"; }
        local release=$(ls "$files/lib/modules") module
        depmod -b "$files" "$release"
        install -D "$files/bin/busybox" "$files/first/bin/sh"
        {
            echo '#!/bin/sh'
            for module in $(modprobe -d "$files" -S "$release" --show-depends -a crc32c_generic nvme ext4 loop veth 2>/dev/null | awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
                xz -dcf "$module" >"$files/first/$(basename "$module" .xz)"
                echo "insmod /$(basename "$module" .xz)"
            done
            echo 'mount -t devtmpfs none /dev; until mount -t ext4 /dev/nvme0n1 /mnt; do sleep 0.1; done; exec switch_root /mnt "$next"'
        } | install /dev/stdin "$files/first/init"
        for module in insmod mount sleep switch_root; do ln -s sh "$files/first/bin/$module"; done
        cp "$(find "$files" -name 'vmlinuz*' -type f | head -1)" "$folder/image"
        (cd "$files/first" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd"
        mv "$work/initrd" "$folder/initrd"
        rm -rf "$files"
    fi
    echo "$folder"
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

# Debian 12's QEMU now and then corrupts an x86 guest's flags, which crashes Linux 5.10. So this fetches Debian 13's.
emulator=$target/vm/qemu
fetch_emulator() {
    [ ! -d "$emulator" ] || return 0
    unpack_packages trixie amd64 "$work/qemu" qemu-system-x86 qemu-system-arm
    mv -T "$work/qemu" "$emulator" || [ -d "$emulator" ]
}

# boot KERNEL TIME-LIMIT INIT: prints what the guest does from its line "guest kernel" on, and keeps that in $work/log.
boot() {
    local folder machine=(qemu-system-x86_64 -cpu Nehalem) console=ttyS0
    folder=$(kernel_folder "$1")
    local image=$folder/image
    # That one has its drivers built in, and takes only the first file system from the package.
    [ "$1" != arm64-64k ] || image=$(tests/vm/build-64k)
    # This processor signs return addresses, by a quicker method than the standard one.
    [[ $1 != arm64* ]] || { machine=(qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off) console=ttyAMA0; }
    fetch_emulator
    local libraries=$emulator/usr/lib/x86_64-linux-gnu
    machine=(env "QEMU_MODULE_DIR=$libraries/qemu" "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$emulator/usr/bin/${machine[0]}" "${machine[@]:1}"
        -L "$emulator/usr/share/qemu" -L "$emulator/usr/share/seabios")
    rm -f "$work/disk"
    mke2fs -q -t ext4 -E assume_storage_prezeroed=1 -d "$root" "$work/disk" 6G >/dev/null
    # The guest's clock counts its instructions, so the host's load changes nothing there. One thread
    # then runs all its CPUs.
    # On that clock 6.1 hangs if it starts the other CPUs at boot, so init does.
    timeout "${VM_TIME_LIMIT:-$2}" "${machine[@]}" -accel tcg,thread=single -icount shift=0,sleep=off \
        -smp "$cpus" -m 4096 -nographic -vga none -nic none -no-reboot \
        -drive "file=$work/disk,format=raw,if=none,id=disk,cache=unsafe" -device nvme,drive=disk,serial=1 -kernel "$image" -initrd "$folder/initrd" \
        -append "next=$3 console=$console loglevel=1 panic=-1 mitigations=off maxcpus=1 tsc=reliable no_timer_check prof_test_vm" \
        </dev/null | stdbuf -o0 tr -d '\r' | sed -un '/guest kernel/,$p' | tee "$work/log" || true
}
