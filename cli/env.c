/* plait env: the settings as a rank started from this environment would read them. */
#include "base/settings.h"
#include "commands.h"
#include "common/document.h"
#include "common/parse.h"
#include "common/setting.h"
#include "nccl/conf.h"
#include "nccl/variables.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#define PROGRAM "plait env"
#define FORMAT_VERSION 1

static const char help[] =
    "Usage: plait env [--json]\n"
    "\n"
    "Shows each setting, its value, and the variable that the value came from. Warns of PLAIT_\n"
    "variables that are not settings. Then shows the effect, if any, of each NCCL_ and ACCL_\n"
    "variable in the environment or in nccl.conf. Exits with 1 if a value is bad.\n"
    "\n"
    "  --json  Print JSON in place of the table\n"
    "\n"
    "Example: NCCL_SOCKET_IFNAME=eth plait env\n";

typedef struct reading {
    const char *source; /* Null for the default. */
    bool valid;
    char value[PLAIT_SETTING_TEXT_BYTES];
    char error[PLAIT_ERROR_BYTES];
} reading;

static void read_setting(plait_setting setting, reading *found)
{
    uint64_t value = 0;
    found->source = plait_setting_source(setting);
    found->valid = cli_setting_read(setting, &value) == PLAIT_OK;
    if (found->valid) {
        plait_text text = plait_text_start(found->value, sizeof found->value);
        plait_setting_describe(setting, value, &text);
    } else {
        snprintf(found->error, sizeof found->error, "%s", cli_failure());
    }
}

static const char *shown_value(const reading *found)
{
    if (!found->valid) {
        return "(bad)";
    }
    return found->value[0] != '\0' ? found->value : "(none)";
}

static void print_table(const reading *readings)
{
    const char *row = "%-24s %-10s %-24s %s\n";
    printf(row, "SETTING", "VALUE", "FROM", "MEANING");
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        const reading *found = &readings[setting];
        printf(row, plait_setting_table[setting].name, shown_value(found),
               found->source != NULL ? found->source : "default",
               plait_setting_table[setting].help);
    }
}

/* ---- NCCL's and ACCL's variables ------------------------------------------------------------ */

/* Null for none. */
static const char *effect_of(const char *name, char *buffer, size_t capacity)
{
    const dropin_variable_info *own = dropin_variable_find(name);
    if (own != NULL) {
        return own->help;
    }
    if (strcmp(name, "NCCL_NET_GDR_LEVEL") == 0) {
        return "Whether the plugin uses GPU memory in place";
    }
    if (strcmp(name, "NCCL_NET") == 0 || strcmp(name, "NCCL_NET_PLUGIN") == 0) {
        return "Chooses the network of NVIDIA's NCCL";
    }
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        const plait_setting_info *info = &plait_setting_table[setting];
        for (const char *const *alias = info->aliases; *alias != NULL; alias++) {
            if (strcmp(*alias, name) == 0) {
                snprintf(buffer, capacity, "An alias of %s", info->name);
                return buffer;
            }
        }
    }
    return NULL;
}

static void list_foreign(const char *name, const char *source, void *list)
{
    if (strncasecmp(name, "NCCL_", 5) != 0 && strncasecmp(name, "ACCL_", 5) != 0) {
        return;
    }
    char buffer[128];
    json_array_append_new(list, json_pack("{s:o, s:o, s:o}", "name", cli_json_text(name), "source",
                                          cli_json_text(source), "effect",
                                          cli_json_text(effect_of(name, buffer, sizeof buffer))));
}

/* This changes the environment, as the drop-in does: the settings have been read by now. */
static json_t *find_foreign(void)
{
    json_t *list = json_array();
    for (char **entry = environ; *entry != NULL; entry++) {
        char name[128];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        list_foreign(name, "environment", list);
    }
    dropin_conf_load(list_foreign, list);
    return list;
}

static void print_foreign(void)
{
    const char *row = "%-35s %-24s %s\n";
    json_t *list = find_foreign();
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        const char *effect = json_string_value(json_object_get(entry, "effect"));
        if (i == 0) {
            printf("\n");
            printf(row, "VARIABLE", "FROM", "EFFECT");
        }
        printf(row, json_string_value(json_object_get(entry, "name")),
               json_string_value(json_object_get(entry, "source")),
               effect != NULL ? effect : "None on Plait's own engines");
    }
    json_decref(list);
}

/* ---- JSON ----------------------------------------------------------------------------------- */

static const char *accepted_values(const plait_setting_info *info)
{
    switch (info->kind) {
    case PLAIT_KIND_CHOICE:
        return info->choices;
    case PLAIT_KIND_SWITCH:
        return "switch";
    case PLAIT_KIND_COUNT:
        return "count";
    case PLAIT_KIND_NUMBER:
        return "number";
    case PLAIT_KIND_DURATION:
        return "duration";
    case PLAIT_KIND_PORTS:
        return "ports";
    default:
        return "text";
    }
}

