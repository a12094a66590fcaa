# Fetches packages of any Debian release and processor, without touching this machine's own lists. It needs $target.

# debian_apt SUITE ARCHITECTURE PROGRAM ARGUMENTS…: runs apt-get or apt-cache as if on an empty machine of that kind.
debian_apt() {
    local state=$target/vm/apt-$1-$2 mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
    local options=(-qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "Dir::State=$state" -o Dir::State::status=/dev/null
        -o "Dir::Cache=$state" -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1)
    # An archive keeps only the latest version of a package, so lists go stale.
    if [ -z "$(find "$state/updated" -mtime -1 2>/dev/null)" ]; then
        mkdir -p "$state"/{lists,archives}/partial
        echo "deb $mirror $1 main" >"$state/sources.list"
        apt-get "${options[@]}" update >&2
        touch "$state/updated"
    fi
    "$3" "${options[@]}" "${@:4}"
}

# unpack_packages SUITE ARCHITECTURE FOLDER PACKAGES…: puts their files there, with those of all that they need.
unpack_packages() {
    local folder=$3 file
    debian_apt "$1" "$2" apt-get install -y --download-only --no-install-recommends "${@:4}" >&2
    mkdir -p "$folder"/usr/{bin,sbin,lib}
    for file in bin sbin lib; do ln -sfn "usr/$file" "$folder/$file"; done
    for file in $(debian_apt "$1" "$2" apt-get install -s --no-install-recommends "${@:4}" |
        awk '$1 == "Inst" { gsub(/\(/, "", $3); sub(/:/, "%3a", $3); print $2 "_" $3 }'); do
        dpkg-deb --fsys-tarfile "$target/vm/apt-$1-$2/archives/$file"_*.deb |
            tar -xf - -C "$folder" --keep-directory-symlink --exclude='./usr/share/doc' --exclude='./usr/share/locale' --exclude='./usr/share/man'
    done
}
