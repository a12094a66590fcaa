// The ABI between prof and its plugins, in C99. SPDX-License-Identifier: MIT OR Apache-2.0
// It is made from plugins/abi/src/raw: change that, not this.
//
// A plugin is a shared library that defines prof_plugin_entry. Start at prof_plugin, at the end.
//
// Versions. A struct that has a `size` may gain fields at its end, and whoever reads it looks no
// further than `size`. No other struct and no constant ever changes, though an event's fields may
// be followed by more.
//
// Ownership. Nobody frees what the other side allocated.
// - What prof_plugin_entry returns, and all that it leads to, must last for good. So does the
//   prof_host that it is given. A plugin is never unloaded.
// - What prof passes to a callback, or returns during one, lasts until that callback returns.
// - prof copies what a plugin passes to it before it returns.
// - A device belongs to the plugin, which frees it in `destroy`.
// - A prof_stack belongs to the plugin until it passes it to `release_stack`.
//
// Threads. The callbacks of a device and its clones come one at a time, on one thread, and only
// that thread may use the call. Nothing may unwind or jump out of a callback.
//
// Text ends in a NUL. Truth values are bytes: 0 or 1.

#ifndef PROF_H
#define PROF_H

#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

struct prof_call;
struct prof_host;
