/* What the kernel says about this process. */
#ifndef PLAIT_TESTS_PROCESS_H
#define PLAIT_TESTS_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROCESS_MOST_ENTRIES 1024

/* The numbers in a folder such as /proc/self/task. Returns how many. */
int process_list(const char *folder, int numbers[PROCESS_MOST_ENTRIES]);

/* The open descriptors. Returns how many. */
int process_descriptors(int descriptors[PROCESS_MOST_ENTRIES]);
int process_descriptor_count(void);
int process_thread_count(void);

/* The lines of /proc/self/maps that have this text. */
int process_mapping_count(const char *part);

/* The number after `field` in /proc/self/status, such as "RssAnon:". */
uint64_t process_status(const char *field);

/* Of all its threads. */
uint64_t process_cpu_us(void);

/* Of any process. */
bool process_is_stopped(int pid);

#endif