static json_t *aliases_as_json(const plait_setting_info *info)
{
    json_t *list = json_array();
    for (const char *const *alias = info->aliases; *alias != NULL; alias++) {
        json_array_append_new(list, cli_json_text(*alias));
    }
    return list;
}

static json_t *setting_as_json(const plait_setting_info *info, const reading *found)
{
    json_t *entry = json_object();
    json_object_set_new(entry, "name", cli_json_text(info->name));
    json_object_set_new(entry, "value", cli_json_text(found->valid ? found->value : NULL));
    json_object_set_new(entry, "source", cli_json_text(found->source));
    json_object_set_new(entry, "error", cli_json_text(found->valid ? NULL : found->error));
    json_object_set_new(entry, "default", cli_json_text(info->fallback));
    json_object_set_new(entry, "accepts", cli_json_text(accepted_values(info)));
    json_object_set_new(entry, "aliases", aliases_as_json(info));
    json_object_set_new(entry, "must_agree", json_boolean(info->must_agree));
    json_object_set_new(entry, "help", cli_json_text(info->help));
    return entry;
}

static void list_unknown(const char *name, const char *suggestion, void *list)
{
    json_array_append_new(list, json_pack("{s:o, s:o}", "name", cli_json_text(name), "suggestion",
                                          cli_json_text(suggestion)));
}

static plait_status print_json(const reading *readings)
{
    json_t *settings = json_array();
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        json_array_append_new(settings,
                              setting_as_json(&plait_setting_table[setting], &readings[setting]));
    }
    json_t *unknown = json_array();
    plait_settings_find_unknown(list_unknown, unknown);

    json_t *document = cli_document_start("plait-env", FORMAT_VERSION);
    json_object_set_new(document, "settings", settings);
    json_object_set_new(document, "unknown", unknown);
    json_object_set_new(document, "nccl", find_foreign());
    plait_status status = cli_document_write(document, stdout, "standard output");
    json_decref(document);
    return status;
}

/* ---- The command ---------------------------------------------------------------------------- */

static void warn_of_unknown(const char *name, const char *suggestion, void *context)
{
    (void)context;
    if (suggestion != NULL) {
        fprintf(stderr, PROGRAM ": %s is not a setting; did you mean %s?\n", name, suggestion);
    } else {
        fprintf(stderr, PROGRAM ": %s is not a setting\n", name);
    }
}

/* Once NCCL's files are in the environment, which only the drop-in would see. */
static int report_bad_conf(const reading *readings)
{
    int status = CLI_EXIT_OK;
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        reading with_conf;
        read_setting((plait_setting)setting, &with_conf);
        if (readings[setting].valid && !with_conf.valid) {
            fprintf(stderr, PROGRAM ": %s, in nccl.conf\n", with_conf.error);
            status = CLI_EXIT_FAILED;
        }
    }
    return status;
}

static int report_problems(const reading *readings)
{
    int status = CLI_EXIT_OK;
    fflush(stdout);
    plait_settings_find_unknown(warn_of_unknown, NULL);
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        if (!readings[setting].valid) {
            fprintf(stderr, PROGRAM ": %s\n", readings[setting].error);
            status = CLI_EXIT_FAILED;
        }
    }
    return report_bad_conf(readings) == CLI_EXIT_OK ? status : CLI_EXIT_FAILED;
}

static plait_status parse(int argc, char **argv, bool *as_json, bool *wants_help)
{
    enum {
        FLAG_JSON = 256
    };
    static const struct option flags[] = {
        {"json", no_argument, NULL, FLAG_JSON},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    for (int flag; (flag = cli_next_flag(argc, argv, ":h", flags)) != -1;) {
        if (flag == FLAG_JSON) {
            *as_json = true;
        } else if (flag == 'h') {
            *wants_help = true;
        } else {
            return cli_refuse_flag(flag, argv);
        }
    }
    if (optind < argc) {
        return plait_fail(PLAIT_ERR_ARGUMENT, "unexpected argument \"%s\"", argv[optind]);
    }
    return PLAIT_OK;
}

int cli_env(int argc, char **argv)
{
    bool as_json = false;
    bool wants_help = false;
    if (parse(argc, argv, &as_json, &wants_help) != PLAIT_OK) {
        return cli_report_misuse(PROGRAM);
    }
    if (wants_help) {
        fputs(help, stdout);
        return CLI_EXIT_OK;
    }
    reading readings[PLAIT_SETTING_COUNT];
    for (int setting = 0; setting < PLAIT_SETTING_COUNT; setting++) {
        read_setting((plait_setting)setting, &readings[setting]);
    }
    if (!as_json) {
        print_table(readings);
        print_foreign();
    } else if (print_json(readings) != PLAIT_OK) {
        return cli_report_failure(PROGRAM);
    }
    return report_problems(readings);
}
