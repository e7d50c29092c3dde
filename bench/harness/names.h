/* Lists of names on the command line, such as "int32,half" or "all", as sets of bits. Letter case,
 * hyphens and underscores do not count, so "all_reduce" and "AllReduce" both work. */
#ifndef PLAIT_BENCH_NAMES_H
#define PLAIT_BENCH_NAMES_H

#include "common/failure.h"

plait_status bench_parse_collectives(const char *list, unsigned *set);
plait_status bench_parse_types(const char *list, unsigned *set);
plait_status bench_parse_ops(const char *list, unsigned *set);
plait_status bench_parse_buffers(const char *list, unsigned *set);

#endif
