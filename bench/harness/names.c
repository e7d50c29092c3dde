#include "harness/names.h"

#include "base/text.h"
#include "base/types.h"
#include "harness/options.h"
#include "harness/shape.h"

#include <ctype.h>
#include <string.h>

typedef struct alias {
    const char *name;
    int member;
} alias;

typedef struct vocabulary {
    const char *what;
    int count;
    const char *(*name_of)(int member);
    const alias *aliases; /* The spellings of nccl-tests; ends with a null name. */
} vocabulary;

static const char *skip_separators(const char *text)
{
    return text + strspn(text, "-_");
}

/* `typed` ends at a comma or with the string. */
static bool same_name(const char *typed, const char *known)
{
    for (;; typed++, known++) {
        typed = skip_separators(typed);
        known = skip_separators(known);
        if (*known == '\0') {
            return *typed == '\0' || *typed == ',';
        }
        if (tolower((unsigned char)*typed) != *known) {
            return false;
        }
    }
}

/* The empty set if the name is unknown. */
static unsigned members_named(const vocabulary *words, const char *typed)
{
    for (int member = 0; member < words->count; member++) {
        if (same_name(typed, words->name_of(member))) {
            return 1U << member;
        }
    }
    for (const alias *other = words->aliases; other != NULL && other->name != NULL; other++) {
        if (same_name(typed, other->name)) {
            return 1U << other->member;
        }
    }
    return same_name(typed, "all") ? (1U << words->count) - 1 : 0;
}

static plait_status refuse(const vocabulary *words, const char *typed)
{
    char buffer[PLAIT_ERROR_BYTES / 2];
    plait_text known = plait_text_start(buffer, sizeof buffer);
    for (int member = 0; member < words->count; member++) {
        plait_text_add(&known, "%s, ", words->name_of(member));
    }
    return plait_fail(PLAIT_ERR_ARGUMENT, "there is no %s \"%.*s\"; expected %sor all", words->what,
                      (int)plait_min(strcspn(typed, ","), 200), typed, buffer);
}

static plait_status parse_list(const vocabulary *words, const char *list, unsigned *set)
{
    *set = 0;
    for (const char *typed = list;; typed++) {
        unsigned members = members_named(words, typed);
        if (members == 0) {
            return refuse(words, typed);
        }
        *set |= members;
        typed = strchr(typed, ',');
        if (typed == NULL) {
            return PLAIT_OK;
        }
    }
}

static const char *collective_name(int member)
{
    return bench_traits_of[member].name;
}

static const char *type_name(int member)
{
    return plait_type_name((plait_type)member);
}

static const char *op_name(int member)
{
    return plait_op_name((plait_op)member);
}

static const char *buffers_name(int member)
{
    static const char *const digits[BENCH_BUFFERS_COUNT] = {"0", "1", "2"};
    return digits[member];
}

plait_status bench_parse_collectives(const char *list, unsigned *set)
{
    const vocabulary words = {"collective", BENCH_COLLECTIVE_COUNT, collective_name, NULL};
    return parse_list(&words, list, set);
}

plait_status bench_parse_types(const char *list, unsigned *set)
{
    static const alias aliases[] = {
        {"half", PLAIT_FLOAT16},       {"float", PLAIT_FLOAT32},      {"double", PLAIT_FLOAT64},
        {"f8e4m3", PLAIT_FLOAT8_E4M3}, {"f8e5m2", PLAIT_FLOAT8_E5M2}, {NULL, 0},
    };
    const vocabulary words = {"type (-d)", PLAIT_TYPE_COUNT, type_name, aliases};
    return parse_list(&words, list, set);
}

plait_status bench_parse_ops(const char *list, unsigned *set)
{
    static const alias aliases[] = {{"mulsum", PLAIT_PREMUL_SUM}, {NULL, 0}};
    const vocabulary words = {"operator (-o)", PLAIT_OP_COUNT, op_name, aliases};
    return parse_list(&words, list, set);
}

plait_status bench_parse_buffers(const char *list, unsigned *set)
{
    const vocabulary words = {"kind of buffer (-R)", BENCH_BUFFERS_COUNT, buffers_name, NULL};
    return parse_list(&words, list, set);
}
