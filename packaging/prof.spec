# `release` builds this from files that it has staged. They may be for another processor, so nothing may touch them.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w9.gzdio

Name: prof
Version: %{prof_version}
Release: 1
Summary: Tells you where your threads' time went, and why
License: MIT OR Apache-2.0

%description
A Linux profiler of scheduling: how long threads run, wait for a CPU and block,
and who holds them up. Neither of its services is enabled by default.

%install
cp -a %{staged} %{buildroot}/usr
mv %{buildroot}/usr/share/zsh/vendor-completions %{buildroot}/usr/share/zsh/site-functions

%files
/usr/bin/prof
/usr/include/prof.h
/usr/lib/prof
/usr/lib/systemd/system/*
/usr/share/bash-completion/completions/prof
/usr/share/fish/vendor_completions.d/prof.fish
/usr/share/zsh/site-functions/_prof
%doc /usr/share/doc/prof
%doc /usr/share/man/man1/*
