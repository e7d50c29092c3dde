/* The settings as a rank would read them, with NCCL's files as the drop-in would. */
#include "doctor/gather/gather.h"

#include "common/setting.h"
#include "nccl/conf.h"
#include "nccl/variables.h"
#include "rendezvous/reception.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#define VISIBLE_GPUS "CUDA_VISIBLE_DEVICES"

/* The loader's complaints go to standard error, where another host's would not be seen. */
static void load_files(json_t *facts)
{
    char said[PLAIT_ERROR_BYTES] = "";
    int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int file = memfd_create("plait-doctor", MFD_CLOEXEC);
    bool is_caught = saved >= 0 && file >= 0 && dup2(file, STDERR_FILENO) >= 0;
    dropin_conf_load(NULL, NULL);
    if (is_caught) {
        dup2(saved, STDERR_FILENO);
        ssize_t bytes = pread(file, said, sizeof said - 1, 0);
        said[bytes > 0 ? bytes : 0] = '\0';
    }
    close(saved);
    close(file);
    json_t *complaints = doctor_set_array(facts, "file_errors");
    char *rest = said;
    for (char *line; (line = strsep(&rest, "\n")) != NULL && *line != '\0';) {
        doctor_add_once(complaints, strncmp(line, "plait: ", 7) == 0 ? line + 7 : line);
    }
}

static plait_status read_value(plait_setting setting, uint64_t *value, doctor_phrase *words)
{
    plait_text text = plait_text_start(words->text, sizeof words->text);
    PLAIT_TRY(cli_setting_read(setting, value));
    plait_setting_describe(setting, *value, &text);
    return PLAIT_OK;
}

/* What the aliases would make of a setting, were its own variable not in their way. */
static void add_overridden(json_t *entry, plait_setting setting)
{
    const char *name = plait_setting_table[setting].name;
    const char *given = getenv(name);
    char *own = given != NULL ? strdup(given) : NULL;
    if (own == NULL) {
        return;
    }
    unsetenv(name);
    const char *alias = plait_setting_source(setting);
    uint64_t value = 0;
    doctor_phrase words;
    if (alias != NULL && read_value(setting, &value, &words) == PLAIT_OK &&
        !doctor_same(words.text, doctor_text(entry, "value"))) {
        doctor_set_text(entry, "overridden", alias);
        doctor_set_text(entry, "overridden_value", words.text);
    }
    setenv(name, own, 1);
    free(own);
}

static void add_setting(json_t *values, plait_setting setting, uint64_t *value)
{
    json_t *entry = doctor_set_object(values, plait_setting_table[setting].name);
    doctor_phrase words;
    doctor_set_text(entry, "source", plait_setting_source(setting));
    if (read_value(setting, value, &words) != PLAIT_OK) {
        *value = 0;
        doctor_set_text(entry, "error", cli_failure());
        return;
    }
    doctor_set_text(entry, "value", words.text);
    add_overridden(entry, setting);
}

static void try_path(json_t *entry, const char *path, int mode)
{
    if (access(path, mode) != 0) {
        doctor_set_text(entry, "path_error", doctor_say("%s: %s", path, strerror(errno)).text);
    }
}

/* A job finds these faults only when it first admits newcomers. */
static void try_entrance(json_t *entry, const plait_settings *settings)
{
    plait_entrance entrance;
    if (settings->value[PLAIT_SETTING_JOIN_AT] == 0 ||
        doctor_same(plait_setting_text(PLAIT_SETTING_JOIN_AT, entrance.text), "store")) {
        return;
    }
    if (plait_entrance_read(settings, NULL, &entrance) != PLAIT_OK) {
        doctor_set_text(entry, "error", cli_failure());
    } else if (entrance.place.path != NULL) {
        char file[PLAIT_SETTING_TEXT_BYTES];
        snprintf(file, sizeof file, "%s", entrance.place.path);
        try_path(entry, dirname(file), W_OK | X_OK);
    }
}

/* A name without a slash is the loader's to find. */
static void try_nccl_library(json_t *entry)
{
    char path[PLAIT_SETTING_TEXT_BYTES];
    if (strchr(plait_setting_text(PLAIT_SETTING_NCCL_LIBRARY, path), '/') != NULL) {
        try_path(entry, path, R_OK);
    }
}

static void add_misspelt(const char *name, const char *suggestion, void *list)
{
    json_t *entry = doctor_add_object(list);
    doctor_set_text(entry, "name", name);
    doctor_set_text(entry, "suggestion", suggestion);
}

/* One letter changed, dropped, added or swapped, or the letter case. NCCL has many variables that
 * Plait does not know, and some are two letters from one that it does. */
static bool is_slip_for(const char *typed, const char *known)
{
    if (doctor_same(typed, known)) {
        return false;
    }
    while (*typed != '\0' && strncasecmp(typed, known, 1) == 0) {
        typed++;
        known++;
    }
    if (*typed == '\0' || *known == '\0') {
        return strlen(typed) + strlen(known) <= 1;
    }
    bool is_swap =
        typed[0] == known[1] && typed[1] == known[0] && doctor_same(typed + 2, known + 2);
    return is_swap || doctor_same(typed + 1, known + 1) || doctor_same(typed + 1, known) ||
           doctor_same(typed, known + 1);
}

static void find_slips_for(const char *known, json_t *list)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        doctor_phrase name = doctor_say("%.*s", (int)strcspn(*entry, "="), *entry);
        if (is_slip_for(name.text, known)) {
            add_misspelt(name.text, known, list);
        }
    }
}

static void find_misspelt(json_t *list)
{
    plait_settings_find_unknown(add_misspelt, list);
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        for (const char *const *alias = plait_setting_table[setting].aliases; *alias; alias++) {
            find_slips_for(*alias, list);
        }
    }
    for (int variable = 0; variable < DROPIN_VARIABLE_COUNT; variable++) {
        find_slips_for(dropin_variable_table[variable].name, list);
    }
    find_slips_for(VISIBLE_GPUS, list);
}

/* The library makes the folder if it can, so it is the nearest one above that counts. */
static const char *why_unwritable(char *folder)
{
    while (access(folder, W_OK | X_OK) != 0) {
        if (errno != ENOENT || doctor_same(folder, ".") || doctor_same(folder, "/")) {
            return strerror(errno);
        }
        folder = dirname(folder);
    }
    return NULL;
}

json_t *doctor_gather_settings(plait_settings *settings)
{
    json_t *facts = json_object();
    load_files(facts);
    json_t *values = doctor_set_object(facts, "values");
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        add_setting(values, (plait_setting)setting, &settings->value[setting]);
    }
    try_entrance(json_object_get(values, plait_setting_table[PLAIT_SETTING_JOIN_AT].name),
                 settings);
    try_nccl_library(json_object_get(values, plait_setting_table[PLAIT_SETTING_NCCL_LIBRARY].name));
    find_misspelt(doctor_set_array(facts, "misspelt"));
    json_object_set_new(facts, "visible_gpus", cli_json_text(getenv(VISIBLE_GPUS)));
    plait_ports ports = plait_ports_from(settings->value[PLAIT_SETTING_PORT_RANGE]);
    doctor_set_number(facts, "ports",
                      ports.first != 0 ? ports.last - ports.first + 1 : DOCTOR_UNKNOWN);
    char folder[PLAIT_SETTING_TEXT_BYTES];
    plait_setting_text(PLAIT_SETTING_LOG_DIR, folder);
    doctor_set_text(facts, "log_dir_error", folder[0] != '\0' ? why_unwritable(folder) : NULL);
    return facts;
}
