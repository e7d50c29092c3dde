#include "faults/process.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LINE_BYTES 512

static _Noreturn void give_up(const char *what)
{
    perror(what);
    abort();
}

int process_list(const char *folder, int numbers[PROCESS_MOST_ENTRIES])
{
    DIR *entries = opendir(folder);
    if (entries == NULL) {
        give_up(folder);
    }
    int count = 0;
    for (const struct dirent *entry = readdir(entries); entry != NULL; entry = readdir(entries)) {
        if (isdigit((unsigned char)entry->d_name[0]) && count < PROCESS_MOST_ENTRIES) {
            numbers[count++] = (int)strtol(entry->d_name, NULL, 10);
        }
    }
    closedir(entries);
    return count;
}

/* The listing itself takes a descriptor, which is closed again by now. */
int process_descriptors(int descriptors[PROCESS_MOST_ENTRIES])
{
    int listed = process_list("/proc/self/fd", descriptors);
    int count = 0;
    for (int i = 0; i < listed; i++) {
        if (fcntl(descriptors[i], F_GETFD) >= 0) {
            descriptors[count++] = descriptors[i];
        }
    }
    return count;
}

int process_descriptor_count(void)
{
    int descriptors[PROCESS_MOST_ENTRIES];
    return process_descriptors(descriptors);
}

int process_thread_count(void)
{
    return (int)process_status("Threads:");
}

/* Counts the lines that have `part`, and keeps the last of them. */
static int find_lines(const char *path, const char *part, char last[LINE_BYTES])
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        give_up(path);
    }
    int count = 0;
    char line[LINE_BYTES];
    while (fgets(line, sizeof line, file) != NULL) {
        if (strstr(line, part) != NULL) {
            memcpy(last, line, sizeof line);
            count++;
        }
    }
    fclose(file);
    return count;
}

int process_mapping_count(const char *part)
{
    char line[LINE_BYTES];
    return find_lines("/proc/self/maps", part, line);
}

uint64_t process_status(const char *field)
{
    char line[LINE_BYTES];
    if (find_lines("/proc/self/status", field, line) != 1) {
        give_up(field);
    }
    return strtoull(line + strlen(field), NULL, 10);
}

uint64_t process_cpu_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

bool process_is_stopped(int pid)
{
    char path[64];
    char line[LINE_BYTES];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    return find_lines(path, "(stopped)", line) > 0;
}
