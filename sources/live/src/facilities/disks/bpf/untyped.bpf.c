/* The same programs, for older kernels and those without BTF. access.h explains. */
#define UNTYPED
#include "disks.bpf.c"
