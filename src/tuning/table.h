/* A tuning table, from and to its text, which docs/formats.md describes. No I/O. */
#ifndef PLAIT_TUNING_TABLE_H
#define PLAIT_TUNING_TABLE_H

#include "base/error.h"
#include "base/text.h"
#include "tuning/tuning.h"

#define PLAIT_TABLE_FIRST_LINE "plait-tuning 1"
#define PLAIT_TABLE_LAST_LINE "end"
#define PLAIT_TABLE_MOST_BYTES (256 * PLAIT_KIB)
#define PLAIT_TABLE_MOST_SECTIONS 256
#define PLAIT_HARDWARE_BYTES 96

typedef enum plait_buffers {
    PLAIT_HOST_BUFFERS,
    PLAIT_GPU_BUFFERS,
    PLAIT_BUFFERS_COUNT
} plait_buffers;

/* How ranks get at their cores, or for GPU buffers at their GPUs. */
typedef enum plait_sharing {
    PLAIT_SHARING_NONE,
    PLAIT_SHARING_SIDE_BY_SIDE,
    PLAIT_SHARING_TURNS
} plait_sharing;

/* The communicators that a section is for. */
typedef struct plait_setup {
    plait_buffers buffers;
    char hardware[PLAIT_HARDWARE_BYTES];
    int ranks;
    int hosts;
    plait_sharing sharing;
} plait_setup;

typedef struct plait_section {
    plait_setup setup;
    plait_tuning tuning;
    int line;
    size_t start; /* In the text, from its heading to the end of its last entry's line. */
    size_t end;
} plait_section;

typedef struct plait_table {
    uint64_t digest;  /* Of what it says, however that is written. Never 0. */
    size_t last_line; /* Where that starts in the text. */
    size_t count;
    plait_section sections[PLAIT_TABLE_MOST_SECTIONS];
} plait_table;

/* `name` is what errors call the text. */
plait_status plait_table_parse(const char *text, size_t bytes, const char *name,
                               plait_table *table);

/* Null if it has none. */
const plait_section *plait_table_find(const plait_table *table, const plait_setup *setup);

bool plait_knob_suits(plait_knob knob, const plait_setup *setup);

const char *plait_knob_name(plait_knob knob);
const char *plait_buffers_name(plait_buffers buffers);
const char *plait_sharing_name(plait_sharing sharing);

/* As a table has it, such as "64K". */
void plait_knob_describe(plait_knob knob, uint64_t value, plait_text *text);

/* Adds a section's lines. They take under PLAIT_SECTION_BYTES. */
#define PLAIT_SECTION_BYTES 1024
void plait_section_write(const plait_setup *setup, const plait_tuning *tuning, plait_text *text);

/* Puts the name of a processor or a GPU into the one form in which it is written and compared. */
void plait_hardware_name(const char *name, size_t bytes, char hardware[PLAIT_HARDWARE_BYTES]);

#endif
