/* The programs of with_objects.bpf.c, for older kernels and those without BTF. access.h explains. */
#define UNTYPED
#include "with_objects.bpf.c"
